"""The objective that a model really minimised, and the data that it saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.models.encoding import Encoding
from bayes_alpha.models.losses import Classification, Loss

NO_PENALTY = 1e-6  # a ridge below this is a way of asking for none, as with C=1e12


class UnsupportedModel(TypeError):
    """The model is not a generalised linear one with a known objective."""


@dataclass(frozen=True)
class Penalty:
    """½·ridge·‖w‖² + lasso·‖w‖₁, added to the *summed* loss.

    Attributes
    ----------
    intercept : float
        The intercept b is penalised as a coefficient of size `intercept`·b would be; 0 leaves it free.
    per_row : bool
        Whether the model averages its loss, so that the penalty grows with the number of rows.
    """

    ridge: float = 0.0
    lasso: float = 0.0
    intercept: float = 0.0
    per_row: bool = False


@dataclass(frozen=True, eq=False)
class Surrogate:
    """A model that minimised Σᵢ countsᵢ·weightsᵢ·loss(b + Wzᵢ, yᵢ) + penalty.

    Attributes
    ----------
    coefficients : (C, 1+m) array
        On the m columns of `design`, intercept first.
    design : (n, m) dense or sparse array
        The training rows after the model's own preprocessing.
    response : (C, n) array
    counts : (n,) array
        How many observations each row stands for.
    weights : (n,) array
        The weight of each such observation, its class weight included.
    class_weights : (K,) array or None
    cut : float
        The score above which the decision is class 1.
    tolerance : float or None
        The size of the mean gradient at which the solver stopped, or None if it may have stopped anywhere.
    noisy : bool
        Whether the solver is stochastic.
    own_covariance : array or None
        Of `coefficients`, flattened, as the model itself reports it.
    """

    loss: Loss
    penalty: Penalty
    fit_intercept: bool
    coefficients: np.ndarray
    design: Matrix
    response: np.ndarray
    counts: np.ndarray
    weights: np.ndarray
    classes: np.ndarray
    encoding: Encoding
    cut: float
    class_weights: np.ndarray | None = None
    tolerance: float | None = None
    noisy: bool = False
    own_covariance: np.ndarray | None = None

    @property
    def size(self) -> float:
        """The number of observations."""
        return float(self.counts.sum())

    @property
    def labels(self) -> np.ndarray:
        """The position of each row's class, (n,)."""
        assert isinstance(self.loss, Classification)
        return ((self.response[:, None] - self.loss.responses[..., None]) ** 2).sum(axis=0).argmin(axis=0)

    def ratio(self, n_defender: float | None) -> float:
        """The defender's training size as a multiple of this one."""
        return size_ratio(n_defender, self.size)


def size_ratio(n_defender: float | None, size: float) -> float:
    if n_defender is None:
        return 1.0
    if not n_defender >= 2:
        raise ValueError(
            f"n_defender is the size of the defender's training set, 2 or more; got {n_defender!r}."
        )
    return n_defender / size


def split_weights(sample_weight: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Counts and weights. Whole numbers are repeated rows, as in scikit-learn; fractions are weights."""
    ones = np.ones(n_rows)
    if sample_weight is None:
        return ones, ones
    given = np.asarray(sample_weight, dtype=float)
    if given.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight has the shape {given.shape}, but X has {n_rows} rows. Give one weight a row."
        )
    given = given * ones
    if (wrong := ~(np.isfinite(given) & (given >= 0))).any():
        raise ValueError(
            f"sample_weight is {given[wrong][0]} at position {wrong.argmax()}. "
            "Weights must be finite and not negative."
        )
    return (given, ones) if (given == np.rint(given)).all() else (1.0 * (given > 0), given)
