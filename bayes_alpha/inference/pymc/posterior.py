"""The Monte Carlo path: sample the population's coefficients with PyMC, then simulate the defender's fit."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayes_alpha._util.arguments import generator, require_count
from bayes_alpha._util.memory import require_memory
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.inference.assemble import deciding, sampled
from bayes_alpha.inference.asymptotic.checks import dense_soundness, require_fitted_here, require_identified
from bayes_alpha.inference.asymptotic.closed_form import closed_form
from bayes_alpha.inference.asymptotic.dense import between_groups, slopes_of
from bayes_alpha.inference.asymptotic.sandwich import LARGEST_RATIO, Sandwich
from bayes_alpha.inference.asymptotic.stabilised import (
    intercept_ridge,
    minimised,
    solver_noise,
    stabilised_fit,
)
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.normal import Normal, shortfall
from bayes_alpha.inference.pymc.compile_folder import load_pytensor
from bayes_alpha.inference.pymc.convergence import convergence
from bayes_alpha.inference.pymc.laplace import adapted_precision, laplace_defender
from bayes_alpha.inference.pymc.trace import build_trace
from bayes_alpha.inference.pymc.whitening import gaussian_fit
from bayes_alpha.inference.refit.simulation import simulated_defenders
from bayes_alpha.models.reading import read_surrogate

MOST_PARAMETERS = 2048  # the dense whitening and each draw's refit grow with its square
ATTEMPTS = 3  # each doubles the draws, and a sampler that fails at four times needs the user


def posterior(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_defender: float | None = None,
    overlap: float = 0.0,
    groups: Any = None,
    prior: str | None = None,
    threshold: float | None = None,
    sample_weight: Any = None,
    freq_weights: Any = None,
    draws: int = 1000,
    chains: int = 4,
    random_state: Any = None,
    progressbar: bool = True,
    **sample_kwargs: Any,
) -> Belief:
    """The defender is `model`'s specification fitted on other data, by PyMC sampling.

    Each draw of the population's coefficients generates a training set, on which the defender's fit is run
    with its own penalty. So small samples, separation, skew and a lasso's zeros are carried through.

    Parameters
    ----------
    model, X, y, overlap, groups, threshold, sample_weight, freq_weights
        As for `gaussian`. The penalty may also be a lasso or an elastic net.
    n_defender : float, optional
        The size of the defender's training set; that of X by default. With `np.inf` it knows the population.
    prior : None or "penalty"
        By default the prior adapts to the coefficients' scale. "penalty" is the one that the model's own
        implies, and the belief is then taken at its word.
    draws, chains : int
        If the chains have not converged, their draws are doubled, at most twice; then it warns.
    random_state : int, Generator or RandomState, optional
    progressbar : bool
    **sample_kwargs
        For `pm.sample`, such as `tune`, `target_accept` and `cores`.

    Returns
    -------
    Belief
        Its `trace` is a DataTree for ArviZ: the population's `coef` and `intercept` in `posterior`, and the
        defender's estimates, which `solve` uses, in `defender`.
    """
    if prior is not None and not (isinstance(prior, str) and prior == "penalty"):
        raise ValueError(f"prior must be None or 'penalty', not {prior!r}. For any other, use ba.from_pymc.")
    require_count(draws, "draws", 8)
    require_count(chains, "chains", 1)
    surrogate = read_surrogate(
        model, X, y, threshold=threshold, sample_weight=sample_weight, freq_weights=freq_weights
    )
    problem, theirs = FitProblem(surrogate), DefenderData.of(surrogate.counts, n_defender, overlap, groups)
    ratio = theirs.ratio
    if problem.size > MOST_PARAMETERS:
        raise ValueError(
            f"This model has {problem.size:,} parameters, and posterior takes {MOST_PARAMETERS:,}. "
            "Use ba.gaussian."
        )
    require_memory(
        40 * problem.n * problem.width, "Sampling with these rows", "Use ba.gaussian, which suits this many."
    )
    rng = generator(sample_kwargs.pop("random_seed", random_state))
    progressbar = not sample_kwargs.pop("quiet", False) and progressbar
    with problem.threads():
        own = Sandwich(problem)
        require_fitted_here(own)
        if prior is not None:
            require_identified(problem, "refit with a penalty, or leave prior at its default.")

        stabilised = Sandwich(stabilised_fit(problem))
        # The sampler takes the model as right, with every observation worth the same on average.
        weight = problem.weights.sum() / surrogate.size
        precision = None if prior else adapted_precision(stabilised, weight)
        data = _density(problem, stabilised, precision, weight, rng)
    population, noise, sample_stats, record = _converged(
        problem, data, draws, chains, rng, progressbar, sample_kwargs
    )

    defenders = population
    if ratio < LARGEST_RATIO:
        thinned = slice(None, None, population.shape[1] // draws)
        truths = population[:, thinned].reshape(-1, problem.size)
        noises = noise[:, thinned].ravel() * np.sqrt(1 if prior else weight)
        defenders = simulated_defenders(problem, truths, noises, theirs, rng, progressbar=progressbar)
        defenders = defenders.reshape(chains, draws, -1)
    scores = deciding(surrogate, problem.to_model(defenders))

    assemble: Callable[..., Belief] = sampled
    closed = dense_soundness("", own, ratio)
    with problem.threads():
        if precision is None:
            noisy = np.sqrt(solver_noise(problem, stabilised.problem)) * (ratio < LARGEST_RATIO)
            extra = Normal(np.zeros(scores.shape[2:]), slopes_of(problem, np.diag(noisy)))
            if (between := between_groups(stabilised, theirs)) is not None:
                share = np.sqrt(theirs.unseen**2 + theirs.group_noise)
                extra = Normal.of(between.mean, extra.factor, share * between.factor)
        else:  # what the model's being wrong adds, as the closed form measures it
            if_wrong = closed_form(problem, stabilised, theirs, closed)
            extra = shortfall(if_wrong.fixed, laplace_defender(stabilised, precision, weight, theirs))
            assemble = partial(if_wrong.sampled, rng=rng)
    # A lasso's zeros stay.
    scores += extra.draws(scores[..., 0, 0].size, rng).reshape(scores.shape) * (scores != 0)

    verdict = (
        ()
        if closed.gaussian_sound
        else ("The closed form is not sound on these data, so prefer this belief to it.",)
    )
    record = replace(
        record,
        method=record.method
        + ", under the model's own penalty" * bool(prior)
        + ", with simulated defenders" * (ratio < LARGEST_RATIO),
        measures={**record.measures, **closed.measures},
        gaussian_sound=closed.gaussian_sound,
        notes=record.notes + verdict,
    )
    trace = build_trace(problem, population, noise, scores, sample_stats)
    return assemble(surrogate, scores, record=record, trace=trace)


def _density(
    problem: FitProblem,
    stabilised: Sandwich,
    precision: np.ndarray | None,
    weight: float,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """The data of `sampler.linear_model`, under a normal prior of this precision or else the penalty."""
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


def _converged(
    problem: FitProblem,
    data: dict[str, Any],
    draws: int,
    chains: int,
    rng: np.random.Generator,
    progressbar: bool,
    options: dict[str, Any],
) -> tuple[np.ndarray, np.ndarray, xr.Dataset, Diagnostics]:
    """Coefficients (chain, draw, D), a regression's noise (chain, draw), the statistics and the record."""
    load_pytensor()
    from bayes_alpha.inference.pymc.sampler import DEFAULTS, sample  # loads PyMC

    options, run, more = DEFAULTS | options, None, draws
    for _ in range(ATTEMPTS):
        fresh = sample(problem.loss, data, more, chains, int(rng.integers(2**31)), progressbar, options)
        latest = {
            group: fresh[group].to_dataset().drop_vars("draw") for group in ("posterior", "sample_stats")
        }
        run = (
            latest
            if run is None
            else {group: xr.concat([run[group], latest[group]], "draw") for group in run}
        )
        white, sample_stats = run["posterior"], run["sample_stats"]
        working = data["centre"] + white["white"].values @ data["basis"].T
        named = problem.to_model(working).reshape(*working.shape[:2], -1)
        record = convergence("Posterior by PyMC", named, sample_stats)
        if record.converged:
            break
        more = working.shape[1]
        if record["divergences"]:  # these draws may be biased, so they are replaced and not added to
            accept = 1 - (1 - options["target_accept"]) / 4
            options, run = options | {"tune": 2 * options["tune"], "target_accept": accept}, None
    else:
        warnings.warn(
            f"The sampler has not converged. {' '.join(record.notes)}", RuntimeWarning, stacklevel=3
        )
    noise = np.ones(working.shape[:2])
    if problem.loss.is_regression:
        noise = np.exp(data["log_noise"] + white["white_noise"].values / np.sqrt(2 * data["count"]))
    return working, noise, sample_stats, record
