"""A belief that is linear given some categories: the rows of each go to the linear methods."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from bayes_alpha.beliefs.frozen import remembered
from bayes_alpha.solvers.candidates import Candidates, better, take
from bayes_alpha.solvers.methods import answer, method_for
from bayes_alpha.solvers.request import Request, RowBlock

KEPT = 64  # linear beliefs, each with its optimiser, so that blocks and a loop over rows make them once


def propose(request: Request, block: RowBlock) -> Candidates:
    """Of the categories that are given, at most one is switched."""
    feasible, conditions = request.feasible, request.belief.conditions()  # type: ignore[attr-defined]
    given = [each for each in feasible.switches if np.isin(each.owned, conditions).any()]
    rest = replace(feasible, switches=tuple(each for each in feasible.switches if each not in given))
    inside = replace(request, feasible=rest)
    found = _each_category(inside, block)
    if given and feasible.max_changes is not None:
        inside = replace(request, feasible=replace(rest, max_changes=feasible.max_changes - 1))
    for switch in given:
        found.proven[found.distance > switch.cost] = False
        for column in switch.columns.tolist():
            is_free = (block.X[:, column] == 0) & (block.missing is None or ~block.missing[:, column])
            at = np.flatnonzero((found.distance > switch.cost).any(axis=1) & is_free)
            if not len(at):
                continue
            moved = block.take(at)
            moved.X[:, switch.owned] = switch.owned == column
            other = _each_category(inside, moved)
            distance = feasible.distances(block.X[at], other.points)
            distance[np.isinf(other.distance) | (distance > feasible.budget)] = np.inf
            gains = better(other.attained, distance, found.attained[at], found.distance[at], request.alpha)
            row, level = np.nonzero(gains & (np.isfinite(distance) | np.isinf(found.distance[at])))
            found.put((at[row], level), take(other._replace(distance=distance, proven=None), (row, level)))
    return found


def _each_category(request: Request, block: RowBlock) -> Candidates:
    belief: Any = request.belief
    cells, shape = block.X[:, belief.conditions()], (len(block.X), len(request.alpha))
    attained, distance, intensity, mcse = np.zeros((4, *shape))
    found = Candidates(
        np.zeros((*shape, block.X.shape[1])), attained, distance, np.zeros(shape, bool), intensity, mcse
    )
    kinds, kind = np.unique(cells, axis=0, return_inverse=True)
    for i, own in enumerate(kinds):
        linear = replace(request, belief=_linear(belief)(own.tobytes()), points=True)
        found.put(kind == i, answer(method_for(linear), linear, block.take(kind == i)))
    return found


@remembered
def _linear(belief: Any) -> Any:
    @lru_cache(KEPT)
    def given(cells: bytes) -> Any:
        row = np.zeros(belief.schema.width)
        row[belief.conditions()] = np.frombuffer(cells)
        return belief.given(row)

    return given
