"""How a model's own preprocessing takes the raw table to the columns that it is linear in."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.tables.affine import affine_map, reproduces, with_intercept
from bayes_alpha.tables.asking import Refused, Transform, as_matrix, ask
from bayes_alpha.tables.probes import telling_rows
from bayes_alpha.tables.rows import checked_finite
from bayes_alpha.tables.schema import Schema
from bayes_alpha.tables.tolerances import with_domain, with_tolerances

REPRODUCED_ROWS = 4000  # enough to meet a value that one row in a thousand has


@dataclass(frozen=True, eq=False)
class Encoding:
    """Raw features to a model's m columns.

    Attributes
    ----------
    transform : callable or None
        None if the columns are the features themselves.
    matrix : (1+k, 1+m) sparse array or None
        Takes the model's coefficients to the schema's encoded columns. None if there is no transform, or if
        it is not affine.
    standardised : (m,) bool array or None
        The columns that a defender would standardise afresh, if that is all that its preprocessing would
        learn.
    """

    schema: Schema
    transform: Transform | None = None
    matrix: sparse.csr_array | None = None
    standardised: np.ndarray | None = None
    names: Sequence[Any] | None = None

    @property
    def is_affine(self) -> bool:
        return self.transform is None or self.matrix is not None

    def column(self, j: int) -> Any:
        """The name of one of the model's columns."""
        if self.transform is None:
            return self.schema.layout.name(j)
        return j if self.names is None else str(self.names[j])


def on_own_rows(function: Transform, table: Any) -> Any:
    """A user's function of a copy of the user's table, which a step with copy=False would write into."""
    try:
        return ask(function, table.copy())
    except Refused as error:
        raise ValueError(
            f"The model refuses the rows of X ({error}). Pass rows like those that it was fitted on, "
            "with the same columns and dtypes."
        ) from error.__cause__


def describe(
    schema: Schema,
    table: Any,
    transform: Transform | None,
    groups: np.ndarray | None = None,
    closed: Collection[int] = (),
) -> tuple[Schema, Matrix]:
    """The schema, completed by the table and by what `transform` accepts; and the table as values."""
    rows = replace(schema, open=frozenset(schema.categories)).read(table, check=False)
    if transform is not None:
        schema = with_tolerances(schema, transform, rows.values, groups, closed)
    checked_finite(rows, schema.missing)
    return schema.with_spread(rows.values), rows.values


def encode(
    schema: Schema,
    table: Any,
    transform: Transform | None,
    groups: np.ndarray | None = None,
    *,
    may_be_affine: bool = True,
) -> tuple[Encoding, Matrix, Matrix]:
    """The encoding of a training table, the table in the model's columns, and the table as values."""
    names = None
    if transform is None and not schema.plain:  # booleans and dummies, which the model takes as numbers
        transform, names = as_matrix, schema.layout.names
    schema, values = describe(schema, table, transform, groups)
    if transform is None:
        return Encoding(schema), values, values
    design = on_own_rows(lambda own: as_matrix(transform(own)), table)
    matrix = affine_map(schema, transform, values) if may_be_affine else None
    # The probes were our own rows. The user's may show more, such as a sentinel value that is imputed.
    sample = telling_rows(schema, values, REPRODUCED_ROWS, max(schema.width, design.shape[1]))
    if matrix is None or not reproduces(matrix, schema.encode(values[sample]), design[sample]):
        return Encoding(with_domain(schema, transform, values), transform), design, values
    return Encoding(schema, transform, with_intercept(matrix), names=names), design, values
