"""A sampler's draws as the DataTree that ArviZ expects, with coefficients by name."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_alpha._util.memory import require_memory
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.pymc.population import Population
from bayes_alpha.inference.pymc.priors import COEFFICIENTS, NOISE
from bayes_alpha.inference.refit.batched import batches
from bayes_alpha.models.losses import Classification
from bayes_alpha.tables.coordinates import storable

MOST_LOG_LIKELIHOODS = 2**27  # a gigabyte
PRIOR_DRAWS = 500  # as in PyMC


def coefficient_group(problem: FitProblem, scores: np.ndarray) -> xr.Dataset:
    """Draws (chain, draw, C, 1+m) on the raw features if all are numbers, else on the model's columns."""
    surrogate, encoding = problem.surrogate, problem.surrogate.encoding
    names = [encoding.column(j) for j in range(scores.shape[-1] - 1)]
    if encoding.matrix is not None and encoding.schema.plain:
        used = np.flatnonzero(encoding.matrix[1:].count_nonzero(axis=1))
        matrix, names = (
            encoding.matrix[np.r_[0, 1 + used]],
            [encoding.schema.layout.name(j) for j in used.tolist()],
        )
        scores = (scores.reshape(-1, scores.shape[-1]) @ matrix.T).reshape(*scores.shape[:-1], -1)
    dims = ["chain", "draw", "class"]
    coords = {
        "chain": np.arange(len(scores)),
        "draw": np.arange(scores.shape[1]),
        "feature": storable(pd.Index(names)),
    }
    variables = {"coef": ([*dims, "feature"], scores[..., 1:])}
    if np.ptp(scores[..., 0]):
        variables["intercept"] = (dims, scores[..., 0])
    group = xr.Dataset(variables, coords)
    return (
        group.squeeze("class")
        if scores.shape[2] == 1
        else group.assign_coords({"class": storable(pd.Index(surrogate.classes))})
    )


def build_trace(
    problem: FitProblem, population: Population, defenders: np.ndarray, rng: np.random.Generator | None
) -> xr.DataTree:
    """`defenders` are scores that decide at zero. With `rng` it has the prior and predictive groups too."""
    draws, noise, used = population.coefficients, population.noise, np.flatnonzero(problem.weights)
    groups = {
        "posterior": _parameters(problem, draws, noise, population.own),
        "defender": coefficient_group(
            problem, defenders + problem.surrogate.cut * np.eye(1, defenders.shape[-1])
        ),
        "sample_stats": population.sample_stats.drop_attrs(),
    }
    response = problem.surrogate.response
    observed = response[0] if problem.outputs == 1 else problem.surrogate.labels
    observed = observed.astype(int) if _are_labels(problem) else observed
    groups["observed_data"] = xr.Dataset({"y": ("observation", observed[used])}, {"observation": used})

    def for_each_row(values: np.ndarray, chains: int) -> xr.Dataset:
        shaped = (values if len(used) == problem.n else values[:, used]).reshape(chains, -1, len(used))
        return xr.Dataset({"y": (("chain", "draw", "observation"), shaped)}, {"observation": used})

    flat = draws.reshape(noise.size, -1)
    if noise.size * problem.n <= MOST_LOG_LIKELIHOODS:
        groups["log_likelihood"] = for_each_row(
            _log_likelihood(problem, flat, noise.reshape(-1, 1)), len(noise)
        )
    if rng is not None:
        require_memory(
            8 * (noise.size + PRIOR_DRAWS) * problem.n, "These predictive draws", "Leave predictive out."
        )
        before, own = population.prior.draws(PRIOR_DRAWS, rng)
        # A prior on a regression's noise that cannot be drawn from is stood for by its posterior.
        noise_before = own[NOISE].values if NOISE in own else rng.choice(noise.ravel(), (1, PRIOR_DRAWS))
        groups["prior"] = _parameters(problem, before[None], noise_before, own)
        groups["log_prior"] = population.prior.log_density(draws, population.own).drop_attrs()
        groups["prior_predictive"] = for_each_row(_responses(problem, before, noise_before.ravel(), rng), 1)
        groups["posterior_predictive"] = for_each_row(
            _responses(problem, flat, noise.ravel(), rng), len(noise)
        )
    numbered = {
        name: group.assign_coords(
            {dim: np.arange(group.sizes[dim]) for dim in ("chain", "draw") if dim in group.dims}
        )
        for name, group in groups.items()
    }
    return xr.DataTree.from_dict(numbered)


def _parameters(problem: FitProblem, draws: np.ndarray, noise: np.ndarray, own: xr.Dataset) -> xr.Dataset:
    """The coefficients by name, and the variables of the user's prior."""
    group = coefficient_group(problem, problem.loss.class_scores(problem.to_model(draws)))
    if problem.loss.is_regression:
        group["sigma"] = (("chain", "draw"), noise)
    own = own[[name for name in own if name not in (*group, COEFFICIENTS) and not str(name).endswith("__")]]
    if "feature" in own.dims and own["feature"].values.tolist() != group["feature"].values.tolist():
        own = own.rename(feature="column")
    return group.merge(own.drop_vars(["chain", "draw"], errors="ignore").drop_attrs())


def _are_labels(problem: FitProblem) -> bool:
    return not problem.loss.is_regression and (
        problem.outputs > 1 or not (problem.surrogate.response % 1).any()
    )


def _responses(
    problem: FitProblem, draws: np.ndarray, noise: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One for each row under each draw, (draws, n): a value, or a class's position."""
    out, loss = np.empty((len(draws), problem.n), float if problem.loss.is_regression else int), problem.loss
    for block in batches(problem, len(draws)):
        eta = problem.scores(draws[block])
        if isinstance(loss, Classification):
            out[block] = (loss.probabilities(eta).cumsum(axis=1)[:, :-1] < rng.random(eta[:, :1].shape)).sum(
                axis=1
            )
        else:
            out[block] = eta[:, 0] + noise[block, None] * rng.standard_normal(eta[:, 0].shape)
    return out


def _log_likelihood(problem: FitProblem, draws: np.ndarray, noise: np.ndarray) -> np.ndarray:
    out = np.empty((len(draws), problem.n))
    for block in batches(problem, len(draws)):
        losses = problem.loss.evaluate(problem.scores(draws[block]), problem.surrogate.response)[0]
        np.multiply(losses, -problem.weights, out=out[block])
    if problem.loss.is_regression:
        out /= noise**2
        out -= problem.surrogate.counts * np.log(np.sqrt(2 * np.pi) * noise)
    return out
