"""The scores of many linear models at once, laid out so that comparing classes vectorises over the models."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import BLOCK_ELEMENTS, Matrix, affine, blocks
from bayes_alpha.beliefs.margins import meets
from bayes_alpha.tables.labels import Goal

IN_CACHE = 2**17  # floats, in a megabyte


class Scorer:
    """Coefficients (models, C, 1+k), with one score for two classes and one a class for more."""

    def __init__(self, coefficients: np.ndarray) -> None:
        self.coefficients = coefficients
        self.models, self.outputs, width = coefficients.shape
        self.matrix = np.ascontiguousarray(coefficients.T).reshape(width, -1)

    def blocks(self, n_rows: int) -> Iterator[slice]:
        """Blocks of rows whose scores stay in cache, yet enough to repay reading the coefficients."""
        return blocks(n_rows, self.matrix.shape[1], max(IN_CACHE, min(self.matrix.size // 2, BLOCK_ELEMENTS)))

    def scores(self, rows: Matrix, lead: float = 1.0) -> np.ndarray:
        """(n, C, models) for rows (n, k); `lead` is 0 for directions."""
        if sparse.issparse(rows):
            flat = affine(rows, self.matrix[1:], lead * self.matrix[0])
        else:  # the intercept as one more column saves a pass over the scores
            flat = np.column_stack([np.full(len(rows), lead), rows]) @ self.matrix
        return flat.reshape(-1, self.outputs, self.models)

    def votes(self, rows: Matrix, goal: Goal) -> np.ndarray:
        """Whether each model meets each row's goal, (n, models)."""
        scores = self.scores(rows)
        if self.outputs == 1:
            return meets(scores[:, 0] > 0, goal)
        wins = np.empty((len(scores), self.models), dtype=bool)
        for row, own, out in zip(scores, goal.label.tolist(), wins, strict=True):
            # Of equal scores the first wins, as with argmax.
            np.greater(row[own], row[:own].max(axis=0, initial=-np.inf), out=out)
            out &= row[own] >= row[own:].max(axis=0)
        return wins if goal.targeted else ~wins

    def likeliest(self, rows: Matrix, shares: np.ndarray) -> np.ndarray:
        """The class with the most votes, (n,), among more than two."""
        out, classes = np.empty(rows.shape[0], dtype=int), np.arange(self.outputs)[:, None]
        for block in self.blocks(rows.shape[0]):
            decisions = self.scores(rows[block]).argmax(axis=1, keepdims=True)
            out[block] = ((decisions == classes) @ shares).argmax(axis=1)
        return out
