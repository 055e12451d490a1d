"""Embedders, and running a model."""
