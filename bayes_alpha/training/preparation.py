"""From the user's rows to a well-scaled problem, and its solution back to the user's units."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from bayes_alpha.training.losses import AttackedLoss
from bayes_alpha.training.norms import Array
from bayes_alpha.training.problem import TrainingProblem


@dataclass(frozen=True)
class Prepared:
    """A problem with the same solutions as the user's, and the changes of variable that made it.

    A radius in the user's units is `x_scale` times the problem's.
    """

    problem: TrainingProblem
    x_mean: Array
    x_scale: float
    y_mean: float
    y_scale: float
    reflectors: tuple[Array, Array] | None

    def restore(self, coef: Array, offset: float) -> tuple[Array, float]:
        """The user's coefficients (m,) and intercept."""
        if self.reflectors is not None:
            padded = np.zeros((len(self.x_mean), 1))
            padded[: len(coef), 0] = coef
            coef = lapack.dgemqrt(*self.reflectors, padded)[0][:, 0]
        coef = coef * (self.y_scale / self.x_scale)
        return coef, float(self.y_mean + offset * self.y_scale - self.x_mean @ coef)

    def mean_loss(self, value: float) -> float:
        """The problem's objective as the user's mean squared error or mean log loss."""
        loss = self.problem.loss
        return value / len(loss.y) * (2 * self.y_scale**2 if loss.kinked else 1)


def prepare(
    X: Array, y: Array, weight: Array, loss: type[AttackedLoss], p: float, intercept: bool
) -> Prepared:
    """Merge equal rows, centre, scale to unit RMS, and for wide ℓ2 problems rotate X to n columns.

    One scale serves all the columns, since scaling them separately would change the attack.
    """
    if not weight.all():
        X, y, weight = X[weight > 0], y[weight > 0], weight[weight > 0]
    X, y, weight = _merge_equal_rows(X, y, weight)
    weight = weight / weight.mean()

    X, x_mean, x_scale = standardise(X, weight, intercept)
    y_mean, y_scale = np.zeros(()), 1.0
    if loss.kinked:
        y, y_mean, y_scale = standardise(y, weight, intercept)

    reflectors = None
    n, m = X.shape
    if p == 2 and m > n:
        # The ℓ2 norm ignores rotations, and the solution lies in the span of the rows: X' = QR, b = Qc.
        packed, block, _ = lapack.dgeqrt(min(n, 32), X.T, overwrite_a=True)
        X, reflectors = np.triu(packed[:n]).T, (packed, block)
    problem = TrainingProblem(X, loss(y, weight), p, intercept)
    return Prepared(problem, x_mean, x_scale, float(y_mean), y_scale, reflectors)


def _merge_equal_rows(X: Array, y: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Sum the weights of equal rows. Resamples are a third repeats, which make wide systems singular."""
    key = np.einsum("ij,j->i", X, np.cos(np.arange(X.shape[1]))) + np.pi * y
    order = key.argsort()
    tied = np.flatnonzero(np.diff(key[order]) == 0)
    left, right = order[tied], order[tied + 1]
    repeats = tied[(y[left] == y[right]) & (X[left] == X[right]).all(axis=1)] + 1
    # Wide data is always put in the key's order, so that its rotation does not depend on the user's order.
    if not len(repeats) and X.shape[0] >= X.shape[1]:
        return X, y, weight
    starts = np.delete(np.arange(len(X)), repeats)
    return X[order[starts]], y[order[starts]], np.add.reduceat(weight[order], starts)


def standardise(values: Array, weight: Array, centre: bool) -> tuple[Array, Array, float]:
    """A centred copy with unit RMS, with the mean and the scale that were taken out."""
    # Subtracting a row first makes a constant column exactly zero, not rounding error.
    mean = values[0] * centre
    values = values - mean
    if centre:
        shift = weight @ values / len(weight)
        values -= shift
        mean = mean + shift
    with np.errstate(over="ignore"):
        flat = values.ravel(order="K")
        scale = float(flat @ flat / flat.size) ** 0.5
    if not 1e-140 < scale < 1e140:
        scale = float(np.abs(values).max()) or 1.0
    values /= scale
    return values, mean, scale
