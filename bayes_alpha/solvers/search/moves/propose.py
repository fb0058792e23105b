"""Handing a block of rows to the compiled search, on all cores, and reading its answers back."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from scipy.special import ndtri

from bayes_alpha.beliefs.frozen import memo
from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.ray.projection import projection
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.search.moves.compiling import Compiled, compile_belief
from bayes_alpha.solvers.search.moves.records import Rows
from bayes_alpha.solvers.search.moves.rows import search_rows
from bayes_alpha.solvers.search.moves.workspace import effort_for, variables_of, workspace

JUST_OVER = 1 + 1e-14  # so that a whole step or a switch may cost the very budget
PIECES = 4  # for each thread, since some rows take far longer than others


def propose(request: Request, block: RowBlock) -> Candidates:
    feasible, compiled = request.feasible, _compiled(request)
    inside, _, allowed, low, high = feasible.start(block.X, block.missing)
    rows = _rows(request, compiled, block, inside, low, high)
    _search(request, compiled, rows, np.flatnonzero(allowed))

    points = np.repeat(inside[:, None], len(request.alpha), axis=1)
    points[..., compiled.columns] = rows.found[..., : len(compiled.columns)]
    for v, switch in enumerate(compiled.switches, len(compiled.columns)):
        row, level = np.nonzero(rows.found[..., v] != rows.limits[:, None, 0, v])
        indicators = rows.found[row, level, v, None] == np.arange(len(switch.owned))
        points[row[:, None], level[:, None], switch.owned] = indicators
    is_found, is_proven, chance = np.moveaxis(rows.verdicts, 2, 0)
    distance = feasible.distances(block.X, points)
    distance[(is_found == 0) | (distance > feasible.budget)] = np.inf
    found = Candidates(points, chance.copy(), distance, is_proven == 1, np.zeros(distance.shape))
    if request.is_replay:
        return found
    return found._replace(intensity=projection(request.belief, block, feasible).multiples(distance, feasible))


def _compiled(request: Request) -> Compiled:
    """A belief keeps its last, with and without switches, so that a loop over rows lays it out once."""
    feasible, kept = request.feasible, memo(request.belief)
    slot = Compiled, bool(feasible.switches)
    key = feasible.movable.tobytes(), tuple(switch.owned.tobytes() for switch in feasible.switches)
    last, compiled = kept.get(slot, (None, None))
    if compiled is None or last != key:
        _, compiled = kept[slot] = key, compile_belief(request.belief, feasible)
    return compiled._replace(switches=feasible.switches)


def _rows(
    request: Request,
    compiled: Compiled,
    block: RowBlock,
    inside: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> Rows:
    n, goal, levels = len(inside), block.goal, len(request.alpha)
    limits = np.stack([each[:, compiled.columns] for each in (block.X, inside, low, high)], axis=1)
    for switch in compiled.switches:
        level = np.c_[block.X[:, switch.owned], np.full(n, 0.5)].argmax(axis=1)
        limits = np.dstack([limits, np.c_[level, level, low[:, switch.owned[0]], high[:, switch.owned[0]]]])
    label, sign = np.zeros(n), goal.sign
    if compiled.jury.outputs > 1:
        label, sign = goal.label, np.full(n, 1.0 if goal.targeted else -1.0)
    most = request.feasible.max_changes
    room = np.full(n, limits.shape[2]) if most is None else most - (inside != block.X).sum(axis=1)
    goals = np.c_[label, sign, _most_cost(request.feasible, compiled, block.X, inside), room]
    values, found = compiled.values(inside), np.repeat(limits[:, None, 1], levels, axis=1)
    verdicts = np.tile([0, 1, np.nan], (n, levels, 1))  # those of a row that has no allowed point
    fields = values, compiled.smooth_sums(values), limits, goals, found, verdicts
    return Rows(*(np.ascontiguousarray(field, float) for field in fields))


def _most_cost(feasible: FeasibleSet, compiled: Compiled, X: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The budget, less what the bounds ask of features that no model reads."""
    elsewhere = inside.copy()
    elsewhere[:, compiled.columns] = X[:, compiled.columns]
    left = feasible.remaining(np.full(len(X), feasible.budget * JUST_OVER), feasible.distance(X, elsewhere))
    return left**2 if feasible.norm == 2 else left


def _search(request: Request, compiled: Compiled, rows: Rows, allowed: np.ndarray) -> None:
    variables, effort = variables_of(request, compiled), effort_for(request, compiled)
    levels, threads = np.c_[request.alpha, ndtri(request.alpha)], numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]

    def search(some: np.ndarray) -> None:
        search_rows(workspace(compiled, variables), effort, rows, some, levels)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(search, filter(len, np.array_split(allowed, PIECES * threads))))
