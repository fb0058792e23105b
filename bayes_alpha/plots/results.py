"""Checking what a picture was given, and finding a row or a level in it."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayes_alpha._util.arguments import listing
from bayes_alpha.plots.style import caption, plain
from bayes_alpha.tables.coordinates import row_index

type Results = xr.Dataset | Mapping[Any, xr.Dataset]

# A variable by which each function's Dataset is known.
SIGNATURES = {
    "solve": "status",
    "backtest": "achieved",
    "compare": "success_rate",
    "adversarial_path": "coef",
}


def checked(result: object, maker: str, *, all_options: bool = False) -> xr.Dataset:
    """The Dataset that `maker` returned, at its first option, with a dimension of levels in order."""
    if not isinstance(result, xr.Dataset) or SIGNATURES[maker] not in result:
        raise TypeError(f"This picture draws the Dataset that {maker} returns; pass that.")
    if "option" in result.dims and not all_options:
        result = result.isel(option=0, drop=True)
    for name in ("row", "alpha"):
        if name in result.coords and name not in result.dims:
            result = result.expand_dims(name)
    if result.sizes.get("row") == 0:
        raise ValueError("This result has no rows, so there is nothing to draw.")
    return result.sortby("alpha") if "alpha" in result.dims else result


def labelled(results: Results, maker: str = "solve") -> list[tuple[str, xr.Dataset]]:
    """Each result with its label, which is empty for one that came alone."""
    if isinstance(results, xr.Dataset) or not isinstance(results, Mapping):
        return [("", checked(results, maker))]
    if not results:
        raise ValueError("The mapping is empty. Give at least one result.")
    return [(plain(label), checked(result, maker)) for label, result in results.items()]


def by_level(results: Results) -> list[tuple[str, xr.Dataset]]:
    """Each level of each result, with a label that tells it from the others."""
    named = labelled(results)
    shared = len({level for _, result in named for level in result["alpha"].values}) == 1
    return [
        (caption(label, "" if label and shared else f"α = {level:g}"), result.isel(alpha=i))
        for label, result in named
        for i, level in enumerate(result["alpha"].values)
    ]


def row_position(result: xr.Dataset, row: Hashable) -> int:
    """Where the row with this index label stands."""
    index = row_index(result)
    found = np.arange(len(index))[index.get_loc(row)] if row in index else np.array([])
    if found.size != 1:
        raise ValueError(f"row must be the label of exactly one of the rows {listing(index)}; got {row!r}.")
    return int(found.item())


def unreachable(result: xr.Dataset) -> np.ndarray:
    """How many rows are unreachable, at each level."""
    return (result["status"] == "unreachable").sum("row").values
