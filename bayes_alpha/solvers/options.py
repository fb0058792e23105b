"""Several answers for a row, of which none holds all the changed features of a cheaper one.

An answer that does is solved again with each of those features kept as it is, the cheapest answers first.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayes_alpha.solvers.candidates import Candidates, take
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.judging import final_judge
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.required import full_answer, is_decided

MOST_BRANCHES = 6  # features of an answer that are left out in turn: its smallest changes, which cost least
ROUNDS = 4  # for each option; most take one or two


@dataclass
class _Node:
    """An answer with the features that were `kept` as they are, and those `changed`, from the smallest up."""

    found: Candidates
    kept: frozenset[int]
    changed: list[int]
    is_open: bool = True


def with_options(request: Request, block: RowBlock, count: int) -> Candidates:
    """Over (row, level · option), with an infinite distance where a row has no more."""
    first, levels = full_answer(request, block), len(request.alpha)
    if count == 1:
        return first
    out = take(first, (slice(None), np.repeat(np.arange(levels), count)))
    pools: list[list[_Node]] = [[] for _ in block.X]
    for level in np.argsort(-request.alpha).tolist():
        one = replace(request, alpha=request.alpha[[level]])
        # What reaches a higher level reaches this one, and may now do with fewer changes.
        higher = [(i, node.found) for i, pool in enumerate(pools) for node in _chosen(pool, count)]
        pools, rows = [[] for _ in block.X], np.arange(len(block.X))
        _add(one, block, pools, rows, [frozenset()] * len(rows), take(first, (rows, level)))
        if higher:
            rows, lent = np.array([i for i, _ in higher]), _stacked([found for _, found in higher])
            _add(one, block, pools, rows, [frozenset()] * len(rows), lent._replace(proven=0 * lent.proven))
        _branch(one, block, pools, count)

        own = slice(level * count + 1, (level + 1) * count)
        out.distance[:, own], out.attained[:, own], out.proven[:, own] = np.inf, np.nan, False
        for i, pool in enumerate(pools):
            for option, node in enumerate(_chosen(pool, count)):
                out.put((i, level * count + option), node.found)
                out.proven[i, level * count + option] &= not option
    return out


def _stacked(each: list[Candidates]) -> Candidates:
    return Candidates._make(None if own[0] is None else np.array(own) for own in zip(*each, strict=True))


def _chosen(pool: list[_Node], count: int) -> list[_Node]:
    chosen: list[_Node] = []
    for node in sorted(pool, key=lambda node: (node.found.distance, len(node.changed))):
        if len(chosen) < count and not any(set(each.changed) <= set(node.changed) for each in chosen):
            chosen.append(node)
    return chosen


def _branch(request: Request, block: RowBlock, pools: list[list[_Node]], count: int) -> None:
    features, tried = request.feasible.features, [{frozenset[int]()} for _ in pools]
    for _ in range(ROUNDS * (count - 1)):
        wanted = [(i, kept) for i, pool in enumerate(pools) for kept in _children(pool, count, tried[i])]
        if not any(node.is_open for pool in pools for node in pool) and not wanted:
            return
        if wanted:
            rows, kept = np.array([i for i, _ in wanted]), [each for _, each in wanted]
            some = block.take(rows)
            stays = np.array([np.isin(features, list(each)) for each in kept])
            some = replace(some, missing=stays if some.missing is None else stays | some.missing)
            _add(request, block, pools, rows, kept, take(full_answer(request, some), (slice(None), 0)))


def _children(pool: list[_Node], count: int, tried: set[frozenset[int]]) -> list[frozenset[int]]:
    """The features to keep next, for the cheapest open answer that could lead to a better option."""
    chosen = _chosen(pool, count)
    limit = chosen[-1].found.distance if len(chosen) == count else np.inf
    for node in sorted(pool, key=lambda node: node.found.distance):
        if node.is_open and node.found.distance < limit:
            node.is_open = False
            held = next(each for each in chosen if set(each.changed) <= set(node.changed))
            if new := sorted({node.kept | {j} for j in held.changed[:MOST_BRANCHES]} - tried, key=sorted):
                tried.update(new)
                return new
    return []


def _add(
    request: Request,
    block: RowBlock,
    pools: list[list[_Node]],
    rows: np.ndarray,
    kept: list[frozenset[int]],
    found: Candidates,
) -> None:
    """Those of the answers (m,) for these rows that reach the level."""
    solved = np.flatnonzero(np.isfinite(found.distance))
    some, found = block.take(rows[solved]), take(found, solved)
    start = request.feasible.nearest(some.X, *request.feasible.box(some.X, some.missing))
    _prune(request, some, start, found)
    sizes = _sizes(request.feasible, start, found.points) * (start == some.X)  # no option is without the rest
    for m, at in enumerate(solved.tolist()):
        changed = np.argsort(sizes[m], kind="stable")[np.count_nonzero(sizes[m] == 0) :]
        pools[rows[at]].append(_Node(take(found, m), kept[at], changed.tolist()))


def _sizes(feasible: FeasibleSet, start: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Of each feature's change beyond what the bounds force, in its first column; never zero for a switch."""
    return feasible.costs(start, points) + 1e-300 * feasible.changed(start, points)


def _prune(request: Request, block: RowBlock, start: np.ndarray, found: Candidates) -> None:
    """Take back, in place, each change that a point does as well without, the dearest first."""
    feasible, judge, at = request.feasible, final_judge(request.belief, is_fitted=True), np.arange(len(start))
    while len(at):
        sizes = _sizes(feasible, start[at], found.points[at])
        row, feature = np.nonzero(sizes)
        order = np.lexsort((-sizes[row, feature], row))
        row, feature = at[row[order]], feature[order]
        if not len(row):
            return
        points, goal = (
            np.where(feasible.features == feature[:, None], start[row], found.points[row]),
            block.goal.take(row),
        )
        own = judge.breakdown(points, goal)
        works = np.flatnonzero(own[0] >= request.alpha[0])
        works = works[is_decided(request, points[works], goal.take(works))]
        at, first = np.unique(row[works], return_index=True)
        best, distance = works[first], feasible.distance(block.X[at], points[works[first]])
        intensity = found.intensity[at] * distance / (found.distance[at] + 1e-300)
        found.put(
            at,
            Candidates(points[best], own[0, best], distance, None, intensity, own[1, best], own[2:, best].T),
        )
