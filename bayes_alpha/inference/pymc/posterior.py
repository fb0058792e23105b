"""The Monte Carlo path: sample the population's coefficients with PyMC, then simulate the defender's fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_alpha._util.arguments import generator, require_count
from bayes_alpha._util.memory import require_memory
from bayes_alpha.beliefs import Belief
from bayes_alpha.inference.assemble import deciding, sampled
from bayes_alpha.inference.asymptotic.checks import dense_soundness, require_fitted_here, require_identified
from bayes_alpha.inference.asymptotic.closed_form import closed_form
from bayes_alpha.inference.asymptotic.dense import between_groups, slopes_of
from bayes_alpha.inference.asymptotic.sandwich import LARGEST_RATIO, Sandwich
from bayes_alpha.inference.asymptotic.stabilised import (
    solver_noise,
    stabilised_fit,
)
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.normal import Normal, shortfall, whitened
from bayes_alpha.inference.pymc.laplace import adapted_precision, laplace_defender
from bayes_alpha.inference.pymc.population import Sampling, under_normal_prior, under_own_prior
from bayes_alpha.inference.pymc.trace import build_trace
from bayes_alpha.inference.refit.simulation import simulated_defenders
from bayes_alpha.models.reading import read_surrogate

MOST_PARAMETERS = 2048  # the dense whitening and each draw's refit grow with its square


def posterior(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_defender: float | None = None,
    overlap: float = 0.0,
    groups: Any = None,
    prior: Callable[[list, np.ndarray], Any] | str | None = None,
    threshold: float | None = None,
    sample_weight: Any = None,
    freq_weights: Any = None,
    predictive: bool = False,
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
    prior : function (names, scales), or "penalty", optional
        Of the population's coefficients. By default it adapts to their scale. A function is called inside the
        PyMC model, once a class if there are more than two, with the names and the standard deviations of the
        model's columns, and returns their slopes. "penalty" is the prior that the model's own implies, and
        the belief is then taken at its word.
    predictive : bool
        Whether the trace also gets the groups `prior`, `log_prior`, `prior_predictive` and
        `posterior_predictive`.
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
    is_penalty = isinstance(prior, str) and prior == "penalty"
    if not (prior is None or is_penalty or (callable(prior) and not isinstance(prior, type))):
        raise ValueError(
            "prior must be None, 'penalty', or a function (names, scales) that returns the slopes, "
            f"not {prior!r}."
        )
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
        if is_penalty:
            require_identified(problem, "refit with a penalty, or leave prior at its default.")

        stabilised = Sandwich(stabilised_fit(problem))
        # The sampler takes the model as right, with every observation worth the same on average.
        weight = problem.weights.sum() / surrogate.size
        precision = None if is_penalty else adapted_precision(stabilised, weight)
    how = Sampling(draws, chains, rng, progressbar, sample_kwargs)
    if callable(prior):
        population = under_own_prior(problem, prior, weight, stabilised.dispersion, how)
    else:
        population = under_normal_prior(problem, stabilised, precision, weight, how)

    defenders = population.coefficients
    if ratio < LARGEST_RATIO:
        thinned = slice(None, None, defenders.shape[1] // draws)
        truths = defenders[:, thinned].reshape(-1, problem.size)
        noises = population.noise[:, thinned].ravel() * np.sqrt(1 if is_penalty else weight)
        defenders = simulated_defenders(
            problem, truths, noises, theirs, rng, cores=sample_kwargs.get("cores"), progressbar=progressbar
        )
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
            if callable(prior):
                extra = _half_way(scores, extra, if_wrong.fixed)
            assemble = partial(if_wrong.sampled, rng=rng)
    # A lasso's zeros stay.
    scores += extra.draws(scores[..., 0, 0].size, rng).reshape(scores.shape) * (scores != 0)

    verdict = "The closed form is not sound on these data, so prefer this belief to it."
    record = replace(
        population.record,
        method=population.record.method
        + ", under the model's own penalty" * is_penalty
        + ", under your prior" * callable(prior)
        + ", with simulated defenders" * (ratio < LARGEST_RATIO),
        measures={**population.record.measures, **closed.measures},
        gaussian_sound=closed.gaussian_sound,
        notes=population.record.notes + (verdict,) * (not closed.gaussian_sound),
    )
    trace = build_trace(problem, population, scores, rng.spawn(1)[0] if predictive else None)
    return assemble(surrogate, scores, record=record, trace=trace)


def _half_way(scores: np.ndarray, extra: Normal, closed: Normal) -> Normal:
    """What to add to defenders under a prior that nothing has checked against the data.

    Beyond `extra` they go half way to the closed form's mean, and get at least its variance in any direction.
    """
    draws = scores.reshape(-1, *scores.shape[2:])
    ours = whitened(draws, np.full(len(draws), 1 / len(draws)))[0]
    more = shortfall(closed, Normal.of(ours.mean + extra.mean, ours.factor, extra.factor))
    return Normal.of(extra.mean + more.mean / 2, extra.factor, more.factor)
