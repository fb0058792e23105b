"""Bayes' rule for a set of models that vote: each is weighted by the chance of the decisions under it."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayes_alpha._util.arrays import Matrix, blocks
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.protocols import LinearDraws
from bayes_alpha.inference.updating.errors import log_chance, require_decided
from bayes_alpha.inference.updating.findings import Findings
from bayes_alpha.tables.labels import Goal


def reweighted(
    belief: Any, rows: Matrix, labels: np.ndarray, error_rate: float | None
) -> tuple[Any, Findings]:
    weights = belief.model_weights
    wrong, is_decided = np.zeros(len(weights)), np.ones(len(labels), bool)
    for some in blocks(len(labels), len(weights) * len(belief.classes) + rows.shape[1], 2**20):
        if isinstance(belief, LinearDraws):
            wrong += belief.linear_draws().scorer.votes(rows[some], Goal(labels[some], False)).sum(axis=0)
        else:
            decisions = belief.model_decisions(rows[some])
            wrong += (decisions != labels[some, None]).sum(axis=0)
            is_decided[some] = (decisions >= 0).any(axis=1)
    require_decided(is_decided)
    shares, evidence = bayes_rule(weights.shares, log_chance(wrong, len(labels), error_rate))
    return replaced(belief, model_weights=replace(weights, shares=shares)), Findings(evidence, shares @ wrong)


def bayes_rule(prior: np.ndarray, log_likelihood: np.ndarray) -> tuple[np.ndarray, float]:
    """The posterior, and the log of the evidence."""
    with np.errstate(divide="ignore"):
        joint = np.log(prior) + log_likelihood
    evidence = float(logsumexp(joint))
    return np.exp(joint - evidence), evidence
