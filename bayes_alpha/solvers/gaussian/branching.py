"""A short branch and bound over whole numbers and categories.

A node puts a price on the cost, maximises m − zσ less that penalty by coordinate ascent on the lattice
itself, and bisects the price until the level is just crossed. The column that jumps there is the one to
branch on. Coordinate ascent is local and the nodes are few, so the answer is good but not proven best.
"""

import numpy as np
from numpy.typing import ArrayLike

from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.gaussian.compiled import assign, entry, kernel
from bayes_alpha.solvers.gaussian.lattice import (
    EVERY_MOVE,
    Lattice,
    cost_with,
    current,
    exchange,
    finish,
    place,
    shift,
    switched,
    tally,
)
from bayes_alpha.solvers.gaussian.problems import PointProblems
from bayes_alpha.solvers.gaussian.reduced import ReducedGaussian
from bayes_alpha.solvers.gaussian.separable import proximal

NODES = 16
SWEEPS = 8
GAP = 2e-3  # a node that cannot save this share of the cost is dropped


def search_rows(
    gaussian: ReducedGaussian, feasible: FeasibleSet, problems: PointProblems, points: np.ndarray
) -> np.ndarray:
    """Better points than the valid `points`, (n, k), found by changing the Gaussian's columns.

    The Gaussian is in raw units, and lists its numeric columns first and then each switch's own.
    """
    columns, sizes = gaussian.columns, [len(switch.owned) for switch in feasible.switches]
    edges = len(columns) - sum(sizes) + np.cumsum([0, *sizes])
    origin, start, found = problems.X[:, columns], points[:, columns], points.copy()
    found[:, columns] = origin
    local = gaussian.in_steps(problems._replace(X=found))
    budget = feasible.remaining(problems.budget, feasible.distance(problems.X, found))
    budget[budget == problems.budget] = feasible.budget  # a whole step may cost exactly the budget
    low, high = (edge[:, columns] for edge in problems.box())
    low = np.maximum(low, np.floor(np.minimum(origin + local.low, start)))
    high = np.minimum(high, np.ceil(np.maximum(origin + local.high, start)))
    weight = 1 / feasible.scale[columns]
    for switch, first, last in zip(feasible.switches, edges[:-1], edges[1:], strict=True):
        weight[first:last] = switch.cost
        allowed = problems.box()[1][:, switch.owned] * np.isin(switch.owned, switch.columns)
        high[:, first:last] = np.maximum(allowed, origin[:, first:last])

    # Each switch gets one more indicator, without effect, for the rows in which none of its own is on.
    def widen(part: np.ndarray, spare: ArrayLike = 0.0) -> np.ndarray:
        return np.ascontiguousarray(np.insert(part, edges[1:], spare, axis=-1), dtype=float)

    def unset(part: np.ndarray) -> np.ndarray:
        return np.diff(np.pad(part != 0, [(0, 0), (1, 0)]).cumsum(axis=1)[:, edges], axis=1) == 0

    gram, weight = widen(widen(gaussian.gram).T), widen(weight, [switch.cost for switch in feasible.switches])
    shared = (
        gram,
        weight,
        feasible.integer[columns[: edges[0]]],
        edges + np.arange(len(edges)),
        float(feasible.norm),
    )
    homes = np.column_stack([widen(origin, unset(origin)), widen(local.cross), local.score, local.variance])
    rows = widen(local.slope), homes, widen(low), widen(high, unset(origin)), local.z, budget
    ends, c = widen(start, unset(start)), len(gram)
    _each_row(shared, rows, ends, np.zeros((2 * NODES + 1, 2 * c + 2)), np.zeros((5, 2 * c + 4)))
    ends = ends[:, widen(np.ones(len(columns))) > 0]
    found[:, columns] = np.where(ends == origin, origin, ends)
    return found


@entry
def _each_row(shared: tuple, rows: tuple, points: np.ndarray, boxes: np.ndarray, work: np.ndarray) -> None:
    gram, weight, whole, edges, norm = shared
    slope, home, low, high, z, budget = rows
    c = len(gram)
    best, state, spare = work[0], work[1, :-2], work[2, :-2]
    for i in range(len(points)):
        p = Lattice(
            gram,
            slope[i],
            home[i, :c],
            weight,
            whole,
            edges,
            low[i],
            high[i],
            home[i],
            spare,
            best,
            norm,
            z[i],
            budget[i],
        )
        place(p, state, points[i])
        _search(p, state, boxes, work[3, :c], work[4, :c])
        assign(points[i], best[:c])


@kernel
def _search(p: Lattice, state: np.ndarray, boxes: np.ndarray, near: np.ndarray, far: np.ndarray) -> None:
    """Fill `p.best`, starting from a state in the box."""
    best, aim = p.best, p.z
    best[-2], best[-1] = -np.inf, np.inf
    assign(best, state)
    finish(p, state)
    for _ in range(4):
        before = best[-2]
        price = _branch(p, aim, state, boxes, near, far)
        exchange(p, state)
        if len(p.slope) <= EVERY_MOVE:
            _retreat(p, aim, price, state, boxes[0], near, far)
        # If z was missed, aiming at the best level so far raises that level, as in Dinkelbach's method.
        if aim == best[-2] or (aim < p.z and best[-2] < min(before + 1e-6, p.z)) or best[-2] < -1e50:
            return
        aim = best[-2]


@kernel
def _branch(
    p: Lattice, aim: float, state: np.ndarray, boxes: np.ndarray, near: np.ndarray, far: np.ndarray
) -> float:
    """Search the nodes, best first, and return the root's price.

    A row of `boxes` is a node: low, high, a bound on its cost, and the price to start from.
    """
    c, best = len(p.slope), p.best
    assign(boxes[0], p.low)
    assign(boxes[0, c:], p.high)
    steepest = 1e-100
    for j in range(c):
        steepest = max(steepest, abs(p.slope[j]) / p.weight[j] if p.weight[j] > 0 else 0.0)
    reach = best[-1] if best[-2] >= p.z and best[-1] > 0 else 1.0
    boxes[0, -2], boxes[0, -1] = 0.0, steepest if p.norm == 1 else (steepest if p.norm == 2 else 1.0) / reach
    count = 1
    for _ in range(NODES):
        node = 0
        for other in range(count):
            node = other if boxes[other, -2] < boxes[node, -2] else node
        box = boxes[node]
        if box[-2] >= _limit(p):
            break
        box[-2] = np.inf
        assign(state, best[: len(state)])
        price, bound, share = _bisect(p, aim, box[:c], box[c : 2 * c], box[-1], state, near, far)
        column, jump = -1, 0.0
        for j in range(c if bound < _limit(p) else 0):
            move = abs(far[j] - near[j]) if j < len(p.whole) else far[j] - near[j]
            # One step of a coarse column matters more than many steps of a fine one.
            if move > 0 and (j >= len(p.whole) or p.whole[j]) and p.weight[j] > jump:
                column, jump = j, p.weight[j]
        if column < 0:
            continue
        left, right = boxes[count], boxes[count + 1]
        box[-2], box[-1] = bound, price
        assign(left, box)
        assign(right, box)
        box[-2], count = np.inf, count + 2
        if column < len(p.whole):
            cut = np.floor(near[column] + min(max(share, 1e-9), 1 - 1e-9) * (far[column] - near[column]))
            cut = min(cut, max(near[column], far[column]) - 1)
            left[c + column], right[column] = cut, cut + 1
            continue
        for switch in range(len(p.edges) - 1):
            if p.edges[switch] <= column < p.edges[switch + 1]:
                # Stay or switch, while that is open; after that, this category or another.
                stay = current(p.edges, p.origin, switch)
                column = stay if box[c + stay] > 0 else column
                for j in range(p.edges[switch], p.edges[switch + 1]):
                    (right if j == column else left)[c + j] = 0.0
    return boxes[0, -1]


@kernel
def _retreat(
    p: Lattice,
    aim: float,
    price: float,
    state: np.ndarray,
    box: np.ndarray,
    near: np.ndarray,
    far: np.ndarray,
) -> None:
    """Search again with each whole move of the best point cut by one, and each of its switches forbidden.

    Correlated columns can hold each other in place, so that coordinate ascent would never undo such a move.
    """
    c, best = len(p.slope), p.best
    for j in range(c):
        move = best[j] - p.origin[j]
        if (p.whole[j] and move != 0) if j < len(p.whole) else move > 0:
            assign(box, p.low)
            assign(box[c:], p.high)
            box[c + j if move > 0 else j] = best[j] - np.sign(move)
            if box[j] <= box[c + j]:
                assign(state, best[: len(state)])
                _bisect(p, aim, box[:c], box[c : 2 * c], price, state, near, far)


@kernel
def _limit(p: Lattice) -> float:
    """The cost below which a node is still of use."""
    return p.best[-1] * (1 - GAP) if p.best[-2] >= p.z else p.budget


@kernel
def _bisect(
    p: Lattice,
    aim: float,
    low: np.ndarray,
    high: np.ndarray,
    price: float,
    state: np.ndarray,
    near: np.ndarray,
    far: np.ndarray,
) -> tuple[float, float, float]:
    """Find the points just short of and just beyond the level or the budget.

    Returns the price there, the Lagrangian bound on the cost, and how far between the points the level is
    met. The bound is inf if there is nothing to branch on.
    """
    c = len(low)
    cheap, dear, stride, bound, short, long = 0.0, np.inf, 1.3, 0.0, 0.0, 0.0
    for _ in range(40):
        _ascend(p, aim, price, low, high, state)
        cost = cost_with(p.norm, tally(p, state), 0.0, 0.0)[0]
        m, sigma = state[2 * c], np.sqrt(max(state[2 * c + 1], 0.0))
        gain = m - aim * sigma
        if m >= p.z * sigma or cost > p.budget:
            cheap, long = price, gain
            assign(far, state[:c])
        else:
            dear, short = price, gain
            assign(near, state[:c])
        if p.norm == np.inf:
            bound = max(bound, 1 / price if gain < 0 else 0.0)
        else:
            bound = max(
                bound, cost - gain / price if p.norm == 1 else np.sqrt(max(cost**2 - 2 * gain / price, 0.0))
            )
        if cheap > 0 and dear < np.inf:
            if dear < cheap * (1 + (GAP if p.norm == np.inf else 0.02)) or bound >= _limit(p):
                for end in (far, near):
                    place(p, state, end)
                    finish(p, state)
                return price, bound, short / (short - long) if long > short else 0.5
            price = np.sqrt(cheap * dear)
        elif stride > 1e12 or bound >= _limit(p):
            break
        else:
            price, stride = price * stride if cheap > 0 else price / stride, stride * stride
    place(p, state, far if cheap > 0 else near)
    finish(p, state)
    return price, np.inf, 0.5


@kernel
def _ascend(
    p: Lattice, aim: float, price: float, low: np.ndarray, high: np.ndarray, state: np.ndarray
) -> None:
    """Coordinate ascent on m − aim·σ − penalty, which first brings the state into the box."""
    gram, slope, origin, weight, norm = p.gram, p.slope, p.origin, p.weight, p.norm
    c = len(slope)
    for _ in range(SWEEPS):
        gained = 0.0
        for j in range(len(p.whole)):
            x, v, q, s, w = state[j], state[2 * c + 1], state[c + j], gram[j, j], weight[j]
            sigma = np.sqrt(max(v, 1e-200))
            # σ ≤ (σ₀² + σ²) / 2σ₀ gives a paraboloid that lies below the objective.
            bend = max(aim, 0.0) * s / sigma
            pull = slope[j] - aim * q / sigma + bend * (x - origin[j])
            wish = (
                origin[j]
                + proximal(
                    pull / w, bend / w**2, price, (low[j] - origin[j]) * w, (high[j] - origin[j]) * w, norm
                )
                / w
            )
            stay = -aim * sigma - _penalty(w * abs(x - origin[j]), price, norm)
            top, target = stay if low[j] <= x <= high[j] else -np.inf, x
            for value in (np.floor(wish), np.ceil(wish)) if p.whole[j] else (wish, x):
                value = min(max(value, low[j]), high[j])
                move = value - x
                if move != 0:
                    worth = slope[j] * move - aim * np.sqrt(max(v + move * (2 * q + move * s), 0.0))
                    worth -= _penalty(w * abs(value - origin[j]), price, norm)
                    if worth > top:
                        top, target = worth, value
            if target != x:
                gained += abs(top - stay)
                shift(gram, slope, state, j, target)
        for switch in range(len(p.edges) - 1):
            on = target_column = current(p.edges, state, switch)
            top = -np.inf
            for j in range(p.edges[switch], p.edges[switch + 1]):
                if high[j] > 0:
                    score, variance = switched(gram, slope, state, on, j)
                    worth = (
                        score
                        - aim * np.sqrt(max(variance, 0.0))
                        - _penalty(weight[j] * (1 - origin[j]), price, norm)
                    )
                    if worth > top or (worth == top and j == on):
                        top, target_column = worth, j
            if target_column != on:
                gained = np.inf
                shift(gram, slope, state, on, 0.0)
                shift(gram, slope, state, target_column, 1.0)
        if gained <= 1e-5 * np.sqrt(max(state[2 * c + 1], 0.0)):
            return


@kernel
def _penalty(size: float, price: float, norm: float) -> float:
    """What `proximal` charges for a move of this size, with a steep slope for the wall."""
    if norm == np.inf:
        return 1e100 * max(size * price - (1 + 1e-9), 0.0)
    return price * size * (size / 2 if norm == 2 else 1.0)
