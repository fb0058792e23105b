"""Beliefs in netCDF files, without pickle. docs/beliefs.md describes the format."""

import json
import os
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import sparse

from bayes_alpha._util.files import replacing_file
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.gaussian import GaussianBelief
from bayes_alpha.beliefs.mixture import Mixture
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.sampled import SampledBelief
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.tables.schema import Schema

FORMAT_VERSION = 1


def save_belief(belief: Belief, path: str | os.PathLike) -> None:
    tree = _to_tree(belief)
    tree.attrs["format_version"] = FORMAT_VERSION
    with replacing_file(Path(path)) as draft:
        tree.to_netcdf(draft, engine="h5netcdf")


def load_belief(path: str | os.PathLike) -> Belief:
    """Read a belief that `belief.to_netcdf` wrote, with its record and its trace."""
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        version = tree.attrs.get("format_version")
        if version is None:
            raise ValueError(f"{path} does not hold a belief. A result opens with xarray.open_dataset.")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version}, newer than {FORMAT_VERSION}. Upgrade bayes_alpha."
            )
        return _from_tree(tree.load())


def _to_tree(belief: Belief) -> xr.DataTree:
    children = {f"part_{i}": _to_tree(part) for i, part in enumerate(belief.parts.values())}
    arrays: dict[str, np.ndarray | None] = {"reference": belief.reference}
    facts = {"classes": belief.classes.tolist(), "record": asdict(belief.record)}
    match belief:
        case Mixture():
            facts |= {"kind": "mixture", "parts": list(belief.parts)}
            arrays["weights"] = belief.weights
        case GaussianBelief():
            cov = belief.covariance
            facts["kind"] = "gaussian"
            arrays |= {
                "mean": belief.mean,
                "factor": cov.factor,
                "diagonal": cov.diagonal,
                "basis": cov.basis,
            }
            if cov.basis is not None and sparse.issparse(cov.basis):
                rows = cov.basis.tocsr()
                arrays |= {
                    "basis": None,
                    "basis_data": rows.data,
                    "basis_indices": rows.indices,
                    "basis_indptr": rows.indptr,
                }
        case SampledBelief():
            facts |= {"kind": "sampled", "chains": belief.chains, "exact": belief.ballot.exact}
            arrays |= {"coefficients": belief.coefficients, "weights": belief.ballot.weights}
        case _:
            raise TypeError(
                f"{belief!r} holds models that are not linear, which netCDF cannot store. "
                "Use joblib.dump for it."
            )
    if belief.trace is not None:
        children["trace"] = belief.trace.copy()
    # A group shares its dimensions with its children, so each array has its own, under a group of its own.
    variables = {
        name: ([f"{name}_{i}" for i in range(a.ndim)], a) for name, a in arrays.items() if a is not None
    }
    children["arrays"] = xr.DataTree(xr.Dataset(variables))
    attrs = {"belief": json.dumps(facts), "schema": belief.schema.to_json()}
    return xr.DataTree(xr.Dataset(attrs=attrs), children)


def _from_tree(tree: xr.DataTree) -> Belief:
    facts = json.loads(tree.attrs["belief"])
    arrays = {name: variable.values for name, variable in tree["arrays"].data_vars.items()}
    groups = tree.children
    belief: Belief
    if facts["kind"] == "mixture":
        belief = Mixture(
            {name: _from_tree(groups[f"part_{i}"]) for i, name in enumerate(facts["parts"])},
            arrays["weights"],
        )
    elif facts["kind"] == "gaussian":
        basis = arrays.get("basis")
        if "basis_data" in arrays:
            stored = tuple(arrays[f"basis_{name}"] for name in ("data", "indices", "indptr"))
            basis = sparse.csr_array(stored, shape=(len(arrays["factor"]), len(arrays["mean"])))
        cov = Covariance(arrays["factor"], arrays.get("diagonal"), basis)
        belief = GaussianBelief(arrays["mean"], cov, classes=facts["classes"])
    else:
        draws = arrays["coefficients"]
        belief = SampledBelief(draws[:, 0] if draws.shape[1] == 1 else draws, classes=facts["classes"])
        belief = belief.replacing(
            chains=facts["chains"], ballot=ModelWeights(arrays["weights"], facts["exact"])
        )
    trace = groups["trace"].copy() if "trace" in groups else None
    if trace is not None:
        trace.name = None
    return belief.replacing(
        schema=Schema.from_json(tree.attrs["schema"]),
        reference=arrays.get("reference"),
        record=_record(facts["record"]),
        trace=trace,
    )


def _record(saved: dict) -> Diagnostics:
    parts = {name: _record(part) for name, part in saved["parts"].items()}
    return replace(Diagnostics(**saved), notes=tuple(saved["notes"]), parts=parts)
