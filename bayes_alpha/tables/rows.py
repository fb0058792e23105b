"""Anything table-like as an array of checked values."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayes_alpha._util.arguments import listing
from bayes_alpha._util.arrays import Matrix, blocks, dense
from bayes_alpha.tables.layout import Layout
from bayes_alpha.tables.polars_frames import from_polars

LARGEST_EXACT = 2**53  # every whole number below this is a float


@dataclass(frozen=True, eq=False)
class Rows:
    """Values (n, p), dense or CSR, that may be the user's own memory and so are never written to.

    `exact` holds, by position, the integer columns whose values a float would round.
    """

    values: Matrix
    index: pd.Index | None
    layout: Layout
    exact: Mapping[int, np.ndarray] = field(default_factory=dict)

    def label(self, i: int) -> Hashable:
        return int(i) if self.index is None else self.index[[i]].tolist()[0]


def as_table(X: Any, name: str = "X") -> Any:
    """Anything table-like as a DataFrame, a two-dimensional array or a CSR array. One row may be a vector."""
    if isinstance(X, pd.DataFrame):
        if not X.columns.is_unique:
            twice = X.columns[X.columns.duplicated()].unique()
            raise ValueError(f"{name} has several columns named {listing(twice)}. Give each its own name.")
        return X
    if isinstance(X, pd.Series):
        return X.to_frame().T.infer_objects()
    if sparse.issparse(X):
        return sparse.csr_array(X if X.ndim == 2 else X.reshape(1, -1))
    if isinstance(X, xr.DataArray) and "schema" in X.attrs:
        return Layout.from_json(X.attrs["schema"]).table(point_values(X), restore_numbers=False)
    if type(X).__module__.startswith("polars") and hasattr(X, "lazy"):
        return from_polars(X)
    if hasattr(X, "to_pandas") and not isinstance(X, xr.DataArray):
        return as_table(X.to_pandas())
    if hasattr(X, "tocsr"):  # pydata's sparse arrays
        return sparse.csr_array(X.tocsr())
    try:
        array = np.asarray(X)
    except ValueError:
        raise ValueError(
            f"{name} has rows of different lengths. Pass a table of shape (rows, features)."
        ) from None
    if array.dtype.kind == "U":  # NumPy turns the numbers in a list into text if any cell is text
        array = np.asarray(X, dtype=object)
    if array.ndim not in (1, 2):
        what = f"has the shape {array.shape}" if array.ndim else f"is a {type(X).__name__}"
        raise ValueError(f"{name} {what}. Pass a table of shape (rows, features), such as a DataFrame.")
    return np.atleast_2d(array)


def take_rows(table: Any, positions: np.ndarray) -> Any:
    return table.iloc[positions] if isinstance(table, pd.DataFrame) else table[positions]


def point_values(points: xr.DataArray) -> Matrix:
    """A result's points with every dimension but `feature` flattened."""
    data = points.transpose(..., "feature").data.reshape((-1, points.sizes["feature"]))
    if hasattr(data, "tocsr"):  # with the narrow indices that scikit-learn's trees and SVMs insist on
        rows = sparse.csr_array(data.tocsr())
        if max(rows.nnz, *rows.shape) < 2**31:
            rows.indices, rows.indptr = sparse.safely_cast_index_arrays(rows)
        return rows
    return sparse.csr_array(np.asarray(data)) if points.attrs.get("sparse") else np.asarray(data)


def numbers(table: Any) -> Matrix:
    """A table of numbers as an array, uncopied if it is one already."""
    if not isinstance(table, pd.DataFrame):
        if table.dtype.kind in "fiub":
            return table
        table = pd.DataFrame(table)
    kinds = set(table.dtypes.tolist())
    if all(kind.kind in "fiub" for kind in kinds):
        return table.to_numpy(dtype=np.float32 if kinds == {np.dtype("float32")} else float)
    return np.column_stack([column_numbers(column) for _, column in table.items()])


def long_integers(table: Any, values: Matrix, layout: Layout) -> dict[int, np.ndarray]:
    """The columns of 64-bit integers that `values`, as floats, cannot hold. A missing cell is zero."""
    found = {}
    for dtype, columns in () if sparse.issparse(values) else layout.number_types:
        if dtype.kind in "iu" and dtype.itemsize == 8:
            cells = values if len(columns) == layout.size else values[:, columns]
            for j in columns[((cells >= LARGEST_EXACT) | (cells <= -LARGEST_EXACT)).any(axis=0)].tolist():
                is_frame = isinstance(table, pd.DataFrame)
                found[j] = table.iloc[:, j].to_numpy(dtype, na_value=0) if is_frame else table[:, j].copy()
    return found


def column_numbers(column: pd.Series) -> np.ndarray:
    """One column as floats, with NaN for any kind of missing cell."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(dtype=float)
    cells = column.astype(object)
    parsed = pd.to_numeric(cells.where(cells.notna()), errors="coerce")
    bad = (parsed.isna() & cells.notna()).to_numpy()
    if bad.any() or parsed.dtype.kind == "c":
        row = [bad.argmax()]
        raise ValueError(
            f"Column {column.name!r} must hold real numbers, but row {listing(column.index[row])} has "
            f"{listing(cells.iloc[row])}. Correct the cell, or encode the column in the model's pipeline."
        )
    return parsed.to_numpy(dtype=float)


def checked_finite(rows: Rows, may_be_missing: Collection[int] = ()) -> Rows:
    """Refuse infinite cells, and missing ones outside the columns that allow them."""
    values = rows.values
    if values.dtype.kind != "f":
        return rows
    with np.errstate(all="ignore"):  # a row's sum shows a bad cell, and BLAS finds it faster than isfinite
        if np.isfinite(values @ np.ones(values.shape[1], values.dtype)).all():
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
                f"X has {fault} in column {rows.layout.name(j)!r}, row {rows.label(block.start + i)!r}. "
                f"{remedy}"
            )
    return rows
