"""A belief made of draws of a linear model's coefficients."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bayes_alpha.beliefs.ballot import Ballot
from bayes_alpha.beliefs.base import Belief, Draws, Moments, Stencil
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.margins import common_scale, contrast, decide, meets, pull
from bayes_alpha.tables.arrays import Matrix, affine, blocks
from bayes_alpha.tables.labels import Goal, read_classes
from bayes_alpha.tables.schema import Schema

GRADIENT_DRAWS = 512


class SampledBelief(Belief):
    """The defender's coefficients are distributed as these draws.

    Parameters
    ----------
    draws : (chain, draw, 1+p) or (draw, 1+p) array
        Intercept first; the defender gives `classes[1]` where b + wᵀx > 0. With more than two classes,
        (chain, draw, class, 1+p) or (draw, class, 1+p), and the highest score decides.
    features : sequence of p names, optional
        With names, the columns of a DataFrame are matched by name.
    classes : sequence of labels
    """

    def __init__(
        self, draws: ArrayLike, *, features: Iterable[Hashable] | None = None, classes: Any = (0, 1)
    ) -> None:
        array = np.array(draws, dtype=float)
        count = max(np.size(classes), 2)
        scores = array if count > 2 or array.ndim == 0 else array[..., None, :]
        if (
            scores.ndim not in (3, 4)
            or scores.shape[-2] != (count if count > 2 else 1)
            or scores.shape[-1] < 2
            or not scores.size
        ):
            middle = f"{count} classes, " if count > 2 else ""
            raise ValueError(
                f"draws has the shape {array.shape}. Pass (chain, draw, {middle}1+p) or (draw, {middle}1+p), intercept first."
            )
        if not np.isfinite(array).all():
            place = tuple(map(int, np.argwhere(~np.isfinite(array))[0]))
            raise ValueError(f"draws has a NaN or infinite value at {place}. Drop that draw.")
        self.chains = len(scores) if scores.ndim == 4 else 1
        self.coefficients = scores.reshape(-1, *scores.shape[-2:])
        self.ballot = Ballot.of_sample(len(self.coefficients))
        self.schema = Schema.numeric(scores.shape[-1] - 1, features)
        self.classes = read_classes(classes, count)
        self.reference = self.coefficients.mean(axis=0)

    @property
    def draws(self) -> np.ndarray:
        """The coefficients as (chain, draw, 1+p), or (chain, draw, class, 1+p)."""
        shaped = self.coefficients.reshape(self.chains, -1, *self.coefficients.shape[1:])
        return shaped[:, :, 0] if len(self.classes) == 2 else shaped

    @property
    def linear_draws(self) -> Draws:
        return Draws(self.coefficients, self.ballot)

    def coefficient_draws(self, draws: int = 1000, random_state: Any = None) -> np.ndarray:
        if len(self.classes) > 2:
            return super().coefficient_draws()
        weights = self.ballot.weights
        if np.ptp(weights) == 0:
            return self.draws
        return self.draws[:, np.random.default_rng(random_state).choice(len(weights), draws, p=weights)]

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        out = np.empty((2, rows.shape[0]))
        for block in blocks(rows.shape[0], self.coefficients[..., 0].size, 2**19):
            votes = meets(decide(linear_scores(self.coefficients, rows[block])), goal.take(block))
            out[:, block] = self.ballot.tally(votes)
        return out[0], out[1]

    @cached_property
    def _normalised(self) -> np.ndarray:
        centred = self.coefficients
        if len(self.classes) > 2:  # adding the same to every class's score changes no decision either
            centred = centred - centred.mean(axis=1, keepdims=True)
        return (
            centred / common_scale(centred.reshape(len(centred), -1) ** 2, self.ballot.weights)[:, None, None]
        )

    def gradient(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> np.ndarray:
        used = slice(None, None, 1 if self.ballot.exact else -(-len(self.coefficients) // GRADIENT_DRAWS))
        draws, weights = self._normalised[used], self.ballot.take(used).weights
        out = np.empty(rows.shape)
        for block in blocks(len(rows), draws[..., 0].size, 2**18):
            scores = linear_scores(draws, rows[block])
            signs = contrast(scores, goal.take(block))
            shares = pull(np.vecdot(signs, scores), weights)[..., None] * signs
            out[block] = shares.reshape(len(shares), -1) @ draws.reshape(-1, draws.shape[-1])[:, 1:]
        return out

    @cached_property
    def moments(self) -> Moments | None:  # type: ignore[override]
        # Too few draws leave directions in which the score seems certain, and a solver would make for them.
        if len(self.classes) > 2 or (
            not self.ballot.exact and len(self.coefficients) < 2 * self.schema.width
        ):
            return None
        draws, weights = self._normalised[:, 0], self.ballot.weights
        mean = weights @ draws
        return Moments(mean, Covariance.stacked([Covariance((draws - mean).T * np.sqrt(weights))]))

    def halves(self) -> tuple[Belief, Belief]:
        if (split := self.ballot.split()) is None:
            return self, self
        first, second = (
            self.replacing(coefficients=self.coefficients[part], ballot=self.ballot.take(part), chains=1)
            for part in split
        )
        return first, second

    def roles(self) -> tuple[Belief, Belief]:
        # Fitting k coefficients to S draws flatters the probability by about k/S, and halving S costs 1/√S.
        negligible = 3 * self.schema.width <= np.sqrt(len(self.coefficients))
        return (self, self) if negligible else self.halves()

    def expressed_in(self, schema: Schema, matrix: sparse.csr_array | None) -> Self:
        moved = super().expressed_in(schema, matrix)
        if matrix is None:
            return moved
        flat = self.coefficients.reshape(-1, self.coefficients.shape[-1]) @ matrix.T
        return moved.replacing(
            coefficients=np.ascontiguousarray(flat).reshape(*self.coefficients.shape[:2], -1)
        )


def linear_scores(coefficients: np.ndarray, rows: Matrix, lead: float = 1.0) -> np.ndarray:
    """Scores (n, draws, C) of rows (n, k) under coefficients (draws, C, 1+k); `lead` is 0 for directions."""
    flat = coefficients.reshape(-1, coefficients.shape[-1])
    return affine(rows, flat[:, 1:].T, lead * flat[:, 0]).reshape(rows.shape[0], *coefficients.shape[:2])
