"""The dual formula, against attacks found by brute force and by CVXPY."""

import itertools

import arviz_stats
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from bayes_alpha.beliefs import GaussianBelief, SampledBelief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.tables.schema import Schema
from bayes_alpha.training.estimators import AdversarialClassifier
from bayes_alpha.training.risk import adversarial_risk, worst_case
from tests.training.reference import NORMS, classification, minimise, regression

CORNERS = np.array(list(itertools.product([-1, 1], repeat=4)))


@pytest.mark.parametrize("p", NORMS)
def test_the_worst_case_is_allowed_and_no_allowed_change_is_worse(p):
    X, y = regression(0, 30, 4)
    model = Ridge().fit(X, y)
    change = worst_case(model, X, y, 0.3, p)
    np.testing.assert_allclose(np.linalg.norm(change, p, axis=1), 0.3)
    free = cp.Variable(4)
    reach = -minimise(model.coef_ @ free, [cp.norm(free, p) <= 0.3])
    attacked = np.abs(y - model.predict(X + change))
    np.testing.assert_allclose(attacked, np.abs(y - model.predict(X)) + reach, rtol=1e-6)
    assert adversarial_risk(model, X, y, 0.3, p).risk.item() == pytest.approx(np.mean(attacked**2))


@pytest.mark.parametrize("model", [LogisticRegression(), RidgeClassifier(), AdversarialClassifier()])
def test_robust_accuracy_against_every_corner_of_the_box(model):
    X, y = classification(0, 80, 4)
    labels, weight, radii = np.array(["no", "yes"])[y], np.linspace(0, 2, 80), [0, 0.1, 0.4]
    model.fit(X, labels)
    result = adversarial_risk(model, X, labels, radii, sample_weight=weight)
    for radius in radii:
        safe = np.all([model.predict(X + radius * corner) == labels for corner in CORNERS], axis=0)
        assert result.robust_accuracy.sel(radius=radius).item() == pytest.approx(
            np.average(safe, weights=weight)
        )
        np.testing.assert_array_equal(model.predict(X + worst_case(model, X, labels, radius)) == labels, safe)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_a_classifiers_risk_is_its_log_loss_under_the_worst_case(p):
    X, y = classification(1, 80, 4)
    X = pd.DataFrame(X, np.arange(80) + 5, list("abcd"))
    model = LogisticRegression().fit(X, y)
    attacked = model.predict_proba(X + worst_case(model, X, y, 0.2, p))
    assert adversarial_risk(model, X, y, 0.2, p).risk.item() == pytest.approx(log_loss(y, attacked))


@pytest.mark.parametrize("seed", range(5))
def test_the_talks_bounds(seed):
    X, y = regression(seed, 30, 4)
    model, radii = Ridge().fit(X, y), np.array([0, 0.01, 1, 100])
    result = adversarial_risk(model, sparse.csr_array(X), y, radii, 2)
    clean, shift = np.mean((y - model.predict(X)) ** 2), radii * np.linalg.norm(model.coef_)
    np.testing.assert_allclose(result.lower, clean + shift**2)
    np.testing.assert_allclose(result.upper, (np.sqrt(clean) + shift) ** 2)
    assert ((result.lower < result.risk) & (result.risk < result.upper))[1:].all()


def test_a_zero_model_cannot_be_attacked():
    X, y = classification(0, 20, 4)
    model = AdversarialClassifier(100, 3, fit_intercept=False).fit(X, y)
    assert not worst_case(model, X, y, 1, 3).any()
    assert adversarial_risk(model, X, y, 1).robust_accuracy.item() == pytest.approx(model.score(X, y))


@pytest.mark.parametrize(("model", "make"), [(LogisticRegression(), classification), (Ridge(), regression)])
def test_a_belief_is_judged_draw_by_draw(model, make):
    X, y = make(0, 40, 4)
    draws = np.random.default_rng(0).normal(size=(2, 3, 5))
    result = adversarial_risk(SampledBelief(draws), X, y, [0.1, 0.2], 2)
    assert result.risk.dims == ("chain", "draw", "radius")
    model.fit(X, y)
    model.intercept_, model.coef_ = draws[1, 2, :1], draws[1, 2, 1:].reshape(model.coef_.shape)
    for name, expected in adversarial_risk(model, X, y, [0.1, 0.2], 2).items():
        np.testing.assert_allclose(result[name][1, 2], expected)


def test_a_beliefs_categories_are_not_attacked():
    X = pd.DataFrame({"size": [1.0, 2.0], "colour": ["blue", "red"]})
    # Intercept, size, the category's unused column, then one indicator a colour.
    belief = replaced(SampledBelief(np.tile([0.0, 2, 0, 10, 20], (4, 1))), schema=Schema.of(X))
    np.testing.assert_allclose(adversarial_risk(belief, X, [12.0, 24.0], 0.5).risk, (0.5 * 2) ** 2)


def test_arviz_summarises_a_seeded_gaussian_belief():
    X, y = classification(0, 40, 2)
    belief = GaussianBelief(np.array([0.0, 1, 1]), 0.01 * np.eye(3))
    first, second = (adversarial_risk(belief, X, y, [0, 0.5], draws=200, random_state=0) for _ in range(2))
    assert first.identical(second)
    summary = arviz_stats.summary(first, var_names="risk", kind="stats", round_to="none")
    np.testing.assert_allclose(summary["mean"], first.risk.mean(["chain", "draw"]))


def test_models_and_data_that_the_formula_does_not_cover_are_refused():
    X, y = classification(0, 30, 4)
    fitted = LogisticRegression().fit(X, y)
    for error, message, arguments in [
        (NotFittedError, "not fitted", (Ridge(), X, y, 1)),
        (TypeError, "last step", (make_pipeline(Ridge()).fit(X, y), X, y, 1)),
        (TypeError, "link function", (PoissonRegressor().fit(X, y), X, y, 1)),
        (ValueError, "several scores", (LogisticRegression().fit(X, np.arange(30) % 3), X, y, 1)),
        (ValueError, "unknown label", (fitted, X, y + 1, 1)),
        (ValueError, "one target a row", (Ridge().fit(X, y), X, y[1:], 1)),
        (ValueError, "expecting 4 features", (fitted, X[:, 1:], y, 1)),
        (ValueError, "radius must be", (fitted, X, y, -1)),
    ]:
        for function in (adversarial_risk, worst_case):
            with pytest.raises(error, match=message):
                function(*arguments)
    with pytest.raises(ValueError, match="one radius"):
        worst_case(fitted, X, y, [1, 2])
    with pytest.raises(TypeError, match="Use solve"):
        worst_case(SampledBelief(np.ones((3, 5))), X, y, 1)
