"""A table's index and column names as xarray coordinates that survive netCDF, and back."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_alpha.tables import tagged_json


def storable(index: pd.Index) -> Any:
    """The index itself if netCDF can hold it, and otherwise its nearest equal."""
    if isinstance(index, pd.RangeIndex):
        return np.arange(index.start, index.stop, index.step)
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "fiubMm":
        return index.to_numpy()
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_convert(None).to_numpy()
    plain = pd.Index(index.tolist(), tupleize_cols=False)
    if isinstance(plain.dtype, np.dtype) and plain.dtype.kind in "fiubMm":
        return plain.to_numpy()
    return np.array([str(label) for label in plain.tolist()], dtype=str)


def row_coordinates(index: pd.Index | None, n_rows: int) -> dict[str, tuple]:
    """`row`, and `row_level_i` for each level of a MultiIndex, as (dimension, values, attributes)."""
    if index is None:
        return {"row": ("row", np.arange(n_rows), {})}
    if not isinstance(index, pd.MultiIndex):
        return {"row": _level(index)}
    levels = {f"row_level_{i}": _level(index.get_level_values(i)) for i in range(index.nlevels)}
    return row_coordinates(None, n_rows) | levels


def row_index(result: xr.Dataset | xr.DataArray) -> pd.Index:
    """The inverse of `row_coordinates`."""
    count = sum(str(name).startswith("row_level_") for name in result.coords)
    levels = [_index(result[f"row_level_{i}"]) for i in range(count)]
    return pd.MultiIndex.from_arrays(levels) if levels else _index(result["row"])


def _level(index: pd.Index) -> tuple:
    attrs = {} if index.name is None else {"index_name": tagged_json.dumps(index.name)}
    if isinstance(index, pd.PeriodIndex) or getattr(index, "tz", None) is not None:
        attrs["index_dtype"] = str(index.dtype)
    return "row", storable(index), attrs


def _index(coordinate: xr.DataArray) -> pd.Index:
    name, dtype = coordinate.attrs.get("index_name", "null"), coordinate.attrs.get("index_dtype")
    index = pd.Index(np.atleast_1d(coordinate.values), name=tagged_json.loads(name), tupleize_cols=False)
    if dtype is None:
        return index
    return (index.tz_localize("UTC") if isinstance(index, pd.DatetimeIndex) else index).astype(dtype)
