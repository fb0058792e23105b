"""The shortest allowed step that takes a row to a level of a Gaussian belief, on arrays."""

from bayes_alpha.solvers.feasible import FeasibleSet, Switch
from bayes_alpha.solvers.gaussian.optimiser import Optimiser, Steps

__all__ = ["FeasibleSet", "Optimiser", "Steps", "Switch"]
