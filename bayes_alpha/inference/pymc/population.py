"""Draws of the population's coefficients, under a normal prior, the model's penalty, or the user's own."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.inference.asymptotic.stabilised import intercept_ridge, minimised
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.pymc.compile_folder import load_pytensor
from bayes_alpha.inference.pymc.metropolis import metropolis_sampler
from bayes_alpha.inference.pymc.priors import COEFFICIENTS, NOISE, NormalLaplace, Prior
from bayes_alpha.inference.pymc.whitening import gaussian_fit


class Population(NamedTuple):
    """Working `coefficients` (chain, draw, D), a regression's `noise` and the user's `own` draws."""

    coefficients: np.ndarray
    noise: np.ndarray
    own: xr.Dataset
    sample_stats: xr.Dataset
    record: Diagnostics
    prior: Prior


class Sampling(NamedTuple):
    draws: int
    chains: int
    rng: np.random.Generator
    progressbar: bool
    options: dict[str, Any]


def under_own_prior(
    problem: FitProblem, function: Callable, weight: float, variance: float, how: Sampling
) -> Population:
    """`variance` is about that of a regression's residuals."""
    load_pytensor()
    from bayes_alpha.inference.pymc.model import OwnPrior
    from bayes_alpha.inference.pymc.sampler import OWN_PRIOR, converged, own_sampler

    prior, options = OwnPrior.of(problem, function, weight, variance), OWN_PRIOR | how.options
    sampler = own_sampler(prior.model, options)
    draws, stats, record = converged(
        sampler, lambda draws: draws[COEFFICIENTS].values, *how._replace(options=options)
    )
    working = draws[COEFFICIENTS].values
    noise = draws[NOISE].values if NOISE in draws else np.ones(working.shape[:2])
    return Population(working, noise, draws, stats, record, prior)


def under_normal_prior(
    problem: FitProblem, stabilised: Sandwich, precision: np.ndarray | None, weight: float, how: Sampling
) -> Population:
    """Of this `precision` (D,), or else the model's penalty."""
    from bayes_alpha.inference.pymc.sampler import (  # loads nutpie
        WHITENED,
        converged,
        is_single,
        whitened_sampler,
    )

    with problem.threads():
        data, options = _density(problem, stabilised, precision, weight, how.rng), WHITENED | how.options

    def working(draws: xr.Dataset) -> np.ndarray:
        return data["centre"] + draws["white"].values @ data["basis"].T

    def named(draws: xr.Dataset) -> np.ndarray:
        return problem.to_model(working(draws)).reshape(*draws["white"].shape[:2], -1)

    quick = (
        None
        if how.options.keys() - {"cores"}
        else metropolis_sampler(problem, data, how.rng, is_single=is_single(problem.loss, data))
    )
    sampler = quick or whitened_sampler(problem.loss, data, options)
    draws, stats, record = converged(sampler, named, *how._replace(options=options))
    record = replace(record, method="Posterior by independence Metropolis") if quick else record
    noise = np.ones(draws["white"].shape[:2])
    if problem.loss.is_regression:
        noise = np.exp(data["log_noise"] + draws["white_noise"].values / np.sqrt(2 * data["count"]))
    variance = float(np.mean(noise**2))
    prior = NormalLaplace(problem, data["ridge"] / variance + data["precision"], data["lasso"] / variance)
    return Population(working(draws), noise, xr.Dataset(), stats, record, prior)


def _density(
    problem: FitProblem,
    stabilised: Sandwich,
    precision: np.ndarray | None,
    weight: float,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """The data of `model.linear_model`, under a normal prior of this precision or else the penalty."""
    zeros, surrogate = np.zeros(problem.size), problem.surrogate
    if precision is None:
        terms = {
            "weights": problem.weights,
            "ridge": problem.ridge,
            "lasso": problem.lasso,
            "precision": zeros,
        }
        # For the whitening alone, a Laplace prior is replaced by the normal one of the same variance.
        variance = stabilised.dispersion
        ridge = problem.ridge + problem.lasso**2 / (2 * variance)
    else:
        terms = {"weights": problem.weights / weight, "ridge": zeros, "lasso": zeros, "precision": precision}
        variance = stabilised.dispersion / weight if problem.loss.is_regression else 1.0
        ridge = precision * variance
    ridge, terms["precision"] = (
        ridge + intercept_ridge(problem),
        terms["precision"] + intercept_ridge(problem),
    )
    centre, basis = gaussian_fit(minimised(stabilised.problem, ridge, weights=terms["weights"]), rng)
    data: dict[str, Any] = {
        "columns": problem.rows.T,
        "response": surrogate.response,
        "centre": centre,
        "basis": np.sqrt(variance) * basis,
    }
    if problem.loss.is_regression:
        count = (
            surrogate.size
            + np.count_nonzero(terms["ridge"])
            + 2 * np.count_nonzero(terms["lasso"] * (terms["ridge"] == 0))
        )
        data |= {"log_noise": np.log(variance) / 2, "count": count}
    return data | terms
