"""The scores of many linear models at once, laid out so that comparing classes vectorises over the models."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, affine, blocks
from bayes_alpha.beliefs.margins import meets, pull
from bayes_alpha.tables.labels import Goal


class Scorer:
    """Coefficients (models, C, 1+k), with one score for two classes and one a class for more."""

    def __init__(self, coefficients: np.ndarray) -> None:
        self.coefficients = coefficients
        self.models, self.outputs, width = coefficients.shape
        self.matrix = np.ascontiguousarray(coefficients.T).reshape(width, -1)

    def blocks(self, n_rows: int) -> Iterator[slice]:
        """Blocks of rows whose scores stay in cache, yet enough to repay reading the coefficients."""
        return blocks(n_rows, self.matrix.shape[1], max(2**17, min(self.matrix.size // 2, 2**22)))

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

    def gradient(self, rows: np.ndarray, goal: Goal, weights: np.ndarray, focus: float) -> np.ndarray:
        """Of the smoothed vote, (n, k). With several classes a margin is the lead over the best rival."""
        scores = self.scores(rows)
        if self.outputs == 1:
            signs = goal.sign[:, None]
            return signs * (pull(signs * scores[:, 0], weights, focus) @ self.matrix[1:].T)
        sign, cells = 1.0 if goal.targeted else -1.0, (np.arange(len(rows)), goal.label)
        own, scores[cells] = scores[cells], -np.inf
        rival = scores.max(axis=1)
        shares = pull(sign * (own - rival), weights, focus)
        np.multiply(scores == rival[:, None], shares[:, None], out=scores)
        scores[cells] = -shares
        return -sign * (scores.reshape(len(rows), -1) @ self.matrix[1:].T)
