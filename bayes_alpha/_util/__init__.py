"""Plumbing that knows nothing of models or beliefs."""
