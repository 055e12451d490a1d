"""Connections to PostgreSQL, and every statement that the client sends."""
