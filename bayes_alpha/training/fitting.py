"""What the estimators and the path share: checking their input, fitting one radius, and warning."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets

from bayes_alpha._util.arguments import read_weights
from bayes_alpha.training.interpolation import min_norm
from bayes_alpha.training.norms import Array
from bayes_alpha.training.preparation import Prepared
from bayes_alpha.training.problem import Solution
from bayes_alpha.training.solve import solve

#: Relative to X's scale. A certificate needs some room, and rounding error hides a smaller attack anyway.
_LEAST_RADIUS = 1e-12
_HERE = (str(Path(__file__).parent),)


class SeparationWarning(ConvergenceWarning):
    """The classes are separable even under attack, so the adversarial loss has no minimiser."""


def check_weights(sample_weight: ArrayLike | None, n: int) -> Array:
    """One finite, non-negative weight for each of `n` rows, not all zero."""
    weight = read_weights(sample_weight, n, "sample_weight", "row")
    # A weight far below the others' rounding error changes nothing, but would overflow the solver.
    return np.where(weight > 1e-30 * weight.max(), weight, 0)


def check_intercept(fit_intercept: bool) -> bool:
    """`fit_intercept` as a plain bool."""
    if fit_intercept not in (True, False):
        raise ValueError(f"fit_intercept must be True or False; got {fit_intercept!r}.")
    return bool(fit_intercept)


def check_stopping(tol: float, max_iter: int) -> None:
    """Refuse a stopping rule that cannot be met or means nothing."""
    if not isinstance(tol, Real) or not 0 < tol < 1:
        raise ValueError(f"tol is a relative gap, and must lie strictly between 0 and 1; got {tol!r}.")
    if not isinstance(max_iter, Integral) or max_iter < 1:
        raise ValueError(f"max_iter must be a whole number ≥ 1; got {max_iter!r}.")


def binary_signs(y: NDArray, weight: Array) -> tuple[NDArray, Array]:
    """The two classes, and the labels as −1 for the first and +1 for the second."""
    classes = np.unique(y) if y.dtype.kind != "O" else ()
    if len(classes) != 2 or (y.dtype.kind == "f" and np.mod(classes, 1).any()):
        check_classification_targets(y)
    classes = np.unique(y[weight > 0])
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(classes)} classes: "
            "wrap AdversarialClassifier in sklearn.multiclass.OneVsRestClassifier."
        )
    if len(classes) < 2:
        raise ValueError(f"y has only one class with positive weight, {classes[0]}; give rows of both.")
    return classes, np.where(y == classes[1], 1.0, -1.0)


def fit_radius(
    prepared: Prepared, radius: float, tol: float, max_iter: int, start: Solution | None = None
) -> Solution:
    """Solve at `radius`, which is in the user's units."""
    problem = prepared.problem
    if radius == 0 and problem.loss.kinked:
        return min_norm(problem)
    return solve(replace(problem, radius=max(radius / prepared.x_scale, _LEAST_RADIUS)), tol, max_iter, start)


def warn_of_failures(radii: list[float], solutions: list[Solution], tol: float) -> None:
    """Warn once of separable classes, and once of gaps above `tol`."""
    separable = [radius for radius, solution in zip(radii, solutions, strict=True) if solution.separable]
    if separable:
        warnings.warn(
            f"The classes stay separable under attacks of radius {max(separable):.3g}, so the loss has no "
            "minimiser. The model returned separates them robustly, but the size of its coefficients is "
            "arbitrary and its probabilities are overconfident. Increase the radius, or add rows.",
            SeparationWarning,
            skip_file_prefixes=_HERE,
        )
    gap, radius = max((0 if s.separable else s.gap, r) for r, s in zip(radii, solutions, strict=True))
    if gap > tol:
        warnings.warn(
            f"At radius {radius:.3g} the solver proved a relative gap of {gap:.1e}, not tol={tol:.1e}. "
            "Increase max_iter; if that does not help, rounding error is the limit, so standardise the "
            "features, or increase tol or the radius.",
            ConvergenceWarning,
            skip_file_prefixes=_HERE,
        )
