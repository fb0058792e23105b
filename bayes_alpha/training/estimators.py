"""The scikit-learn estimators."""

from numbers import Real
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_alpha.training.fitting import (
    binary_signs,
    check_intercept,
    check_stopping,
    check_weights,
    fit_radius,
    warn_of_failures,
)
from bayes_alpha.training.interpolation import min_norm
from bayes_alpha.training.losses import AttackedLoss, LogisticLoss, SquaredLoss
from bayes_alpha.training.norms import Array, dual_exponent
from bayes_alpha.training.preparation import prepare
from bayes_alpha.training.radii import automatic_radius, check_radii


class _LinearModel(BaseEstimator):
    """A model whose score is X·coef_ + intercept_."""

    coef_: Array
    intercept_: Array | float

    def _score(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_.ravel() + self.intercept_


class _LinearRegressor(RegressorMixin, _LinearModel):
    def _read(self, X: ArrayLike, y: ArrayLike, weight: ArrayLike | None) -> tuple[Array, Array, Array]:
        rows, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        return rows, target.astype(float), check_weights(weight, len(rows))

    def predict(self, X: ArrayLike) -> Array:
        """The predictions (n,) for the rows `X` (n, p)."""
        return self._score(X)


class _AdversarialModel(_LinearModel):
    """The parameters and the fit that both losses share."""

    radius_: float

    def __init__(
        self,
        radius: float | Literal["auto"] = "auto",
        norm: float = np.inf,
        fit_intercept: bool = True,
        *,
        tol: float = 1e-8,
        max_iter: int = 200,
    ) -> None:
        self.radius = radius
        self.norm = norm
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter

    def _train(self, X: Array, y: Array, weight: Array, loss: type[AttackedLoss]) -> tuple[Array, float]:
        dual_exponent(self.norm)
        check_stopping(self.tol, self.max_iter)
        intercept = check_intercept(self.fit_intercept)
        if isinstance(self.radius, Real):
            self.radius_ = float(check_radii(self.radius)[0])
        elif isinstance(self.radius, str) and self.radius == "auto":
            self.radius_ = automatic_radius(X, loss(y, weight), self.norm, intercept)
        else:
            raise ValueError(
                f'radius must be "auto" or one number; got {self.radius!r}. For many, use adversarial_path.'
            )
        prepared = prepare(X, y, weight, loss, self.norm, intercept)
        solution = fit_radius(prepared, self.radius_, self.tol, self.max_iter)
        warn_of_failures([self.radius_], [solution], self.tol)
        # scikit-learn counts a solution in closed form as one iteration.
        self.dual_gap_, self.n_iter_ = float(solution.gap), max(solution.iterations, 1)
        if not loss.kinked:
            self.separable_ = solution.separable
        return prepared.restore(solution.coef, solution.offset)


class AdversarialRegressor(_LinearRegressor, _AdversarialModel):
    """Linear regression trained against the worst ℓp perturbation of each row.

    Minimises the weighted mean of max (y − (x + Δx)'b − b₀)² over ‖Δx‖_p ≤ δ, which equals
    (|y − x'b − b₀| + δ‖b‖_q)² with 1/p + 1/q = 1. The intercept b₀ is not attacked.

    Parameters
    ----------
    radius : float or "auto"
        δ, in the features' units, so standardise them unless they share a unit. "auto" is half the radius
        from which a target of pure noise gives b = 0. With 0 the fit is least squares of least ‖b‖_q.
    norm : float
        The attack's p, from 1 to `np.inf`. `np.inf` gives exact zeros like the lasso; 2 shrinks like ridge.
    fit_intercept : bool
        Whether to fit b₀.
    tol : float
        The relative duality gap to prove.
    max_iter : int
        The most iterations of one interior-point solve.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    radius_ : float
        The radius used.
    dual_gap_ : float
        A proven bound on (objective − minimum) / objective.
    n_iter_ : int
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows `X` (n, p) and the targets `y` (n,). A weight of 2 is a repeated row."""
        self.coef_, self.intercept_ = self._train(*self._read(X, y, sample_weight), SquaredLoss)
        return self


class AdversarialClassifier(ClassifierMixin, _AdversarialModel):
    """Binary logistic regression trained against the worst ℓp perturbation of each row.

    Minimises the weighted mean of log(1 + exp(δ‖b‖_q − y(x'b + b₀))), with y = ±1 and 1/p + 1/q = 1. If the
    classes are separable even under attack no minimiser exists: the fit then returns a robustly separating
    model with a wide margin, and gives a `SeparationWarning`.

    Parameters
    ----------
    radius, norm, fit_intercept, tol, max_iter
        As in `AdversarialRegressor`. A radius of 0 is unpenalised logistic regression.

    Attributes
    ----------
    coef_ : ndarray of shape (1, p)
    intercept_ : ndarray of shape (1,)
    classes_ : ndarray of shape (2,)
        A positive score means the second.
    separable_ : bool
        Whether the classes are separable under attack. `dual_gap_` is then 1, the infimum being 0.
    radius_, dual_gap_, n_iter_
        As in `AdversarialRegressor`.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows `X` (n, p) and the labels `y` (n,). A weight of 2 is a repeated row."""
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        weight = check_weights(sample_weight, len(rows))
        self.classes_, signs = binary_signs(labels, weight)
        coef, intercept = self._train(rows, signs, weight, LogisticLoss)
        self.coef_, self.intercept_ = coef[None], np.array([intercept])
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """The log odds (n,) of `classes_[1]`."""
        return self._score(X)

    def predict(self, X: ArrayLike) -> NDArray:
        """The more probable class (n,) of each row."""
        positive = self._score(X) > 0
        return self.classes_[positive.astype(int)]

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probabilities (n, 2) of `classes_`."""
        return expit(np.outer(self._score(X), [-1, 1]))

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """The log probabilities (n, 2) of `classes_`."""
        return log_expit(np.outer(self._score(X), [-1, 1]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class MinNormRegressor(_LinearRegressor):
    """The interpolator of least norm: minimise ‖b‖ subject to Xb + b₀ = y.

    Where nothing interpolates, it is the least-squares solution of least norm. It is also what adversarial
    training under the dual norm returns at every small enough radius.

    Parameters
    ----------
    norm : float
        The norm of the coefficients, not of an attack: 2, 1 (basis pursuit), or any other up to `np.inf`.
    fit_intercept : bool
        Whether to fit b₀, which the norm leaves out.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    """

    def __init__(self, norm: float = 2, fit_intercept: bool = True) -> None:
        self.norm = norm
        self.fit_intercept = fit_intercept

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows `X` (n, p) and the targets `y` (n,). Positive weights cannot move an exact fit."""
        attack, intercept = dual_exponent(self.norm), check_intercept(self.fit_intercept)
        prepared = prepare(*self._read(X, y, sample_weight), SquaredLoss, attack, intercept)
        solution = min_norm(prepared.problem)
        warn_of_failures([0.0], [solution], tol=1e-8)
        self.coef_, self.intercept_ = prepared.restore(solution.coef, solution.offset)
        return self
