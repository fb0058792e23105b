"""From draws of the population's coefficients to draws of what a defender would estimate."""

from typing import Any

import numpy as np

from bayes_alpha._util.progress import tracked
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.refit.batched import Refitter, batches, resampled_batch


def simulated_defenders(
    problem: FitProblem,
    truths: np.ndarray,
    noise: Any,
    ratio: float,
    rng: np.random.Generator,
    *,
    progressbar: bool,
) -> np.ndarray:
    """For each of `truths` (S, D), the model's fit to rows like ours with responses drawn from it.

    `noise` (S,) is a regression's standard deviation for a weight of one.
    """
    surrogate, centre = problem.surrogate, truths.mean(axis=0)
    size, weight = max(round(ratio * surrogate.size), 2), problem.weights.sum() / surrogate.size
    # The population is the weighted one: heavier rows come more often, and all with the mean weight.
    chances = problem.weights / problem.weights.sum()
    typical = resampled_batch(problem, size * chances[None], surrogate.response, weight, ratio)
    refitter, fitted = Refitter(typical, centre), np.empty(truths.shape)
    every = batches(problem, len(truths))
    for block in tracked(every, len(every), "Simulating defenders", shown=progressbar):
        own = truths[block]
        # The rows' own distribution is uncertain too, and the Bayesian bootstrap draws it.
        spread = rng.standard_gamma(surrogate.counts, (len(own), problem.n)) * surrogate.weights
        copies = rng.multinomial(size, spread / spread.sum(axis=1, keepdims=True))
        eta = problem.scores(own)
        response = problem.loss.simulate(eta, copies, noise[block, None, None] / np.sqrt(weight), rng)
        fitted[block] = refitter.fit(resampled_batch(problem, copies, response, weight, ratio), own)
    return fitted
