"""The labelled result of a solve, and its points as the user's own table."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_alpha._util.arguments import is_number, listing
from bayes_alpha.tables.coordinates import row_coordinates, row_index, storable
from bayes_alpha.tables.layout import Layout
from bayes_alpha.tables.polars_frames import as_given
from bayes_alpha.tables.rows import Rows, point_values

STATUSES = np.array(["solved", "already", "unreachable"])
EXACT = "exact_"  # and a position: the coordinate that holds a column of integers too long for floats
DIMENSIONS = {
    "x_adv": ("row", "alpha", "feature"),
    "part_probability": ("row", "alpha", "part"),
    "nominal_alpha": ("alpha",),
    "x": ("row", "feature"),
    "scale": ("feature",),
}


def statuses(distance: np.ndarray, moved: np.ndarray) -> np.ndarray:
    return STATUSES.take(np.isinf(distance) + (np.isinf(distance) | ~moved).astype(np.intp))


def dataset(
    variables: dict[str, Any],
    table: Rows,
    alpha: np.ndarray,
    parts: list[str],
    attrs: dict[str, Any],
    switches: str,
) -> xr.Dataset:
    """Label the variables. `x_adv` carries the table's layout, so that it can be read on its own.

    `x` carries the notes on the `switches` that `changes` reads.
    """
    layout, rows = table.layout, row_coordinates(table.index, variables["distance"].shape[0])
    if "x_adv" in variables:
        rows |= {f"{EXACT}{j}": ("row", column, {}) for j, column in table.exact.items()}
    axes = [_axis(*rows.pop("row")), *_shared_axes(layout, tuple(alpha.tolist()), tuple(parts))]
    if has_options := variables["distance"].ndim == 3:
        axes.append(_axis("option", np.arange(variables["distance"].shape[2])))

    def dims(name: str) -> tuple[str, ...]:
        own = DIMENSIONS.get(name, ("row", "alpha"))
        return (*own[:2], "option", *own[2:]) if has_options and own[:2] == ("row", "alpha") else own

    coords = {name: variable.copy(deep=False) for name, variable, _ in axes}
    coords |= {name: xr.Variable(*description) for name, description in rows.items()}
    labelled = {name: xr.Variable(dims(name), data, fastpath=True) for name, data in variables.items()}
    if "x_adv" in labelled:
        labelled["x_adv"].attrs["schema"] = layout.json
        labelled["x"].attrs["switches"] = switches
        if hasattr(variables["x_adv"], "nnz"):  # netCDF holds the zeros, and `to_frame` drops them again
            labelled["x_adv"].attrs["sparse"] = 1
            labelled["x_adv"].encoding["zlib"] = labelled["x"].encoding["zlib"] = True
    # The public constructor aligns and merges what is aligned already, which costs as much as solving a row.
    indexes: dict[Any, xr.Index] = {name: index for name, _, index in axes}
    return xr.Dataset._construct_direct({**labelled, **coords}, set(coords), attrs=attrs, indexes=indexes)


def _axis(name: str, values: np.ndarray, attrs: dict | None = None) -> tuple[str, xr.Variable, xr.Index]:
    """A coordinate with its index. Left to xarray, these cost more than solving one row."""
    index = xr.indexes.PandasIndex(pd.Index(values, name=name, copy=False), name, values.dtype, fastpath=True)
    variable = index.create_variables()[name]
    variable.attrs.update(attrs or {})
    return name, variable, index


@lru_cache(maxsize=8)
def _shared_axes(layout: Layout, alpha: tuple, parts: tuple) -> list[tuple[str, xr.Variable, xr.Index]]:
    labels = {"alpha": np.array(alpha), "feature": storable(layout.index), "part": np.array(parts)}
    return [_axis(name, values) for name, values in labels.items() if len(values)]


def at_level(result: xr.Dataset, alpha: float | None) -> xr.Dataset:
    """The result at one of its levels, which need not be named if there is only one."""
    levels = np.atleast_1d(result["alpha"].values)
    matches = np.arange(len(levels))
    if alpha is not None:
        matches = matches[np.isclose(levels, alpha if is_number(alpha) else np.nan, rtol=1e-12, atol=0)]
    if len(matches) != 1:
        raise ValueError(f"alpha must be one of the result's levels, {listing(levels)}; got {alpha!r}.")
    return result.isel(alpha=matches[0]) if "alpha" in result.dims else result


def to_frame(result: xr.Dataset, alpha: float | None = None, option: int = 0) -> Any:
    """The points at one level, in the user's own columns, dtypes and categories, ready for `predict`.

    Unreachable rows have no point and are left out, as are those without this `option`; the index says which
    rows remain. An integer column that a fixed direction has moved off the whole numbers comes back as
    floats.

    Returns
    -------
    pandas.DataFrame; a Polars DataFrame for Polars input; a SciPy CSR array for sparse input
        The last two have no index. Their rows are those whose `status` is not "unreachable", in order.
    """
    return as_given(points_table(result, alpha, option))


def require_points(result: Any, caller: str) -> None:
    if not isinstance(result, xr.Dataset):
        raise TypeError(f"{caller} takes the result of ba.solve, not {type(result).__name__}.")
    if "x_adv" not in result:
        raise ValueError("This result has no points. Solve with points=True.")


def at_option(result: xr.Dataset, option: int) -> xr.Dataset:
    known = np.atleast_1d(result["option"].values).tolist() if "option" in result.dims else [0]
    if option not in known:
        raise ValueError(
            f"option must be one of the result's, {listing(known)}; got {option!r}. Solve with more options."
        )
    return result.sel(option=option, drop=True) if "option" in result.dims else result


def points_table(result: xr.Dataset, alpha: float | None, option: int = 0) -> Any:
    """`to_frame`, but with pandas for Polars too."""
    require_points(result, "to_frame")
    level = at_option(at_level(result, alpha), option)
    kept = np.flatnonzero(np.atleast_1d(level["status"].values) != "unreachable")
    index = row_index(level)[kept]
    layout, values = Layout.from_json(level["x_adv"].attrs["schema"]), point_values(level["x_adv"])[kept]
    table = layout.table(values, index)
    table = pd.DataFrame(table, index=index) if isinstance(table, np.ndarray) else table
    for name in (str(name) for name in level.coords if str(name).startswith(EXACT)):
        j = int(name.removeprefix(EXACT))
        table.isetitem(
            j, _exact_column(np.atleast_1d(level[name].values)[kept], values[:, j], layout.dtype(j))
        )
    return table


def _exact_column(given: np.ndarray, points: np.ndarray, dtype: str) -> Any:
    """The `given` integers wherever the points did not move them. Fractions stay floats."""
    stayed, absent = points == given.astype(float), np.isnan(points)
    moved = np.where(stayed | absent, 0, points)
    with np.errstate(invalid="ignore"):
        whole = moved.astype(given.dtype)
    if (whole != moved).any():
        return points
    return pd.Series(np.where(stayed, given, whole), dtype=dtype).mask(absent).array
