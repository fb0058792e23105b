"""A sampler's draws as the DataTree that ArviZ expects, with coefficients by name."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_alpha._util.arrays import blocks
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.tables.coordinates import storable

MOST_LOG_LIKELIHOODS = 2**27  # a gigabyte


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
    problem: FitProblem,
    population: np.ndarray,
    noise: np.ndarray,
    defenders: np.ndarray,
    sample_stats: xr.Dataset,
) -> xr.DataTree:
    """From draws (chain, draw, D), a regression's standard deviations, and scores that decide at zero."""
    groups = {
        "posterior": coefficient_group(problem, problem.loss.class_scores(problem.to_model(population))),
        "defender": coefficient_group(
            problem, defenders + problem.surrogate.cut * np.eye(1, defenders.shape[-1])
        ),
        "sample_stats": sample_stats.drop_attrs().assign_coords(draw=np.arange(noise.shape[1])),
    }
    if problem.loss.is_regression:
        groups["posterior"]["sigma"] = (("chain", "draw"), noise)
    response = problem.surrogate.response
    observed = response[0] if problem.outputs == 1 else problem.surrogate.labels
    used = np.flatnonzero(problem.weights)
    groups["observed_data"] = xr.Dataset({"y": ("observation", observed[used])}, {"observation": used})
    if noise.size * problem.n <= MOST_LOG_LIKELIHOODS:
        coords = {"chain": np.arange(len(noise)), "draw": np.arange(noise.shape[1]), "observation": used}
        pointwise = _log_likelihood(problem, population.reshape(noise.size, -1), noise.reshape(-1, 1))
        pointwise = pointwise if len(used) == problem.n else pointwise[:, used]
        groups["log_likelihood"] = xr.Dataset(
            {"y": (tuple(coords), pointwise.reshape(*noise.shape, -1))}, coords
        )
    return xr.DataTree.from_dict(groups)


def _log_likelihood(problem: FitProblem, draws: np.ndarray, noise: np.ndarray) -> np.ndarray:
    out = np.empty((len(draws), problem.n))
    for block in blocks(len(draws), problem.n * problem.outputs, 2**16):
        eta = problem.scores(draws[block])
        out[block] = problem.loss.evaluate(eta, problem.surrogate.response)[0] * (
            -problem.weights / noise[block] ** 2
        )
    if problem.loss.is_regression:
        out -= problem.surrogate.counts * np.log(np.sqrt(2 * np.pi) * noise)
    return out
