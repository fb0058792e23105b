"""Local search on the lattice: the best change of one column or switch, and the exchange of two changes."""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.compiled import kernel
from bayes_alpha.solvers.gaussian.lattice import (
    Incumbent,
    LatticeProblem,
    Sizes,
    State,
    capped_z_score,
    copy_state,
    cost_with,
    indicator_on,
    moments_if_switched,
    set_column,
    set_point,
    sizes_of,
)

EXCHANGES = 30  # rounds, each of which must improve the point; the limit only stops a slow crawl
FEW_COLUMNS = 200  # a round costs c² trials, so with more columns an exchange begins only at one that moved
LEAST_RISE = 1e-6  # a round that adds less to the z-score is not worth another
NOISE = 1e-9  # a smaller relative change of a z-score, a rank or a root may be rounding
JUST_BELOW = 1 - 1e-12  # keeps rounding from passing for a saving, or from exceeding the budget
OFF_WHOLE = 1 + 1e-13  # moves a root off a whole number, where its floor and its ceiling would coincide
NO_COLUMN = -1


class Move(NamedTuple):
    """`column` set to `value`, with the indicator that it `replaces`, and the merit of the point it gives."""

    z_score: float
    rank: float
    column: int
    value: float
    replaces: int


class Line(NamedTuple):
    """The moments after a move d of one column: the score m + a·d, and its variance v + 2q·d + s·d²."""

    m: float
    a: float
    v: float
    q: float
    s: float


@kernel
def exchange(p: LatticeProblem, best: Incumbent, state: State) -> None:
    """Improve the incumbent for as long as one small change, followed by the best other change, helps."""
    for _ in range(EXCHANGES):
        z_score, rank = best.merit.z_score, best.merit.rank
        copy_state(state, best.state)
        offer_best_move(p, best, state)
        _exchange_numbers(p, best, state)
        _exchange_categories(p, best, state)
        higher = best.merit.z_score > z_score + LEAST_RISE or z_score < p.z <= best.merit.z_score
        if not (higher or best.merit.rank < rank * (1 - NOISE)):
            return


@kernel
def _exchange_numbers(p: LatticeProblem, best: Incumbent, state: State) -> None:
    """Begin with each whole number one lower, one higher, or back at its origin."""
    x, origin = best.state.x, p.origin.x
    for j in range(len(p.whole)):
        if not p.whole[j] or (len(x) > FEW_COLUMNS and x[j] == origin[j]):
            continue
        for value in (x[j] - 1, x[j] + 1, np.rint(origin[j])):
            if p.low[j] <= value <= p.high[j] and value != x[j]:
                copy_state(state, best.state)
                set_column(p.gram, p.slope, state, j, value)
                offer_best_move(p, best, state)


@kernel
def _exchange_categories(p: LatticeProblem, best: Incumbent, state: State) -> None:
    """Begin with each other category of each switch."""
    x = best.state.x
    for switch in range(len(p.edges) - 1):
        for j in range(p.edges[switch], p.edges[switch + 1]):
            if x[j] == 0 and p.high[j] > 0 and (len(x) <= FEW_COLUMNS or p.origin.x[j] != 0):
                copy_state(state, best.state)
                set_column(p.gram, p.slope, state, indicator_on(p.edges, x, switch), 0.0)
                set_column(p.gram, p.slope, state, j, 1.0)
                offer_best_move(p, best, state)


@kernel
def offer_best_move(p: LatticeProblem, best: Incumbent, state: State) -> None:
    """Make the state's best change of one column or switch the incumbent, if it wins. Spoils the state."""
    sizes, merit = sizes_of(p, state.x), best.merit
    move = Move(merit.z_score, merit.rank * JUST_BELOW, NO_COLUMN, 0.0, NO_COLUMN)
    move = _best_switch(p, state, sizes, _best_number(p, state, sizes, move))
    if move.column == NO_COLUMN:
        return
    if move.replaces != NO_COLUMN:
        state.x[move.replaces] = 0.0
    state.x[move.column] = move.value
    set_point(p, best.challenger, state.x)
    z_score = capped_z_score(best.challenger.moments.score, best.challenger.moments.variance, p.z)
    if _beats(z_score, move.rank, merit.z_score, merit.rank, p.z):
        copy_state(best.state, best.challenger)
        merit.z_score, merit.rank = z_score, move.rank


@kernel
def _best_number(p: LatticeProblem, state: State, sizes: Sizes, move: Move) -> Move:
    """The best change of one numeric column, or `move` if that is as good."""
    for j in range(len(p.whole)):
        x, origin, weight = state.x[j], p.origin.x[j], p.weight[j]
        old = weight * abs(x - origin)
        others, others_rank = cost_with(p.norm, sizes, old, 0.0)
        if move.z_score >= p.z and others_rank >= move.rank:
            continue
        room = _remaining(p.budget, others, p.norm) / weight * JUST_BELOW
        line = Line(state.moments.score, p.slope[j], state.moments.variance, state.cross[j], p.gram[j, j])
        # The cheapest value that reaches z is the origin or a crossing. The highest is the turn or an end.
        first, second = _crossings(line, p.z)
        cheapest = (origin - x, first, second)
        steps = (*cheapest, _turning_point(line), -np.inf, np.inf)
        for index in range(len(steps) if move.z_score < p.z else len(cheapest)):
            if np.isnan(steps[index]):
                continue
            ideal = min(max(x + steps[index], origin - room), origin + room)
            for value in _either_side(ideal, p.whole[j], NOISE * abs(steps[index]) if index > 0 else 0.0):
                value = min(max(value, p.low[j]), p.high[j])
                z_score = _z_score_after(line, value - x, p.z)
                if z_score >= move.z_score:
                    cost, rank = cost_with(p.norm, sizes, old, weight * abs(value - origin))
                    if cost <= p.budget and _beats(z_score, rank, move.z_score, move.rank, p.z):
                        move = Move(z_score, rank, j, value, NO_COLUMN)
    return move


@kernel
def _best_switch(p: LatticeProblem, state: State, sizes: Sizes, move: Move) -> Move:
    """The best change of one category, or `move` if that is as good."""
    for switch in range(len(p.edges) - 1):
        on = indicator_on(p.edges, state.x, switch)
        old = p.weight[on] * (1 - p.origin.x[on])
        for j in range(p.edges[switch], p.edges[switch + 1]):
            cost, rank = cost_with(p.norm, sizes, old, p.weight[j] * (1 - p.origin.x[j]))
            if p.high[j] > 0 and cost <= p.budget and (move.z_score < p.z or rank < move.rank):
                score, variance = moments_if_switched(p.gram, p.slope, state, on, j)
                z_score = capped_z_score(score, variance, p.z)
                if _beats(z_score, rank, move.z_score, move.rank, p.z):
                    move = Move(z_score, rank, j, 1.0, on)
    return move


@kernel
def _remaining(budget: float, spent: float, norm: float) -> float:
    """The greatest size of one more move, when the others cost `spent`."""
    if norm == 2:
        return np.sqrt((budget - spent) * (budget + spent))
    return budget - spent if norm == 1 else budget


@kernel
def _crossings(line: Line, z: float) -> tuple[float, float]:
    """The roots d of (m + a·d)² = z²(v + 2q·d + s·d²), or its vertex if it has none."""
    m, a, v, q, s = line
    half, constant = a * m - z * z * q, m * m - z * z * v
    root = abs(z) * np.sqrt(max(s * m * m - 2 * a * q * m + a * a * v + z * z * (q * q - s * v), 0.0))
    pivot = -(half + np.copysign(root, half)) * OFF_WHOLE
    return constant / pivot, pivot / (a * a - z * z * s)


@kernel
def _turning_point(line: Line) -> float:
    """The one d at which the z-score is stationary: (a·v − m·q) / (m·s − a·q)."""
    m, a, v, q, s = line
    return (a * v - m * q) / (m * s - a * q)


@kernel
def _z_score_after(line: Line, d: float, z: float) -> float:
    return capped_z_score(line.m + line.a * d, line.v + d * (2 * line.q + d * line.s), z)


@kernel
def _either_side(value: float, whole: bool, offset: float) -> tuple[float, float]:
    """The neighbours of a value. Even a continuous root needs two, since rounding decides its side."""
    return (np.floor(value), np.ceil(value)) if whole else (value - offset, value + offset)


@kernel
def _beats(z_score: float, rank: float, old_z_score: float, old_rank: float, z: float) -> bool:
    """The rule of `candidates.better`, except that a rise within rounding does not excuse a higher rank."""
    if z_score >= z:
        return old_z_score < z or rank < old_rank
    return z_score > old_z_score + NOISE * abs(z_score) or (z_score >= old_z_score and rank < old_rank)
