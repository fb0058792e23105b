"""Writing a belief to a netCDF file, without pickle. docs/beliefs.md describes the format."""

import json
import os
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from bayes_alpha._util.files import replacing_file
from bayes_alpha.beliefs.protocols import Mixed, Storable
from bayes_alpha.beliefs.replay import Replay
from bayes_alpha.tables import tagged_json

FORMAT_VERSION = 2


def save_belief(belief: Any, path: str | os.PathLike) -> None:
    tree = _to_tree(belief)
    tree.attrs["format_version"] = FORMAT_VERSION
    with replacing_file(path) as draft:
        tree.to_netcdf(draft, engine="h5netcdf")


def _to_tree(belief: Any) -> xr.DataTree:
    parts = belief.components if isinstance(belief, Mixed) else ()
    children = {f"part_{i}": _to_tree(part) for i, part in enumerate(parts)}
    facts, arrays = _stored(belief)
    facts |= {
        "classes": json.loads(tagged_json.dumps(belief.classes.tolist())),
        "record": asdict(belief.record),
    }
    if belief.trace is not None:
        children["trace"] = belief.trace.copy()
    if belief.replay is not None:
        children["replay"] = xr.DataTree(_packed(belief.replay))
    # A group shares its dimensions with its children, so each array has its own, under a group of its own.
    variables = {
        name: ([f"{name}_{i}" for i in range(array.ndim)], array)
        for name, array in (arrays | {"reference": belief.reference}).items()
        if array is not None
    }
    children["arrays"] = xr.DataTree(xr.Dataset(variables))
    attrs = {"belief": json.dumps(facts), "schema": belief.schema.to_json()}
    return xr.DataTree(xr.Dataset(attrs=attrs), children)


def _stored(belief: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    layout = belief.schema.layout
    labels = {f"column {layout.name(j)!r}": known for j, known in layout.categories.items()}
    for place, values in (labels | {"the classes": tuple(belief.classes.tolist())}).items():
        if not tagged_json.survives(values):
            raise TypeError(
                f"netCDF cannot store the values in {place}. Turn them into text, or use joblib.dump."
            )
    if not isinstance(belief, Storable):
        raise TypeError(
            f"{belief!r} holds Python objects, which netCDF cannot store. Use joblib.dump for it."
        )
    return belief.stored()


def _packed(replay: Replay) -> xr.Dataset:
    """The pairs' many small arrays end to end, a variable for each dtype, which netCDF writes far faster."""
    pieces: dict[str, list[np.ndarray]] = {}

    def places(arrays: dict[str, Any]) -> dict[str, tuple[str, tuple[int, ...]]]:
        present = {name: array for name, array in arrays.items() if array is not None}
        for array in present.values():
            pieces.setdefault(array.dtype.name, []).append(array.ravel())
        return {name: (array.dtype.name, array.shape) for name, array in present.items()}

    def member(belief: Any) -> dict[str, Any]:
        facts, arrays = belief.stored()
        return facts | {"arrays": places(arrays | {"reference": belief.reference})}

    def probes(values: Any) -> dict[str, np.ndarray]:
        parts = ("data", "indices", "indptr")
        return (
            {name: getattr(values, name) for name in parts} if sparse.issparse(values) else {"dense": values}
        )

    pairs = [
        [member(pair.surrogate), member(pair.defender), places(probes(pair.probes) | {"labels": pair.labels})]
        for pair in replay.pairs()
    ]
    facts = json.dumps({"pairs": pairs, "flags": replay.flags})
    return xr.Dataset(
        {name: (f"{name}_0", np.concatenate(each)) for name, each in pieces.items()}, attrs={"replay": facts}
    )
