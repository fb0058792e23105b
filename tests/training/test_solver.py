"""The optimum and its certificate, against CVXPY and against published objectives."""

import itertools

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from bayes_alpha.training.estimators import AdversarialClassifier, AdversarialRegressor
from bayes_alpha.training.path import adversarial_path
from tests import data
from tests.training.reference import NORMS, classification, minimum, objective, regression

pytestmark = pytest.mark.filterwarnings("error", "ignore::bayes_alpha.training.SeparationWarning")

KINDS = {False: (AdversarialRegressor, regression), True: (AdversarialClassifier, classification)}


def zero_radius(X, y, p, intercept=True):
    residual = y - y.mean() if intercept else y
    return np.linalg.norm(X.T @ residual, p) / np.abs(residual).sum()


@pytest.mark.parametrize(
    ("logistic", "p", "radius", "expected", "nonzeros"),
    [
        (False, 2, 0.01, 0.4902721189, 10),
        (False, 2, 0.1, 0.5458554344, 10),
        (False, np.inf, 0.01, 0.4994753795, 8),
        (False, np.inf, 0.1, 0.6172686927, 5),
        (True, 2, 0.01, 0.03481241126, 30),
        (True, 2, 0.1, 0.06341529784, 30),
        (True, np.inf, 0.01, 0.04871123844, 23),
        (True, np.inf, 0.1, 0.1386032635, 11),
    ],
)
def test_reference_objectives(logistic, p, radius, expected, nonzeros):
    X, y = (load_breast_cancer if logistic else load_diabetes)(return_X_y=True)
    X, y = scale(X), y if logistic else scale(y)
    model = KINDS[logistic][0](radius, p, fit_intercept=False).fit(X, y)
    assert objective(model, X, y, radius, p) == pytest.approx(expected, rel=1e-8)
    assert np.count_nonzero(model.coef_) == nonzeros
    assert model.dual_gap_ <= 1e-8


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("p", NORMS)
@pytest.mark.parametrize(("n", "m", "share"), [(60, 6, 0.2), (15, 30, 0.9)])
@pytest.mark.parametrize("intercept", [False, True])
def test_agrees_with_cvxpy(logistic, p, n, m, share, intercept):
    estimator, make = KINDS[logistic]
    X, y = make(n + intercept, n, m)
    weight = np.random.default_rng(m).uniform(0.5, 2, n)
    radius = share * zero_radius(X, y - 0.5 * logistic, p, intercept)
    model = estimator(radius, p, intercept).fit(X, y, weight)
    best = minimum(X, y, radius, p, logistic=logistic, intercept=intercept, weight=weight)
    if logistic and model.separable_:
        assert best < 1e-7
    else:
        assert objective(model, X, y, radius, p, weight) == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize(("logistic", "share"), [(False, 0.6), (False, 0.3), (False, 0.01), (True, 0.8)])
def test_working_sets_find_the_optimum_of_the_whole_problem(logistic, share):
    estimator, make = KINDS[logistic]
    X, y = make(0, 70, 220)
    radius = share * zero_radius(X, y, np.inf)
    model = estimator(radius).fit(X, y)
    best = minimum(X, y, radius, np.inf, logistic=logistic)
    assert objective(model, X, y, radius, np.inf) == pytest.approx(best, rel=1e-7)
    assert np.count_nonzero(model.coef_) < 70


@pytest.mark.parametrize(("p", "weighted"), [(2, False), (np.inf, True)])
def test_large_tall_problems_reach_the_optimum_with_inexact_steps(p, weighted):
    X, y = regression(0, 1500, 36)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y)) if weighted else None
    model = AdversarialRegressor(0.1, p).fit(X, y, weight)
    best = minimum(X, y, 0.1, p, logistic=False, weight=weight)
    assert objective(model, X, y, 0.1, p, weight) == pytest.approx(best, rel=2e-8)


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_the_gap_bounds_the_true_error_wherever_the_solver_stops(logistic, p):
    estimator, make = KINDS[logistic]
    X, y = make(3, 50, 5)
    best = minimum(X, y, 0.1, p, logistic=logistic)
    early = [estimator(0.1, p, tol=tol).fit(X, y) for tol in (0.1, 1e-3, 1e-5)]
    for max_iter in (1, 2, 4):
        with pytest.warns(ConvergenceWarning, match="Increase max_iter"):
            early.append(estimator(0.1, p, max_iter=max_iter).fit(X, y))
    for model in early:
        assert 1 - best / objective(model, X, y, 0.1, p) <= model.dual_gap_ + 1e-9


@pytest.mark.parametrize("p", [1 + 1e-10, 1.005])
def test_norms_just_above_one_are_certified(p):
    X, y = regression(0, 50, 5)
    model = AdversarialRegressor(0.3, p).fit(X, y)
    assert model.dual_gap_ <= 1e-8
    np.testing.assert_allclose(model.coef_, AdversarialRegressor(0.3, 1).fit(X, y).coef_, atol=0.02)


AWKWARD = {
    "binary": lambda X, rng: (np.quantile(X, 0.7, axis=0) < X) * 1.0,
    "unscaled": lambda X, rng: X * 10 ** rng.uniform(-2, 3, X.shape[1]),
    "repeated columns": lambda X, rng: np.hstack([X, X]),
    "constant column": lambda X, rng: np.column_stack([X, np.full(len(X), 0.1)]),
    "correlated": lambda X, rng: 0.1 * X + rng.normal(size=(len(X), 1)),
    "heavy tails": lambda X, rng: X / rng.normal(size=X.shape),
}


@pytest.mark.parametrize("design", AWKWARD)
def test_awkward_designs_are_certified_at_every_radius(design):
    shapes = [(7, 2), (40, 8), (12, 40)]
    for seed, (logistic, p, shape) in enumerate(itertools.product(KINDS, [1, 1.1, 2, np.inf], shapes)):
        X, y = KINDS[logistic][1](seed, *shape)
        X = AWKWARD[design](X, np.random.default_rng(seed))
        path = adversarial_path(X, y, norm=p, loss="logistic" if logistic else "squared", n_radii=4)
        assert ((path.dual_gap <= 1e-8) | path.get("separable", False)).all()


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_the_solution_is_zero_exactly_from_the_zero_radius_on(logistic, p):
    estimator, make = KINDS[logistic]
    X, y = make(1, 50, 5)
    radius = zero_radius(X, y, p)
    above, below = estimator(1.01 * radius, p).fit(X, y), estimator(0.99 * radius, p).fit(X, y)
    assert not above.coef_.any()
    assert objective(above, X, y, 1.01 * radius, p) == pytest.approx(
        minimum(X, y, 1.01 * radius, p, logistic=logistic), rel=1e-7
    )
    assert objective(below, X, y, 0.99 * radius, p) < objective(above, X, y, 0.99 * radius, p) * (1 - 1e-6)


def test_spambase_in_raw_units():
    X, y = data.table("spambase", "spam")
    model = AdversarialClassifier().fit(X, y)
    assert model.dual_gap_ <= 1e-8
    assert model.score(X, y) > 0.92
