"""From draws of the population's coefficients to draws of what a defender would estimate."""

from typing import Any

import numpy as np
from joblib import Parallel, delayed

from bayes_alpha._util.progress import tracked
from bayes_alpha._util.threads import one_blas_thread
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.refit.batched import Refitter, batches, resampled_batch


def simulated_defenders(
    problem: FitProblem,
    truths: np.ndarray,
    noise: Any,
    data: DefenderData,
    rng: np.random.Generator,
    *,
    cores: int | None,
    progressbar: bool,
) -> np.ndarray:
    """For each of `truths` (S, D), the model's fit to rows like ours with responses drawn from it.

    The rows that it shares with us keep their own. `noise` (S,) is a regression's standard deviation for a
    weight of one.
    """
    surrogate, centre, ratio = problem.surrogate, truths.mean(axis=0), data.ratio
    size, weight = max(round(ratio * surrogate.size), 2), problem.weights.sum() / surrogate.size
    # The population is the weighted one: heavier rows come more often, and all with the mean weight.
    chances = problem.weights / problem.weights.sum()
    typical = resampled_batch(problem, size * chances[None], surrogate.response, weight, ratio)
    refitter = Refitter(typical, centre)

    def simulated(block: slice, rng: np.random.Generator) -> np.ndarray:
        own = truths[block]
        # The rows' own distribution is uncertain too, and the Bayesian bootstrap draws it.
        spread = rng.standard_gamma(surrogate.counts, (len(own), problem.n)) * surrogate.weights
        copies = rng.multinomial(round(data.unseen * size), spread / spread.sum(axis=1, keepdims=True))
        eta = problem.scores(own)
        response = problem.loss.simulate(eta, copies, noise[block, None, None] / np.sqrt(weight), rng)
        weights = np.full(copies.shape, weight)
        if data.overlap:
            shared = rng.binomial(surrogate.counts.round().astype(int), data.overlap, copies.shape)
            ours, new, copies = shared * surrogate.weights, copies * weight, copies + shared
            response += (ours / (ours + new + 1e-300))[:, None] * (surrogate.response - response)
            weights = (ours + new) / np.maximum(copies, 1)
        return refitter.fit(resampled_batch(problem, copies, response, weights, ratio), own)

    every = batches(problem, len(truths))
    with one_blas_thread:  # drawing the rows takes as long as fitting them, so the batches take the cores
        jobs = map(delayed(simulated), every, rng.spawn(len(every)))
        done = Parallel(cores or -1, "threading", return_as="generator")(jobs)
        return np.concatenate(list(tracked(done, len(every), "Simulating defenders", shown=progressbar)))
