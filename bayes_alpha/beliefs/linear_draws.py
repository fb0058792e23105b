"""A belief made of draws of a linear model's coefficients."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bayes_alpha._util.arguments import generator, read_numbers
from bayes_alpha._util.arrays import Matrix
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.frozen import remembered, replaced
from bayes_alpha.beliefs.protocols import Draws
from bayes_alpha.beliefs.scales import robust_mean
from bayes_alpha.beliefs.scorer import Scorer
from bayes_alpha.beliefs.weights import FEWEST_DRAWS, ModelWeights, read_shares
from bayes_alpha.tables.labels import Goal, read_classes
from bayes_alpha.tables.schema import Schema


class SampledBelief(Belief):
    """The defender's coefficients are distributed as these draws.

    Parameters
    ----------
    draws : (chain, draw, 1+p) or (draw, 1+p) array
        Intercept first; the defender gives `classes[1]` where b + wᵀx > 0. With more than two classes,
        (chain, draw, class, 1+p) or (draw, class, 1+p), and the highest score decides.
        Fewer than 20 are taken for the whole distribution, and not for a sample of it.
    weights : (chain, draw) or (draw,) array, optional
        Such as importance weights; equal by default.
    features : sequence of p names, optional
        With names, the columns of a DataFrame are matched by name.
    classes : sequence of labels
    """

    def __init__(
        self,
        draws: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        features: Iterable[Hashable] | None = None,
        classes: Any = (0, 1),
    ) -> None:
        array = read_numbers(draws, "draws")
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
        size = len(self.coefficients)
        shares = read_shares(None if weights is None else np.ravel(weights), size, "draw")
        self.model_weights = ModelWeights(shares, is_population=size < FEWEST_DRAWS)
        self.schema = Schema.numeric(scores.shape[-1] - 1, features)
        self.classes = read_classes(classes, count)

    @cached_property
    def reference(self) -> np.ndarray:  # type: ignore[override]
        return robust_mean(self.coefficients, self.weights)

    @property
    def draws(self) -> np.ndarray:
        """The coefficients as (chain, draw, 1+p), or (chain, draw, class, 1+p)."""
        shaped = self.coefficients.reshape(self.chains, -1, *self.coefficients.shape[1:])
        return shaped[:, :, 0] if len(self.classes) == 2 else shaped

    @property
    def weights(self) -> np.ndarray:
        """The share of each draw, chain after chain. They sum to one."""
        return self.model_weights.shares

    @property
    def effective_size(self) -> float:
        """1 / Σ`weights`²: the number of equally weighted draws that would be as precise."""
        return self.model_weights.effective_size

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        out, (scorer, weights) = np.empty((2, rows.shape[0])), self.linear_draws()
        for block in scorer.blocks(rows.shape[0]):
            out[:, block] = weights.tally(scorer.votes(rows[block], goal.take(block)))
        return out[0], out[1]

    def coefficient_draws(self, draws: int = 1000, random_state: Any = None) -> np.ndarray:
        if len(self.classes) > 2:
            return super().coefficient_draws()
        if self.model_weights.are_equal:
            return self.draws
        return self.coefficients[
            None, generator(random_state).choice(len(self.weights), draws, p=self.weights), 0
        ]

    @remembered
    def linear_draws(self) -> Draws:
        return Draws(Scorer(self.coefficients), self.model_weights)

    def take(self, models: Any) -> Self:
        some, weights = self.coefficients[models], self.model_weights.take(models)
        return replaced(self, coefficients=some, model_weights=weights, chains=1, reference=self.reference)

    def expressed_in(self, schema: Schema, matrix: sparse.csr_array | None) -> Self:
        if matrix is None:
            return replaced(self, schema=schema)
        flat = self.coefficients.reshape(-1, self.coefficients.shape[-1]) @ matrix.T
        moved = np.ascontiguousarray(flat).reshape(*self.coefficients.shape[:2], -1)
        return replaced(self, schema=schema, coefficients=moved, reference=self.reference @ matrix.T)

    def stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        weights = self.model_weights
        facts = {
            "kind": "sampled",
            "chains": self.chains,
            "exact": weights.is_population,
            "fitted": weights.are_fitted,
        }
        return facts, {"coefficients": self.coefficients, "weights": self.weights}


def linear_belief(coefficients: np.ndarray, weights: ModelWeights, classes: np.ndarray) -> SampledBelief:
    """From coefficients (..., C, 1+k), with one or two leading axes."""
    belief = SampledBelief(coefficients if len(classes) > 2 else coefficients[..., 0, :], classes=classes)
    return replaced(belief, model_weights=weights)
