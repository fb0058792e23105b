"""Which of the known losses a PyMC model's likelihood is, found by trial."""

from typing import Any, NamedTuple

import numpy as np

from bayes_alpha.inference.pymc.compiled_score import CompiledScore
from bayes_alpha.inference.pymc.graphs import Graph, evaluate, needs
from bayes_alpha.models.losses import LINKS, Classification, Logit, Multinomial


class Likelihood(NamedTuple):
    """The `loss` and the training rows' `labels`, if known. A continuous one is cut off at a value."""

    loss: Classification | None = None
    labels: np.ndarray | None = None
    is_continuous: bool = False

    def cut(self, threshold: float | None, classes: int) -> float:
        if self.is_continuous:
            return float(threshold or 0)
        loss = self.loss or (Logit() if classes == 2 else Multinomial(classes))
        return 0.0 if threshold is None and self.loss is None else loss.cut(threshold)


def read_likelihood(graph: Graph, score: Any, compiled: CompiledScore, values: np.ndarray) -> Likelihood:
    model, parameters = graph.model, set(needs(graph.model, score)) & set(graph.model.free_RVs)
    observed = [
        rv for rv in model.observed_RVs if any(parameters & set(needs(model, p)) for p in rv.owner.inputs)
    ]
    if len(observed) != 1:
        return Likelihood()
    (rv,), models = observed, np.arange(2)
    if getattr(rv.owner.op, "name", None) not in ("bernoulli", "categorical"):
        return Likelihood(is_continuous=rv.dtype.startswith("float"))
    labels, scores = np.asarray(evaluate(model.rvs_to_values[rv], {})), compiled.outputs(values[:50], models)
    try:
        chances = graph.compiled(rv.owner.op.dist_params(rv.owner)[0]).outputs(values[:50], models)
    except (ValueError, IndexError):  # they depend on more than the score does
        return Likelihood()
    scores = np.diff(scores) if scores.shape[-1] == 2 else scores
    for loss in LINKS.values() if scores.shape[-1] == 1 else [Multinomial(scores.shape[-1])]:
        eta = np.moveaxis(scores, 0, -1)
        ours = loss.probabilities(eta if scores.shape[-1] == 1 else loss.responses @ eta)[:, -1].T
        if labels.shape == values.shape[:1] and np.allclose(ours, chances[..., -1], atol=1e-5):
            return Likelihood(loss, labels.astype(int))
    return Likelihood()
