"""What a trace needs of a prior: draws from it, and its density at the posterior's."""

from typing import NamedTuple, Protocol

import numpy as np
import xarray as xr
from scipy import stats

from bayes_alpha.inference.fit_problem import FitProblem

COEFFICIENTS, LEVEL, NOISE = "working_coefficients", "mean_score", "sigma"  # beside the user's variables
WIDE = 5  # the spread of a prior that says nothing, in logits or in the response's standard deviations


class Prior(Protocol):
    def draws(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, xr.Dataset]:
        """Working coefficients (count, D), and the user's own variables as one chain."""

    def log_density(self, coefficients: np.ndarray, own: xr.Dataset) -> xr.Dataset:
        """Over (chain, draw, ...), up to a constant."""


def wide_prior(problem: FitProblem) -> tuple[float, float]:
    """The mean of the score of an average row, and its standard deviation."""
    response = problem.surrogate.response
    return (
        (float(response.mean()), WIDE * float(response.std())) if problem.loss.is_regression else (0.0, WIDE)
    )


class NormalLaplace(NamedTuple):
    """log p = −Σ (½·precision·β² + rate·|β|). For drawing, a wide prior stands in where that is flat."""

    problem: FitProblem
    precision: np.ndarray
    rate: np.ndarray

    def draws(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, xr.Dataset]:
        (mean, wide), shape = wide_prior(self.problem), (count, len(self.rate))
        spread = 1 / np.sqrt(np.where(self.precision > 1e-4 / wide**2, self.precision, wide**-2))
        sizes = stats.truncnorm(self.rate * spread, np.inf, -self.rate * spread**2, spread).rvs(shape, rng)
        return mean * ~self.problem.is_slope + sizes * rng.choice([-1, 1], shape), xr.Dataset()

    def log_density(self, coefficients: np.ndarray, own: xr.Dataset) -> xr.Dataset:
        density = -(coefficients**2) @ self.precision / 2 - np.abs(coefficients) @ self.rate
        return xr.Dataset({"coef": (("chain", "draw"), density)})
