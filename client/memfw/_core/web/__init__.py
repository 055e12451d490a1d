"""Calls to the endpoints that a user configures."""
