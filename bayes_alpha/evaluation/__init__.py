"""Judging perturbations: under another belief, against retrained defenders, and by a belief's own record."""
