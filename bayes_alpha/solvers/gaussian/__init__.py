"""The shortest allowed step that takes a row to a z-score under a Gaussian belief, on arrays.

`optimiser` is the entry point, and `methods` chooses among the solvers. `problems` and `reduced` state what
they are asked.

- ℓ2 without bounds: `spectral`, with `roots`.
- Bounds, ℓ1 or ℓ∞, for z > 0: `active_set`, with `lagrangian`, `box_qp`, `sensitivity` and `multipliers`.
- Very many columns, or z ≤ 0: `multistart`, with `first_order`.
- Integers and categories: `mixed`, with `lattice_rows`, `branching`, `pricing`, `exchange` and `lattice`.

The compiled ones share `compiled` and `separable`.
"""

from bayes_alpha.solvers.feasible import FeasibleSet, Switch
from bayes_alpha.solvers.gaussian.optimiser import Optimiser

__all__ = ["FeasibleSet", "Optimiser", "Switch"]
