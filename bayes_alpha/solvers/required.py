"""A model whose decision every answer must change too.

Half of that model and half of the belief reach (1 + α)/2 exactly where the model decides as wanted and the
belief reaches α. So the rows that need it are solved for that mixture.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.mixture import mixture
from bayes_alpha.solvers.candidates import Candidates, take
from bayes_alpha.solvers.judging import final_judge
from bayes_alpha.solvers.methods import answer, method_for
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.probes import made_up_rows


def with_required(belief: Belief, model: Any) -> Any:
    """That mixture."""
    from bayes_alpha.inference.from_models import from_models  # loads the readers of models

    schema = belief.schema
    if not isinstance(model, Belief):
        try:
            model = from_models(
                [model], X=None if schema.extent is None else schema.table(made_up_rows(schema))
            )
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"require must be one fitted model of these features, or ba.from_models of it. {error}"
            ) from error
    return mixture({"belief": belief, "require": model})


def is_decided(request: Request, points: np.ndarray, goal: Goal) -> np.ndarray:
    """Whether any required model decides as wanted."""
    if request.with_required is None or not len(points):
        return np.ones(len(points), bool)
    return request.with_required.components[1].success(points, goal)[0] >= 1


def full_answer(request: Request, block: RowBlock) -> Candidates:
    """`answer`, which also satisfies any required model."""
    found = answer(method_for(request), request, block)
    if request.with_required is None:
        return found
    row, level = np.nonzero(np.isfinite(found.distance))
    fails = ~is_decided(request, found.points[row, level], block.goal.take(row))
    if not len(at := np.unique(row[fails])):
        return found
    both = replace(request, belief=request.with_required, alpha=(1 + request.alpha) / 2, with_required=None)
    again = answer(method_for(both), both, block.take(at))
    cells = row[fails], level[fails]
    other = take(again, (np.searchsorted(at, cells[0]), cells[1]))
    own = final_judge(request.belief, is_fitted=request.is_optimal).breakdown(
        other.points, block.goal.take(cells[0])
    )
    found.put(cells, other._replace(attained=own[0], mcse=own[1], parts=own[2:].T))
    return found
