"""Questions about any belief, answered by whatever it offers, and through the parts of a mixture."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayes_alpha._util.arrays import Matrix, row_scores
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.frozen import remembered
from bayes_alpha.beliefs.protocols import (
    Composite,
    Draws,
    Gaussian,
    LinearDraws,
    Mixed,
    Moments,
    Sample,
    Structured,
)
from bayes_alpha.beliefs.scorer import Scorer
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.tables.labels import Goal


@remembered
def parts_of(belief: Belief) -> Mapping[str, Belief]:
    """The named parts of a mixture; none for any other belief."""
    return belief.parts if isinstance(belief, Mixed) else {}


def weighted_parts(belief: Mixed) -> list[tuple[float, Belief]]:
    """Those that have any weight."""
    return [(w, part) for w, part in zip(belief.weights.tolist(), belief.components, strict=True) if w > 0]


def leaves(belief: Any, weight: float = 1.0) -> list[tuple[float, Any]]:
    """The parts that are no mixtures themselves, each with its weight in the whole."""
    if not isinstance(belief, Mixed):
        return [(weight, belief)]
    return [found for w, part in weighted_parts(belief) for found in leaves(part, weight * w)]


@remembered
def gaussian_of(belief: Belief) -> Moments | None:
    """The moments, if the belief is exactly Gaussian."""
    if isinstance(belief, Gaussian):
        return belief.moments()
    if isinstance(belief, Mixed) and len(parts := weighted_parts(belief)) == 1:
        return gaussian_of(parts[0][1])
    return None


@remembered
def draws_of(belief: Belief) -> Draws | None:
    """The draws, if the belief is exactly a set of linear models. Parts pool theirs as a population."""
    if isinstance(belief, LinearDraws):
        return belief.linear_draws()
    if not isinstance(belief, Mixed):
        return None
    parts = weighted_parts(belief)
    offers = [(w, draws) for w, part in parts if (draws := draws_of(part)) is not None]
    if len(offers) < len(parts) or len(offers) == 1:
        return offers[0][1] if len(parts) == len(offers) else None
    return Draws(
        Scorer(np.concatenate([draws.scorer.coefficients for _, draws in offers])),
        ModelWeights(np.concatenate([w * draws.weights.shares for w, draws in offers]), is_population=True),
    )


def breakdown(belief: Belief, rows: Matrix, goal: Goal) -> np.ndarray:
    """`success`, and then the probability under each part: (2 + parts, n)."""
    return belief.breakdown(rows, goal) if isinstance(belief, Mixed) else np.array(belief.success(rows, goal))


def likeliest(belief: Belief, rows: Matrix) -> np.ndarray:
    """The position of each encoded row's most probable decision."""
    n, count = rows.shape[0], len(belief.classes)
    if (moments := gaussian_of(belief)) is not None:
        return (row_scores(rows, moments.mean[None])[:, 0] > 0).astype(int)
    if count > 2 and (draws := draws_of(belief)) is not None:
        return draws.scorer.likeliest(rows, draws.weights.shares)
    chances = [belief.success(rows, Goal(np.full(n, c), True))[0] for c in range(1, count)]
    return np.argmax([1 - np.sum(chances, axis=0), *chances], axis=0)


def rebuilt(belief: Any, change: Callable[[Any], Any]) -> Belief:
    """The belief with `change` applied to each set of models in it; itself if that changes none."""
    if isinstance(belief, Sample):
        return change(belief)
    if isinstance(belief, Composite):
        changed = [rebuilt(component, change) for component in belief.components]
        if any(new is not old for new, old in zip(changed, belief.components, strict=True)):
            belief = belief.with_components(changed)
    return belief


def split(belief: Belief, cut: Callable[[Any], tuple[slice, slice] | None]) -> tuple[Belief, Belief]:
    """Two independent estimates of a belief, from the two slices that `cut` gives for each set of models."""

    def side(i: int) -> Belief:
        return rebuilt(belief, lambda sample: sample.take(two[i]) if (two := cut(sample)) else sample)

    return side(0), side(1)


@remembered
def halves(belief: Belief) -> tuple[Belief, Belief]:
    """A belief without Monte Carlo error is both."""
    return split(belief, lambda sample: sample.model_weights.split())


@remembered
def has_real_models(belief: Any) -> bool:
    """Whether some model in it rounds a smooth score by code of its own, which a step must allow for."""
    if isinstance(belief, Composite):
        return any(map(has_real_models, belief.components))
    if isinstance(belief, LinearDraws):
        return belief.linear_draws().weights.are_fitted
    if isinstance(belief, Structured):  # a step past a threshold leaves its own room
        return belief.model_weights.are_fitted and not all(each.is_stepwise for each in belief.structures())
    return not isinstance(belief, Gaussian)


def samples(belief: Any, weight: float = 1.0) -> list[tuple[float, ModelWeights]]:
    """Each sample of models that vote in a belief, with its weight in the whole."""
    if isinstance(belief, Sample):
        weights = belief.model_weights
        return [] if weights.is_population or weights.pooling else [(weight, weights)]
    if not isinstance(belief, Composite):
        return []
    pairs = zip(belief.weights.tolist(), belief.components, strict=True)
    return [found for w, component in pairs if w > 0 for found in samples(component, weight * w)]
