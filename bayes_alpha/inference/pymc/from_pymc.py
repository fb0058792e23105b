"""A belief from the user's own PyMC model."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayes_alpha._util.arrays import blocks, evenly_spaced
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.ensemble import BlackBoxBelief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.linear_draws import linear_belief
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.inference.pymc.convergence import convergence
from bayes_alpha.models.fitted import decide
from bayes_alpha.tables.affine import affine_map
from bayes_alpha.tables.labels import read_classes
from bayes_alpha.tables.schema import Schema


def from_pymc(model: Any, trace: xr.DataTree, *, inputs: Any, score: Any, classes: Any = None) -> Belief:
    """The defender is distributed as the posterior of your own PyMC model, which is left as it is.

    Parameters
    ----------
    model : pymc.Model
    trace : xarray.DataTree
        From `pm.sample`.
    inputs : str
        The name of the `pm.Data` that holds the features, (rows, p). The coordinates of its second dimension,
        if it has any, name the features.
    score : str or variable
        The logit, (rows,), as the name of a `pm.Deterministic` or as itself; or one score a class, (rows, K).
    classes : sequence of labels, optional
        0, 1, … by default.

    Returns
    -------
    Belief
        Linear draws, with the exact solver, if the score is linear in the inputs; a black box otherwise.
    """
    data, output = (
        _variable(model, given, argument) for given, argument in ((inputs, "inputs"), (score, "score"))
    )
    if not hasattr(data, "get_value") or data.ndim != 2:
        raise ValueError(f"inputs must name a pm.Data of shape (rows, features), which {inputs!r} is not.")
    if "posterior" not in getattr(trace, "children", ()):
        raise ValueError("trace has no posterior group. Pass what pm.sample returned.")
    values = np.array(data.get_value(), dtype=float)
    dims = model.named_vars_to_dims.get(data.name, (None, None))
    schema = Schema.numeric(values.shape[1], model.coords.get(dims[1])).with_spread(values)

    draws = CompiledScore.of(model, trace.children["posterior"], data, output)
    chains, count = draws.parameters[0].shape[:2]
    everyone = np.arange(chains * count)
    outputs = _checked_outputs(draws, values, data.name)
    labels = read_classes(np.arange(max(outputs, 2)) if classes is None else classes, max(outputs, 2))

    belief: Belief
    weights = ModelWeights.of_sample(len(everyone))
    matrix = affine_map(schema, lambda table: draws.scores(table, everyone).reshape(len(table), -1), values)
    if matrix is None:
        belief = BlackBoxBelief(draws, weights, schema, labels)
    else:
        coefficients = matrix.toarray().T.reshape(chains, count, outputs, -1)
        belief = replaced(linear_belief(coefficients, weights, labels), schema=schema)

    # Judged on scores, since a network's weights may differ between chains that agree on every decision.
    some = values[evenly_spaced(len(values), 50)]
    scores = np.moveaxis(draws.scores(some, everyone), 1, 0).reshape(chains, count, -1)
    kind = "a black box" if matrix is None else "linear draws"
    record = convergence(f"Your own PyMC model, as {kind}", scores, trace.children.get("sample_stats"))
    if not record.converged:
        warnings.warn(f"This trace has not converged. {' '.join(record.notes)}", RuntimeWarning, stacklevel=2)
    return replaced(belief, record=record, trace=trace)


def _checked_outputs(draws: "CompiledScore", values: np.ndarray, name: str) -> int:
    """How many scores a row has, once they are seen to be logits of that row alone."""
    some = np.arange(min(draws.parameters[0].shape[1], 20))
    mixed = f"score must depend on each row through {name!r} alone, for any number of rows."
    try:
        together, alone = draws.scores(np.vstack([values, -values[:1]]), some), draws.scores(values[:1], some)
    except (ValueError, AssertionError, IndexError) as error:
        raise ValueError(f"{mixed} {error}") from error
    if not np.allclose(together[:1], alone):
        raise ValueError(f"{mixed} Centre and scale with constants, not with the rows' own statistics.")
    if together.shape[-1] == 1 and together.min() >= 0 and together.max() <= 1:
        raise ValueError(
            "score stays between 0 and 1, like a probability. Name the logit, which decides at zero."
        )
    return together.shape[-1]


def _variable(model: Any, given: Any, argument: str) -> Any:
    if not isinstance(given, str):
        return given
    if given not in model.named_vars:
        raise ValueError(
            f"{argument} names {given!r}, which the model lacks. It has {list(model.named_vars)}."
        )
    return model[given]


@dataclass(frozen=True, eq=False)
class CompiledScore:
    """One function of the inputs and of many draws of the parameters, each (chain, draw, ...)."""

    function: Callable[..., np.ndarray]
    parameters: list[np.ndarray]

    @classmethod
    def of(cls, model: Any, posterior: xr.DataTree, data: Any, output: Any) -> "CompiledScore":
        import pytensor
        import pytensor.tensor as pt
        from pytensor.graph import ancestors, vectorize_graph

        needed = set(ancestors([output], blockers=model.basic_RVs))
        random = [rv for rv in model.basic_RVs if rv in needed]
        if data not in needed or not random:
            raise ValueError(f"score must depend on {data.name!r} and on the model's parameters.")
        if absent := [rv.name for rv in random if rv.name not in posterior]:
            raise ValueError(
                f"score depends on {absent}, which the trace's posterior lacks. Pass this model's trace."
            )
        rows = pt.matrix("rows")
        drawn = [pt.tensor(dtype=rv.dtype, shape=(None, *rv.type.shape)) for rv in random]
        scores = vectorize_graph(output, {data: rows, **dict(zip(random, drawn, strict=True))})
        parameters = [
            posterior[rv.name].transpose("chain", "draw", ...).values.astype(rv.dtype) for rv in random
        ]
        return cls(pytensor.function([rows, *drawn], scores), parameters)

    def scores(self, table: Any, models: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(table, dtype=float)
        chosen = [each.reshape(-1, *each.shape[2:])[models] for each in self.parameters]
        # In small blocks, since a hidden layer multiplies the memory.
        parts = [self.function(rows[block], *chosen) for block in blocks(len(rows), len(models), 2**18)]
        scores = np.moveaxis(np.concatenate(parts, axis=1), 0, 1).reshape(len(rows), len(models), -1)
        return scores[..., 1:] - scores[..., :1] if scores.shape[-1] == 2 else scores

    def decisions(self, table: Any, models: np.ndarray) -> np.ndarray:
        return decide(self.scores(table, models))
