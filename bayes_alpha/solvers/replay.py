"""Raising a level until it is met between disjoint halves of the user's own rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_alpha._util.arrays import blocks
from bayes_alpha._util.progress import tracked_if_long
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.replay import Pair, Replay
from bayes_alpha.beliefs.structure import gaussian_of
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.gaussian.reduced import DENSE_LIMIT
from bayes_alpha.solvers.judging import highest_level
from bayes_alpha.solvers.methods import answer, method_for
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.search.moves.parts import has_moves
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.layout import Layout

GRID, STEPS = 0.5, 6  # levels are tried at z = GRID · 0, ±1, …, up to this many steps beyond the one asked
DEAR_ORIGIN, DEAR_GRID, DEAR_STEPS = 1.25, 1.5, 3  # the same for a dear replay, whose first two mostly do
FEWEST_SOLVED = 30  # probes; fewer cannot tell a rate of 0.8 from 0.9
# Halves that are rougher than the whole overstate its shortfall: taken in full, 0.90 gets up to 0.97.
CARRIED, ROUGH_STEPS = 0.4, 3
SPARSE_COLUMNS = 100  # ten times what a sparse step uses


class Settings(NamedTuple):
    """All that a solve's answers depend on, but for the rows and the level."""

    feasible: FeasibleSet
    direction: str
    targeted: bool
    progressbar: bool


def replayed_score(replay: Replay, settings: Settings, alpha: float) -> float:
    """The z at which to ask the belief: at least Φ⁻¹(α), and infinite if the data cannot support α."""
    asked = float(ndtri(alpha))
    if replay.trusts_euclidean and (settings.feasible.norm == 2 or settings.direction == "projection"):
        return asked
    # A budget changes no step, and would only leave fewer probes to count.
    settings = settings._replace(feasible=replace(settings.feasible, budget=np.inf))
    if replay.carries_over:
        return _needed(replay, settings, asked, DEAR_STEPS if replay.is_dear else STEPS)
    steps = STEPS if settings.feasible.norm == 1 else ROUGH_STEPS  # the choice of one feature can cost more
    return asked + CARRIED * min(_needed(replay, settings, asked, steps + 1) - asked, GRID * steps)


def _needed(replay: Replay, settings: Settings, asked: float, steps: int) -> float:
    """The least z ≥ `asked` at which the pairs achieve that; infinite if they solve probes but never do."""
    origin, grid = _grid(replay)
    first = int((asked - origin) // grid)
    for step in range(first, first + steps):
        low, high = _rates(replay, settings, step)
        if np.isnan(high):  # the halves run out of answers, and say only whether the last level was short
            return max(asked, origin + grid * (step + (low < asked)))
        if high >= asked:
            return max(asked, origin + grid * (step + ((asked - low) / (high - low) if low < asked else 0)))
    return np.inf


def _grid(replay: Replay) -> tuple[float, float]:
    return (DEAR_ORIGIN, DEAR_GRID) if replay.is_dear else (0.0, GRID)


def _rates(replay: Replay, settings: Settings, step: int) -> list[float]:
    """The achieved rate as a z-score, at this point of the grid and at the next; NaN where few are solved."""
    known = replay.measured.setdefault((settings.feasible.key, settings.direction, settings.targeted), {})
    # Always in the same twos, since a search's answer at one level may depend on the levels beside it.
    for steps in sorted({(each - each % 2, each - each % 2 + 1) for each in {step, step + 1} - known.keys()}):
        watch = partial(tracked_if_long, total=replay.count, shown=settings.progressbar)
        pairs, levels = (
            replay.pairs(partial(watch, description="Fitting halves")),
            ndtr(np.polyval(_grid(replay)[::-1], steps)),
        )
        counts = [_flips(pair, settings, levels) for pair in watch(pairs, description="Replaying")]
        flipped, solved = np.reshape(counts, (-1, 2, 2)).swapaxes(0, 1)
        total = np.maximum(solved.sum(axis=0), 1)
        rates = flipped.sum(axis=0) / total
        if (
            replay.trusts_euclidean
        ):  # such a belief is seldom short, and chance alone would lengthen its steps
            rates += np.linalg.norm(flipped - rates * solved, axis=0) / total
        scores = np.where(total < FEWEST_SOLVED, np.nan, ndtri(np.clip(rates, 1e-12, 1 - 1e-12)))
        known |= zip(steps, scores.tolist(), strict=True)
    return [known[step], known[step + 1]]


def _flips(pair: Pair, settings: Settings, levels: np.ndarray) -> np.ndarray:
    """How many probes flip the defender at each level, and how many are solved: (2, levels)."""
    belief, feasible = pair.surrogate, _quick(settings.feasible, pair.surrogate)
    schema, classes, counts = belief.schema, len(belief.classes), np.zeros((2, len(levels)))
    levels = np.minimum(levels, highest_level(belief))
    request = Request(
        belief, feasible, levels, settings.direction, Layout(schema.size), points=True, is_replay=True
    )
    for some in blocks(len(pair.labels), schema.width * len(levels)):
        values, labels = pair.probes[some], pair.labels[some]
        other = (labels + 1 + np.arange(len(labels)) % (classes - 1)) % classes
        goal = Goal(other if settings.targeted else labels, settings.targeted)
        block = RowBlock(schema.encode(values), goal, schema.missing_cells(values))
        start = feasible.nearest(block.X, feasible.lower, feasible.upper)
        start = start if block.missing is None else np.where(block.missing, block.X, start)
        found = answer(method_for(request), request, RowBlock(start, goal, block.missing))
        row, level = np.nonzero(np.isfinite(found.distance) & (found.points != start[:, None]).any(axis=2))
        flipped = pair.defender.success(found.points[row, level], goal.take(row))[0] if len(row) else None
        counts += [np.bincount(level, each, len(levels)) for each in (flipped, None)]
    return counts


def _quick(feasible: FeasibleSet, belief: Belief) -> FeasibleSet:
    """Without whole numbers, since rounding only adds to a step's probability and would cost a search.

    Among thousands of columns a sparse step keeps to the strongest, and any other is Euclidean and unbounded.
    """
    none, moments = np.zeros_like(feasible.integer), gaussian_of(belief)
    if has_moves(belief):
        return feasible
    if feasible.movable.sum() <= DENSE_LIMIT or moments is None:
        return replace(feasible, integer=none)
    if feasible.norm == 1 or feasible.integer[feasible.movable].all():
        strength = np.abs(moments.mean[1:]) * feasible.scale * feasible.movable
        return replace(feasible, integer=none, movable=strength > np.sort(strength)[-SPARSE_COLUMNS - 1])
    free = np.full(len(none), np.inf)
    return replace(
        feasible, norm=2, lower=-free, upper=free, increasing=none, decreasing=none, integer=none, domain=None
    )
