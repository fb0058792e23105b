"""Adversarial training over many radii."""

from dataclasses import replace
from typing import Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_X_y

from bayes_alpha.training.fitting import (
    binary_signs,
    check_intercept,
    check_stopping,
    check_weights,
    fit_radius,
    warn_of_failures,
)
from bayes_alpha.training.interpolation import interpolation_radius
from bayes_alpha.training.losses import AttackedLoss, LogisticLoss, SquaredLoss
from bayes_alpha.training.norms import dual_exponent
from bayes_alpha.training.preparation import prepare
from bayes_alpha.training.problem import Solution
from bayes_alpha.training.radii import check_radii

_LOSSES: dict[str, type[AttackedLoss]] = {"squared": SquaredLoss, "logistic": LogisticLoss}


def adversarial_path(
    X: ArrayLike,
    y: ArrayLike,
    radii: ArrayLike | None = None,
    *,
    norm: float = np.inf,
    loss: Literal["squared", "logistic"] = "squared",
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    n_radii: int = 50,
    tol: float = 1e-8,
    max_iter: int = 200,
) -> xr.Dataset:
    """Train adversarially at each of many radii, starting each fit from the last.

    Parameters
    ----------
    X : array or DataFrame of shape (n, p)
    y : array of shape (n,)
    radii : array, optional
        In any order, which the result keeps. By default `n_radii` of them, falling geometrically from the
        zero radius to a thousandth of it.
    loss : "squared" or "logistic"
        That of `AdversarialRegressor` or of `AdversarialClassifier`.
    norm, fit_intercept, sample_weight, tol, max_iter
        As in the estimators.

    Returns
    -------
    xarray.Dataset
        `coef` over (radius, feature). Over radius: `intercept`; `objective` and `train_loss`, the mean
        squared error or log loss with and without the attack; `dual_gap`; `n_iter`; and for the logistic
        loss `separable`. Scalars: `zero_radius`, from which on the coefficients are zero, and for the squared
        loss `interpolation_radius`, up to which the fit is exact (0 if it never is).
    """
    dual_exponent(norm)
    check_stopping(tol, max_iter)
    if loss not in _LOSSES:
        raise ValueError(f'loss must be "squared" or "logistic"; got {loss!r}.')
    rows, target = check_X_y(X, y, dtype=np.float64, y_numeric=loss == "squared")
    weight = check_weights(sample_weight, len(rows))
    target = target.astype(float) if loss == "squared" else binary_signs(target, weight)[1]
    prepared = prepare(rows, target, weight, _LOSSES[loss], norm, check_intercept(fit_intercept))
    problem = prepared.problem
    zero_radius = problem.zero_radius() * prepared.x_scale
    grid = _default_radii(zero_radius, n_radii) if radii is None else check_radii(radii, "radii")

    fitted: dict[float, Solution] = {}
    last = None
    for radius in np.unique(grid)[::-1]:
        fitted[radius] = fit_radius(prepared, radius, tol, max_iter, last)
        last = None if fitted[radius].separable else fitted[radius]
    solutions = [fitted[radius] for radius in grid]
    warn_of_failures(grid.tolist(), solutions, tol)

    def mean_loss(radius: float, solution: Solution) -> float:
        attacked = replace(problem, radius=radius / prepared.x_scale)
        return prepared.mean_loss(attacked.objective(solution.coef, solution.offset))

    coef, intercept = zip(*(prepared.restore(s.coef, s.offset) for s in solutions), strict=True)
    variables = {
        "coef": (("radius", "feature"), np.array(coef)),
        "intercept": ("radius", np.array(intercept)),
        "objective": ("radius", [mean_loss(radius, fitted[radius]) for radius in grid]),
        "train_loss": ("radius", [mean_loss(0, solution) for solution in solutions]),
        "dual_gap": ("radius", [solution.gap for solution in solutions]),
        "n_iter": ("radius", [solution.iterations for solution in solutions]),
        "zero_radius": zero_radius,
    }
    if loss == "squared":
        variables["interpolation_radius"] = interpolation_radius(problem) * prepared.x_scale
    else:
        variables["separable"] = ("radius", [solution.separable for solution in solutions])
    features = [str(name) for name in getattr(X, "columns", [f"x{j}" for j in range(rows.shape[1])])]
    return xr.Dataset(variables, {"radius": grid, "feature": features}, {"norm": float(norm), "loss": loss})


def _default_radii(zero_radius: float, count: int) -> np.ndarray:
    if not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"n_radii must be a whole number ≥ 1; got {count!r}.")
    if zero_radius == 0:
        raise ValueError(
            "y is constant or uncorrelated with every feature, so the coefficients are zero at every radius "
            "and there is no default range. Check X and y, or give radii."
        )
    return zero_radius * np.geomspace(1, 1e-3, count)
