"""The labelled result of a solve, and its points as the user's own table."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayes_alpha.tables.coordinates import row_coordinates, row_index, storable
from bayes_alpha.tables.layout import Layout
from bayes_alpha.tables.rows import listing, point_values

STATUSES = np.array(["solved", "already", "unreachable"])
DIMENSIONS = {"x_adv": ("row", "alpha", "feature"), "part_probability": ("row", "alpha", "part")}


def statuses(distance: np.ndarray, moved: np.ndarray) -> np.ndarray:
    return STATUSES.take(np.isinf(distance) + (np.isinf(distance) | ~moved).astype(np.intp))


def dataset(
    variables: dict[str, Any],
    index: pd.Index | None,
    alpha: np.ndarray,
    layout: Layout,
    parts: list[str],
    attrs: dict[str, Any],
) -> xr.Dataset:
    """Label the variables. `x_adv` carries the table's layout, so that it can be read on its own."""
    coords = row_coordinates(index, variables["distance"].shape[0])
    coords |= {"alpha": alpha, "feature": _feature_names(layout)} | ({"part": parts} if parts else {})
    labelled = {
        name: (
            DIMENSIONS.get(name, ("row", "alpha")),
            data,
            {"schema": layout.json} if name == "x_adv" else None,
        )
        for name, data in variables.items()
    }
    return xr.Dataset(labelled, coords, attrs)


@lru_cache(maxsize=8)
def _feature_names(layout: Layout) -> np.ndarray:
    return storable(layout.index)


def sparse_points(blocks: list[sparse.csr_array], shape: tuple[int, ...]) -> Any:
    """Blocks of flattened points as one array that xarray can label."""
    import sparse as pydata_sparse

    stacked = sparse.vstack(blocks, format="csr") if blocks else sparse.csr_array((0, shape[-1]))
    return pydata_sparse.COO.from_scipy_sparse(stacked).reshape(shape)


def at_level(result: xr.Dataset, alpha: float | None) -> xr.Dataset:
    """The result at one of its levels, which need not be named if there is only one."""
    levels = np.atleast_1d(result["alpha"].values)
    matches = (
        np.arange(len(levels))
        if alpha is None
        else np.flatnonzero(np.isclose(levels, alpha, rtol=1e-12, atol=0))
    )
    if len(matches) != 1:
        raise ValueError(f"alpha must be one of the result's levels, {listing(levels)}; got {alpha!r}.")
    return result.isel(alpha=matches[0]) if "alpha" in result.dims else result


def to_frame(result: xr.Dataset, alpha: float | None = None) -> Any:
    """The points at one level, in the user's own columns, dtypes and categories, ready for `predict`.

    Unreachable rows have no point and are left out; the index says which rows remain. An integer column that a
    fixed direction has moved off the whole numbers comes back as floats.

    Returns
    -------
    pandas.DataFrame, or a SciPy CSR array for sparse input
        The rows of a sparse array are those whose `status` is not "unreachable", in order.
    """
    if "x_adv" not in result:
        raise ValueError("This result has no points. Solve with points=True.")
    level = at_level(result, alpha)
    kept = np.flatnonzero(np.atleast_1d(level["status"].values) != "unreachable")
    index = row_index(level)[kept]
    table = Layout.from_json(level["x_adv"].attrs["schema"]).table(point_values(level["x_adv"])[kept], index)
    return pd.DataFrame(table, index=index) if isinstance(table, np.ndarray) else table
