"""A pipeline's last step behind one matrix, so that a search does not run its preprocessing at every call."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import affine
from bayes_alpha.models.fitted import FittedModel
from bayes_alpha.models.pipelines import Preprocessing, flat_steps, is_sampler
from bayes_alpha.tables.affine import affine_map
from bayes_alpha.tables.probes import check_rows
from bayes_alpha.tables.schema import Schema


class Shortcut(NamedTuple):
    """`matrix` (1+k, m) takes encoded rows to the columns of the `last` step."""

    matrix: sparse.csr_array
    last: FittedModel

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.last.scores(affine(rows, self.matrix[1:], self.matrix[[0]].toarray()))


def shortcut(fitted: FittedModel, schema: Schema, values: np.ndarray) -> Shortcut | None:
    """If the model has affine preprocessing, and gives the same scores this way."""
    *steps, last = [step for step in flat_steps(fitted.model) if not is_sampler(step)]
    if not steps:
        return None
    preprocessing = Preprocessing(tuple(steps))
    if (matrix := affine_map(schema, lambda table: preprocessing(fitted.prepared(table)), values)) is None:
        return None
    found, rows = Shortcut(matrix, replace(fitted, model=last)), check_rows(schema, values)
    ours, theirs = found.scores(schema.encode(rows)), fitted.scores(schema.table(rows))
    return found if np.allclose(ours, theirs, 1e-5, 1e-7) else None
