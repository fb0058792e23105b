"""Independence Metropolis, for a posterior that so many rows have made nearly normal.

Its proposals are known in advance, so one matrix product evaluates them all, where NUTS takes a dozen passes
over the rows for each draw.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayes_alpha._util.arrays import blocks
from bayes_alpha.inference.fit_problem import FitProblem

FEWEST_CELLS = 2**20  # in the rows; with fewer, NUTS takes a few seconds at most
PILOT, MOST_SCATTER = 128, 0.4  # of the log weights, at which three proposals in four are accepted
# A step is worth about half an independent draw, and costs little. So many are kept, or made for each draw.
FEWEST_KEPT, STEPS_A_DRAW, WARM_UP = 3000, 3, 10


def metropolis_sampler(
    problem: FitProblem, data: dict[str, np.ndarray], rng: np.random.Generator, *, is_single: bool
) -> Callable[..., xr.DataTree] | None:
    """For the density of `model.linear_model`; None if it is small, or too far from its normal proposal."""
    if problem.n * problem.size < FEWEST_CELLS or problem.loss.is_regression:
        return None
    ridge = data["ridge"] + data["precision"]
    dtype: Any = np.float32 if is_single else np.float64
    rows, response, weights = (
        each.astype(dtype) for each in (problem.rows, data["response"], data["weights"])
    )

    def summed_loss(beta: np.ndarray) -> np.ndarray:
        eta = (beta.astype(dtype).reshape(-1, problem.width) @ rows.T).reshape(len(beta), problem.outputs, -1)
        return (problem.loss.evaluate(eta, response)[0] * weights).sum(axis=1, dtype=float)

    def log_weights(white: np.ndarray) -> np.ndarray:
        """Of the posterior over the proposal."""
        beta = data["centre"] + white @ data["basis"].T
        losses = np.concatenate(
            [summed_loss(beta[some]) for some in blocks(len(beta), problem.n * problem.outputs)]
        )
        return (np.vecdot(white, white) - beta**2 @ ridge) / 2 - losses - np.abs(beta) @ data["lasso"]

    if log_weights(rng.standard_normal((PILOT, problem.size))).std() > MOST_SCATTER:
        return None
    return partial(_sample, log_weights, problem.size)


def _sample(
    log_weights: Callable[[np.ndarray], np.ndarray],
    size: int,
    draws: int,
    chains: int,
    seed: int,
    *_: bool,
    **__: float,
) -> xr.DataTree:
    multiple = -(-FEWEST_KEPT // (draws * chains))
    draws, thinning = multiple * draws, -(-STEPS_A_DRAW // multiple)
    rng, steps = np.random.default_rng(seed), WARM_UP + thinning * draws
    white = rng.standard_normal((chains, steps, size))
    weights = log_weights(white.reshape(-1, size)).reshape(chains, -1)
    chain, state = np.arange(chains), np.zeros(weights.shape, int)
    for i, luck in enumerate(rng.standard_exponential((steps - 1, chains)), 1):
        state[:, i] = np.where(weights[:, i] + luck > weights[chain, state[:, i - 1]], i, state[:, i - 1])
    kept, dims, coords = np.arange(WARM_UP, steps, thinning), ("chain", "draw"), {"draw": np.arange(draws)}
    at = chain[:, None], state[:, kept]
    statistics = {
        "accepted": (dims, at[1] == kept),
        "logp": (dims, weights[at] - np.vecdot(white[at], white[at]) / 2),
        "diverging": (dims, np.zeros((chains, draws), bool)),
    }
    posterior = xr.Dataset({"white": ((*dims, "parameter"), white[at])}, coords)
    return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": xr.Dataset(statistics, coords)})
