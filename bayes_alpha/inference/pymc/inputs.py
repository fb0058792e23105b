"""Which column of the user's table goes into which pm.Data, and which columns are categories."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_alpha._util.arguments import listing
from bayes_alpha.inference.pymc.graphs import Source, evaluate, indices, lengths, needs
from bayes_alpha.tables.dummies import FEWEST_ROWS, Dummies
from bayes_alpha.tables.rows import as_table
from bayes_alpha.tables.schema import Schema

SAME_ROWS = "X must be the table that the model was fitted on, with its rows in the same order."


class Inputs(NamedTuple):
    """The training table's schema and values, and the sources of each pm.Data."""

    schema: Schema
    values: np.ndarray
    sources: dict[Any, list[Source]]


class _Index(NamedTuple):
    """A place in a pm.Data that is an index, and every value that it may hold, if that is known."""

    data: Any
    place: int
    allowed: np.ndarray | None


def read_inputs(model: Any, score: Any, inputs: Any, X: Any) -> Inputs:
    data = _row_data(model, score, inputs)
    cells = {each: np.array(each.get_value(), float).reshape(len(each.get_value()), -1) for each in data}
    table = None if X is None else as_table(X)
    columns = _columns(model, inputs, cells, table)
    used = _indices(model, score, cells)
    table, is_named = _table(model, inputs, cells, columns, table, used)

    position = {name: j for j, name in enumerate(table.columns)}
    given: dict[int, tuple] = {}
    for each, names in columns.items():
        if len(names) < cells[each].shape[1]:
            given[position[names[0]]] = ()
    given |= {position[_name(columns[each.data], each.place)]: () for each in used}
    schema = Schema.of(table if is_named else table.to_numpy(float), given)
    schema = _with_dummies(schema, table, cells, columns)

    lookups: dict[tuple[Any, Hashable], dict] = {}
    for each, names in columns.items():
        for i, name in enumerate(names):
            if position[name] in schema.categories:
                own = cells[each] if len(names) == 1 else cells[each][:, [i]]
                index = next((u for u in used if u.data is each and u.place == i and own.shape[1] == 1), None)
                lookups[each, name] = _lookup(model, each, table[name], own, index)
    categories = {}
    for j in schema.categories:
        first, *others = (own for (_, name), own in lookups.items() if position[name] == j)
        categories[j] = tuple(label for label in first if all(label in own for own in others))
    schema = replace(schema, layout=replace(schema.layout, categories=categories))
    values = schema.read(table).values

    sources: dict[Any, list[Source]] = {}
    for each, names in columns.items():
        places = [i for i, name in enumerate(names) if position[name] not in categories]
        features = [position[names[i]] for i in places]
        scale, shift = _rescaling(
            each, [names[i] for i in places], values[:, features], cells[each][:, places]
        )
        sources[each] = [Source(places, features, scale, shift)] if places else []
        for i, name in enumerate(names):
            if (j := position[name]) in categories:
                lookup = np.array([lookups[each, name][label] for label in categories[j]])
                sources[each].append(Source(list(range(i, i + lookup.shape[1])), [j], lookup=lookup))
    return Inputs(schema.with_spread(values), values, sources)


def _name(names: list, place: int) -> Hashable:
    return names[min(place, len(names) - 1)]


def variable(model: Any, given: Any, argument: str) -> Any:
    if isinstance(given, str) and given not in model.named_vars:
        raise ValueError(
            f"{argument} names {given!r}, which the model lacks. It has {list(model.named_vars)}."
        )
    found = model[given] if isinstance(given, str) else given
    if hasattr(getattr(found, "type", None), "dims"):
        raise TypeError(
            "from_pymc cannot read variables of pymc.dims. Write the model with pm.Data and dims=."
        )
    return found


def _row_data(model: Any, score: Any, inputs: Any) -> list:
    """Those that are named, and for one name also the others that have a value for each of its rows."""
    if isinstance(inputs, list | tuple | set) or (isinstance(inputs, Mapping) and not inputs):
        raise TypeError(
            "inputs must be the name of a pm.Data, or a mapping from each to its columns, such as "
            "{'x': ['age', 'income'], 'state_index': 'state'}."
        )
    named = [
        variable(model, name, "inputs") for name in (inputs if isinstance(inputs, Mapping) else [inputs])
    ]
    used, dims = needs(model, score), model.named_vars_to_dims
    for each in named:
        if not hasattr(each, "get_value") or each.ndim not in (1, 2):
            raise ValueError(
                f"inputs must name a pm.Data of shape (rows,) or (rows, features), unlike {each}."
            )
    if not any(each in used for each in named) or not any(rv in used for rv in model.basic_RVs):
        raise ValueError(f"score must depend on {named[0].name!r} and on the model's parameters.")
    n, row_dim = len(named[0].get_value()), dims.get(named[0].name, (None,))[0]
    others = [
        each
        for each in model.data_vars
        if each in used and each not in named and each.ndim in (1, 2) and len(each.get_value()) == n
        if row_dim is None or dims.get(each.name, (None,))[0] in (None, row_dim)
    ]
    if others and isinstance(inputs, Mapping):
        raise ValueError(
            f"score also depends on {listing(e.name for e in others)}. Give inputs a column for each."
        )
    if unlike := [each.name for each in named if len(each.get_value()) != n]:
        raise ValueError(
            f"{listing(unlike)} has not one value for each of the {n} rows. Leave it out of inputs."
        )
    return named + others


def _columns(model: Any, inputs: Any, cells: dict[Any, np.ndarray], table: Any) -> dict[Any, list]:
    """The names of the columns of each pm.Data: one for each of its places, or one category for all."""
    columns: dict[Any, list] = {}
    for i, (each, own) in enumerate(cells.items()):
        width, dims = own.shape[1], model.named_vars_to_dims.get(each.name, ())
        names = model.coords.get(dims[1]) if len(dims) == 2 else None
        if isinstance(inputs, Mapping):
            names = list(inputs.values())[i]
            names = list(names) if pd.api.types.is_list_like(names) else [names]
        elif each.ndim == 1:
            names = [each.name]
        elif names is None and not i:
            others = [other.name for other in cells]
            names = (
                [c for c in table.columns if c not in others]
                if isinstance(table, pd.DataFrame)
                else range(width)
            )
        elif names is None:
            names = [f"{each.name}[{place}]" for place in range(width)]
        if len(names) != width and not (len(names) == 1 and table is not None):
            raise ValueError(
                f"The pm.Data {each.name!r} has {width} columns, but is given {listing(names)}. "
                "Name one of X for each in inputs, in its order; for a column of ones, add it to X too."
            )
        columns[each] = list(names)
    return columns


def _indices(model: Any, score: Any, cells: dict[Any, np.ndarray]) -> list[_Index]:
    """Found by giving each place its values in another order, and seeing which index changes."""
    if not (found := indices(model, score, list(cells))):
        return []
    expressions, sizes = [index for index, _ in found], lengths([size for _, size in found])

    def at(changed: dict[Any, np.ndarray]) -> list[np.ndarray]:
        return evaluate(expressions, {e: own.reshape(e.get_value().shape) for e, own in changed.items()})

    before, used = at(cells), []
    for each, own in cells.items():
        for place in range(own.shape[1]) if any(each in needs(model, e) for e in expressions) else ():
            changed, column = own.copy(), own[:, place]
            changed[:, place] = np.where(column == column.max(), column.min(), column.max())
            fixed = [(b.shape == column.shape and not np.ptp(b - column)) for b in before]
            after = at(cells | {each: changed})
            moved = [not np.array_equal(a, b) for a, b in zip(after, before, strict=True)]
            if not any(moved) and not (any(fixed) and not np.ptp(column)):
                continue
            if (column % 1).any():
                raise ValueError(
                    f"score makes an index from the fractions in {each.name!r}, which a step could take "
                    "out of range. Make the index beforehand, and pass it as a pm.Data of its own."
                )
            direct = [
                (size, b[0]) for size, b, is_fixed in zip(sizes, before, fixed, strict=True) if is_fixed
            ]
            allowed = np.arange(min(direct)[0]) + column[0] - min(direct)[1] if direct else None
            used.append(_Index(each, place, allowed))
    return used


def _table(
    model: Any,
    inputs: Any,
    cells: dict[Any, np.ndarray],
    columns: dict[Any, list],
    X: Any,
    used: list[_Index],
) -> tuple[pd.DataFrame, bool]:
    """The columns in use, and whether they have names. Without X they are the data themselves."""
    names, n = (
        list(dict.fromkeys(name for own in columns.values() for name in own)),
        len(next(iter(cells.values()))),
    )
    if X is None:
        table = pd.DataFrame(
            {name: cells[each][:, i] for each in cells for i, name in enumerate(columns[each])}
        )
        for index in used:
            name = columns[index.data][index.place]
            table[name] = table[name].astype(int)
            size = -1 if index.allowed is None or not isinstance(inputs, Mapping) else len(index.allowed)
            if len(labels := _labellings(model, size)) == 1 and index.allowed is not None:
                table[name] = pd.Index(labels[0])[table[name] - int(index.allowed[0])]
        return table, names[0] != 0 or isinstance(inputs, Mapping)
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X)
    if table is not X and not isinstance(inputs, Mapping) and table.shape[1] == len(names):
        table.columns = pd.Index(names)
    if absent := [name for name in names if name not in table.columns]:
        raise ValueError(f"X lacks the columns {listing(absent)}. Map each pm.Data to its columns in inputs.")
    if len(table) != n:
        raise ValueError(f"X has {len(table):,} rows, but the model's data have {n:,}. {SAME_ROWS}")
    return table[names if table is X else table.columns], table is X or isinstance(table.columns[0], str)


def _labellings(model: Any, size: int) -> list[list]:
    return [list(labels) for labels in model.coords.values() if labels is not None and len(labels) == size]


def _with_dummies(
    schema: Schema, table: pd.DataFrame, cells: dict[Any, np.ndarray], columns: dict[Any, list]
) -> Schema:
    """A pm.Data that is one-hot as a whole is one category, whatever its columns are called."""
    for each, names in columns.items():
        own, places = cells[each], tuple(table.columns.get_indexer(names).tolist())
        is_one_hot = len(names) > 1 and len(own) >= FEWEST_ROWS and np.isin(own, (0, 1)).all()
        if is_one_hot and own.sum(axis=1).max() == 1 and not set(places) & set(schema.dummy_columns):
            seen = tuple(sorted(j for j, is_set in zip(places, own.any(axis=0), strict=True) if is_set))
            group = Dummies(each.name, tuple(sorted(places)), seen, not own.any(axis=1).all())
            categories = {j: known for j, known in schema.categories.items() if j not in places}
            layout = replace(schema.layout, categories=categories)
            schema = replace(schema, layout=layout, dummies=(*schema.dummies, group))
    return schema


def _lookup(model: Any, data: Any, column: pd.Series, cells: np.ndarray, index: _Index | None) -> dict:
    """What the pm.Data holds for each category; for an index, also for those that no training row has."""
    codes, labels = column.factorize(sort=True)
    first = np.unique(codes, return_index=True)[1]
    if (codes < 0).any() or (cells != cells[first][codes]).any():
        raise ValueError(
            f"The column {column.name!r} does not determine the pm.Data {data.name!r}. {SAME_ROWS}"
        )
    seen = dict(zip(labels.tolist(), cells[first], strict=True))
    if index is not None and index.allowed is not None:
        own = [column.cat.categories.tolist()] if isinstance(column.dtype, pd.CategoricalDtype) else []
        if column.dtype.kind in "iuf":
            own.append(
                (index.allowed + labels[0] - cells[first[0], 0]).astype(column.dtype.kind + "8").tolist()
            )
        for every in [*_labellings(model, len(index.allowed)), *own]:
            whole = dict(zip(every, index.allowed[:, None], strict=False))
            if all(whole.get(label) == cell for label, cell in seen.items()):
                return {
                    getattr(label, "item", lambda same=label: same)(): cell for label, cell in whole.items()
                }
    return seen


def _rescaling(data: Any, names: list, given: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scale and the shift that take the table's numbers to the model's, which may be standardised."""
    centred, ones = given - given.mean(axis=0), np.ones(len(names))
    scale = np.divide(
        np.vecdot(centred.T, cells.T), np.vecdot(centred.T, centred.T), out=ones, where=centred.any(axis=0)
    )
    shift, is_same = (
        cells.mean(axis=0) - scale * given.mean(axis=0),
        np.isclose(given, cells, 1e-6, 0).all(axis=0),
    )
    error = np.abs(given * scale + shift - cells).max(axis=0, initial=0)
    if (wrong := ~is_same & ~(error <= 1e-5 * np.abs(cells).max(axis=0, initial=0))).any():
        raise ValueError(
            f"The column {names[wrong.argmax()]!r} is not what the pm.Data {data.name!r} holds, nor that "
            f"rescaled. {SAME_ROWS} Name the columns in the pm.Data's order, and apply any other function "
            "inside the model."
        )
    return np.where(is_same, 1.0, scale), np.where(is_same, 0.0, shift)
