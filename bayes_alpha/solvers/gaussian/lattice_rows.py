"""Lays out a batch of problems for the search of the lattice, and runs it row by row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.gaussian.branching import Tree, search
from bayes_alpha.solvers.gaussian.compiled import assign, entry
from bayes_alpha.solvers.gaussian.lattice import Incumbent, LatticeProblem, State
from bayes_alpha.solvers.gaussian.pricing import Bracket
from bayes_alpha.solvers.gaussian.problems import PointProblems
from bayes_alpha.solvers.gaussian.reduced import ReducedGaussian


class LatticeProblems(NamedTuple):
    """n of `LatticeProblem`, with the origin's state spelled out. The first five fields are shared by all."""

    gram: np.ndarray
    weight: np.ndarray
    whole: np.ndarray
    edges: np.ndarray
    norm: float
    slope: np.ndarray
    origin: np.ndarray
    cross: np.ndarray
    score: np.ndarray
    variance: np.ndarray
    low: np.ndarray
    high: np.ndarray
    z: np.ndarray
    budget: np.ndarray


def search_rows(
    gaussian: ReducedGaussian, feasible: FeasibleSet, problems: PointProblems, points: np.ndarray
) -> np.ndarray:
    """Better points than the valid `points`, (n, k), found by changing the Gaussian's columns.

    The Gaussian is in raw units, and lists its numeric columns first and then each switch's own. Each switch
    gets one more indicator, without effect, for the rows in which none of its own is on.
    """
    columns, sizes = gaussian.columns, [len(switch.owned) for switch in feasible.switches]
    edges = len(columns) - sum(sizes) + np.cumsum([0, *sizes])

    def widen(part: np.ndarray, spare: ArrayLike = 0.0) -> np.ndarray:
        return np.ascontiguousarray(np.insert(part, edges[1:], spare, axis=-1), dtype=float)

    def none_on(part: np.ndarray) -> np.ndarray:
        return np.diff(np.pad(part != 0, [(0, 0), (1, 0)]).cumsum(axis=1)[:, edges], axis=1) == 0

    # The other columns stay as they are in `points`, and have spent some of the budget.
    origin, start, found = problems.X[:, columns], points[:, columns], points.copy()
    found[:, columns] = origin
    steps = gaussian.in_steps(problems._replace(X=found))
    budget = feasible.remaining(problems.budget, feasible.distance(problems.X, found))
    budget[budget == problems.budget] = feasible.budget  # a whole step may cost exactly the budget

    low, high = (edge[:, columns] for edge in problems.box())
    low = np.maximum(low, np.floor(np.minimum(origin + steps.low, start)))
    high = np.minimum(high, np.ceil(np.maximum(origin + steps.high, start)))
    weight = 1 / feasible.scale[columns]
    for switch, first, last in zip(feasible.switches, edges[:-1], edges[1:], strict=True):
        weight[first:last] = switch.cost
        allowed = problems.box()[1][:, switch.owned] * np.isin(switch.owned, switch.columns)
        high[:, first:last] = np.maximum(allowed, origin[:, first:last])

    unset = none_on(origin)
    rows = LatticeProblems(
        gram=widen(widen(gaussian.gram).T),
        weight=widen(weight, [switch.cost for switch in feasible.switches]),
        whole=feasible.integer[columns[: edges[0]]],
        edges=edges + np.arange(len(edges)),
        norm=float(feasible.norm),
        slope=widen(steps.slope),
        origin=widen(origin, unset),
        cross=widen(steps.cross),
        score=steps.score,
        variance=steps.variance,
        low=widen(low),
        high=widen(high, unset),
        z=steps.z,
        budget=budget,
    )
    x, c = widen(start, none_on(start)), len(rows.gram)
    work = (
        State.empty(c),
        Incumbent.empty(c),
        State.empty(c),
        Tree.empty(c),
        Bracket(np.zeros(c), np.zeros(c)),
    )
    _search_rows(rows, x, *work)
    x = x[:, widen(np.ones(len(columns))) > 0]
    found[:, columns] = np.where(x == origin, origin, x)  # keeps the sign of a zero
    return found


@entry
def _search_rows(
    rows: LatticeProblems,
    x: np.ndarray,
    origin: State,
    best: Incumbent,
    state: State,
    tree: Tree,
    ends: Bracket,
) -> None:
    """Improve each of the points x, (n, c), in place. The other arguments are room to work in."""
    for i in range(len(x)):
        assign(origin.x, rows.origin[i])
        assign(origin.cross, rows.cross[i])
        origin.moments.score, origin.moments.variance = rows.score[i], rows.variance[i]
        p = LatticeProblem(
            gram=rows.gram,
            slope=rows.slope[i],
            origin=origin,
            weight=rows.weight,
            whole=rows.whole,
            edges=rows.edges,
            low=rows.low[i],
            high=rows.high[i],
            norm=rows.norm,
            z=rows.z[i],
            budget=rows.budget[i],
        )
        search(p, x[i], best, state, tree, ends)
