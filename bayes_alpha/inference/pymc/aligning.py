"""Reading a trace by its coordinates, and never by position alone."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_alpha._util.arguments import listing


def posterior_of(trace: Any) -> xr.Dataset:
    if "posterior" not in getattr(trace, "children", ()):
        raise ValueError("trace has no posterior group. Pass what pm.sample returned.")
    posterior = trace.children["posterior"].to_dataset()
    if "draw" not in posterior.dims:
        raise ValueError("The trace's posterior has no dimension 'draw'. Pass what pm.sample returned.")
    return posterior if "chain" in posterior.dims else posterior.expand_dims("chain")


def aligned(model: Any, name: str, draws: xr.DataArray) -> np.ndarray:
    """A variable's draws as (chain, draw, ...), with its other axes in the model's order."""
    own = [dim for dim in draws.dims if dim not in ("chain", "draw")]
    declared = list(model.named_vars_to_dims.get(name, ()))
    declared += [None] * (len(own) - len(declared))
    dims = [dim if dim in own else f"{name}_dim_{i}" for i, dim in enumerate(declared)]
    dims = dims if set(dims) == set(own) else own
    for dim in ["chain", "draw", *dims]:
        if dim in draws.indexes:
            draws = draws.isel({dim: _order(name, dim, draws.indexes[dim], model.coords.get(dim))})
    return draws.transpose("chain", "draw", *dims).values


def _order(name: str, dim: Any, found: pd.Index, wanted: Any) -> np.ndarray:
    """Labels that the model lacks are in their own order if they are numbers."""
    if wanted is None:
        return np.argsort(found) if found.dtype.kind in "iu" else np.arange(len(found))
    wanted = pd.Index(list(wanted), tupleize_cols=False)
    if found.equals(wanted) or not found.is_unique:
        return np.arange(len(found))
    order = found.get_indexer(wanted)
    if (order < 0).any():  # a sampler or a file may keep labels as text
        order = found.map(str).get_indexer(wanted.map(str))
    if (order < 0).any() or len(found) > len(wanted):
        raise ValueError(
            f"The trace has {name!r} for {listing(found)} along {dim!r}, but the model has "
            f"{listing(wanted)}. Pass this model's whole trace."
        )
    return order
