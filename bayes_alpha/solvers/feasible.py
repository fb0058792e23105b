"""The points that a row may move to, and what it costs to get there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

SNAP = 1e-9  # of a step, so that three steps of 0.1 reach a bound that is 0.3 away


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
    ranks : array, optional
        For an ordered feature, one for each of `owned`. It may only rise, and pays `cost` for each rank.
    """

    columns: np.ndarray
    owned: np.ndarray
    cost: float
    ranks: np.ndarray | None = None

    def price(self, X: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Of going from each row to its point, (n,); infinite against the order, or from outside it."""
        old, new = np.broadcast_arrays(X[..., self.owned], points[:, self.owned])
        made = (old != new).any(axis=1)
        if self.ranks is None:
            return self.cost * made
        passed = self.ranks[new.argmax(axis=1)] - self.ranks[old.argmax(axis=1)]
        return np.where(passed > 0, self.cost * passed, np.where(made, np.inf, 0.0))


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
    change : (2, k) array, optional
        Bounds on δ.
    step : (k,) array, optional
        δ is a multiple of this where it is not zero. Such a column is not `integer`.
    max_changes : int, optional
        Of features, with a switch as one.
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
    change: np.ndarray | None = None
    step: np.ndarray | None = None
    max_changes: int | None = None

    @property
    def safe_budget(self) -> float:
        """What a method may spend, so that the distance is within the budget when it is measured afresh."""
        return self.budget * (1 - 1e-12)

    @property
    def is_discrete(self) -> bool:
        return bool(self.switches) or bool(self.whole.any())

    @property
    def has_form(self) -> bool:
        """Whether a step must have a form that only a search over single moves can give it."""
        is_ordered = any(switch.ranks is not None for switch in self.switches)
        return is_ordered or self.step is not None or self.max_changes is not None

    @cached_property
    def features(self) -> np.ndarray:
        """For each column, the first one of its feature, (k,)."""
        first = np.arange(len(self.scale))
        for switch in self.switches:
            first[switch.owned] = switch.owned[0]
        return first

    @cached_property
    def key(self) -> tuple:
        """Equal for equal sets."""
        masks = self.movable, self.increasing, self.decreasing, self.integer
        arrays = [self.scale, self.lower, self.upper, *masks, self.domain, self.change, self.step]
        arrays += [array for each in self.switches for array in (each.columns, each.owned, each.ranks)]
        numbers = self.norm, self.budget, self.max_changes, *(each.cost for each in self.switches)
        return (*numbers, *(None if array is None else array.tobytes() for array in arrays))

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
    def unit(self) -> np.ndarray:
        """Each column's least step, (k,); zero where a step may have any size."""
        return self.whole + (0.0 if self.step is None else self.step)

    @cached_property
    def limited(self) -> bool:
        """Whether any column has a bound, a direction or a lattice."""
        bounded = np.isfinite(self.lower) | np.isfinite(self.upper)
        return any(each is not None for each in (self.domain, self.change, self.step)) or bool(
            (bounded | self.increasing | self.decreasing | self.integer).any()
        )

    @property
    def is_rigid(self) -> bool:
        """Whether no row may change at all."""
        movable = self.movable
        if self.change is not None:
            most = np.abs(self.change).max(axis=0)
            movable = movable & (most > 0) & (most >= self.unit)
        return not (movable.any() or self.switches)

    def box(self, X: np.ndarray, missing: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each cell, both (n, k); least > greatest where none is allowed.

        A missing cell breaks no bound. Indicators are left to their switches.
        """
        low = np.where(self.increasing | ~self.movable, np.maximum(X, self.lower), self.lower)
        high = np.where(self.decreasing | ~self.movable, np.minimum(X, self.upper), self.upper)
        if self.change is not None:
            low, high = np.maximum(low, X + self.change[0]), np.minimum(high, X + self.change[1])
        if self.domain is not None:  # the user's own bounds come first
            low = np.maximum(low, np.minimum(np.minimum(self.domain[0], X), high))
            high = np.minimum(high, np.maximum(np.maximum(self.domain[1], X), low))
        np.ceil(low, out=low, where=self.integer)
        np.floor(high, out=high, where=self.integer)
        if self.step is not None:
            low = np.maximum(self._on_steps(X, low, lambda count: np.ceil(count - SNAP)), low)
            high = np.minimum(self._on_steps(X, high, lambda count: np.floor(count + SNAP)), high)
        exempt = self.indicators if missing is None else self.indicators | missing
        np.copyto(low, X, where=exempt)
        np.copyto(high, X, where=exempt)
        return low, high

    def _on_steps(self, X: np.ndarray, points: np.ndarray, rounded: Callable) -> np.ndarray:
        assert self.step is not None
        step = np.where(self.step > 0, self.step, 1.0)
        return np.where(self.step > 0, X + step * rounded((points - X) / step), points)

    def release(self, low: np.ndarray, high: np.ndarray, missing: np.ndarray | None) -> None:
        """Open the box, in place, to [0, 1] for the indicators of each switch that has no missing cell."""
        for switch in self.switches:
            free = np.ones(len(low), dtype=bool) if missing is None else ~missing[:, switch.owned].any(axis=1)
            cells = np.ix_(free, switch.owned)
            low[cells], high[cells] = 0.0, 1.0

    def nearest(
        self, points: np.ndarray, low: np.ndarray, high: np.ndarray, X: np.ndarray | None = None
    ) -> np.ndarray:
        """The nearest points (n, k) in the box, whole where they must be, and whole steps from any `X`."""
        nearest = np.where(self.whole, np.rint(points), points)
        if X is not None and self.step is not None:
            nearest = self._on_steps(X, nearest, np.rint)
        nearest = np.clip(nearest, low, high)
        return np.where(nearest == points, points, nearest)  # keeps the sign of a zero

    def start(
        self, X: np.ndarray, missing: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each row's nearest allowed point, its distance, whether there is one, and the released box.

        A row that has none stays as it is.
        """
        low, high = self.box(X, missing)
        start = self.nearest(X, low, high)
        spent = self.distance(X, start)
        allowed = (low <= high).all(axis=1) & (spent <= self.budget) & self.permits(X, start)
        start[~allowed] = X[~allowed]
        self.release(low, high, missing)
        return start, spent, allowed, low, high

    def costs(self, X: np.ndarray, points: np.ndarray) -> np.ndarray:
        """|δ| / scale, with the price of a switch in its first column, (n, k)."""
        costs = np.abs(points - X) / self.scale
        for switch in self.switches:
            costs[:, switch.owned] = 0.0
            costs[:, switch.owned[0]] = switch.price(X, points)
        return costs

    def distance(self, X: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The norm of the `costs`, (n,)."""
        return length(self.costs(X, points) if self.switches else (points - X) / self.scale, self.norm)

    def distances(self, X: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Of each row's points (n, A, k): (n, A)."""
        return np.stack([self.distance(X, each) for each in points.swapaxes(0, 1)], axis=1)

    def changed(self, X: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Which features differ, each in its first column, (n, k)."""
        changed = points != X
        for switch in self.switches:
            changed[:, switch.owned] = changed[:, switch.owned].any(axis=1, keepdims=True)
        return changed & (self.features == np.arange(len(self.scale)))

    def permits(self, X: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Whether each step has few enough changes, and none against an order, (n,)."""
        if not self.has_form:
            return np.ones(len(X), dtype=bool)
        most = np.inf if self.max_changes is None else self.max_changes
        return (self.changed(X, points).sum(axis=1) <= most) & np.isfinite(self.distance(X, points))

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
