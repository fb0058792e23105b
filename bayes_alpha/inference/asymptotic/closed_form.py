"""From a fit to a belief about the defender, and the same on halves of its rows for the replay."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_alpha.beliefs import Belief, GaussianBelief
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.replay import Pair, Replay
from bayes_alpha.inference.assemble import as_fitted, over_raw_table, sampled
from bayes_alpha.inference.asymptotic.dense import between_groups, defender, noisy_fit, slopes_of
from bayes_alpha.inference.asymptotic.halved import Halved, refitted
from bayes_alpha.inference.asymptotic.large import large_gaussian
from bayes_alpha.inference.asymptotic.relearning import matters, relearning
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.inference.asymptotic.stabilised import solver_noise, stabilised_fit
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.halves import POINTS_FOR_A_HALF, defenders_of, pairs
from bayes_alpha.inference.normal import Normal, defender_fit, shortfall
from bayes_alpha.inference.scatter import Scatter
from bayes_alpha.models.surrogate import Surrogate
from bayes_alpha.tables.asking import Refused


class ClosedForm(NamedTuple):
    """The defender's fit on the model's columns, and on those of `relearning` if it learns others."""

    fixed: Normal
    relearnt: Normal | None
    replay: Replay

    def sampled(
        self, surrogate: Surrogate, scores: np.ndarray, rng: np.random.Generator, **more: Any
    ) -> Belief:
        """The belief in draws (chain, draw, C, 1+m) of a defender that keeps our preprocessing."""
        if self.relearnt is not None:
            matrix, flat = surrogate.encoding.matrix, scores.reshape(-1, scores.shape[-1])
            added = shortfall(self.relearnt, self.fixed.mapped(matrix)).draws(
                len(flat) // scores.shape[2], rng
            )
            scores = (flat if matrix is None else flat @ matrix.T).reshape(*scores.shape[:-1], -1)
            scores = scores + added.reshape(scores.shape)
        return sampled(surrogate, scores, is_encoded=self.relearnt is not None, replay=self.replay, **more)


def closed_form(
    problem: FitProblem, sandwich: Sandwich, data: DefenderData, record: Diagnostics
) -> ClosedForm:
    """`sandwich` is at a smooth minimum near the problem's own coefficients."""
    surrogate, halved = problem.surrogate, Halved.of(problem.surrogate, data)
    fit, groups = noisy_fit(sandwich, data.ratio), between_groups(sandwich, data)
    fixed = defender(fit, data, groups)
    if not problem.is_dense:
        mean, cov, _ = large_gaussian(sandwich.problem, data, "", plug_in=False, is_checked=False)
        fixed = Normal.of(mean, cov.sample(np.eye(cov.sources)).T)
    if surrogate.noisy:
        spread = np.sqrt(solver_noise(problem, sandwich.problem))
        fixed = Normal.of(*fixed, slopes_of(problem, np.diag(spread)))
    changes = relearnt = None
    if matters(halved, Normal(fit.estimate, fit.noise)):
        halved = Halved.of(surrogate, data, problem.n)  # a sample would add its own error
        changes = relearning(halved)
    if changes is not None:  # they are measured from the minimum, where a target encoder's fit is not
        fit, matrix = noisy_fit(Sandwich(stabilised_fit(problem)), data.ratio), surrogate.encoding.matrix
        relearnt = changes.defender(Normal(*fit[:2]).mapped(matrix), data, groups and groups.mapped(matrix))
    replay = replay_of(halved, problem, changes, is_sound=bool(record.gaussian_sound))
    return ClosedForm(fixed, relearnt, replay)


def replay_of(halved: Halved, problem: FitProblem, changes: Scatter | None, *, is_sound: bool) -> Replay:
    """Only for a sound, smooth two-class fit does the benchmark show no gain in replaying Euclidean steps."""
    is_plain = problem.outputs == 1 and not problem.loss.is_regression and not problem.lasso.any()
    is_seldom_short = is_sound and is_plain and changes is None
    # Behind a step that is not affine, the belief holds only a part of the changes.
    carries_over = is_sound if changes is None else not problem.surrogate.encoding.is_affine
    return Replay(
        partial(_pairs, halved, changes, is_dense=problem.is_dense or changes is not None),
        2 * halved.replayed,
        carries_over=carries_over and halved.data.groups is None,  # a few groups have few different halves
        trusts_euclidean=is_seldom_short and halved.data.is_stranger,
        is_seldom_short=is_seldom_short,
    )


def _pairs(halved: Halved, changes: Scatter | None, *, is_dense: bool) -> Iterator[Pair]:
    sample, data, rng = halved.sample, halved.data, np.random.default_rng(0)
    relearn = changes is not None or (not is_dense and sample.learns_columns and sample.encoding.is_affine)
    fit, labels = partial(refitted, sample, relearn=relearn), sample.labels
    for i, split in enumerate(halved.splits(halved.replayed, data.groups)):
        with suppress(Refused):  # a step may need more rows than a half has
            halves = list(map(fit, split.halves))
            beliefs = [
                _of_a_half(half, data.take(rows), changes, i, rng, is_dense=is_dense)
                for half, rows in zip(halves, split.halves, strict=True)
            ]
            fits = [[half] for half in halves[::-1]]
            if not data.is_stranger:
                fits = [
                    [fit(rows, data.ratio) for rows in own] for own in defenders_of(data, split, labels, rng)
                ]
            yield from pairs(split, beliefs, list(map(as_fitted, fits)), sample.values, labels)


def _of_a_half(
    half: Surrogate,
    data: DefenderData,
    changes: Scatter | None,
    split: int,
    rng: np.random.Generator,
    *,
    is_dense: bool,
) -> Belief:
    """By the same route as the whole, since it is that route which is to be measured."""
    problem, matrix = FitProblem(half), half.encoding.matrix
    if not is_dense:
        mean, cov, _ = large_gaussian(problem, data, "", plug_in=False, is_checked=False)
        return over_raw_table(half, GaussianBelief(mean[0], cov, classes=half.classes))
    sandwich = Sandwich(stabilised_fit(problem) if half.penalty.lasso else problem)
    fit, groups = noisy_fit(sandwich, data.ratio), between_groups(sandwich, data)
    if changes is None or not half.encoding.is_affine:
        return over_raw_table(half, defender(fit, data, groups).belief(half.classes, rng, POINTS_FOR_A_HALF))
    noisy = changes.noise_of_a_half(Normal(*fit[:2]).mapped(matrix), split)
    found = defender_fit(noisy, changes.known, data, groups and groups.mapped(matrix))
    return over_raw_table(half, found.belief(half.classes, rng, POINTS_FOR_A_HALF), is_encoded=True)
