"""A belief from refits of any procedure that ends in a linear score, on complementary halves of the rows."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_alpha._util.arguments import new_seed
from bayes_alpha._util.arrays import row_scores
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.replay import Pair, Replay
from bayes_alpha.inference.assemble import certain
from bayes_alpha.inference.halves import FEWER_SPLITS, POINTS_FOR_A_HALF, SPLITS, Split, pairs, splits
from bayes_alpha.inference.normal import Normal
from bayes_alpha.inference.refit.refits import Refits, Template
from bayes_alpha.inference.refit.resampler import Resampler, sample_parameters
from bayes_alpha.inference.scatter import MOST_DIAGONAL, Scatter


def linear_refits(
    source: Resampler,
    template: Template,
    refit: Callable[..., Refits],
    hyperprior: Any,
    draws: int,
    size: int,
    rng: np.random.Generator,
) -> Belief | None:
    """None if a refit is not linear. A half's rows are repeated up to the defender's `size`."""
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
    first, ratio = list(design(min(replayed, len(chosen)))), size / source.size
    covered = min(first[0].size, 2 * size) / source.size
    fits = refits.coefficients.reshape(-1, 2, *refits.coefficients.shape[1:])
    scatter = _on_one_scale(Scatter.of(fits, covered, template.schema, template.values))
    # With a hyperprior the middles differ by more than noise, and say nothing of it.
    share = 1.0 if hyperprior else scatter.own_share()
    belief = replace(refits, coefficients=_defenders(scatter, share, ratio)).belief(slice(draws))
    replay = None
    if len(chosen) > 1 and scatter.spread.size <= MOST_DIAGONAL:
        kept = template._replace(values=template.values.copy())
        replay = Replay(partial(_pairs, scatter, first, kept, source.codes), 2 * len(first))
    return replaced(
        belief,
        reference=belief.reference if template.coefficients is None else template.coefficients,
        record=Diagnostics(f"Bootstrap of {draws} linear refits on halves of the rows"),
        replay=replay,
    )


def _on_one_scale(scatter: Scatter) -> Scatter:
    """A scale decides nothing, and nor does what is common to all classes' scores."""
    fits = scatter.fits - scatter.fits.mean(axis=2, keepdims=True) * (scatter.fits.shape[2] > 1)
    sizes = [np.linalg.norm(row_scores(scatter.rows, middle)) + 1e-300 for middle in fits.mean(axis=1)]
    return replace(scatter, fits=fits * (np.median(sizes) / sizes)[:, None, None, None])


def _defenders(scatter: Scatter, share: float, ratio: float) -> np.ndarray:
    """Two draws a split: the shrunk mean, the split's own deviation, and our error with the defender's."""
    gaps = scatter.gaps * np.sqrt(share)
    mean = scatter.known(Normal.of(scatter.mean, scatter.factor(gaps))).mean
    noise = scatter.deviations()[:, None] + np.stack([gaps, -gaps], axis=1) * np.sqrt(1 + 1 / ratio)
    return mean + noise.reshape(-1, *mean.shape)


def _pairs(scatter: Scatter, first: list[Split], template: Template, codes: np.ndarray) -> Iterator[Pair]:
    rng, classes, none = np.random.default_rng(0), template.classes, np.zeros((scatter.spread.size, 0))
    for i, (split, fits) in enumerate(zip(first, scatter.fits, strict=False)):
        normals = [scatter.defender_of_a_half(Normal(fit, none), i) for fit in fits]
        beliefs = [each.belief(classes, rng, POINTS_FOR_A_HALF) for each in normals]
        both = [
            replaced(each, schema=template.schema)
            for each in (*beliefs, *(certain(fit, classes) for fit in fits))
        ]
        yield from pairs(split, both[:2], both[2:], template.values, codes)
