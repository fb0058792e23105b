"""Steps along a fixed direction."""
