"""A belief from refits on resamples, corrected so that it describes a defender with data of its own.

Resamples scatter round the surrogate, errors included, and by one fit's noise where two fits differ.
"""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_alpha._util.arguments import generator, new_seed, require_count
from bayes_alpha._util.arrays import Matrix, affine, evenly_spaced, row_scores
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.scales import common_scale
from bayes_alpha.inference.assemble import sampled
from bayes_alpha.inference.asymptotic.checks import dense_soundness
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.inference.asymptotic.shrinkage import defender_moments
from bayes_alpha.inference.asymptotic.smoothing import PROBED_ROWS, SAMPLES, Noise, smoothed
from bayes_alpha.inference.asymptotic.stabilised import stabilised_fit
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.refit.refits import Template, batch_refits, batchable, separate_refits
from bayes_alpha.inference.refit.resampler import Resampler, sample_parameters
from bayes_alpha.inference.refit.simulation import add_missing_variance
from bayes_alpha.models.surrogate import size_ratio
from bayes_alpha.tables.schema import standard_deviations

LARGEST_RESAMPLE = 20  # times the table; a larger defender is refitted at this size


def bootstrap(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    hyperprior: Any = None,
    n_defender: float | None = None,
    threshold: float | None = None,
    draws: int = 500,
    n_jobs: int | None = None,
    random_state: Any = None,
    progressbar: bool = True,
) -> Belief:
    """The defender is any scikit-learn estimator or pipeline, fitted on other data.

    Parameters
    ----------
    estimator : scikit-learn estimator
        Fitted or not; it is copied.
    X, y : table, labels
        `y` may be None for a detector of anomalies.
    hyperprior : mapping from parameter name to a SciPy distribution or a list, optional
        Unknown hyperparameters, as in `RandomizedSearchCV`.
    n_defender : float, optional
        The size of the defender's training set; that of X by default.
    threshold : float, optional
        The defender's cut-off: a probability for a classifier, a value for a regressor.
    draws : int
        The number of refits.
    n_jobs : int, optional
        For joblib. Logistic and ridge regression are refitted as one batch instead.
    random_state : int, Generator or RandomState, optional
    progressbar : bool

    Returns
    -------
    Belief
        Linear draws if the refits are linear, and black boxes otherwise.
    """
    require_count(draws, "draws", 2)
    rng, source = generator(random_state), Resampler.of(estimator, X, y, threshold)
    ratio = min(size_ratio(n_defender, source.size), LARGEST_RESAMPLE)
    size, model = round(ratio * source.size), source.template(rng)
    if not hyperprior and (problem := batchable(source, model, size)) is not None:
        with problem.threads():
            return _batched(source, problem, draws, size, rng)

    template = Template.of(source, model)
    refit = partial(separate_refits, source, template, n_jobs=n_jobs, progressbar=progressbar)
    if hyperprior or template.coefficients is not None:
        # Two refits share each draw of the hyperparameters, so that their difference is sampling noise alone.
        chosen = [each for each in sample_parameters(hyperprior, -(-draws // 2), rng) for _ in range(2)]
        own = copy.deepcopy(rng)  # how many plans are drawn before a stop depends on n_jobs
        plans = ((source.draw(size, own), each, new_seed(own)) for each in chosen)
        if (refits := refit(plans, len(chosen), linear=True, linear_only=True)).coefficients is not None:
            corrected = _corrected(refits.coefficients, template.schema.encode(template.values), ratio)
            belief = replace(refits, coefficients=corrected).belief(slice(draws))
            reference = belief.reference if template.coefficients is None else template.coefficients
            return replaced(
                belief,
                reference=reference,
                record=Diagnostics(f"Bootstrap of {draws} linear refits in pairs"),
            )

    # A resample of a resample differs from the surrogate by the noise of two fits.
    chosen = sample_parameters(hyperprior, draws, rng)
    plans = ((source.draw(size, rng, source.draw(source.size, rng)), each, new_seed(rng)) for each in chosen)
    record = Diagnostics(f"Bootstrap of {draws} black boxes, each on a resample of a resample")
    return replaced(refit(plans, draws, linear=False).belief(), record=record)


def _batched(
    source: Resampler, problem: FitProblem, draws: int, size: int, rng: np.random.Generator
) -> Belief:
    """The refits' own scatter, round a population that is drawn as the closed form would draw it."""
    sandwich = Sandwich(stabilised_fit(problem))
    expected = defender_moments(sandwich, sandwich.noise, size / source.size)
    scatter = batch_refits(source, problem, draws, size, rng)
    if not problem.surrogate.cut and not problem.loss.is_regression:
        # Nearly separated refits are far larger than the rest, which changes no decision but would swamp
        # them.
        fitted, lengths = sandwich.problem.estimate, np.sqrt(np.vecdot(scatter @ sandwich.curvature, scatter))
        scatter *= (np.sqrt(fitted @ sandwich.curvature @ fitted) / lengths)[:, None]
    scatter -= scatter.mean(axis=0)
    unknown = rng.standard_normal((draws, expected.unknown.shape[1])) @ expected.unknown.T
    # Resamples cannot show the rows that are missing from the sample, which the closed form allows for.
    missing = add_missing_variance(
        sandwich, expected.noise @ expected.noise.T - scatter.T @ scatter / draws, draws, rng
    )
    record = dense_soundness(f"Bootstrap of {draws} linear refits in one batch", sandwich, size / source.size)
    return sampled(
        problem.surrogate, problem.to_model(expected.mean + unknown + scatter + missing)[None], record=record
    )


def _corrected(refits: np.ndarray, rows: Matrix, ratio: float) -> np.ndarray:
    """Paired refits (draws, C, 1+k), with their mean shrunk and their noise that of two fits."""
    refits = refits - refits.mean(axis=1, keepdims=True) * (refits.shape[1] > 1)
    spread = standard_deviations(rows)
    unit = np.r_[1, np.where(spread > 0, spread, 1)]
    middles, gaps = (refits[::2] + refits[1::2]) * unit / 2, (refits[::2] - refits[1::2]) * unit / np.sqrt(2)
    scales = common_scale(middles.reshape(len(middles), -1) ** 2, np.full(len(middles), 1 / len(middles)))[
        :, None, None
    ]
    middles, gaps = middles / scales, gaps / scales

    design, mean = rows * (1 / unit[1:]), middles.mean(axis=0)
    design = design.tocsr() if hasattr(design, "tocsr") else design
    probed = evenly_spaced(design.shape[0], PROBED_ROWS)
    for c, own in enumerate(mean):
        scores = affine(design, own[1:], own[0])
        # The scale of such a score is arbitrary, so the typical row is put where a logistic fit would have
        # it.
        size = np.median(np.abs(scores)) / 2 + 1e-300
        variances = ratio * np.mean(row_scores(design[probed], gaps[:, c]) ** 2, axis=1) / size**2
        noise = Noise(
            ratio * np.sum(gaps[:, c, 1:] ** 2) / len(gaps) / size**2,
            scores / size,
            probed,
            variances,
            gaps[:SAMPLES, c, 1:],
        )
        nearness = 1 / (1 + (scores / size) ** 2)
        middles[:, c] += size * smoothed(design, nearness, own / size, noise, centred=True) - own
    # A pair's middle carries half a defender's variance, and the surrogate's own is `ratio` times a
    # defender's.
    gaps *= np.sqrt(0.5 + ratio)
    return (np.stack([middles + gaps, middles - gaps], axis=1) * scales[:, None]).reshape(refits.shape) / unit
