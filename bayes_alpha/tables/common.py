"""One schema for several models of the same features, and the change of coordinates to it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, dense
from bayes_alpha.tables.affine import affine_map, with_intercept
from bayes_alpha.tables.schema import Schema


def common_schema(schemas: Mapping[Any, Schema]) -> Schema:
    """The schema of the rows that all of these accept, whatever their order."""
    first = max(schemas.values(), key=lambda schema: (schema.layout.names is not None, schema.has_table))
    every = [(schema, places(first, schema, name)) for name, schema in schemas.items()]
    categories, opened, missing = {}, set(), set()
    for j in range(first.size) if any(not schema.plain for schema, _ in every) else ():
        # A model that drops the column knows no category in it, and has no say unless all do.
        columns = [(schema, place[j]) for schema, place in every]
        columns = [(schema, i) for schema, i in columns if schema.categories.get(i) != ()] or columns
        known = [(schema.categories[i], i in schema.open) for schema, i in columns if i in schema.categories]
        if known:
            closed = [set(values) for values, is_open in known if not is_open]
            seen = dict.fromkeys(value for values, _ in known for value in values)
            categories[j] = tuple(value for value in seen if all(value in values for values in closed))
            if not closed and len(known) == len(every):
                opened.add(j)
        if all(i in schema.missing for schema, i in columns):
            missing.add(j)
    spreads = [schema.spread[place] for schema, place in every if schema.spread is not None]
    extents = [schema.extent[:, place] for schema, place in every if schema.extent is not None]
    domains = [schema.domain[:, place] for schema, place in every if schema.domain is not None]
    return replace(
        first,
        layout=replace(first.layout, categories=categories),
        open=frozenset(opened),
        missing=frozenset(missing),
        spread=spreads[0] if spreads else None,
        extent=extents[0] if extents else None,
        dummies=tuple(group for group in first.dummies if categories.keys().isdisjoint(group.columns)),
        domain=np.array([np.max(domains, axis=0)[0], np.min(domains, axis=0)[1]]) if domains else None,
    )


def places(first: Schema, schema: Schema, name: Any) -> list[int]:
    """Where `schema` has each feature of `first`."""
    names, wanted = schema.layout.names, first.layout.names
    if schema.size != first.size or (names is not None and set(names) != set(wanted or ())):
        raise ValueError(
            f"{name!r} is over other features than the rest. Fit all of them on the same raw columns."
        )
    return list(range(first.size)) if names is None else schema.positions(wanted, "")


def translation(new: Schema, old: Schema) -> sparse.csr_array | None:
    """The matrix that takes coefficients between two schemas of the same features; None if they agree."""
    same_order = old.layout.names is None or old.layout.names == new.layout.names
    fields = ("categories", "open", "missing", "baselines")
    if same_order and all(getattr(old, field) == getattr(new, field) for field in fields):
        return None
    matrix = affine_map(new, partial(reencoded, old), np.zeros((1, new.size)))
    assert matrix is not None
    return with_intercept(matrix)


def accepted_values(new: Schema, old: Schema, values: Matrix) -> tuple[Matrix, np.ndarray]:
    """Values of one schema as those of another, and which of the rows that one accepts."""
    if new.plain and old.plain and new.layout.names == old.layout.names:
        return values, np.ones(values.shape[0], dtype=bool)
    values = dense(replace(new, open=frozenset(new.categories)).read(old.table(values), check=False).values)
    refused = np.isnan(np.delete(values, sorted(new.missing), axis=1)).any(axis=1)
    for j in new.categories.keys() - new.open:
        refused |= values[:, j] >= len(new.categories[j])
    return values, ~refused


def values_for(source: Schema, schema: Schema, rows: Matrix) -> Matrix:
    """Rows encoded by `schema`, as values of `source`, which has the same features."""
    values = schema.decode(rows)
    return values if source is schema else source.read(schema.table(values, precise=True), check=False).values


def table_for(source: Schema, schema: Schema, rows: Matrix, *, precise: bool = False) -> Any:
    """Rows encoded by `schema`, as a table for a model that was fitted under `source`."""
    return source.table(values_for(source, schema, rows), precise=precise)


def reencoded(schema: Schema, table: Any) -> Matrix:
    """Any table of these features as encoded rows."""
    return schema.encode(schema.read(table).values)
