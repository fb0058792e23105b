"""The one abstraction: what every belief answers, and what some can offer a solver besides."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, blocks, dense, row_scores
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.margins import contrast, face_slopes
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.scorer import Scorer
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.tables.coordinates import row_coordinates
from bayes_alpha.tables.labels import Goal, read_goal
from bayes_alpha.tables.rows import as_table, point_values, take_rows
from bayes_alpha.tables.schema import Schema

type Curve = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(row positions (m,), path parameters (m,)) to probabilities of success (m,)."""


class Moments(NamedTuple):
    """The mean (1+k,) and covariance of the coefficients of a two-class score, intercept first."""

    mean: np.ndarray
    cov: Covariance


class Draws(NamedTuple):
    """A set of linear models, and the weights of their votes."""

    scorer: Scorer
    ballot: ModelWeights


class Stencil(NamedTuple):
    """The encoded columns along which a slope is wanted, and a length for each that counts as local.

    `focus` runs from 0, where every model pulls, to 1, where only those next to their boundary do.
    """

    columns: np.ndarray
    steps: np.ndarray
    focus: float = 0.0


class Belief(ABC):
    """A probability distribution over the defender's decision function.

    Attributes
    ----------
    classes : array
        The labels that the defender can give.
    schema : Schema
        The raw features.
    reference : (C, 1+k) array or None
        The coefficients whose boundary δ₀ projects on, if the belief has any.
    record : Diagnostics
        What `diagnose` presents.
    trace : xarray.DataTree or None
        The sampler's output, for a belief made by PyMC.
    """

    classes: np.ndarray
    schema: Schema
    reference: np.ndarray | None = None
    record = Diagnostics("Given directly")
    trace: xr.DataTree | None = None

    def probability(self, X: Any, y: Any = None, *, target: Any = None) -> xr.DataArray:
        """P[decision ≠ y], or P[decision = target].

        Parameters
        ----------
        X : table, or a result's `x_adv`
            Unreachable points give NaN.
        y, target : label, or one label a row
            One of the two is needed.

        Returns
        -------
        xarray.DataArray
            Over `row`, and over any other dimension of `x_adv`.
        """
        if y is None and target is None:
            raise ValueError(
                "Pass y, for the probability of another decision, or target, for that of this one."
            )
        if isinstance(X, xr.DataArray) and "feature" in X.dims:
            X = X.transpose("row", ..., "feature") if "row" in X.dims else X
            others = [dim for dim in X.dims if dim != "feature"]
            coords = {name: c for name, c in X.coords.items() if "feature" not in c.dims}
            shape, n_rows = [X.sizes[dim] for dim in others], X.sizes.get("row", 1)
            values = point_values(X)
            absent = np.isnan(values.sum(axis=1)) if sparse.issparse(values) else np.isnan(values).all(axis=1)
            present = np.flatnonzero(~absent)
            table = as_table(X) if "schema" in X.attrs else values
            rows = self.schema.read(take_rows(table, present))
        else:
            rows = self.schema.read(X)
            n_rows = rows.values.shape[0]
            others, shape, present = ["row"], [n_rows], np.arange(n_rows)
            coords = row_coordinates(rows.index, n_rows)
        goal = read_goal(self.classes, n_rows, y, target)
        assert goal is not None
        flat = np.full(int(np.prod(shape)), np.nan)
        goal = goal.take(present // max(len(flat) // max(n_rows, 1), 1))
        for block in blocks(len(present), self.schema.width):
            flat[present[block]] = self.success(self.schema.encode(rows.values[block]), goal.take(block))[0]
        return xr.DataArray(flat.reshape(shape), coords, others, name="probability")

    def coefficient_draws(self, draws: int = 1000, random_state: Any = None) -> np.ndarray:
        """Coefficients (chain, draw, 1+k) of a two-class linear belief; its own draws, if it has any."""
        raise TypeError(f"{self!r} has no coefficients to draw. Use a linear belief with two classes.")

    def to_netcdf(self, path: str | os.PathLike) -> None:
        """Save a linear belief, or a mixture of them, for `load_belief`."""
        from bayes_alpha.beliefs.storage import save_belief

        save_belief(self, path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.schema.size} features, classes {self.classes.tolist()}>"

    # What every belief answers. Rows are encoded, (n, k).

    @abstractmethod
    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        """The probability that each row meets its goal, and the Monte Carlo error of that."""

    @abstractmethod
    def gradient(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> np.ndarray:
        """The gradient (n, k) of a smoothed `success`, which does not fade far from the goal."""

    def tangent(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> tuple[np.ndarray, np.ndarray]:
        """A typical defender's margin (n,), positive on success, and its local slope (n, k)."""
        assert self.reference is not None, "a belief without a reference has a tangent of its own"
        scores = row_scores(rows, self.reference)
        signs = contrast(scores[:, None], goal)[:, 0]
        return np.vecdot(signs, scores), signs @ self.reference[:, 1:]

    def faces(self, goal: Goal) -> np.ndarray:
        """The slopes (n, m, k) of boundaries that may be worth crossing, each pointing towards success."""
        if self.reference is None:
            return np.empty((len(goal.label), 0, self.schema.width))
        return face_slopes(self.reference[None], goal)

    def breakdown(self, rows: Matrix, goal: Goal) -> np.ndarray:
        """`success`, and then the probability under each of the `parts`: (2 + parts, n)."""
        return np.array(self.success(rows, goal))

    def along(self, rows: Matrix, direction: np.ndarray, goal: Goal) -> Curve:
        """`success` at rows + t · direction. The direction is (k,) or (n, k)."""
        start, heading = dense(rows), np.broadcast_to(direction, rows.shape)
        return lambda at, t: self.success(start[at] + t[:, None] * heading[at], goal.take(at))[0]

    def likeliest(self, rows: Matrix) -> np.ndarray:
        """The position of each row's most probable decision."""
        n, count = rows.shape[0], len(self.classes)
        chances = [self.success(rows, Goal(np.full(n, c), True))[0] for c in range(1, count)]
        return np.argmax([1 - np.sum(chances, axis=0), *chances], axis=0)

    # What some can offer besides

    @property
    def normal(self) -> Moments | None:
        """The moments, if the belief is exactly Gaussian."""
        return None

    @property
    def linear_draws(self) -> Draws | None:
        """The draws, if the belief is exactly a set of linear models."""
        return None

    @property
    def moments(self) -> Moments | None:
        """A Gaussian that resembles the belief, or its linear parts, whatever their scale."""
        return self.normal

    @property
    def parts(self) -> Mapping[str, "Belief"]:
        """The named parts of a mixture."""
        return {}

    @property
    def opaque(self) -> bool:
        """Whether `gradient` costs a prediction for each feature, and so is to be asked for sparingly."""
        return False

    @property
    def sketch(self) -> "Belief":
        """A cheaper likeness, good enough to steer a search whose end the belief itself will judge."""
        return self

    def halves(self) -> "tuple[Belief, Belief]":
        """Two independent estimates of this belief. An exact belief is both."""
        return self, self

    def roles(self) -> "tuple[Belief, Belief]":
        """The belief that chooses a direction, and the one that judges its length, against overfitting."""
        return self.halves()

    # Changing coordinates

    def expressed_in(self, schema: Schema, matrix: sparse.csr_array | None) -> Self:
        """The same belief over another schema, to which `matrix` (1+k_new, 1+k) takes coefficients."""
        reference = self.reference if matrix is None or self.reference is None else self.reference @ matrix.T
        return self.replacing(schema=schema, reference=reference)

    def replacing(self, **attributes: Any) -> Self:
        """A shallow copy with these attributes, and with nothing cached."""
        other = copy.copy(self)
        other.__dict__ = {
            name: value
            for name, value in vars(self).items()
            if not hasattr(type(self), name) or name in ("reference", "record", "trace")
        }
        other.__dict__.update(attributes)
        return other


def require_named_beliefs(beliefs: Any, caller: str, example: str) -> None:
    if (
        not isinstance(beliefs, Mapping)
        or not beliefs
        or not all(isinstance(b, Belief) for b in beliefs.values())
    ):
        raise TypeError(f"{caller} takes a mapping from names to beliefs, such as {example}.")
