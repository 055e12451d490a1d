"""Finding, creating and upgrading a tenant's store."""
