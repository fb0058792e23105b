"""How a model's own preprocessing takes the raw table to the columns that it is linear in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.tables.probing import (
    Transform,
    affine_map,
    as_matrix,
    reproduces,
    spread_through,
    with_intercept,
    with_tolerances,
)
from bayes_alpha.tables.rows import as_table, checked_finite
from bayes_alpha.tables.schema import Schema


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
    names: Sequence[str] | None = None

    @property
    def is_affine(self) -> bool:
        return self.transform is None or self.matrix is not None

    def column(self, j: int) -> Any:
        """The name of one of the model's columns."""
        if self.transform is None:
            return self.schema.layout.name(j)
        return j if self.names is None else str(self.names[j])


def describe(
    schema: Schema, table: Any, transform: Transform | None, groups: np.ndarray | None = None
) -> tuple[Schema, Matrix]:
    """The schema, completed by what `transform` accepts and by the table's spread, and the table's values."""
    rows = replace(schema, open=frozenset(schema.categories)).read(table, check=False)
    if transform is not None:
        schema = with_tolerances(schema, transform, rows.values, groups)
    checked_finite(rows, schema.missing)
    return schema.with_spread(rows.values), rows.values


def encode(
    schema: Schema, table: Any, transform: Transform | None, groups: np.ndarray | None = None
) -> tuple[Encoding, Matrix]:
    """The encoding of a training table, and the table in the model's columns."""
    schema, values = describe(schema, table, transform, groups)
    if transform is None:
        return Encoding(schema), values
    matrix = affine_map(schema, transform, values)
    design = as_matrix(transform(table.copy()))  # a step with copy=False would write into the user's table
    # The probes were our own rows. The user's may show more, such as a sentinel value that is imputed.
    sample = spread_through(design.shape[0], max(schema.width, design.shape[1]), 4000)
    if matrix is None or not reproduces(matrix, schema.encode(values[sample]), design[sample]):
        return Encoding(schema, transform), design
    return Encoding(schema, transform, with_intercept(matrix)), design


def training_table(model: Any, X: Any) -> Any:
    """X as the fitted scikit-learn model expects it: with its names, in its order."""
    table, names = as_table(X), getattr(model, "feature_names_in_", None)
    if names is not None and (not hasattr(table, "columns") or list(table.columns) != list(names)):
        named = Schema.numeric(len(names), names)
        return (
            named.select(table)
            if hasattr(table, "columns")
            else named.layout.table(named.read(table, check=False).values)
        )
    count = getattr(model, "n_features_in_", table.shape[1])
    if table.shape[1] != count:
        raise ValueError(
            f"X has {table.shape[1]} columns, but the model was fitted on {count}. Pass its training data."
        )
    return table


def schema_for(model: Any, table: Any) -> Schema:
    """The table's schema, with the columns that the model encodes as categories, and those that it drops."""
    return Schema.of(table, *column_uses(model, table.shape[1]))


def column_uses(model: Any, size: int) -> tuple[dict[int, list], set[int]]:
    """The categories of each input column that reaches an encoder, and the columns that are dropped."""
    categories: dict[int, list] = {}
    used = set()
    for columns, chain in branches(model, np.arange(size)):
        used.update(columns.tolist())
        for step in chain:
            if hasattr(step, "categories_"):
                categories |= {
                    int(j): list(known) for j, known in zip(columns, step.categories_, strict=False)
                }
            # An imputer, or anything else that keeps the columns as they are, may stand before the encoder.
            if hasattr(step, "categories_") or not hasattr(step, "statistics_"):
                break
            columns = columns[~_dropped_by(step)]
    return categories, set(range(size)) - used


def column_groups(model: Any, size: int) -> np.ndarray:
    """A number for each input column, the same for those that go through the same steps."""
    groups = np.zeros(size, dtype=int)
    for columns, chain in branches(model, np.arange(size)):
        if any(hasattr(step, "transformers_") or hasattr(step, "transformer_list") for step in chain):
            return np.arange(size)  # the columns part ways further on, where they are not followed
        groups[columns] += groups.max() + 1
        groups = np.unique(groups, return_inverse=True)[1]
    return groups


def _dropped_by(imputer: Any) -> np.ndarray:
    return np.array([value != value for value in imputer.statistics_]) & (not imputer.keep_empty_features)


def branches(model: Any, columns: np.ndarray) -> Iterator[tuple[np.ndarray, list]]:
    """Each group of input columns that a fitted model uses, with its steps, in output order."""
    steps = flat_steps(model)
    if not steps or not hasattr(steps[0], "transformers_"):
        yield columns, steps
        return
    splitter = steps[0]
    names = {name: j for j, name in enumerate(getattr(splitter, "feature_names_in_", ()))}
    for _, step, chosen in splitter.transformers_:
        if isinstance(chosen, slice):
            stop = names[chosen.stop] + 1 if isinstance(chosen.stop, str) else chosen.stop
            chosen = np.arange(len(columns))[names.get(chosen.start, chosen.start) : stop : chosen.step]
        chosen = np.array([names.get(key, key) for key in np.atleast_1d(np.asarray(chosen, dtype=object))])
        if not (isinstance(step, str) and step == "drop") and len(chosen):
            for group, chain in branches(step, columns[chosen]):
                yield group, chain + steps[1:]


def flat_steps(model: Any) -> list:
    """The steps of nested pipelines in order, without wrappers and without those that do nothing."""
    model = unwrapped(model)
    if hasattr(model, "steps"):
        return [inner for _, step in model.steps for inner in flat_steps(step)]
    idle = (
        model is None
        or isinstance(model, str)
        or (type(model).__name__ == "FunctionTransformer" and model.func is None)
    )
    return [] if idle else [model]


def unwrapped(model: Any) -> Any:
    """The model inside a finished search or a `FrozenEstimator`."""
    if type(model).__name__ == "FrozenEstimator":
        return unwrapped(model.estimator)
    return unwrapped(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def standardised_columns(model: Any, size: int, width: int) -> np.ndarray | None:
    """Which of a pipeline's `width` output columns end in a `StandardScaler`.

    None unless refitting the preprocessing on other rows changes nothing else that matters: a one-hot column
    that is absent there gets a coefficient of zero either way.
    """
    masks = []
    for columns, (*chain, _) in branches(model, np.arange(size)):
        count, scaled = len(columns), False
        for step in chain:
            kind = type(step).__name__
            if kind == "StandardScaler":
                scaled |= step.with_std
            elif (
                kind == "OneHotEncoder"
                and step.drop is None
                and step.min_frequency is None
                and step.max_categories is None
            ):
                count, scaled = sum(map(len, step.categories_)), False
            else:
                return None
        masks.append(np.full(count, scaled))
    mask = np.concatenate(masks)
    return mask if len(mask) == width else None
