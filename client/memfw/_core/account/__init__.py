"""What an account keeps on disk: credentials, settings, and the policy that they give."""
