"""Beliefs that can only be asked: opaque models, and a linear belief behind an opaque transformation."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from bayes_alpha._util.arrays import Matrix, blocks, dense
from bayes_alpha.beliefs.base import Belief, Stencil
from bayes_alpha.beliefs.margins import contrast, meets, pull
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.probing import Transform, apply
from bayes_alpha.tables.schema import Schema

GUIDES = 12
WIDENINGS = 6


class Committee(Protocol):
    """Models that answer for a table of n rows. `members` (m,) says which of them are asked."""

    def decisions(self, table: Any, members: np.ndarray) -> np.ndarray:
        """Class positions (n, m); −1 where a model cannot take a row."""

    def scores(self, table: Any, members: np.ndarray) -> np.ndarray:
        """Scores (n, m, C) that decide as the models do, as smooth as the models allow."""


class BlackBoxBelief(Belief):
    """The defender is one of the committee's models."""

    def __init__(
        self, committee: Committee, ballot: ModelWeights, schema: Schema, classes: np.ndarray
    ) -> None:
        self.committee, self.ballot, self.schema, self.classes = committee, ballot, schema, classes
        self.members = np.arange(len(ballot.weights))
        self.source = schema

    def _table(self, rows: Matrix) -> Any:
        return source_table(self.schema, self.source, rows)

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        out = np.empty((2, rows.shape[0]))
        for block in blocks(rows.shape[0], len(self.members), 2**23):
            decisions = self.committee.decisions(self._table(rows[block]), self.members)
            out[:, block] = self.ballot.tally(meets(decisions, goal.take(block)))
        return out[0], out[1]

    def _tangents(
        self, rows: np.ndarray, goal: Goal, stencil: Stencil
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Margins (n, m), slopes (n, m, k) and weights (m,) of a few models, each scaled to a unit slope."""
        guides = np.argsort(-self.ballot.weights, kind="stable")[:GUIDES]

        def margins(points: np.ndarray, at: np.ndarray) -> np.ndarray:
            scores = self.committee.scores(self._table(points), self.members[guides])
            return np.vecdot(contrast(scores, goal.take(at)), scores)

        value, slopes = local_fit(margins, rows, stencil)
        length = np.linalg.norm(slopes[..., stencil.columns] * stencil.steps, axis=-1)
        flat = np.abs(value) + 1e-150 if len(stencil.columns) else 1.0
        length = np.where(length > 0, length, flat)
        return value / length, slopes / length[..., None], self.ballot.take(guides).weights

    def tangent(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> tuple[np.ndarray, np.ndarray]:
        margins, slopes, weights = self._tangents(rows, goal, stencil)
        return margins @ weights, weights @ slopes

    def gradient(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> np.ndarray:
        margins, slopes, weights = self._tangents(rows, goal, stencil)
        return np.einsum("nm,nmk->nk", pull(margins, weights), slopes)

    def _split(self, first: int | None) -> tuple[Belief, Belief]:
        if (split := self.ballot.split(first)) is None:
            return self, self
        one, other = (
            self.replacing(members=self.members[part], ballot=self.ballot.take(part)) for part in split
        )
        return one, other

    def halves(self) -> tuple[Belief, Belief]:
        return self._split(None)

    def roles(self) -> tuple[Belief, Belief]:
        return self._split(GUIDES)

    @property
    def opaque(self) -> bool:
        return True


class TransformedBelief(Belief):
    """The defender applies `transform`, which need not be affine, and then the linear belief `inner`."""

    def __init__(self, transform: Transform, inner: Belief, schema: Schema) -> None:
        self.transform, self.inner, self.schema, self.classes = transform, inner, schema, inner.classes
        self.record, self.trace = inner.record, inner.trace
        self.source = schema

    def _features(self, rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """The transformed rows, zero outside the transformation's domain, and which rows are inside it."""
        features = dense(apply(self.transform, source_table(self.schema, self.source, rows)))
        inside = np.isfinite(features).all(axis=1)
        return np.where(inside[:, None], features, 0.0), inside

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        out = np.empty((2, rows.shape[0]))
        for block in blocks(rows.shape[0], self.inner.schema.width):
            features, inside = self._features(rows[block])
            out[:, block] = np.multiply(self.inner.success(features, goal.take(block)), inside)
        return out[0], out[1]

    def _chain(self, rows: np.ndarray, weights: np.ndarray, stencil: Stencil) -> np.ndarray:
        """The slope, in the raw features, of the weighted sum of the transformed ones."""

        def total(points: np.ndarray, at: np.ndarray) -> np.ndarray:
            features, inside = self._features(points)
            return np.where(inside, np.vecdot(features, weights[at]), np.nan)[:, None]

        return local_fit(total, rows, stencil, self.inner.schema.width)[1][:, 0]

    def tangent(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> tuple[np.ndarray, np.ndarray]:
        margin, slope = self.inner.tangent(self._features(rows)[0], goal, stencil)
        return margin, self._chain(rows, slope, stencil)

    def gradient(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> np.ndarray:
        return self._chain(rows, self.inner.gradient(self._features(rows)[0], goal, stencil), stencil)

    def halves(self) -> tuple[Belief, Belief]:
        first, second = self.inner.halves()
        return (
            (self, self) if first is second else (self.replacing(inner=first), self.replacing(inner=second))
        )

    @property
    def opaque(self) -> bool:
        return True


def source_table(schema: Schema, source: Schema, rows: Matrix) -> Any:
    """Rows encoded by `schema`, as a table for a model that was fitted under `source`."""
    table = schema.table(schema.decode(rows).copy())
    return table if source is schema else source.table(source.read(table, check=False).values)


def local_fit(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray],
    rows: np.ndarray,
    stencil: Stencil,
    width: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Values (n, m) and least-squares slopes (n, m, k) from one step up and one down each column.

    `function` takes points and the position of the row that each belongs to. A row on a plateau, as trees
    have, is tried again with wider steps. A side where the function is NaN is left out.
    """
    n, k = rows.shape
    count = len(stencil.columns)
    value = np.nan_to_num(function(rows, np.arange(n)))
    slopes = np.zeros((n, value.shape[1], k))
    flat = np.arange(n if count else 0)
    for steps in stencil.steps * 3.0 ** np.arange(WIDENINGS)[:, None]:
        for pairs in blocks(len(flat) * count, 2 * max(k, width)):
            row, which = np.divmod(np.arange(pairs.start, pairs.stop), count)
            at, column = flat[row], stencil.columns[which]
            points = np.tile(rows[at], (2, 1, 1))
            points[:, np.arange(len(at)), column] += [steps[which], -steps[which]]
            up, down = function(points.reshape(-1, k), np.tile(at, 2)).reshape(2, len(at), -1) - value[at]
            sides = np.maximum(np.isfinite(up) * 1 + np.isfinite(down), 1)
            slopes[at, :, column] = (np.nan_to_num(up) - np.nan_to_num(down)) / (sides * steps[which, None])
        flat = flat[~slopes[flat].any(axis=(1, 2))]
    return value, slopes
