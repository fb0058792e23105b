"""Beliefs from PyMC. No other folder imports it."""
