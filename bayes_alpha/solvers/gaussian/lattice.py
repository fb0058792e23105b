"""One row among whole numbers and categories: its problem, its state, and what a move gains and costs."""

from typing import Any, NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.compiled import add, blank, kernel, record
from bayes_alpha.solvers.gaussian.problems import TINY

TIE_BREAK = 1e-7  # in ℓ∞ the sum of the moves counts this much in the rank, so that needless ones are undone

MOMENTS = record(score=float, variance=float)
# A point's z-score up to z, and its rank: the cost, with ties broken.
MERIT = record(z_score=float, rank=float)


class State(NamedTuple):
    """A point x, (c,), with Σx̃ over the same columns, (c,), and its m and σ² as `MOMENTS`."""

    x: np.ndarray
    cross: np.ndarray
    moments: Any

    @classmethod
    def empty(cls, c: int) -> "State":
        return cls(np.zeros(c), np.zeros(c), blank(MOMENTS))


class Incumbent(NamedTuple):
    """The best state so far, its `MERIT`, and room to check a challenger in."""

    state: State
    merit: Any
    challenger: State

    @classmethod
    def empty(cls, c: int) -> "Incumbent":
        return cls(State.empty(c), blank(MERIT), State.empty(c))


class LatticeProblem(NamedTuple):
    """A row's problem in raw units, over c columns: the numeric ones, then each switch's indicators.

    Attributes
    ----------
    gram : (c, c) array
    slope : (c,) array
    origin : State
        The row as it is. Exactly one indicator of each switch is on.
    weight : (c,) array
        The cost of a unit of a numeric column, and of switching to an indicator.
    whole : (numeric,) bool array
    edges : (switches + 1,) int array
        Where each switch's indicators begin; the first is the number of numeric columns.
    low, high : (c,) arrays
        The box. An indicator may be on if its `high` is 1.
    """

    gram: np.ndarray
    slope: np.ndarray
    origin: State
    weight: np.ndarray
    whole: np.ndarray
    edges: np.ndarray
    low: np.ndarray
    high: np.ndarray
    norm: float
    z: float
    budget: float


class Sizes(NamedTuple):
    """Of the moves that lead to a point: the sum of their sizes, squared in ℓ2, and the two greatest."""

    total: float
    greatest: float
    second: float


@kernel
def copy_state(target: State, source: State) -> None:
    for j in range(len(source.x)):
        target.x[j], target.cross[j] = source.x[j], source.cross[j]
    target.moments.score, target.moments.variance = source.moments.score, source.moments.variance


@kernel
def set_column(gram: np.ndarray, slope: np.ndarray, state: State, j: int, value: float) -> None:
    """Move column j by d, to `value`: m += d·slopeⱼ, σ² += d·(2 crossⱼ + d·Sⱼⱼ) and cross += d·Sⱼ."""
    move = value - state.x[j]
    state.x[j] = value
    state.moments.score += move * slope[j]
    state.moments.variance += move * (2 * state.cross[j] + move * gram[j, j])
    add(state.cross, move, gram[j], len(slope))


@kernel
def set_point(p: LatticeProblem, state: State, x: np.ndarray) -> None:
    """Make the state of a point afresh, free of the rounding that a trip to distant points leaves behind."""
    copy_state(state, p.origin)
    for j in range(len(x)):
        if x[j] != state.x[j]:
            set_column(p.gram, p.slope, state, j, x[j])


@kernel
def indicator_on(edges: np.ndarray, x: np.ndarray, switch: int) -> int:
    """The column of this switch that is on."""
    j = edges[switch]
    while x[j] == 0 and j + 1 < edges[switch + 1]:
        j += 1
    return j


@kernel
def moments_if_switched(
    gram: np.ndarray, slope: np.ndarray, state: State, old: int, new: int
) -> tuple[float, float]:
    """(m, σ²) if indicator `old` gave way to `new`."""
    change = 2 * (state.cross[new] - state.cross[old]) + gram[new, new] + gram[old, old] - 2 * gram[old, new]
    return state.moments.score + slope[new] - slope[old], state.moments.variance + change


@kernel
def capped_z_score(score: float, variance: float, z: float) -> float:
    """min(m/σ, z): to go beyond z is no merit."""
    return min(score / np.sqrt(max(variance, TINY)), z)


@kernel
def sigma_of(variance: float) -> float:
    """σ, from a variance that rounding may have left below zero."""
    return np.sqrt(max(variance, 0.0))


@kernel
def sizes_of(p: LatticeProblem, x: np.ndarray) -> Sizes:
    """A numeric move has the size weight·|x − origin|, and a switch the weight of its new indicator."""
    total = greatest = second = 0.0
    for j in range(len(x)):
        move = x[j] - p.origin.x[j]
        size = p.weight[j] * (abs(move) if j < len(p.whole) else max(move, 0.0))
        total += size * size if p.norm == 2 else size
        greatest, second = max(greatest, size), max(second, min(greatest, size))
    return Sizes(total, greatest, second)


@kernel
def cost_with(norm: float, sizes: Sizes, old: float, new: float) -> tuple[float, float]:
    """The cost and the rank if one of the moves, of size `old`, had the size `new`."""
    if norm == np.inf:
        cost = max(sizes.second if old >= sizes.greatest else sizes.greatest, new)
        return cost, cost + TIE_BREAK * (sizes.total - old + new)
    cost = np.sqrt(max(sizes.total - old * old, 0.0) + new * new) if norm == 2 else sizes.total - old + new
    return cost, cost
