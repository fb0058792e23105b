"""The objective that a model really minimised, and the data that it saw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_alpha._util.arguments import is_number, read_weights
from bayes_alpha._util.arrays import Matrix, affine, row_blocks, row_scores
from bayes_alpha.models.encoding import Encoding
from bayes_alpha.models.losses import Classification, Loss

NO_PENALTY = 1e-6  # a ridge below this is a way of asking for none, as with C=1e12
FAR_NEARER = 1000  # two runs of a solver that stops early end within this factor of each other
SLACK = 3  # times a solver's tolerance, since each measures its gradient in a slightly different way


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
    refit : callable or None
        Runs the solver again on these data, and gives its `coefficients`.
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
    refit: Callable[[], np.ndarray] | None = None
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


def reaches_minimum(surrogate: Surrogate) -> bool:
    """Whether the model's coefficients are as near the minimum as its solver promises."""
    tolerance = surrogate.tolerance
    return tolerance is not None and _steepest(surrogate, surrogate.coefficients) <= SLACK * tolerance


def solver_does_better(surrogate: Surrogate) -> bool:
    """Whether the model's own solver, run again on these data, gets far nearer to the minimum."""
    if surrogate.tolerance is None or surrogate.refit is None:
        return False
    enough = max(SLACK * surrogate.tolerance, _steepest(surrogate, surrogate.coefficients) / FAR_NEARER)
    return _steepest(surrogate, surrogate.refit()) <= enough


def _steepest(surrogate: Surrogate, coefficients: np.ndarray) -> float:
    """The largest entry of the mean objective's gradient."""
    penalty = surrogate.penalty
    design, weights = surrogate.design, surrogate.counts * surrogate.weights
    gradient = penalty.ridge * coefficients
    gradient[:, 0] *= penalty.intercept**2
    for block in row_blocks(design):
        eta = row_scores(design[block], coefficients).T
        residuals = surrogate.loss.gradient(eta, surrogate.response[:, block]) * weights[block]
        gradient += np.column_stack(
            [residuals.sum(axis=1) * surrogate.fit_intercept, affine(residuals, design[block])]
        )
    return float(np.abs(surrogate.loss.class_scores(gradient)).max() / weights.sum())


def size_ratio(n_defender: float | None, size: float) -> float:
    if n_defender is None:
        return 1.0
    if not (is_number(n_defender) and n_defender >= 2):
        raise ValueError(
            f"n_defender is the size of the defender's training set, 2 or more; got {n_defender!r}."
        )
    return n_defender / size


def split_weights(sample_weight: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Counts and weights. Whole numbers are repeated rows, as in scikit-learn; fractions are weights."""
    given = read_weights(sample_weight, n_rows, "sample_weight", "row")
    return (given, np.ones(n_rows)) if (given == np.rint(given)).all() else (1.0 * (given > 0), given)
