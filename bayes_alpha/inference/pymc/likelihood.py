"""Which of the known losses a PyMC model's likelihood is, found by trial."""

from typing import Any, NamedTuple

import numpy as np

from bayes_alpha.inference.pymc.compiled_score import CompiledScore
from bayes_alpha.inference.pymc.graphs import Graph, evaluate, needs
from bayes_alpha.models.losses import LINKS, Classification, Multinomial

# Where a distribution has its chances, or its centre, among its parameters.
CHANCES = {"bernoulli": 0, "categorical": 0, "binomial": 1}
CENTRES = {"normal": 0, "laplace": 0, "logistic": 0, "cauchy": 0, "t": 1}


class Likelihood(NamedTuple):
    """The `loss` and the training rows' `labels`, if known; or whether the score is the response's centre."""

    loss: Classification | None = None
    labels: np.ndarray | None = None
    is_centre: bool = False

    def cut(self, threshold: float | None) -> float:
        if self.loss is not None:
            return self.loss.cut(threshold)
        if threshold is not None and not self.is_centre:
            raise ValueError(
                "threshold cannot be turned into a score: the model's likelihood is not a logit, probit or "
                "cloglog of score, nor centred on it. Subtract the cut-off in score, which decides at zero."
            )
        return float(threshold or 0)


def read_likelihood(graph: Graph, score: Any, compiled: CompiledScore, values: np.ndarray) -> Likelihood:
    model, parameters = graph.model, set(needs(graph.model, score)) & set(graph.model.free_RVs)
    observed = [
        rv for rv in model.observed_RVs if any(parameters & set(needs(model, p)) for p in rv.owner.inputs)
    ]
    if len(observed) != 1 or (name := getattr(observed[0].owner.op, "name", None)) not in CHANCES | CENTRES:
        return Likelihood()
    (rv,), models = observed, np.arange(2)
    labels, scores = np.asarray(evaluate(model.rvs_to_values[rv], {})), compiled.outputs(values[:50], models)
    try:
        parameter = rv.owner.op.dist_params(rv.owner)[(CHANCES | CENTRES)[name]]
        theirs = graph.compiled(parameter).outputs(values[:50], models)
    except (ValueError, IndexError):  # it depends on more than the score does
        return Likelihood()
    if name in CENTRES:
        return Likelihood(is_centre=theirs.shape == scores.shape and np.allclose(theirs, scores))
    scores = np.diff(scores) if scores.shape[-1] == 2 else scores
    for loss in LINKS.values() if scores.shape[-1] == 1 else [Multinomial(scores.shape[-1])]:
        eta = np.moveaxis(scores, 0, -1)
        ours = loss.probabilities(eta if scores.shape[-1] == 1 else loss.responses @ eta)[:, -1].T
        if labels.shape == values.shape[:1] and np.allclose(ours, theirs[..., -1], atol=1e-5):
            return Likelihood(loss, None if name == "binomial" else labels.astype(int))
    return Likelihood()
