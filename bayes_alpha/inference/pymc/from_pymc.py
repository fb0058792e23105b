"""A belief from the user's own PyMC model."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_alpha._util.arrays import evenly_spaced
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.ensemble import BlackBoxBelief, SmoothBelief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.pooling import Pooling
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.pymc.aligning import posterior_of
from bayes_alpha.inference.pymc.compiled_score import CompiledScore
from bayes_alpha.inference.pymc.convergence import recorded
from bayes_alpha.inference.pymc.defender import LinearPosterior, defender_belief, linear_in_products
from bayes_alpha.tables.labels import read_classes
from bayes_alpha.tables.probes import check_rows
from bayes_alpha.tables.products import expansion
from bayes_alpha.tables.schema import Schema

MOST_POOLED = 256  # draws, whose mean margin is then within a sixteenth of its spread


def from_pymc(
    model: Any,
    trace: xr.DataTree,
    *,
    inputs: Any,
    score: Any,
    X: Any = None,
    n_defender: float | None = None,
    threshold: float | None = None,
    classes: Any = None,
) -> Belief:
    """The defender fits your own PyMC model to other rows, and decides by its posterior mean score.

    Parameters
    ----------
    model : pymc.Model
        With its training data in place, so before any `pm.set_data`. It is left as it is.
    trace : xarray.DataTree
        From `pm.sample`.
    inputs : str, or mapping from str to a column or a list of columns
        Each `pm.Data` that has a value for every row, and its columns in X. One name will do for a matrix,
        whose coordinates then name the features; any other such `pm.Data` follows under its own name.
    score : str or variable
        The logit, (rows,), as the name of a `pm.Deterministic` or as itself; or one score a class, (rows, K).
    X : table, optional
        The training rows, in whose terms answers are given: labels for indices, and raw units for columns
        that the model has rescaled. By default they are the model's data themselves.
    n_defender : float, optional
        The size of the defender's training set; yours by default. `np.inf` gives the posterior as it is.
    threshold : float, optional
        The defender's cut-off: a probability, or a value of a response whose centre is the score.
    classes : sequence of labels, optional
        By default the coordinates of the score's second dimension, or of one named "class"; else 0, 1, ….

    Returns
    -------
    Belief
        Linear draws if the score is linear in the numbers, given the categories.
    """
    from bayes_alpha.inference.pymc.graphs import Graph  # these load PyTensor
    from bayes_alpha.inference.pymc.inputs import read_inputs, variable
    from bayes_alpha.inference.pymc.likelihood import read_likelihood
    from bayes_alpha.inference.pymc.training_data import check_training_data

    if not hasattr(model, "named_vars"):
        raise TypeError(
            f"from_pymc takes a pm.Model, not {type(model).__name__}. For Bambi's, use ba.from_bambi."
        )
    output, posterior = variable(model, score, "score"), posterior_of(trace)
    check_training_data(model, output, trace)
    schema, values, sources = read_inputs(model, output, inputs, X)
    data, graph = DefenderData.of(np.ones(len(values)), n_defender), Graph(model, posterior, sources)
    draws = replace(graph.compiled(output), schema=schema)
    count = max(_checked_outputs(draws, schema, values, [each.name for each in sources]), 2)
    likelihood = read_likelihood(graph, output, draws, values)
    labels = read_classes(_classes(model, output, count) if classes is None else classes, count)
    cut = likelihood.cut(threshold)

    shape = draws.parameters[0].shape[:2]
    everyone = np.arange(np.prod(shape))
    found = expansion(schema, lambda table: draws.scores(table, everyone).reshape(len(table), -1), values)
    if found is None:
        kind, smooth = "scores", replace(graph.compiled(output, with_slopes=True), schema=schema, cut=cut)
        belief = _not_linear(smooth, schema, labels, len(everyone), data)
    else:
        coefficients = found.matrix.toarray().T.reshape(*shape, -1, found.matrix.shape[0])
        known = linear_in_products(schema, found.pairs)
        known |= {"loss": likelihood.loss, "labels": likelihood.labels}
        linear = LinearPosterior(coefficients, cut, labels, schema, values, **known)
        kind, belief = "linear draws", defender_belief(linear, data)
    if likelihood.loss is None and not likelihood.is_centre:
        kind += ", whose likelihood is no plain function of the score"
    # Judged on scores, since a network's weights may differ between chains that agree on every decision.
    scores = np.moveaxis(draws.outputs(values[evenly_spaced(len(values), 50)], everyone), 1, 0)
    return recorded(belief, f"Your own PyMC model, as {kind}", scores.reshape(*shape, -1), trace, data.ratio)


def _not_linear(
    draws: CompiledScore, schema: Schema, classes: np.ndarray, count: int, data: DefenderData
) -> Belief:
    """The defender's margin is normal, with the posterior's variance for our error and again for its own."""
    kind = BlackBoxBelief if draws.gradient is None else SmoothBelief
    belief = kind(draws, ModelWeights.of_sample(count), schema, classes)
    if data.ratio == np.inf:
        return belief
    belief = belief.take(evenly_spaced(count, MOST_POOLED))
    pooling = Pooling(np.ones(len(belief.positions)), 1 + data.noise, 0.0)
    return replaced(belief, model_weights=replace(belief.model_weights, pooling=pooling))


def _classes(model: Any, score: Any, count: int) -> Any:
    declared = model.named_vars_to_dims
    in_use = {dim for each in (*model.free_RVs, *model.data_vars) for dim in declared.get(each.name, ())}
    named = {"class", "classes"} - (set() if score.ndim > 1 else in_use)  # which one logit has for a feature
    dims = [*declared.get(score.name, ())[1:], *sorted(named)]
    found = [labels for dim in dims if (labels := model.coords.get(dim)) is not None and len(labels) == count]
    return list(found[0]) if found else np.arange(count)


def _checked_outputs(draws: CompiledScore, schema: Schema, values: np.ndarray, names: list[str]) -> int:
    """How many scores a row has, once they are seen to be logits of that row alone."""
    some = np.arange(min(draws.parameters[0].shape[1], 20))
    mixed = f"score must depend on each row through {names} alone, for any number of rows."
    others = check_rows(schema, values)
    others[:, schema.is_number[: schema.size]] = values[0, schema.is_number[: schema.size]]
    try:
        with np.errstate(all="ignore"):
            together = draws.outputs(np.vstack([values[:2000], others]), some)
            alone = draws.outputs(values[:1], some)
    except (ValueError, AssertionError, IndexError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(
            f"{mixed} Make each index a pm.Data that stays within its range, and leave out constants with a "
            f"value for each row. ({cause})"
        ) from error
    if not np.allclose(together[:1], alone):
        raise ValueError(f"{mixed} Centre and scale with constants, not with the rows' own statistics.")
    if together.shape[-1] == 1 and together.min() >= 0 and together.max() <= 1:
        raise ValueError(
            "score stays between 0 and 1, like a probability. Name the logit, which decides at zero."
        )
    return together.shape[-1]
