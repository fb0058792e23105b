"""The points that a row may move to, and what it costs to get there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Switch:
    """One categorical feature that may change.

    Attributes
    ----------
    columns : int array
        Its indicator columns that may be switched on, one for each real category.
    owned : int array
        All its indicator columns. A row may start in one that is not a destination.
    cost : float
        A switch counts as one more coordinate, of this size, inside the norm.
    """

    columns: np.ndarray
    owned: np.ndarray
    cost: float


@dataclass(frozen=True, eq=False)
class FeasibleSet:
    """What may change in the k encoded columns, for all rows alike.

    Attributes
    ----------
    norm : 1, 2 or inf
        Of δ / `scale`.
    scale : (k,) positive array
    movable : (k,) bool array
        The numeric columns that may move: False for frozen ones and for all indicators.
    lower, upper : (k,) arrays
        Absolute bounds, ±inf where there are none.
    increasing, decreasing, integer : (k,) bool arrays
    switches : tuple of Switch
    budget : float
        The greatest distance.
    domain : (2, k) array, optional
        The least and greatest values that a dtype or a model can take. A row outside them may stay there.
    """

    norm: float
    scale: np.ndarray
    movable: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    increasing: np.ndarray
    decreasing: np.ndarray
    integer: np.ndarray
    switches: tuple[Switch, ...] = ()
    budget: float = np.inf
    domain: np.ndarray | None = None

    @property
    def safe_budget(self) -> float:
        """What a method may spend, so that the distance is within the budget when it is measured afresh."""
        return self.budget * (1 - 1e-12)

    @property
    def is_discrete(self) -> bool:
        return bool(self.switches) or bool(self.whole.any())

    @cached_property
    def key(self) -> tuple:
        """Equal for equal sets."""
        masks = self.movable, self.increasing, self.decreasing, self.integer
        arrays = (
            self.scale,
            self.lower,
            self.upper,
            *masks,
            np.empty(0) if self.domain is None else self.domain,
        )
        switches = tuple((each.columns.tobytes(), each.owned.tobytes(), each.cost) for each in self.switches)
        return (self.norm, self.budget, switches, *(array.tobytes() for array in arrays))

    @cached_property
    def indicators(self) -> np.ndarray:
        """Which columns belong to a switch, (k,)."""
        mask = np.zeros(len(self.scale), dtype=bool)
        for switch in self.switches:
            mask[switch.owned] = True
        return mask

    @cached_property
    def whole(self) -> np.ndarray:
        """Which columns move in whole steps, (k,)."""
        return self.integer & self.movable

    @cached_property
    def limited(self) -> bool:
        """Whether any column has a bound, a direction or a lattice."""
        bounded = np.isfinite(self.lower) | np.isfinite(self.upper)
        return self.domain is not None or bool(
            (bounded | self.increasing | self.decreasing | self.integer).any()
        )

    def box(self, X: np.ndarray, missing: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each cell, both (n, k); least > greatest where none is allowed.

        A missing cell breaks no bound. Indicators are left to their switches.
        """
        low = np.where(self.increasing | ~self.movable, np.maximum(X, self.lower), self.lower)
        high = np.where(self.decreasing | ~self.movable, np.minimum(X, self.upper), self.upper)
        if self.domain is not None:  # the user's own bounds come first
            low = np.maximum(low, np.minimum(np.minimum(self.domain[0], X), high))
            high = np.minimum(high, np.maximum(np.maximum(self.domain[1], X), low))
        np.ceil(low, out=low, where=self.integer)
        np.floor(high, out=high, where=self.integer)
        exempt = self.indicators if missing is None else self.indicators | missing
        np.copyto(low, X, where=exempt)
        np.copyto(high, X, where=exempt)
        return low, high

    def release(self, low: np.ndarray, high: np.ndarray, missing: np.ndarray | None) -> None:
        """Open the box, in place, to [0, 1] for the indicators of each switch that has no missing cell."""
        for switch in self.switches:
            free = np.ones(len(low), dtype=bool) if missing is None else ~missing[:, switch.owned].any(axis=1)
            cells = np.ix_(free, switch.owned)
            low[cells], high[cells] = 0.0, 1.0

    def nearest(self, points: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The nearest points, (n, k), that are inside the box and whole in the integer columns."""
        nearest = np.clip(np.where(self.whole, np.rint(points), points), low, high)
        return np.where(nearest == points, points, nearest)  # keeps the sign of a zero

    def distance(self, X: np.ndarray, points: np.ndarray) -> np.ndarray:
        """‖(δ / scale, the costs of the switches made)‖, (n,)."""
        steps = (points - X) / self.scale
        for switch in self.switches:
            made = steps[:, switch.owned].any(axis=1)
            steps[:, switch.owned] = 0.0
            steps[:, switch.owned[0]] = switch.cost * made
        return length(steps, self.norm)

    def remaining(self, budget: np.ndarray, spent: np.ndarray) -> np.ndarray:
        """What is left of a budget for the other columns once some have moved a distance `spent`, (n,)."""
        if self.norm == np.inf:
            return budget
        return np.maximum(budget**self.norm - spent**self.norm, 0.0) ** (1 / self.norm)


def length(steps: np.ndarray, norm: float) -> np.ndarray:
    """The norm of each row, (n,)."""
    if norm == 2:
        return np.sqrt(np.vecdot(steps, steps))
    return np.abs(steps).sum(axis=-1) if norm == 1 else np.abs(steps).max(axis=-1, initial=0.0)
