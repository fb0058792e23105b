"""One row among whole numbers and categories: its state, its moves, and the exchange of two moves.

A state is one vector: the point x (c), Σx̃ over the same columns (c), then the score and its variance.
"""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.compiled import add, assign, kernel

TIE = 1e-7  # in ℓ∞ the sum of the moves counts this much, so that needless ones are undone
EXCHANGES = 30
EVERY_MOVE = 200  # with more columns than this, an exchange begins only by undoing a move


class Lattice(NamedTuple):
    """A row's problem in raw units, over c columns: the numeric ones, then each switch's indicators.

    Attributes
    ----------
    weight : (c,) array
        The cost of a unit of a numeric column, and of switching to an indicator.
    whole : (numeric,) bool array
    edges : (switches + 1,) int array
        Where each switch's indicators begin; the first is the number of numeric columns.
    low, high : (c,) arrays
        The box. An indicator may be on if its `high` is 1.
    home : (2c + 2,) array
        The state at `origin`.
    spare : (2c + 2,) array
        Room to work in.
    best : (2c + 4,) array
        The best state so far, then its level up to z, and its rank.
    """

    gram: np.ndarray
    slope: np.ndarray
    origin: np.ndarray
    weight: np.ndarray
    whole: np.ndarray
    edges: np.ndarray
    low: np.ndarray
    high: np.ndarray
    home: np.ndarray
    spare: np.ndarray
    best: np.ndarray
    norm: float
    z: float
    budget: float


@kernel
def shift(gram: np.ndarray, slope: np.ndarray, state: np.ndarray, j: int, value: float) -> None:
    """Set column j."""
    c, move = len(slope), value - state[j]
    state[j] = value
    state[2 * c] += move * slope[j]
    state[2 * c + 1] += move * (2 * state[c + j] + move * gram[j, j])
    add(state[c:], move, gram[j], c)


@kernel
def place(p: Lattice, state: np.ndarray, point: np.ndarray) -> None:
    """Make the state of a point afresh, free of the rounding that a trip to distant points leaves behind."""
    assign(state, p.home)
    for j in range(len(p.slope)):
        if point[j] != state[j]:
            shift(p.gram, p.slope, state, j, point[j])


@kernel
def current(edges: np.ndarray, state: np.ndarray, switch: int) -> int:
    """The indicator that is on."""
    j = edges[switch]
    while state[j] == 0 and j + 1 < edges[switch + 1]:
        j += 1
    return j


@kernel
def switched(
    gram: np.ndarray, slope: np.ndarray, state: np.ndarray, old: int, new: int
) -> tuple[float, float]:
    """The score and its variance if indicator `old` gave way to `new`."""
    c = len(slope)
    change = 2 * (state[c + new] - state[c + old]) + gram[new, new] + gram[old, old] - 2 * gram[old, new]
    return state[2 * c] + slope[new] - slope[old], state[2 * c + 1] + change


@kernel
def level_of(score: float, variance: float) -> float:
    return score / np.sqrt(max(variance, 1e-200))


@kernel
def tally(p: Lattice, state: np.ndarray) -> tuple[float, float, float]:
    """The sum of the moves' sizes, squared in ℓ2, and the two greatest sizes."""
    total = first = second = 0.0
    for j in range(len(p.slope)):
        move = state[j] - p.origin[j]
        part = p.weight[j] * (abs(move) if j < len(p.whole) else max(move, 0.0))
        total += part * part if p.norm == 2 else part
        first, second = max(first, part), max(second, min(first, part))
    return total, first, second


@kernel
def cost_with(norm: float, sums: tuple[float, float, float], old: float, new: float) -> tuple[float, float]:
    """The cost and the rank if a move of size `old` in the tally had the size `new`."""
    total, first, second = sums
    if norm == np.inf:
        cost = max(second if old >= first else first, new)
        return cost, cost + TIE * (total - old + new)
    cost = np.sqrt(max(total - old * old, 0.0) + new * new) if norm == 2 else total - old + new
    return cost, cost


@kernel
def finish(p: Lattice, state: np.ndarray) -> None:
    """Record the best change of one column or switch, if it beats the best so far. Spoils the state."""
    gram, slope, origin, weight, best, norm, z = p.gram, p.slope, p.origin, p.weight, p.best, p.norm, p.z
    c, sums = len(slope), tally(p, state)
    m, v = state[2 * c], state[2 * c + 1]
    top, rank, column, target, replaced = best[-2], best[-1] * (1 - 1e-12), -1, 0.0, -1
    for j in range(len(p.whole)):
        a, q, s, old = slope[j], state[c + j], gram[j, j], weight[j] * abs(state[j] - origin[j])
        others, others_rank = cost_with(norm, sums, old, 0.0)
        if top >= z and others_rank >= rank:
            continue
        room = p.budget - (0.0 if norm == np.inf else others)
        room = (np.sqrt(room * (p.budget + others)) if norm == 2 else room) / weight[j] * (1 - 1e-12)
        # Along one column the level meets z at the roots of a quadratic, and has one turning point.
        half, constant = a * m - z * z * q, m * m - z * z * v
        root = abs(z) * np.sqrt(max(s * m * m - 2 * a * q * m + a * a * v + z * z * (q * q - s * v), 0.0))
        wide = -(half + np.copysign(root, half)) * (1 + 1e-13)
        tries = (
            origin[j] - state[j],
            constant / wide,
            wide / (a * a - z * z * s),
            (a * v - m * q) / (m * s - a * q),
            -np.inf,
            np.inf,
        )
        for index in range(6 if top < z else 3):
            wish = min(max(state[j] + tries[index], origin[j] - room), origin[j] + room)
            if np.isnan(tries[index]):
                continue
            # A continuous root is tried a hair to each side, since rounding decides which side it falls on.
            hair = 1e-9 * abs(tries[index]) if index > 0 else 0.0
            for value in (np.floor(wish), np.ceil(wish)) if p.whole[j] else (wish - hair, wish + hair):
                value = min(max(value, p.low[j]), p.high[j])
                move = value - state[j]
                level = min(level_of(m + a * move, v + move * (2 * q + move * s)), z)
                if level >= top:
                    cost, new_rank = cost_with(norm, sums, old, weight[j] * abs(value - origin[j]))
                    if cost <= p.budget and _beats(level, new_rank, top, rank, z):
                        top, rank, column, target = level, new_rank, j, value
    for switch in range(len(p.edges) - 1):
        on = current(p.edges, state, switch)
        old = weight[on] * (1 - origin[on])
        for j in range(p.edges[switch], p.edges[switch + 1]):
            cost, new_rank = cost_with(norm, sums, old, weight[j] * (1 - origin[j]))
            if p.high[j] > 0 and cost <= p.budget and (top < z or new_rank < rank):
                score, variance = switched(gram, slope, state, on, j)
                level = min(level_of(score, variance), z)
                if _beats(level, new_rank, top, rank, z):
                    top, rank, column, target, replaced = level, new_rank, j, 1.0, on
    if column < 0:
        return
    if replaced >= 0:
        state[replaced] = 0.0
    state[column] = target
    place(p, p.spare, state)
    top = min(level_of(p.spare[2 * c], p.spare[2 * c + 1]), z)
    if _beats(top, rank, best[-2], best[-1], z):
        assign(best, p.spare)
        best[-2], best[-1] = top, rank


@kernel
def _beats(level: float, rank: float, old_level: float, old_rank: float, z: float) -> bool:
    if level >= z:
        return old_level < z or rank < old_rank
    return level > old_level + 1e-9 * abs(level) or (level >= old_level and rank < old_rank)


@kernel
def exchange(p: Lattice, state: np.ndarray) -> None:
    """Improve the best state for as long as one small change, followed by the best other change, helps."""
    gram, slope, best = p.gram, p.slope, p.best
    c, kept = len(slope), best[: len(state)]
    for _ in range(EXCHANGES):
        level, rank, switch = best[-2], best[-1], 0
        assign(state, kept)
        finish(p, state)
        for j in range(c):
            if c > EVERY_MOVE and best[j] == p.origin[j]:
                continue
            if j < len(p.whole):
                for value in (best[j] - 1, best[j] + 1, np.rint(p.origin[j])):
                    if p.whole[j] and p.low[j] <= value <= p.high[j] and value != best[j]:
                        assign(state, kept)
                        shift(gram, slope, state, j, value)
                        finish(p, state)
            elif best[j] == 0 and p.high[j] > 0:
                while p.edges[switch + 1] <= j:
                    switch += 1
                assign(state, kept)
                shift(gram, slope, state, current(p.edges, state, switch), 0.0)
                shift(gram, slope, state, j, 1.0)
                finish(p, state)
        if best[-2] <= level + 1e-6 and best[-1] >= rank * (1 - 1e-9) and (level >= p.z or best[-2] < p.z):
            return
