"""A belief made of draws of a linear model's coefficients."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.beliefs.base import Belief, Draws, Moments, Stencil
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.margins import common_scale, face_slopes
from bayes_alpha.beliefs.scorer import Scorer
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.tables.labels import Goal, read_classes
from bayes_alpha.tables.schema import Schema

SKETCH_DRAWS, MOST_FACES = 512, 16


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
                f"draws has the shape {array.shape}. "
                f"Pass (chain, draw, {middle}1+p) or (draw, {middle}1+p), intercept first."
            )
        if not np.isfinite(array).all():
            place = tuple(map(int, np.argwhere(~np.isfinite(array))[0]))
            raise ValueError(f"draws has a NaN or infinite value at {place}. Drop that draw.")
        self.chains = len(scores) if scores.ndim == 4 else 1
        self.coefficients = scores.reshape(-1, *scores.shape[-2:])
        self.ballot = ModelWeights.of_sample(len(self.coefficients))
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
        return Draws(self._scorer, self.ballot)

    def coefficient_draws(self, draws: int = 1000, random_state: Any = None) -> np.ndarray:
        if len(self.classes) > 2:
            return super().coefficient_draws()
        weights = self.ballot.weights
        if np.ptp(weights) == 0:
            return self.draws
        return self.draws[:, np.random.default_rng(random_state).choice(len(weights), draws, p=weights)]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.coefficients)

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        out = np.empty((2, rows.shape[0]))
        for block in self._scorer.blocks(rows.shape[0]):
            out[:, block] = self.ballot.tally(self._scorer.votes(rows[block], goal.take(block)))
        return out[0], out[1]

    def likeliest(self, rows: Matrix) -> np.ndarray:
        if len(self.classes) == 2:
            return super().likeliest(rows)
        out, classes = np.empty(rows.shape[0], dtype=int), np.arange(len(self.classes))[:, None]
        for block in self._scorer.blocks(rows.shape[0]):
            decisions = self._scorer.scores(rows[block]).argmax(axis=1, keepdims=True)
            out[block] = ((decisions == classes) @ self.ballot.weights).argmax(axis=1)
        return out

    @cached_property
    def _normalised(self) -> np.ndarray:
        centred = self.coefficients
        if len(self.classes) > 2:  # adding the same to every class's score changes no decision either
            centred = centred - centred.mean(axis=1, keepdims=True)
        return (
            centred / common_scale(centred.reshape(len(centred), -1) ** 2, self.ballot.weights)[:, None, None]
        )

    @cached_property
    def sketch(self) -> "SampledBelief":
        count = len(self.coefficients)
        if self.ballot.exact or count <= SKETCH_DRAWS:
            return self
        # Runs of neighbours: they keep the balance of quasi-random points, and still visit every chain.
        starts = np.linspace(0, count, 4, endpoint=False).astype(int)
        used = (starts[:, None] + np.arange(SKETCH_DRAWS // 4)).ravel()
        return self.replacing(coefficients=self.coefficients[used], ballot=self.ballot.take(used), chains=1)

    @cached_property
    def _guide(self) -> Scorer:
        return Scorer(self._normalised)

    def gradient(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> np.ndarray:
        # A sharp focus on a sample would fit its accidents.
        out, focus = np.empty(rows.shape), stencil.focus * (1.0 if self.ballot.exact else 0.2)
        for block in self._guide.blocks(len(rows)):
            out[block] = self._guide.gradient(rows[block], goal.take(block), self.ballot.weights, focus)
        return out

    def faces(self, goal: Goal) -> np.ndarray:
        if not self.ballot.exact:
            return super().faces(goal)
        heaviest = np.argsort(-self.ballot.weights, kind="stable")[
            : max(MOST_FACES // self._scorer.outputs, 1)
        ]
        return face_slopes(self.coefficients[heaviest], goal)

    @cached_property
    def moments(self) -> Moments | None:
        # Too few draws leave directions in which the score seems certain, and a solver would make for them.
        if len(self.classes) > 2 or (
            not self.ballot.exact and len(self.coefficients) < 2 * self.schema.width
        ):
            return None
        draws, weights = self._normalised[:, 0], self.ballot.weights
        mean = weights @ draws
        return Moments(mean, Covariance.stacked([Covariance((draws - mean).T * np.sqrt(weights))]))

    def halves(self) -> tuple[Belief, Belief]:
        return self._halves

    @cached_property
    def _halves(self) -> tuple[Belief, Belief]:
        """Kept, so that what a solver works out about them is kept too."""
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
