"""A belief, given decisions that the real defender has made."""
