"""The objective that a model really minimised, and the data that it saw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_alpha._util.arguments import read_weights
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
    values : (n, p) dense or sparse array
        The same rows before it.
    response : (C, n) array
    counts : (n,) array
        How many observations each row stands for.
    weights : (n,) array
        The weight of each such observation: one on average, times its class weight.
    class_weights : (K,) array or None
    cut : float
        The score above which the decision is class 1.
    tolerance : float or None
        The size of the mean gradient at which the solver stopped, or None if it may have stopped anywhere.
    refit : callable or None
        Runs the solver again on a surrogate's data, and gives its `coefficients`.
    preprocessing : callable or None
        Fits the preprocessing anew to a surrogate's rows. It gives their encoding and their design.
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
    values: Matrix
    response: np.ndarray
    counts: np.ndarray
    weights: np.ndarray
    classes: np.ndarray
    encoding: Encoding
    cut: float
    class_weights: np.ndarray | None = None
    tolerance: float | None = None
    refit: "Callable[[Surrogate], np.ndarray] | None" = None
    preprocessing: "Callable[[Surrogate], tuple[Encoding, Matrix]] | None" = None
    noisy: bool = False
    own_covariance: np.ndarray | None = None

    @property
    def size(self) -> float:
        """The number of observations."""
        return float(self.counts.sum())

    @property
    def labels(self) -> np.ndarray:
        """The position of each row's class, (n,); for a regression, of its side of the cut-off."""
        if not isinstance(self.loss, Classification):
            return (self.response[0] > self.cut).astype(int)
        return ((self.response[:, None] - self.loss.responses[..., None]) ** 2).sum(axis=0).argmin(axis=0)

    @property
    def target(self) -> np.ndarray:
        """y, as the model was given it."""
        return self.classes[self.labels] if isinstance(self.loss, Classification) else self.response[0]

    def take(self, rows: np.ndarray) -> "Surrogate":
        """A copy of these rows, each as one observation."""
        design = self.design[rows]
        values = design if self.values is self.design else self.values[rows]
        rest = {
            "response": self.response[:, rows],
            "counts": np.ones(len(rows)),
            "weights": self.weights[rows],
        }
        return replace(self, design=design, values=values, **rest)

    @property
    def learns_columns(self) -> bool:
        """Whether a defender's preprocessing may give it other columns, and not just standardise these."""
        return self.preprocessing is not None and self.encoding.standardised is None

    def relearnt(self) -> "Surrogate":
        """With preprocessing fitted to these rows alone, and coefficients of zero. It may be `Refused`."""
        assert self.preprocessing is not None
        encoding, design = self.preprocessing(self)
        zeros = np.zeros((len(self.coefficients), 1 + design.shape[1]))
        return replace(self, encoding=encoding, design=design, coefficients=zeros)


def reaches_minimum(surrogate: Surrogate) -> bool:
    """Whether the model's coefficients are as near the minimum as its solver promises."""
    tolerance = surrogate.tolerance
    return tolerance is not None and _steepest(surrogate, surrogate.coefficients) <= SLACK * tolerance


def solver_does_better(surrogate: Surrogate) -> bool:
    """Whether the model's own solver, run again on these data, gets far nearer to the minimum."""
    if surrogate.tolerance is None or surrogate.refit is None:
        return False
    enough = max(SLACK * surrogate.tolerance, _steepest(surrogate, surrogate.coefficients) / FAR_NEARER)
    return _steepest(surrogate, surrogate.refit(surrogate)) <= enough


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


def split_weights(sample_weight: Any, freq_weights: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Each row's count; its weight, with a mean of one over the observations; and the mean that was given."""
    weights = read_weights(sample_weight, n_rows, "sample_weight", "row")
    counts = read_weights(freq_weights, n_rows, "freq_weights", "row") * (weights > 0)
    if not counts.any():
        raise ValueError(
            "No row has both a weight and a count above zero. Pass those that were given to fit."
        )
    mean = float(counts @ weights / counts.sum())
    return counts, weights / mean, mean
