"""The talk's theorem and corollaries: below a positive radius, training returns a least-norm interpolator."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from bayes_alpha.training.estimators import AdversarialRegressor, MinNormRegressor
from bayes_alpha.training.path import adversarial_path
from tests.training.reference import NORMS, dual, least_norm, minimum, regression

pytestmark = pytest.mark.filterwarnings("error")


def threshold(X, y, p, intercept, weight=None):
    path = adversarial_path(X, y, n_radii=1, norm=p, fit_intercept=intercept, sample_weight=weight)
    return float(path.interpolation_radius)


def assert_interpolates_exactly_up_to_the_threshold(X, y, p, intercept, weight=None):
    radius = threshold(X, y, p, intercept, weight)
    below, above = (
        AdversarialRegressor(share * radius, p, intercept, tol=1e-10).fit(X, y, weight)
        for share in (0.99, 1.01)
    )
    assert np.abs(below.predict(X) - y).max() < 1e-6
    assert np.abs(above.predict(X) - y).max() > 1e-5


@pytest.mark.parametrize("p", NORMS)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_theorem(p, intercept, weighted):
    weight = np.linspace(0.5, 2, 12) if weighted else None
    assert_interpolates_exactly_up_to_the_threshold(*regression(0, 12, 30), p, intercept, weight)


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("shape", [(15, 30), (30, 5)])
def test_the_threshold_is_right_when_noiseless_targets_tie_the_multipliers(p, shape):
    X, _ = regression(1, *shape)
    y = X.sum(axis=1) if p == 1 else X[:, 0] - 2 * X[:, 1]
    assert_interpolates_exactly_up_to_the_threshold(X, y + 1, p, intercept=True)


@pytest.mark.parametrize("p", [2, np.inf])
def test_cvxpy_sees_the_same_threshold(p):
    X, y = regression(2, 10, 25)
    radius, size = threshold(X, y, p, False), least_norm(X, y, dual(p), False)
    below, above = (
        minimum(X, y, r, p, logistic=False, intercept=False) / (r * size) ** 2
        for r in (0.97 * radius, 1.03 * radius)
    )
    assert below == pytest.approx(1, abs=1e-7)
    assert above < 1 - 1e-6


@pytest.mark.parametrize("share", [0.9, 0.1, 0.001])
def test_corollary_l2_training_gives_the_minimum_l2_norm_solution(share):
    X, y = regression(3, 15, 40)
    model = AdversarialRegressor(share * threshold(X, y, 2, False), 2, False).fit(X, y)
    np.testing.assert_allclose(model.coef_, np.linalg.pinv(X) @ y, atol=1e-8)


@pytest.mark.parametrize("share", [0.9, 0.1, 0.001])
def test_corollary_linf_training_gives_the_minimum_l1_norm_solution(share):
    X, y = regression(3, 15, 40)
    model = AdversarialRegressor(share * threshold(X, y, np.inf, False), np.inf, False).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-7)
    assert np.abs(model.coef_).sum() == pytest.approx(least_norm(X, y, 1, False), rel=1e-7)
    assert np.count_nonzero(model.coef_) == 15


@pytest.mark.parametrize("q", [1, 1.5, 2, np.inf])
@pytest.mark.parametrize("intercept", [False, True])
def test_min_norm_agrees_with_cvxpy(q, intercept):
    X, y = regression(4, 15, 120)
    model = MinNormRegressor(q, intercept).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-8)
    assert np.linalg.norm(model.coef_, q) == pytest.approx(least_norm(X, y, q, intercept), rel=1e-7)


def test_basis_pursuit_recovers_a_sparse_signal():
    X = np.random.default_rng(0).normal(size=(30, 100))
    truth = np.append([3, -2, 1], np.zeros(97))
    coef = MinNormRegressor(1).fit(X, X @ truth).coef_
    np.testing.assert_allclose(coef, truth, atol=1e-8)
    assert np.count_nonzero(coef) == 3


@pytest.mark.parametrize("model", [MinNormRegressor(1), MinNormRegressor(2), AdversarialRegressor(0)])
def test_least_squares_where_nothing_interpolates(model):
    X, y = regression(5, 40, 4)
    X, weight = np.column_stack([X, 2 * X[:, 0]]), np.linspace(0.5, 2, 40)
    expected = LinearRegression().fit(X, y, weight).predict(X)
    np.testing.assert_allclose(model.fit(X, y, weight).predict(X), expected, atol=1e-8)
    assert threshold(X, y, 2, True) == 0
