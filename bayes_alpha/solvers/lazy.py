"""Solving a Dask table: one ordinary solve for each block of rows, run when the result is computed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from bayes_alpha._util.threads import quiet
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.structure import parts_of
from bayes_alpha.solvers.result import EXACT, dataset
from bayes_alpha.tables.layout import Layout


def solve_lazily(
    solve: Callable[..., xr.Dataset], belief: Belief, X: Any, by_row: dict[str, Any], options: dict[str, Any]
) -> xr.Dataset:
    """`by_row` holds the arguments that may have one entry a row. Only a DataFrame's index is read now."""
    if isinstance(options["scale"], str) and belief.schema.spread is None:
        raise ValueError(
            "This belief has no training data, so scale='std' would differ by block. Pass an array."
        )
    if isinstance(X, da.Array):
        X = (X.compute_chunk_sizes() if np.isnan(X.shape).any() else X).rechunk({1: -1})
        pieces, sizes, index = X.to_delayed().ravel(), X.chunks[0], None
        empty = np.empty((0, X.shape[1]), X.dtype)
    else:
        pieces, indexes = X.to_delayed(), dask.compute(*X.index.to_delayed())
        sizes, index, empty = tuple(map(len, indexes)), indexes[0].append(list(indexes[1:])), X._meta

    # Solving no rows checks the arguments and runs any replay now, and shows the result's form.
    shared = {name: value for name, value in by_row.items() if np.ndim(value) == 0}
    given = {} if "direction" in shared else {"direction": np.empty((0, belief.schema.size))}
    form = solve(belief, empty, **shared, **given, **options)
    split = {name: _row_blocks(value, sizes, name) for name, value in by_row.items() if name not in shared}
    none = belief.schema.read(empty)
    layout = none.layout
    one_belief = dask.delayed(belief, traverse=False)
    solved = [
        dask.delayed(_solve_block)(
            solve,
            one_belief,
            piece,
            layout,
            {name: parts[i] for name, parts in split.items()},
            shared | options | {"progressbar": False},
        )
        for i, piece in enumerate(pieces)
    ]
    variables = {
        str(name): da.concatenate(
            [
                da.from_delayed(block[name], (size, *like.shape[1:]), like.dtype)
                for block, size in zip(solved, sizes, strict=True)
            ]
        )
        if "row" in like.dims
        else da.from_array(like.values)
        for name, like in form.data_vars.items()
    }
    notes = form["x"].attrs["switches"] if "x" in form else ""
    return dataset(
        variables, replace(none, index=index), options["alpha"], list(parts_of(belief)), form.attrs, notes
    )


def _row_blocks(value: Any, sizes: tuple[int, ...], name: str) -> Any:
    if hasattr(value, "to_dask_array"):
        with quiet():  # about extension dtypes, though labels are as good as objects
            value = value.to_dask_array(lengths=True)
    array = value if isinstance(value, da.Array) else da.from_array(np.asarray(value), chunks=-1)
    if len(array) != sum(sizes):
        raise ValueError(f"{name} has {len(array)} rows, but X has {sum(sizes)}. Give one entry a row.")
    return array.rechunk((sizes, *array.shape[1:])).to_delayed().ravel()


def _solve_block(
    solve: Callable[..., xr.Dataset],
    belief: Belief,
    rows: np.ndarray | pd.DataFrame,
    layout: Layout,
    by_row: dict[str, Any],
    options: dict[str, Any],
) -> dict[str, np.ndarray]:
    result = solve(belief, rows, **by_row, **options)
    if long := [int(str(name).removeprefix(EXACT)) for name in result.coords if str(name).startswith(EXACT)]:
        raise ValueError(
            f"Column {layout.name(long[0])!r} has integers above 2⁵³, which a lazy result would round. "
            "Pass points=False, or solve these rows in memory."
        )
    if "x_adv" in result and layout.categories:
        for j, found in Layout.from_json(result["x_adv"].attrs["schema"]).categories.items():
            if len(found) > len(layout.categories[j]):
                raise ValueError(
                    f"Column {layout.name(j)!r} has the unseen category {found[-1]!r}, "
                    "for which a lazy result has "
                    "no code. Pass points=False, or solve these rows in memory."
                )
    return {str(name): variable.values for name, variable in result.data_vars.items()}
