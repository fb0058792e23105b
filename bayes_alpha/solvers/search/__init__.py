"""Short steps in any direction, for beliefs that have no exact solver."""
