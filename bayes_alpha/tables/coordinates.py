"""A table's index and column names as xarray coordinates that survive netCDF, and back."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr


def storable(index: pd.Index) -> Any:
    """The index itself if netCDF can hold it, and otherwise its nearest equal."""
    if isinstance(index, pd.RangeIndex):
        return np.arange(index.start, index.stop, index.step)
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "fiubMm":
        return index.to_numpy()
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_convert(None).to_numpy()
    plain = pd.Index(index.tolist(), tupleize_cols=False)
    return (
        plain.to_numpy()
        if plain.dtype.kind in "fiub"
        else np.array([str(label) for label in plain], dtype=str)
    )


def row_coordinates(index: pd.Index | None, n_rows: int) -> dict[str, Any]:
    """`row`, and for a MultiIndex a coordinate `row_level_i` for each level."""
    if index is None:
        return {"row": np.arange(n_rows)}
    names = {"names": json.dumps(list(index.names), default=str)}
    if isinstance(index, pd.MultiIndex):
        levels = {
            f"row_level_{i}": ("row", storable(index.get_level_values(i))) for i in range(index.nlevels)
        }
        return {"row": ("row", np.arange(n_rows), names), **levels}
    return {"row": storable(index) if index.name is None else ("row", storable(index), names)}


def row_index(result: xr.Dataset | xr.DataArray) -> pd.Index:
    """The inverse of `row_coordinates`."""
    names = json.loads(result["row"].attrs.get("names", "[null]"))
    if "row_level_0" in result.coords:
        levels = [np.atleast_1d(result[f"row_level_{i}"].values) for i in range(len(names))]
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(np.atleast_1d(result["row"].values), name=names[0])
