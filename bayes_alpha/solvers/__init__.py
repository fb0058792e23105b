"""From a belief to perturbations: choose a path from each row, then find its first point that reaches α."""

from bayes_alpha.solvers.constraints import Constraints
from bayes_alpha.solvers.listing import changes
from bayes_alpha.solvers.result import to_frame
from bayes_alpha.solvers.solve import solve

__all__ = ["Constraints", "changes", "solve", "to_frame"]
