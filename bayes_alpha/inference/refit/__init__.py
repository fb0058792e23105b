"""Beliefs from fitting a model many times."""
