"""Checking what the server says against signed entries, and signing receipts."""
