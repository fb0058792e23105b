"""Trees, curves and networks, read from a fitted model and expressed in the raw features."""

LEAF = NO_SUBSET = -1
