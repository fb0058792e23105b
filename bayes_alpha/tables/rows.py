"""A table as an array of values, together with what it takes to turn values into that table again."""

import json
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayes_alpha.tables.arrays import Matrix, blocks, dense


@dataclass(frozen=True, eq=False)
class Layout:
    """How a table looks to its user.

    Attributes
    ----------
    size : int
    names : tuple, optional
    dtypes : tuple of str
        One for each column of a DataFrame, or a single one for an array.
    categories : mapping from position to tuple
        A category's code is its place in the tuple.
    levels : mapping from position to (tuple, bool)
        The categories and orderedness of each pandas categorical dtype.
    """

    size: int
    names: tuple[Hashable, ...] | None = None
    dtypes: tuple[str, ...] = ("float64",)
    categories: Mapping[int, tuple] = field(default_factory=dict)
    levels: Mapping[int, tuple[tuple, bool]] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Any, like: "Layout | None" = None) -> "Layout":
        """The names and dtypes of a table. An array takes its names from `like`, which is reused if it fits."""
        if not isinstance(table, pd.DataFrame):
            names, dtypes, levels = (
                like and like.names,
                (table.dtype.name if table.dtype.kind != "U" else "object",),
                {},
            )
        else:
            if not table.columns.is_unique:
                twice = table.columns[table.columns.duplicated()].unique()
                raise ValueError(f"X has several columns named {listing(twice)}. Give each its own name.")
            kinds = table.dtypes.tolist()
            text = {kind: str(kind) for kind in set(kinds)}
            names, dtypes = tuple(table.columns.tolist()), tuple(text[kind] for kind in kinds)  # type: ignore[assignment]
            levels = {
                j: (tuple(kind.categories.tolist()), bool(kind.ordered))
                for j, kind in enumerate(kinds)
                if isinstance(kind, pd.CategoricalDtype)
            }
        if like is not None and not like.categories and (like.dtypes, like.names) == (dtypes, names):
            return like
        return cls(table.shape[1], names, dtypes, levels=levels)

    def name(self, j: int) -> Hashable:
        return j if self.names is None else self.names[j]

    @cached_property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.size) if self.names is None else pd.Index(self.names, tupleize_cols=False)

    @cached_property
    def number_types(self) -> list[tuple[np.dtype, np.ndarray]]:
        """Each NumPy dtype other than float64 that holds numeric features, with the positions of these."""
        every = (
            np.broadcast_to(np.array(self.dtypes), self.size)
            if set(self.dtypes) != {"float64"}
            else np.array([])
        )
        found = []
        for text in set(self.dtypes) - {"float64"}:
            dtype = pd.api.types.pandas_dtype(text)
            dtype = getattr(dtype, "numpy_dtype", dtype)
            positions = np.setdiff1d(np.flatnonzero(every == text), list(self.categories))
            if dtype.kind in "fiub" and dtype != float and len(positions):
                found.append((dtype, positions))
        return found

    def table(self, values: Matrix, index: pd.Index | None = None, *, restore_numbers: bool = True) -> Any:
        """Values as a DataFrame, or as an array if the features have no names.

        A numeric column gets its dtype back only if it holds the values exactly.
        """
        if sparse.issparse(values) or (self.names is None and not self.categories):
            return _restored(values, self.dtypes[0]) if restore_numbers and len(self.dtypes) == 1 else values
        frame = pd.DataFrame(values, index=index, columns=self.index)
        dtypes = self.dtypes * (self.size if len(self.dtypes) == 1 else 1)
        for j in range(self.size) if restore_numbers else self.categories:
            if j in self.categories:
                frame.isetitem(j, self._category_column(values[:, j], j, dtypes[j]).set_axis(frame.index))
            elif dtypes[j] not in ("object", values.dtype.name):
                frame.isetitem(j, _restored(frame.iloc[:, j], dtypes[j]))
        return (
            frame
            if self.names is not None
            else frame.to_numpy(dtype=self.dtypes[0] if self.dtypes[0] == "object" else float)
        )

    def _category_column(self, codes: np.ndarray, j: int, dtype: str) -> pd.Series:
        known = pd.Series([*self.categories[j], np.nan], dtype=object)
        column = known.take(np.nan_to_num(codes, nan=-1).astype(int))
        if j in self.levels:
            levels, ordered = self.levels[j]
            return column.astype(
                pd.CategoricalDtype(list(dict.fromkeys([*levels, *column.dropna().unique()])), ordered)
            )
        if dtype == "bool" or dtype.startswith(("int", "uint")):
            return column.astype(float if np.isnan(codes).any() else dtype)
        return column.astype(dtype)

    @cached_property
    def json(self) -> str:
        fields = {name: getattr(self, name) for name in ("size", "names", "dtypes", "categories", "levels")}
        return json.dumps(
            fields, default=lambda value: value.item() if isinstance(value, np.generic) else str(value)
        )

    @classmethod
    def from_json(cls, text: str) -> "Layout":
        saved = json.loads(text)
        names = saved["names"] and tuple(
            tuple(name) if isinstance(name, list) else name for name in saved["names"]
        )
        categories = {int(j): tuple(known) for j, known in saved["categories"].items()}
        levels = {int(j): (tuple(known), ordered) for j, (known, ordered) in saved["levels"].items()}
        return cls(saved["size"], names, tuple(saved["dtypes"]), categories, levels)


class Rows(NamedTuple):
    """Values (n, p), dense or CSR, that may be the user's own memory and so are never written to."""

    values: Matrix
    index: pd.Index | None
    layout: Layout

    def label(self, i: int) -> Hashable:
        return int(i) if self.index is None else self.index[[i]].tolist()[0]


def as_table(X: Any) -> Any:
    """Anything table-like as a DataFrame, a two-dimensional array or a CSR array. One row may be a vector."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series):
        return X.to_frame().T.infer_objects()
    if sparse.issparse(X):
        return sparse.csr_array(X if X.ndim == 2 else X.reshape(1, -1))
    if isinstance(X, xr.DataArray) and "schema" in X.attrs:
        return Layout.from_json(X.attrs["schema"]).table(point_values(X), restore_numbers=False)
    if hasattr(X, "to_pandas") and not isinstance(X, xr.DataArray):
        return X.to_pandas()
    array = np.asarray(X)
    if array.ndim not in (1, 2):
        raise ValueError(f"X has the shape {array.shape}. Pass a table of shape (rows, features).")
    return np.atleast_2d(array)


def take_rows(table: Any, positions: np.ndarray) -> Any:
    return table.iloc[positions] if isinstance(table, pd.DataFrame) else table[positions]


def point_values(points: xr.DataArray) -> Matrix:
    """A result's points with every dimension but `feature` flattened."""
    data = points.transpose(..., "feature").data.reshape((-1, points.sizes["feature"]))
    return sparse.csr_array(data.tocsr()) if hasattr(data, "tocsr") else np.asarray(data)


def numbers(table: Any) -> Matrix:
    """A table of numbers as an array, uncopied if it is one already."""
    if not isinstance(table, pd.DataFrame):
        if table.dtype.kind in "fiub":
            return table
        table = pd.DataFrame(table)
    kinds = set(table.dtypes.tolist())
    if all(kind.kind in "fiub" for kind in kinds):
        return table.to_numpy(dtype=np.float32 if kinds == {np.dtype("float32")} else float)
    for name, column in table.items():
        if column.dtype.kind in "fiub":
            continue
        bad = (pd.to_numeric(column.astype(object), errors="coerce").isna() & column.notna()).to_numpy()
        if bad.any() or column.dtype.kind == "c":
            raise ValueError(
                f"Column {name!r} must hold real numbers, but row {column.index[bad.argmax()]!r} has "
                f"{column.iloc[bad.argmax()]!r}. Correct the cell, or encode the column in the model's pipeline."
            )
    return table.astype(object).to_numpy(dtype=float, na_value=np.nan)


def checked_finite(rows: Rows, may_be_missing: Collection[int] = ()) -> Rows:
    """Refuse infinite cells, and missing ones outside the columns that allow them."""
    values = rows.values
    if values.dtype.kind != "f" or (sparse.issparse(values) and np.isfinite(values.data).all()):
        return rows
    for block in blocks(*values.shape):
        cells = dense(values[block])
        bad = ~np.isfinite(cells)
        if may_be_missing:
            bad[:, list(may_be_missing)] = np.isinf(cells[:, list(may_be_missing)])
        if bad.any():
            i, j = map(int, np.argwhere(bad)[0])
            fault, remedy = (
                (
                    "a missing value (NaN)",
                    "Fill it in, drop the row, or put an imputer in the model's pipeline.",
                )
                if np.isnan(cells[i, j])
                else ("an infinite value", "Replace it, or drop the row.")
            )
            raise ValueError(
                f"X has {fault} in column {rows.layout.name(j)!r}, row {rows.label(block.start + i)!r}. {remedy}"
            )
    return rows


def listing(items: Iterable, most: int = 8) -> str:
    """The first few items, for a message."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def _restored(values: Any, dtype: str) -> Any:
    """`values` in `dtype`, unless that would change any."""
    try:
        with np.errstate(invalid="ignore"):
            cast = values.astype(dtype)
    except (ValueError, TypeError):
        return values
    before, after = (v.data if sparse.issparse(v) else np.asarray(v.astype(float)) for v in (values, cast))
    return cast if np.array_equal(before, after, equal_nan=True) else values
