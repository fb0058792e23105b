"""Reading a saved belief, of any released format."""

import json
import math
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from bayes_alpha._util.files import read_path
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.gaussian import GaussianBelief
from bayes_alpha.beliefs.linear_draws import SampledBelief
from bayes_alpha.beliefs.mixture import MixtureBelief
from bayes_alpha.beliefs.pooling import Pooling
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.replay import Pair, Replay
from bayes_alpha.beliefs.saving import FORMAT_VERSION
from bayes_alpha.beliefs.structured import StructuredBelief
from bayes_alpha.beliefs.varying import VaryingBelief
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.models.structure.records import Structure
from bayes_alpha.tables import tagged_json
from bayes_alpha.tables.labels import read_classes
from bayes_alpha.tables.schema import Schema

HDF5 = b"\x89HDF"  # how every netCDF-4 file begins


def load_belief(path: str | os.PathLike) -> Belief:
    """Read a belief that `belief.to_netcdf` wrote, with its record and its trace."""
    other = f"{path} does not hold a belief. A result opens with xarray, and a pickle with ba.load_pickled."
    with read_path(path).open("rb") as file:
        if file.read(len(HDF5)) != HDF5:
            raise ValueError(other)
    with xr.open_datatree(read_path(path), engine="h5netcdf") as tree:
        version = tree.attrs.get("format_version")
        if version is None:
            raise ValueError(other)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version}, newer than {FORMAT_VERSION}. Upgrade bayes_alpha."
            )
        return _from_tree(tree.load())


def _from_tree(tree: xr.DataTree) -> Belief:
    facts = json.loads(tree.attrs["belief"])
    facts["classes"] = tagged_json.loads(json.dumps(facts["classes"]))
    arrays = {name: variable.values for name, variable in tree["arrays"].data_vars.items()}
    trace = tree.children["trace"].copy() if "trace" in tree.children else None
    if trace is not None:
        trace.name = None
    facts["schema"] = schema = Schema.from_json(tree.attrs["schema"])
    return replaced(
        _KINDS[facts["kind"]](facts, arrays, tree),
        schema=schema,
        replay=_replay(tree["replay"], schema, facts["classes"]) if "replay" in tree.children else None,
        reference=arrays.get("reference"),
        record=_record(facts["record"]),
        trace=trace,
    )


def _taken(rest: dict[Any, np.ndarray], name: str, shape: list[int]) -> np.ndarray:
    """The next of the arrays that lie end to end under this name, which is removed from the `rest`."""
    flat, rest[name] = np.split(rest[name], [math.prod(shape)])
    return flat.reshape(shape)


def _replay(group: Any, schema: Schema, classes: list) -> Replay:
    facts, rest = (
        json.loads(group.attrs["replay"]),
        {name: each.values for name, each in group.data_vars.items()},
    )

    def taken(places: dict) -> dict[str, np.ndarray]:
        return {name: _taken(rest, dtype, shape) for name, (dtype, shape) in places.items()}

    def member(own: dict) -> Belief:
        arrays = taken(own["arrays"])
        belief = _KINDS[own["kind"]](own | {"classes": classes, "schema": schema}, arrays, group)
        return replaced(belief, schema=schema, reference=arrays.get("reference"))

    pairs = []
    for surrogate, defender, places in facts["pairs"]:
        both, arrays = (member(surrogate), member(defender)), taken(places)
        labels, probes = arrays.pop("labels"), arrays.get("dense")
        if probes is None:
            probes = sparse.csr_array(tuple(arrays.values()), shape=(len(labels), schema.size))
        pairs.append(Pair(*both, probes, labels))
    return Replay(pairs.copy, len(pairs), **facts["flags"])


def _mixture(facts: dict, arrays: dict, tree: xr.DataTree) -> Belief:
    parts = {name: _from_tree(tree.children[f"part_{i}"]) for i, name in enumerate(facts["parts"])}
    return MixtureBelief(parts, arrays["weights"])


def _gaussian(facts: dict, arrays: dict, _: xr.DataTree) -> Belief:
    basis = arrays.get("basis")
    if "basis_data" in arrays:
        stored = tuple(arrays[f"basis_{name}"] for name in ("data", "indices", "indptr"))
        basis = sparse.csr_array(stored, shape=(len(arrays["factor"]), len(arrays["mean"])))
    cov = Covariance(arrays["factor"], arrays.get("diagonal"), basis)
    return GaussianBelief(arrays["mean"], cov, classes=facts["classes"])


def _sampled(facts: dict, arrays: dict, _: xr.DataTree) -> Belief:
    draws: np.ndarray = arrays["coefficients"]
    belief = SampledBelief(draws[:, 0] if draws.shape[1] == 1 else draws, classes=facts["classes"])
    return replaced(
        belief,
        chains=facts["chains"],
        model_weights=ModelWeights(arrays["weights"], facts["exact"], facts.get("fitted", facts["exact"])),
    )


def _structured(facts: dict, arrays: dict, _: xr.DataTree) -> Belief:
    rest = dict(arrays)
    models = [
        Structure.of_arrays({name: _taken(rest, name, shape) for name, shape in shapes.items()}, activation)
        for shapes, activation in zip(facts["shapes"], facts["activations"], strict=True)
    ]
    source = Schema.from_json(facts["source"]) if facts["source"] else facts["schema"]
    weights = ModelWeights(arrays["weights"], *facts["weights"])
    if facts["pooling"]:
        local, usual = facts["pooling"]
        weights = replace(weights, pooling=Pooling(arrays["sizes"], local, usual, arrays.get("tilt")))
    return StructuredBelief(models, weights, source, read_classes(facts["classes"], len(facts["classes"])))


def _varying(facts: dict, arrays: dict, tree: xr.DataTree) -> Belief:
    inner = _KINDS[facts["inner"]["kind"]](facts | facts["inner"], arrays, tree)
    source = Schema.from_json(facts["source"]) if facts["source"] else facts["schema"]
    return VaryingBelief(arrays["pairs"], replaced(inner, reference=arrays["inner_reference"]), source)


_KINDS: dict[str, Callable[[Any, Any, xr.DataTree], Belief]] = {
    "mixture": _mixture,
    "gaussian": _gaussian,
    "sampled": _sampled,
    "structured": _structured,
    "varying": _varying,
}


def _record(saved: dict) -> Diagnostics:
    parts = {name: _record(part) for name, part in saved["parts"].items()}
    return replace(Diagnostics(**saved), notes=tuple(saved["notes"]), parts=parts)
