"""From a posterior of linear coefficients to the posterior mean of a defender with other rows.

A posterior mean is an estimate like any other. Tilting the log-likelihood by εᵀβ moves it by Σε, with Σ the
posterior's covariance. So its noise is ΣJΣ, the closed form's with Σ in place of A⁻¹.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from bayes_alpha._util.arrays import evenly_spaced, row_scores
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.linear_draws import linear_belief
from bayes_alpha.beliefs.replay import Pair, Replay
from bayes_alpha.beliefs.varying import VaryingBelief
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.inference.assemble import certain
from bayes_alpha.inference.asymptotic.dense import noisy_fit
from bayes_alpha.inference.asymptotic.sandwich import LARGEST_RATIO, Sandwich
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.fit_problem import FitProblem, cholesky
from bayes_alpha.inference.halves import FEWER_SPLITS, POINTS_FOR_A_HALF, SPLITS, pairs, splits
from bayes_alpha.inference.normal import Normal, contrasts, defender_fit, whitened
from bayes_alpha.inference.scatter import METRIC_ROWS, MOST_DIAGONAL, Scatter
from bayes_alpha.models.encoding import Encoding
from bayes_alpha.models.fitted import decide
from bayes_alpha.models.losses import Classification
from bayes_alpha.models.surrogate import Penalty, Surrogate
from bayes_alpha.tables.products import with_products
from bayes_alpha.tables.schema import Schema


@dataclass(frozen=True, eq=False)
class LinearPosterior:
    """Draws (chain, draw, C, 1+m) of scores that decide at the `cut`, and the model's training rows.

    `columns` takes values of the `schema` to the m columns, and `wrap` a belief over these to one over the
    schema. The `loss` and the rows' `labels` are known if the likelihood is a plain one.
    """

    draws: np.ndarray
    cut: float
    classes: np.ndarray
    schema: Schema
    values: np.ndarray
    columns: Callable[[np.ndarray], np.ndarray]
    wrap: Callable[[Belief], Belief]
    indicators: tuple[np.ndarray, ...] = ()
    loss: Classification | None = None
    labels: np.ndarray | None = None


def defender_belief(posterior: LinearPosterior, data: DefenderData) -> Belief:
    """Each draw is moved, by the affine map that takes the posterior's moments to the defender's."""
    shape, classes = posterior.draws.shape, posterior.classes
    draws = posterior.draws.reshape(-1, *shape[2:]) - posterior.cut * np.eye(1, shape[-1])
    weights, reference, replay = ModelWeights.of_sample(len(draws)), draws.mean(axis=0), None
    if data.ratio < np.inf:
        some = evenly_spaced(len(posterior.values), METRIC_ROWS)
        metric = Scatter(
            reference[None, None], 1.0, posterior.columns(posterior.values[some]), posterior.indicators
        )
        draws = metric.centred(contrasts(draws))
        ours, white = whitened(draws, weights.shares)
        fit = _estimate(posterior, ours, data.ratio)
        draws = defender_fit(fit, metric.known, data).in_place_of(ours, white)
        if fit.factor.shape[0] <= MOST_DIAGONAL:
            values, count = posterior.values[some], SPLITS if len(classes) == 2 else FEWER_SPLITS
            labels = decide(row_scores(metric.rows, reference)[:, None])[:, 0].astype(int)
            replay = Replay(
                partial(_pairs, fit, metric, posterior.wrap, classes, values, labels, count), 2 * count
            )
    inner = replaced(linear_belief(draws.reshape(shape), weights, classes), reference=reference)
    return replaced(posterior.wrap(inner), replay=replay)


class PosteriorSandwich(Sandwich):
    """With a posterior's `precision` for A, so that P is all that the prior and its hyperparameters add."""

    def __init__(self, problem: FitProblem, precision: np.ndarray) -> None:
        super().__init__(problem)
        self.hessian = precision

    @cached_property
    def _pull(self) -> np.ndarray:
        """The part of P that pulls; where a prior's tails are heavy it may also push."""
        root = self.excess(self.hessian - self.curvature)
        return root @ root.T

    def at_size(self, ratio: float, right: np.ndarray) -> np.ndarray:
        ratio = min(ratio, LARGEST_RATIO)
        more = (1 / ratio - 1) * (self._pull if ratio < 1 else self.hessian - self.curvature)
        return linalg.cho_solve((cholesky(self.hessian + more), True), right, check_finite=False)

    def estimate_at(self, ratio: float) -> np.ndarray:
        """The prior's pull is the likelihood's slope, wherever its centre may be."""
        slope = -self.problem.total(self.residuals)
        return self.problem.estimate + self.at_size(ratio, (1 - 1 / ratio) * slope)


def _estimate(posterior: LinearPosterior, ours: Normal, ratio: float) -> Normal:
    """The posterior mean and its noise. If the likelihood is not known, that is taken to be Σ."""
    loss, labels = posterior.loss, posterior.labels
    if loss is None or labels is None or len(ours.factor) > 2 * MOST_DIAGONAL:
        return ours
    mean = ours.mean + posterior.cut * np.eye(1, ours.mean.shape[1])
    scores = np.r_[mean[None], ours.factor.T.reshape(-1, *mean.shape)]
    scores = loss.responses @ scores if len(mean) > 1 else scores
    design, ones = posterior.columns(posterior.values), np.ones(len(labels))
    encoding = Encoding(Schema.numeric(design.shape[1]))
    rows = (design, design, loss.responses[:, labels], ones, ones)
    problem = FitProblem(
        Surrogate(loss, Penalty(), True, scores[0], *rows, posterior.classes, encoding, posterior.cut)
    )
    with problem.threads():
        factor = problem.to_working(scores[1:]).T
        covariance = factor @ factor.T
        covariance += np.diag(1e-8 * np.diag(covariance) + 1e-10 * np.diag(covariance).mean())
        precision = linalg.cho_solve((cholesky(covariance), True), np.eye(problem.size))
        return Normal(*noisy_fit(PosteriorSandwich(problem, precision), ratio)[:2])


def _pairs(
    fit: Normal,
    metric: Scatter,
    wrap: Callable[[Belief], Belief],
    classes: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    count: int,
) -> Iterator[Pair]:
    """Halves are not sampled: to first order their fits are ours, plus and minus a draw of its noise."""
    rng = np.random.default_rng(0)
    for split in splits(labels, count, rng):
        halves = fit.at(np.outer([1, -1], rng.standard_normal(fit.factor.shape[1])))
        normals = [
            defender_fit(Normal(own, np.sqrt(2) * fit.factor), metric.known, DefenderData()) for own in halves
        ]
        beliefs = [wrap(each.belief(classes, rng, POINTS_FOR_A_HALF)) for each in normals]
        yield from pairs(
            split, beliefs, [wrap(certain(own[None], classes)) for own in halves[::-1]], values, labels
        )


def linear_in_products(schema: Schema, pairs: np.ndarray) -> dict:
    """The `columns`, `wrap` and `indicators` of a posterior on a schema's `with_products`."""

    def wrap(inner: Belief) -> Belief:
        return VaryingBelief(pairs, inner, schema) if len(pairs) else replaced(inner, schema=schema)

    indicators = tuple(schema.indicators.values())
    return {
        "columns": lambda values: with_products(schema.encode(values), pairs),
        "wrap": wrap,
        "indicators": indicators,
    }
