"""What a method is given: the checked request, and one block of its rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_alpha._util.arrays import Matrix, dense
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.layout import Layout


@dataclass(frozen=True, eq=False)
class Request:
    """What holds for all rows.

    Attributes
    ----------
    alpha : (A,) array
    direction : "optimal", "projection" or "given"
    layout : Layout
        Of the user's table, in whose dtypes the points are returned.
    points : bool
        Whether they are returned at all.
    is_replay : bool
        Whether only the rate of flips is wanted, for which a search need not spend long.
    with_required : Belief, optional
        An even mixture of the belief and a model whose decision every answer must change too.
    """

    belief: Belief
    feasible: FeasibleSet
    alpha: np.ndarray
    direction: str
    layout: Layout
    points: bool
    is_replay: bool = False
    with_required: Any = None

    @property
    def is_optimal(self) -> bool:
        return self.direction == "optimal"


@dataclass(frozen=True, eq=False)
class RowBlock:
    """Encoded `rows` (n, k), dense or sparse, and their goal.

    `missing` (n, k) marks the cells that stand for no known value, and `steps` (n, k) is the user's own δ₀.
    """

    rows: Matrix
    goal: Goal
    missing: np.ndarray | None
    steps: np.ndarray | None = None

    @cached_property
    def X(self) -> np.ndarray:
        """The rows, dense and in double precision."""
        return dense(self.rows).astype(float, copy=False)

    def take(self, at: Any) -> "RowBlock":
        missing, steps = (None if each is None else each[at] for each in (self.missing, self.steps))
        return RowBlock(self.X[at], self.goal.take(at), missing, steps)
