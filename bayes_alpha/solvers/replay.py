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
from bayes_alpha.solvers.options import with_options
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.search.moves.parts import uses_moves
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.layout import Layout

GRID, STEPS = 0.5, 6  # levels are tried at z = GRID · 0, ±1, …, up to this many steps beyond the one asked
# The same for dear pairs, for which the first two levels mostly do.
DEAR_ORIGIN, DEAR_GRID, DEAR_STEPS = 1.25, 1.5, 3
USUAL_EXCESS = 1.0  # that their beliefs need in z, for when too few probes are solved to tell
HARDER = 0.1  # in z: what the real search, which tries for longer, gains from accidents beyond the replay's
SLOPE = 0.7  # of the achieved z-score in the one that is asked, where only one level has answers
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
    options: int = 1


def replayed_score(replay: Replay, settings: Settings, alpha: float) -> float:
    """The z at which to ask the belief: at least Φ⁻¹(α), and infinite if the data cannot support α."""
    first = _score(replay, settings._replace(options=1), alpha)
    # Later options do without the plainest features, and so lean more on accidents.
    return first if settings.options == 1 or first == np.inf else max(first, _score(replay, settings, alpha))


def _score(replay: Replay, settings: Settings, alpha: float) -> float:
    asked = float(ndtri(alpha))
    is_sparse = settings.feasible.norm == 1 or settings.feasible.max_changes is not None
    is_euclidean = settings.feasible.norm == 2 and not is_sparse
    if replay.trusts_euclidean and (is_euclidean or settings.direction == "projection"):
        return asked
    # A budget changes no step, and would only leave fewer probes to count.
    settings = settings._replace(feasible=replace(settings.feasible, budget=np.inf))
    if replay.is_dear:
        needed = _roughly_needed(replay, settings, asked)
        return asked + USUAL_EXCESS if np.isnan(needed) else max(needed + HARDER, asked)
    if replay.carries_over:
        return _needed(replay, settings, asked, STEPS)
    steps = STEPS if is_sparse else ROUGH_STEPS  # the choice of one feature can cost more
    return asked + CARRIED * min(_needed(replay, settings, asked, steps + 1) - asked, GRID * steps)


def _needed(replay: Replay, settings: Settings, asked: float, steps: int) -> float:
    """The least z ≥ `asked` at which the pairs achieve that; infinite if they solve probes but never do."""
    first = int(asked // GRID)
    for step in range(first, first + steps):
        low, high = _rates(replay, settings, step)
        if np.isnan(high):  # the halves run out of answers, and say only whether the last level was short
            return max(asked, GRID * (step + (low < asked)))
        if high >= asked:
            return max(asked, GRID * (step + ((asked - low) / (high - low) if low < asked else 0)))
    return np.inf


def _roughly_needed(replay: Replay, settings: Settings, asked: float) -> float:
    """The same for dear pairs; NaN if they solve too few probes to tell."""
    for step in range(DEAR_STEPS):
        low, high = _rates(replay, settings, step)
        if not high < asked:
            slope = (high - low) / DEAR_GRID if low < asked <= high else SLOPE
            return DEAR_ORIGIN + DEAR_GRID * step + (asked - low) / slope
    return np.inf


def _rates(replay: Replay, settings: Settings, step: int) -> list[float]:
    """The achieved rate as a z-score, at this point of the grid and at the next; NaN where few are solved."""
    key = settings.feasible.key, settings.direction, settings.targeted, settings.options
    known = replay.measured.setdefault(key, {})
    # Always in the same twos, since a search's answer at one level may depend on the levels beside it.
    for steps in sorted({(each - each % 2, each - each % 2 + 1) for each in {step, step + 1} - known.keys()}):
        watch = partial(tracked_if_long, total=replay.count, shown=settings.progressbar)
        pairs, is_dear = replay.pairs(partial(watch, description="Fitting halves")), replay.is_dear
        levels = ndtr(DEAR_ORIGIN + DEAR_GRID * np.array(steps) if is_dear else GRID * np.array(steps))
        counts = [_flips(pair, settings, levels) for pair in watch(pairs, description="Replaying")]
        flipped, solved = np.reshape(counts, (-1, 2, 2)).swapaxes(0, 1)
        total = np.maximum(solved.sum(axis=0), 1)
        rates = flipped.sum(axis=0) / total
        if replay.is_seldom_short:  # chance alone would lengthen its steps
            rates += np.linalg.norm(flipped - rates * solved, axis=0) / total
        least = 0.5 / total if is_dear else 1e-12  # between far levels, a line to "all flipped" is too steep
        scores = np.where(total < FEWEST_SOLVED, np.nan, ndtri(np.clip(rates, least, 1 - least)))
        known |= zip(steps, scores.tolist(), strict=True)
    return [known[step], known[step + 1]]


def _flips(pair: Pair, settings: Settings, levels: np.ndarray) -> np.ndarray:
    """How many probes flip the defender at each level, and how many are solved: (2, levels).

    Of several options, all but the first count.
    """
    belief, feasible = pair.surrogate, _quick(settings.feasible, pair.surrogate)
    schema, classes, counts = belief.schema, len(belief.classes), np.zeros((2, len(levels)))
    levels, options = np.minimum(levels, highest_level(belief)), settings.options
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
        found = with_options(request, RowBlock(start, goal, block.missing), options)
        counted = np.isfinite(found.distance) & (found.points != start[:, None]).any(axis=2)
        counted[:, ::options] &= options == 1
        row, cell = np.nonzero(counted)
        flipped = pair.defender.success(found.points[row, cell], goal.take(row))[0] if len(row) else None
        counts += [np.bincount(cell // options, each, len(levels)) for each in (flipped, None)]
    return counts


def _quick(feasible: FeasibleSet, belief: Belief) -> FeasibleSet:
    """Without whole numbers where they would cost a search, since rounding only adds to a linear score.

    Among thousands of columns a sparse step keeps to the strongest, and any other is Euclidean and unbounded.
    """
    none, moments = np.zeros_like(feasible.integer), gaussian_of(belief)
    if feasible.has_form or uses_moves(belief, feasible):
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
