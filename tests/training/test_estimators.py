"""The estimators as scikit-learn's users meet them."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from bayes_alpha.training.estimators import AdversarialClassifier, AdversarialRegressor, MinNormRegressor
from bayes_alpha.training.fitting import SeparationWarning
from tests.training.reference import classification, dual, minimise, regression

pytestmark = pytest.mark.filterwarnings("error", "ignore::bayes_alpha.training.SeparationWarning")

BOTH = pytest.mark.parametrize(
    ("estimator", "make"), [(AdversarialRegressor, regression), (AdversarialClassifier, classification)]
)


@pytest.mark.parametrize(
    "model",
    [
        AdversarialRegressor(),
        AdversarialRegressor(norm=2),
        AdversarialClassifier(),
        AdversarialClassifier(norm=2),
        MinNormRegressor(),
        MinNormRegressor(norm=1),
    ],
    ids=repr,
)
def test_scikit_learn_checks(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("model", "load", "least"),
    [(AdversarialRegressor(), load_diabetes, 0.47), (AdversarialClassifier(), load_breast_cancer, 0.96)],
)
def test_in_a_grid_search_the_automatic_radius_is_nearly_the_best(model, load, least):
    X, y = load(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler(), model)
    search = GridSearchCV(pipeline, {f"{pipeline.steps[1][0]}__radius": [0.03, 0.1, 0.3, 5]}, cv=3).fit(X, y)
    assert search.best_estimator_[-1].radius_ < 0.3
    assert cross_val_score(pipeline, X, y, cv=3).mean() > max(least, search.best_score_ - 0.02)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_the_automatic_radius_is_about_half_that_which_silences_noise(p):
    rng = np.random.default_rng(0)
    X, noise = 3 * rng.normal(size=(300, 40)), rng.normal(size=(300, 500))
    silencing = np.mean(np.linalg.norm(X.T @ noise, p, axis=0) / np.abs(noise).sum(axis=0))
    assert 0.48 < AdversarialRegressor(norm=p).fit(X, noise[:, 0]).radius_ / silencing < 0.62


def test_normalised_weights_do_not_inflate_the_automatic_radius():
    X, y = regression(0, 50, 4)
    model = AdversarialRegressor().fit(X, y, np.full(50, 1 / 50))
    assert model.radius_ == pytest.approx(AdversarialRegressor().fit(X, y).radius_)


@BOTH
@pytest.mark.parametrize("unit", [1e-100, 1e6])
def test_units_and_origin_do_not_matter(estimator, make, unit):
    X, y = make(0, 60, 4)
    plain, moved = estimator().fit(X, y), estimator().fit(unit * (X + 1000), y)
    assert moved.radius_ / unit == pytest.approx(plain.radius_)
    np.testing.assert_allclose(unit * moved.coef_, plain.coef_, atol=1e-7)


@BOTH
def test_a_weight_counts_repeats_and_the_data_is_left_alone(estimator, make):
    X, y = make(0, 60, 4)
    counts = np.arange(60) % 4
    weight = np.maximum(counts, 1e-300 * (np.arange(60) < 10))
    for array in (X, y, weight):
        array.flags.writeable = False
    repeated = estimator().fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(estimator().fit(X, y, weight).coef_, repeated.coef_, atol=1e-9)


@pytest.mark.parametrize("model", [AdversarialRegressor(), AdversarialRegressor(0.1, 2), MinNormRegressor(1)])
@pytest.mark.parametrize("m", [2, 9])
def test_nothing_to_learn_gives_the_mean(model, m):
    X, y = regression(0, 7, m)
    for rows, target in ((X, np.full(7, 0.1)), (np.full_like(X, 0.1), y), (X[:1], y[:1])):
        fitted = clone(model).fit(rows, target)
        assert not fitted.coef_.any()
        assert fitted.intercept_ == pytest.approx(target.mean())


def test_radius_zero_is_logistic_regression():
    X, y = classification(0, 100, 3)
    labels = np.array(["ham", "spam"])[y]
    model = AdversarialClassifier(0, tol=1e-12).fit(X, labels)
    expected = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, labels)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))
    assert (model.coef_.shape, model.intercept_.shape) == ((1, 3), (1,))


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize(("n", "m"), [(30, 2), (20, 120)])
def test_separable_classes_get_a_wide_robust_margin_and_a_warning(p, n, m):
    X, _ = regression(0, n, m)
    signs = np.where(np.arange(n) % 3, 1, -1)
    X[:, 0] += 4 * signs
    with pytest.warns(SeparationWarning, match="Increase the radius"):
        model = AdversarialClassifier(0.05, p).fit(X, signs)
    margin = (signs * model.decision_function(X)).min() / np.linalg.norm(model.coef_[0], dual(p))
    coef = cp.Variable(m)
    widest = 1 / minimise(cp.norm(coef, dual(p)), [cp.multiply(signs, X @ coef + cp.Variable()) >= 1])
    assert margin > max(0.05, 0.8 * widest)
    assert model.separable_
    assert model.dual_gap_ == 1


@BOTH
@pytest.mark.parametrize(
    ("options", "weight", "message"),
    [
        ({"radius": -1}, None, "radius must be a finite number"),
        ({"radius": np.nan}, None, "radius must be a finite number"),
        ({"radius": "big"}, None, 'radius must be "auto"'),
        ({"radius": [1, 2]}, None, "use adversarial_path"),
        ({"norm": 0.5}, None, "norm must be a number from 1"),
        ({"norm": "l2"}, None, "norm must be a number from 1"),
        ({"fit_intercept": "no"}, None, "must be True or False"),
        ({"tol": 0}, None, "tol is a relative gap"),
        ({"max_iter": 0}, None, "max_iter must be"),
        ({}, [1, 2], "one weight for each of the 20 rows"),
        ({}, [1] * 19 + [-1], "row 19 has -1"),
        ({}, [0] * 20, "Every weight in sample_weight is zero"),
    ],
)
def test_bad_arguments_are_named(estimator, make, options, weight, message):
    with pytest.raises(ValueError, match=message):
        estimator(**options).fit(*make(0, 20, 2), weight)


def test_the_classifier_needs_two_classes():
    X, y = classification(0, 21, 2)
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        AdversarialClassifier().fit(X, pd.Series(list("abc") * 7))
    with pytest.raises(ValueError, match="only one class with positive weight"):
        AdversarialClassifier().fit(X, y, sample_weight=y)
