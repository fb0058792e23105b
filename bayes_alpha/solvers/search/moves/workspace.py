"""What the compiled search needs for one request: its variables, its effort, and memory for each thread."""

import numpy as np

from bayes_alpha.solvers.request import Request
from bayes_alpha.solvers.search.moves.compiling import Compiled
from bayes_alpha.solvers.search.moves.menu import RUNGS
from bayes_alpha.solvers.search.moves.records import Effort, Menu, Point, Scratch, Search, Variables

GAP = 1e-6  # of a feature's spread, by which a step passes a threshold
# Steps for a row, about two milliseconds; a pass takes one for each node and option that it meets.
WORK = 1.5e6
A_PASS, FEWEST_PASSES = 2000, 8  # the steps that any pass takes besides; and about two descents
NODES, MANY_TREES = 5e6, 100  # that an exhaustive search may visit, in some fifteen milliseconds
# Against refits, shorter steps by the belief are hardly shorter at the same real rate, and least so for
# trees.
OF_REFITS, OF_REFITTED_TREES = 0.25, 0.2


def variables_of(request: Request, compiled: Compiled) -> Variables:
    feasible, schema = request.feasible, compiled.schema
    columns, switches = compiled.columns, compiled.switches
    levels = np.array([0] * len(columns) + [1 + len(switch.owned) for switch in switches], int)
    destinations = np.full((len(levels), levels.max(initial=0)), -1)
    ranks = np.zeros(destinations.shape)
    for v, switch in enumerate(switches, len(columns)):
        allowed = np.flatnonzero(np.isin(switch.owned, switch.columns))
        if switch.ranks is not None:
            ranks[v], ranks[v, : len(switch.owned)] = np.nan, switch.ranks
        destinations[v, : len(allowed)] = allowed[np.argsort(ranks[v, allowed], kind="stable")]
    spread = feasible.scale[columns] if schema.spread is None else schema.spread[columns]
    spread = np.where(spread > 0, spread, feasible.scale[columns])
    rounding, none = np.full(schema.size, 4 * np.finfo(float).eps), np.zeros(len(switches))
    for dtype, narrow in (*schema.layout.narrow_floats, *request.layout.narrow_floats):
        rounding[narrow] = 2 * np.finfo(dtype).eps
    return Variables(
        levels,
        destinations,
        ranks,
        np.r_[feasible.scale[columns], [switch.cost for switch in switches]],
        np.r_[feasible.unit[columns], none],
        np.r_[feasible.whole[columns], none].astype(bool),
        (np.diff(compiled.curves.starts) > 0) & (levels == 0),
        np.r_[spread, none],
        np.r_[[GAP * _usual(compiled, v, own) for v, own in enumerate(spread)], none],
        np.r_[rounding[columns], none],
        feasible.norm,
    )


def _usual(compiled: Compiled, v: int, spread: float) -> float:
    """A variable's spread, or that of its thresholds if an outlier has made the first far wider."""
    own = compiled.tests.threshold[compiled.tests.starts[v] : compiled.tests.starts[v + 1]]
    own = own[np.isfinite(own)]
    between = own[len(own) * 3 // 4] - own[len(own) // 4] if len(own) else 0
    return min(max(between, spread / 1000), spread) if between else spread


def effort_for(request: Request, compiled: Compiled) -> Effort:
    """As many passes as the work allows."""
    trees, tests = compiled.trees, compiled.tests
    if len(trees.roots) == 1:
        return Effort(FEWEST_PASSES, np.inf)
    if request.is_replay:
        return Effort(1, 0.0)
    depth, count = np.log2(1 + np.diff(np.r_[trees.roots, len(trees.test)])), len(tests.starts) - 1
    steps = (
        A_PASS
        + (depth**2).sum() / 2
        + 2 * (tests.starts[-1] + RUNGS * count)
        + compiled.curves.table.size / 10
    )
    share = (OF_REFITTED_TREES if len(trees.roots) else OF_REFITS) if compiled.is_pooled else 1
    passes = int(share * WORK / steps)
    return Effort(max(passes, FEWEST_PASSES), NODES * (share if len(trees.roots) > MANY_TREES else 1))


def workspace(compiled: Compiled, variables: Variables) -> Search:
    tests, trees, curves, jury = compiled.tests, compiled.trees, compiled.curves, compiled.jury
    count, cells = len(variables.levels), np.maximum(np.diff(tests.starts) + 2, variables.levels)
    options = int(cells.sum()) + (2 * RUNGS + 4) * count
    size = max([curves.table.shape[1], *(jury.layers[:, 2] + jury.layers[:, 3])])
    largest_tree = int(np.diff(np.r_[trees.roots, len(trees.test)]).max(initial=0))

    def whole(*shape: int) -> np.ndarray:
        return np.zeros(shape, np.int64)

    menu = Menu(
        starts=whole(count + 1),
        own=whole(count),
        first=whole(count),
        last=whole(count),
        value=np.zeros(options),
        cost=np.zeros(options),
        cell=whole(options),
        gain=np.zeros(options),
        forced=np.zeros(count, bool),
        room=whole(1),
    )
    point = Point(
        choice=whole(count),
        side=np.zeros(len(tests.column), bool),
        leaf=np.zeros(len(trees.roots), np.int32),
        state=np.zeros(size),
        margins=np.zeros(len(jury.places)),
        rivals=whole(len(jury.places)),
        moments=np.zeros((len(jury.members), 2)),
    )
    scratch = Scratch(
        weights=np.zeros(size),
        worths=np.zeros(len(curves.knots)),
        changes=np.zeros(cells.sum()),
        places=cells.cumsum() - cells - tests.starts[:-1] * (variables.levels == 0),
        regions=whole(count, 2),
        stack=whole(2, largest_tree, 3),
        frontier=whole(2, options),
        spans=whole(2, count),
        plans=whole(2, count),
        support=np.zeros(count, bool),
        best=whole(count),
        gains=np.zeros(count),
        keys=np.zeros(count),
        frames=whole(2, 2 * options, 5),
        seed=np.zeros(1, np.uint64),
        record=np.zeros(3),
    )
    return Search(tests, trees, curves, jury, variables, menu, point, scratch)
