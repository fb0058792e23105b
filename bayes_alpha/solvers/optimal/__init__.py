"""The shortest allowed step that takes a row to a level of a Gaussian belief, on arrays."""

from bayes_alpha.solvers.optimal.optimiser import Optimiser, Steps
from bayes_alpha.solvers.optimal.space import Space, Switch

__all__ = ["Optimiser", "Space", "Steps", "Switch"]
