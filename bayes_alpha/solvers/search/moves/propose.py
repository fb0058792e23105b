"""Handing a block of rows to the compiled search, on all cores, and reading its answers back."""

import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from scipy.special import ndtri

from bayes_alpha.beliefs.frozen import memo
from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.ray.projection import projection
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.search.moves.compiling import Compiled, compile_belief
from bayes_alpha.solvers.search.moves.menu import RUNGS
from bayes_alpha.solvers.search.moves.records import Menu, Point, Scratch, Search, Variables
from bayes_alpha.solvers.search.moves.rows import Effort, search_rows

WORK = float(os.environ.get("WORK", 4e5))  # steps for a row, about two milliseconds
FEWEST_PASSES, MOST_PASSES = int(os.environ.get("FEW", 10)), 400
GAP = 1e-6  # of a feature's spread, by which a step passes a threshold
KEPT = 4  # layouts of a belief, for as many sets of free variables


def propose(request: Request, block: RowBlock) -> Candidates:
    belief, feasible, alpha = request.belief, request.feasible, request.alpha
    compiled = _compiled(request)
    low, high = feasible.box(block.X, block.missing)
    inside = feasible.nearest(block.X, low, high)
    elsewhere = inside.copy()  # what the bounds ask of features that no model reads
    elsewhere[:, compiled.columns] = block.X[:, compiled.columns]
    allowed = (low <= high).all(axis=1) & (feasible.distance(block.X, inside) <= feasible.budget)
    budget = feasible.remaining(
        np.full(len(inside), feasible.safe_budget), feasible.distance(block.X, elsewhere)
    )
    is_binary = compiled.jury.outputs == 1
    goals = np.c_[
        block.goal.label * (not is_binary),
        block.goal.sign if is_binary else np.full(len(inside), 1.0 if block.goal.targeted else -1.0),
        budget ** (2 if feasible.norm == 2 else 1),
    ]
    rows = np.stack([each[:, compiled.columns] for each in (block.X, inside, low, high)], axis=1)
    feasible.release(low, high, block.missing)
    for switch in compiled.switches:
        level = np.c_[block.X[:, switch.owned], np.full(len(inside), 0.5)].argmax(axis=1)
        rows = np.dstack([rows, np.c_[level, level, low[:, switch.owned[0]], high[:, switch.owned[0]]]])

    at = np.flatnonzero(allowed)
    chosen, verdicts = np.repeat(rows[:, None, 1], len(alpha), axis=1), np.zeros((len(rows), len(alpha), 3))
    verdicts[~allowed] = 0, 1, np.nan
    if len(at):
        chosen[at], verdicts[at] = _run(request, compiled, compiled.values(inside[at]), rows[at], goals[at])

    points = np.repeat(inside[:, None], len(alpha), axis=1)
    points[..., compiled.columns] = chosen[..., : len(compiled.columns)]
    for v, switch in enumerate(compiled.switches, len(compiled.columns)):
        row, level = np.nonzero(chosen[..., v] != rows[:, None, 0, v])
        points[row[:, None], level[:, None], switch.owned] = chosen[row, level, v, None] == np.arange(
            len(switch.owned)
        )
    distance = np.stack([feasible.distance(block.X, each) for each in points.swapaxes(0, 1)], axis=1)
    distance[verdicts[..., 0] == 0] = np.inf
    intensity = (
        projection(belief, block, feasible).multiples(distance, feasible)
        if not request.is_replay
        else 0 * distance
    )
    return Candidates(points, verdicts[..., 2], distance, verdicts[..., 1] == 1, intensity)


def _compiled(request: Request) -> Compiled:
    feasible, kept = request.feasible, memo(request.belief).setdefault(_compiled, {})
    key = feasible.movable.tobytes(), tuple(switch.owned.tobytes() for switch in feasible.switches)
    if (found := kept.get(key)) is None:
        if len(kept) >= KEPT:
            kept.clear()
        found = kept[key] = compile_belief(request.belief, feasible)
    return found._replace(switches=feasible.switches)


def _run(
    request: Request, compiled: Compiled, values: np.ndarray, rows: np.ndarray, goals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n, levels = len(rows), np.c_[request.alpha, ndtri(request.alpha)]
    variables, effort = (
        _variables(request, compiled),
        Effort(1, 0.0) if request.is_replay else _effort(compiled),
    )
    found, verdicts = np.empty((n, len(levels), rows.shape[2])), np.empty((n, len(levels), 3))
    values, sums, rows, goals = map(np.ascontiguousarray, (values, compiled.smooth_sums(values), rows, goals))
    threads = min(numba.config.NUMBA_NUM_THREADS, n)

    def search(some: np.ndarray) -> None:
        own = slice(some[0], some[-1] + 1)
        given = values[own], sums[own], rows[own], goals[own], levels
        search_rows(_workspace(compiled, variables), effort, *given, found[own], verdicts[own])

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(search, np.array_split(np.arange(n), min(n, 4 * threads))))
    return found, verdicts


def _variables(request: Request, compiled: Compiled) -> Variables:
    feasible, columns, switches, tests = request.feasible, compiled.columns, compiled.switches, compiled.tests
    none, schema = np.zeros(len(switches)), compiled.schema
    levels = np.array([0] * len(columns) + [1 + len(switch.owned) for switch in switches], int)
    allowed = np.zeros((len(levels), levels.max(initial=0)), dtype=bool)
    for v, switch in enumerate(switches, len(columns)):
        allowed[v, : len(switch.owned)] = np.isin(switch.owned, switch.columns)
    spread = feasible.scale[columns] if schema.spread is None else schema.spread[columns]
    spread, rounding = np.where(spread > 0, spread, feasible.scale[columns]), np.full(schema.size, 2.0**-50)
    for dtype, narrow in (*schema.layout.narrow_floats, *request.layout.narrow_floats):
        rounding[narrow] = 2 * np.finfo(dtype).eps
    usual = spread.copy()  # an outlier can make the spread far wider than the cells
    for v in range(len(columns)):
        own = tests.threshold[tests.starts[v] : tests.starts[v + 1]]
        if len(own := own[np.isfinite(own)]):
            usual[v] = np.clip(
                own[len(own) * 3 // 4] - own[len(own) // 4] or np.inf, 1e-3 * spread[v], spread[v]
            )
    return Variables(
        levels,
        allowed,
        np.r_[feasible.scale[columns], [switch.cost for switch in switches]],
        np.r_[feasible.whole[columns], none].astype(bool),
        (np.diff(compiled.curves.starts) > 0) & (levels == 0),
        np.r_[spread, none],
        np.r_[GAP * usual, none],
        np.r_[rounding[columns], none],
        feasible.norm,
    )


def _effort(compiled: Compiled) -> Effort:
    trees, tests = compiled.trees, compiled.tests
    depth = np.log2(1 + np.diff(np.r_[trees.roots, len(trees.test)]))
    one_pass = (
        (depth**2).sum() / 2 + 2 * tests.starts[-1] + 50 * len(tests.starts) + compiled.curves.table.size / 10
    )
    passes = WORK / one_pass
    nodes = WORK / 4 if passes > 2 * FEWEST_PASSES else 0.0
    return Effort(
        int(np.clip(passes, FEWEST_PASSES, MOST_PASSES)), np.inf if len(trees.roots) == 1 else nodes
    )


def _workspace(compiled: Compiled, variables: Variables) -> Search:
    tests, trees, curves, jury = compiled[-4:]
    count, cells = len(variables.levels), np.maximum(np.diff(tests.starts) + 2, variables.levels)
    options = int(cells.sum()) + (2 * RUNGS + 4) * count
    size = max([curves.table.shape[1], *(jury.layers[:, 2] + jury.layers[:, 3])])
    longest = int(np.diff(np.r_[trees.roots, len(trees.test)]).max(initial=0))

    def whole(*shape: int) -> np.ndarray:
        return np.zeros(shape, np.int64)

    menu = Menu(
        whole(count + 1), *whole(3, count), *np.zeros((2, options)), whole(options), np.zeros(options)
    )
    models, components = len(jury.places), len(jury.members)
    side, leaf = np.zeros(len(tests.column), bool), np.zeros(len(trees.roots), np.int32)
    point = Point(
        whole(count), side, leaf, np.zeros(size), np.zeros(models), whole(models), np.zeros((components, 2))
    )
    scratch = Scratch(
        np.zeros(size),
        np.zeros(len(curves.knots)),
        np.zeros(cells.sum()),
        cells.cumsum() - cells - tests.starts[:-1] * (variables.levels == 0),
        whole(count, 2),
        whole(2, longest, 3),
        whole(2, options),
        whole(5, count),
        np.zeros((2, count)),
        whole(2, 2 * options, 5),
        np.zeros(1, np.uint64),
        np.zeros(2),
    )
    return Search(tests, trees, curves, jury, variables, menu, point, scratch)
