"""A belief from refits of any procedure that ends in a linear score, on complementary halves of the rows."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayes_alpha._util.arguments import new_seed
from bayes_alpha._util.arrays import evenly_spaced, row_scores
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.replay import Pair, Replay
from bayes_alpha.inference.assemble import certain
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.group_effects import group_effects, group_sets, noise_of_scores
from bayes_alpha.inference.halves import (
    FEWER_SPLITS,
    POINTS_FOR_A_HALF,
    SPLITS,
    Split,
    defenders_of,
    pairs,
    splits,
)
from bayes_alpha.inference.normal import Normal, contrasts, defender_fit
from bayes_alpha.inference.refit.refits import Refits, Template, separate_refits
from bayes_alpha.inference.refit.resampler import Resampler, sample_parameters
from bayes_alpha.inference.scatter import METRIC_ROWS, MOST_DIAGONAL, Scatter


def linear_refits(
    source: Resampler,
    template: Template,
    refit: Callable[..., Refits],
    hyperprior: Any,
    draws: int,
    data: DefenderData,
    rng: np.random.Generator,
) -> Belief | None:
    """None if a refit is not linear. A half's rows are repeated up to the defender's size."""
    size = round(data.ratio * source.size)
    # The two fits of a split share their hyperparameters, so that their difference is sampling noise alone.
    chosen = sample_parameters(hyperprior, -(-draws // 2), rng)
    own, seed = copy.deepcopy(rng), new_seed(rng)  # how many plans are drawn before a stop depends on n_jobs

    def design(count: int) -> Iterator[Split]:
        return splits(source.codes, count, np.random.default_rng(seed))

    plans = (
        (source.resized(half, size, own), each, new_seed(own))
        for split, each in zip(design(len(chosen)), chosen, strict=True)
        for half in split.halves
    )
    if (refits := refit(plans, 2 * len(chosen), linear=True, linear_only=True)).coefficients is None:
        return None
    replayed = SPLITS if len(template.classes) == 2 else FEWER_SPLITS
    first = list(design(min(replayed, len(chosen))))
    covered = min(first[0].size, 2 * size) / source.size
    fits = refits.coefficients.reshape(-1, 2, *refits.coefficients.shape[1:])
    scatter = _on_one_scale(Scatter.of(fits, covered, template.schema, template.values))
    # With a hyperprior the middles differ by more than noise, and say nothing of it.
    share = 1.0 if hyperprior else scatter.own_share()
    groups, more = None, Fitter(source, template, refit, hyperprior)
    if data.groups is not None:
        gaps = scatter.factor(scatter.gaps) * np.sqrt(share)
        noise = np.hstack([gaps * np.sqrt(data.feasible().noise), scatter.factor(scatter.deviations())])
        groups = more.between_groups(
            data.feasible(), np.arange(source.size), Normal(scatter.mean, noise), rng
        )
    belief = replace(refits, coefficients=_defenders(scatter, share, data, groups, rng)).belief(slice(draws))
    replay = None
    if len(chosen) > 1 and scatter.spread.size <= MOST_DIAGONAL:
        kept = template._replace(values=template.values.copy())
        replay = Replay(partial(_pairs, scatter, first, kept, source.codes), 2 * len(first))
        if not data.is_stranger:
            later = Fitter.for_later(source.copy(), kept, copy.deepcopy(hyperprior))
            replay = Replay(partial(_related_pairs, scatter, later, data.feasible(), replayed), 2 * replayed)
    return replaced(
        belief,
        reference=belief.reference if template.coefficients is None else template.coefficients,
        record=Diagnostics(f"Bootstrap of {draws} linear refits on halves of the rows"),
        replay=replay,
    )


def _on_one_scale(scatter: Scatter) -> Scatter:
    """A scale decides nothing, and nor does what is common to all classes' scores."""
    fits = contrasts(scatter.fits)
    sizes = [np.linalg.norm(row_scores(scatter.rows, middle)) + 1e-300 for middle in fits.mean(axis=1)]
    return replace(scatter, fits=fits * (np.median(sizes) / sizes)[:, None, None, None])


def _defenders(
    scatter: Scatter, share: float, data: DefenderData, groups: Normal | None, rng: np.random.Generator
) -> np.ndarray:
    """Two draws a split: the shrunk mean, the split's own deviation, and our error with the defender's."""
    gaps = scatter.gaps * np.sqrt(share)
    mean = defender_fit(Normal.of(scatter.mean, scatter.factor(gaps)), scatter.known, data, groups).mean
    gaps = np.stack([gaps, -gaps], axis=1) * np.sqrt(data.unseen**2 + data.noise)
    draws = mean + (scatter.deviations()[:, None] + gaps).reshape(-1, *mean.shape)
    if groups is not None:
        draws += (groups.draws(len(draws), rng) - groups.mean) * np.sqrt(data.unseen**2 + data.group_noise)
    return draws


@dataclass(frozen=True, eq=False)
class Fitter:
    """Fits the estimator to other rows than the halves."""

    source: Resampler
    template: Template
    refit: Callable[..., Refits]
    hyperprior: Any

    @classmethod
    def for_later(cls, source: Resampler, template: Template, hyperprior: Any) -> "Fitter":
        refit = partial(separate_refits, source, template, n_jobs=None, progressbar=False)
        return cls(source, template, refit, hyperprior)

    def __call__(self, sets: Iterable[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Coefficients (sets, C, 1+k)."""
        plans = [(rows, *sample_parameters(self.hyperprior, 1, rng), new_seed(rng)) for rows in sets]
        if (found := self.refit(plans, len(plans), linear=True).coefficients) is None:
            raise ValueError(
                "The estimator is linear on random halves of the rows, but not on these. Leave overlap and "
                "groups out, or fit the models yourself and use ba.from_models."
            )
        return found

    def between_groups(
        self, data: DefenderData, ours: np.ndarray, fit: Normal, rng: np.random.Generator
    ) -> Normal:
        """`fit` is that of a defender whose rows are like `ours`, with its noise but for the groups."""
        fits, schema = self(group_sets(data, ours, self.source.codes), rng), self.template.schema
        rows = schema.encode(self.template.values[ours[evenly_spaced(len(ours), METRIC_ROWS)]])
        found = group_effects(data.take(ours), fits, fit.mean, rows, partial(noise_of_scores, fit.factor))
        return found.normal(fit.factor)


def _pairs(scatter: Scatter, first: list[Split], template: Template, codes: np.ndarray) -> Iterator[Pair]:
    rng, none = np.random.default_rng(0), np.zeros((scatter.spread.size, 0))
    for i, (split, fits) in enumerate(zip(first, scatter.fits, strict=False)):
        noisy = [scatter.noise_of_a_half(Normal(fit, none), i) for fit in fits]
        normals = [defender_fit(fit, scatter.known, DefenderData()) for fit in noisy]
        yield from _paired(split, normals, fits[::-1, None], template, codes, rng)


def _related_pairs(scatter: Scatter, fitter: Fitter, data: DefenderData, count: int) -> Iterator[Pair]:
    """These need fits of their own. Each set is repeated, so that a penalty weighs as it does on all."""
    rng, source, none = np.random.default_rng(0), fitter.source, np.zeros((scatter.spread.size, 0))
    size, usual = round(data.ratio * source.size), np.abs(row_scores(scatter.rows, scatter.mean)).sum()
    for split in splits(source.codes, count, rng, data.groups):
        normals, defenders = [], []
        for half, sets in zip(split.halves, defenders_of(data, split, source.codes, rng), strict=True):
            own, *theirs = fitter([source.resized(rows, size, rng) for rows in (half, *sets)], rng)
            own = scatter.centred(own) * usual / (np.abs(row_scores(scatter.rows, own)).sum() + 1e-300)
            fit, groups = scatter.noise_of_a_half(Normal(own, none), 0), None
            if data.groups is not None:
                groups = fitter.between_groups(data, half, Normal(own, fit.factor * np.sqrt(data.noise)), rng)
            normals.append(defender_fit(fit, scatter.known, data.take(half), groups))
            defenders.append(np.array(theirs))
        yield from _paired(split, normals, defenders, fitter.template, source.codes, rng)


def _paired(
    split: Split,
    normals: list[Normal],
    defenders: Iterable[np.ndarray],
    template: Template,
    codes: np.ndarray,
    rng: np.random.Generator,
) -> list[Pair]:
    beliefs = [each.belief(template.classes, rng, POINTS_FOR_A_HALF) for each in normals]
    beliefs += [certain(fits, template.classes) for fits in defenders]
    both = [replaced(each, schema=template.schema) for each in beliefs]
    return pairs(split, both[:2], both[2:], template.values, codes)
