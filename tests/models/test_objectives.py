"""The plug-in belief follows the objective that each model really minimised."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, ndtr, softmax
from sklearn import linear_model as lm
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bayes_alpha as ba

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # C and liblinear, which users still have

N = 300
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 3)) * [1, 2, 0.5] + [0, 1, 2]
DESIGN = np.column_stack([np.ones(N), X])
SCORE = DESIGN @ [0.5, 1, -0.4, -0.5]
Y = (SCORE + RNG.logistic(size=N) > 0).astype(int)
RESPONSE = SCORE + RNG.normal(size=N)
THREE = (np.column_stack([0 * SCORE, SCORE, X[:, 2] - 2]) + RNG.gumbel(size=(N, 3))).argmax(axis=1)
COUNTS, FRACTIONS = RNG.integers(0, 4, N), RNG.uniform(0.2, 3, N)


def logistic(**options):
    return lm.LogisticRegression(tol=1e-10, max_iter=2000, **options)


def fitted(model):
    return np.r_[model.intercept_, np.ravel(model.coef_)]


def sandwich(beta, ridge, weights=1.0, design=DESIGN):
    """The paper's (H + P)⁻¹ H (H + P)⁻¹, after checking that β does minimise this objective."""
    chance = expit(design @ beta)
    np.testing.assert_allclose(design.T @ (weights * (chance - Y)) + ridge * beta, 0, atol=1e-3)
    curvature = (design.T * (weights * chance * (1 - chance))) @ design
    inverse = np.linalg.inv(curvature + np.diag(ridge))
    return inverse @ curvature @ inverse


# name: (model, the ridge on the intercept, that on the other coefficients)
RIDGES = {
    "none": (logistic(alpha=0), 0, 0),
    "alpha": (logistic(alpha=20), 0, 20),
    "C": (logistic(C=0.05), 0, 20),
    "infinite C": (logistic(C=np.inf), 0, 0),
    "newton": (logistic(alpha=20, solver="newton-cholesky"), 0, 20),
    "liblinear": (logistic(alpha=20, solver="liblinear"), 20, 20),
    "liblinear, scaled intercept": (logistic(alpha=20, solver="liblinear", intercept_scaling=4), 20 / 16, 20),
    "cross-validated": (lm.LogisticRegressionCV(alphas=[7.0, 1e5], scoring="neg_log_loss", tol=1e-10), 0, 7),
}


@pytest.mark.parametrize(("model", "on_intercept", "ridge"), RIDGES.values(), ids=RIDGES)
def test_logistic_penalties(model, on_intercept, ridge):
    belief = ba.gaussian(model.fit(X, Y), X, Y, plug_in=True)
    np.testing.assert_allclose(DESIGN @ belief.mean, model.decision_function(X))
    np.testing.assert_allclose(
        belief.cov, sandwich(fitted(model), np.r_[on_intercept, [ridge] * 3]), rtol=1e-6
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_sgd_penalises_the_mean_loss():
    options = {"learning_rate": "adaptive", "eta0": 0.01, "tol": 1e-9, "max_iter": 5000, "random_state": 0}
    model = lm.SGDClassifier("log_loss", alpha=20 / N, **options).fit(X, Y)
    expected = sandwich(fitted(logistic(alpha=20).fit(X, Y)), np.r_[0, 20, 20, 20])
    belief = ba.gaussian(model, X, Y, plug_in=True)
    np.testing.assert_allclose(DESIGN @ belief.mean, model.decision_function(X))
    np.testing.assert_allclose(np.diag(belief.cov), np.diag(expected), rtol=0.02)


def test_counts_are_repeated_rows():
    model = logistic(alpha=5).fit(X, Y, sample_weight=COUNTS)
    belief = ba.gaussian(model, X, Y, plug_in=True, freq_weights=COUNTS)
    np.testing.assert_allclose(belief.cov, sandwich(fitted(model), np.r_[0, 5, 5, 5], COUNTS), rtol=1e-6)
    repeated = ba.gaussian(model, X.repeat(COUNTS, axis=0), Y.repeat(COUNTS), plug_in=True)
    np.testing.assert_allclose(belief.cov, repeated.cov, rtol=1e-6)


@pytest.mark.parametrize(
    "sample_weight", [None, COUNTS, FRACTIONS], ids=["unweighted", "counts", "fractions"]
)
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 1, 1: 4}], ids=str)
def test_sample_and_class_weights(class_weight, sample_weight):
    model = logistic(alpha=5, class_weight=class_weight).fit(X, Y, sample_weight=sample_weight)
    weights = np.ones(N) if sample_weight is None else sample_weight
    factors = {None: [1, 1], "balanced": weights.sum() / (2 * np.bincount(Y, weights))}
    weights = weights * np.take([1, 4] if isinstance(class_weight, dict) else factors[class_weight], Y)
    belief = ba.gaussian(model, X, Y, plug_in=True, sample_weight=sample_weight)
    each = 1 if sample_weight is None else sample_weight[sample_weight > 0].mean()  # a row is one observation
    np.testing.assert_allclose(
        belief.cov, each * sandwich(fitted(model), np.r_[0, 5, 5, 5], weights), rtol=1e-6
    )


def test_without_an_intercept():
    model = logistic(alpha=5, fit_intercept=False).fit(X, Y)
    belief = ba.gaussian(model, X, Y, plug_in=True)
    assert belief.mean[0] == 0
    expected = sandwich(model.coef_[0], np.full(3, 5), design=X)
    np.testing.assert_allclose(belief.cov, np.pad(expected, (1, 0)), rtol=1e-6, atol=1e-15)


def test_an_affine_pipeline_is_answered_in_raw_units():
    raw = X * [1e5, 1, 1e-4] + [1e7, 0, 0]
    model = make_pipeline(StandardScaler(), PCA(2), logistic(alpha=5)).fit(raw, Y)
    design = sm.add_constant(model[:-1].transform(raw))
    cov = sandwich(fitted(model[-1]), np.r_[0, 5, 5], design=design)
    expected = ndtr(model.decision_function(raw) / np.sqrt(np.vecdot(design @ cov, design)))
    belief = ba.gaussian(FrozenEstimator(model), raw, Y, plug_in=True)
    np.testing.assert_allclose(belief.probability(raw, target=1), expected, atol=1e-8)


LINKS = sm.families.links
BINARY = {
    "Logit": lambda: sm.Logit(Y, DESIGN).fit(disp=0),
    "Probit": lambda: sm.Probit(Y, DESIGN).fit(disp=0),
    "GLM": lambda: sm.GLM(Y, DESIGN, sm.families.Binomial()).fit(),
    "GLM, probit": lambda: sm.GLM(Y, DESIGN, sm.families.Binomial(LINKS.Probit())).fit(),
    "GLM, cloglog": lambda: sm.GLM(Y, DESIGN, sm.families.Binomial(LINKS.CLogLog())).fit(),
    "GLM, frequencies": lambda: sm.GLM(Y, DESIGN, sm.families.Binomial(), freq_weights=COUNTS + 1).fit(),
    "robust": lambda: sm.Logit(Y, DESIGN).fit(disp=0, cov_type="HC0"),
}


@pytest.mark.parametrize("threshold", [None, 0.3])
@pytest.mark.parametrize("fit", BINARY.values(), ids=BINARY)
def test_statsmodels_classifiers(fit, threshold):
    model = fit()
    belief = ba.gaussian(model, DESIGN, Y, plug_in=True, threshold=threshold)
    np.testing.assert_allclose(belief.cov[np.ix_([0, 2, 3, 4], [0, 2, 3, 4])], model.cov_params(), rtol=1e-6)
    boundary = ba.solve(belief, DESIGN[:5], alpha=0.5, direction="projection").x_adv.values[:, 0]
    np.testing.assert_allclose(model.predict(boundary), threshold or 0.5)


def test_a_scikit_learn_threshold():
    model = logistic().fit(X, Y)
    boundary = ba.solve(ba.gaussian(model, X, Y, plug_in=True, threshold=0.8), X[:5], alpha=0.5).x_adv.values[
        :, 0
    ]
    np.testing.assert_allclose(model.predict_proba(boundary)[:, 1], 0.8)


def test_grouped_counts_are_their_rows():
    design, trials = DESIGN[:40], COUNTS[:40] + 5
    wins = np.random.default_rng(1).binomial(trials, expit(SCORE[:40]))
    pairs = np.column_stack([wins, trials - wins])
    grouped = sm.GLM(pairs, design, sm.families.Binomial()).fit()
    rows, labels = (
        np.vstack([design, design]).repeat(pairs.T.ravel(), axis=0),
        np.repeat([1, 0], pairs.sum(axis=0)),
    )
    one = ba.gaussian(grouped, design, pairs, plug_in=True)
    other = ba.gaussian(sm.Logit(labels, rows).fit(disp=0), rows, labels, plug_in=True)
    np.testing.assert_allclose(one.mean, other.mean, rtol=1e-4)
    np.testing.assert_allclose(one.cov, other.cov, rtol=1e-3)


@pytest.mark.parametrize("ridge", [0, 30])
def test_linear_regression(ridge):
    model = (lm.Ridge(ridge) if ridge else lm.LinearRegression()).fit(X, RESPONSE)
    belief = ba.gaussian(model, X, RESPONSE, plug_in=True, threshold=1.5)
    np.testing.assert_allclose(DESIGN @ belief.mean, model.predict(X) - 1.5)
    gram = DESIGN.T @ DESIGN
    inverse, noise = (
        np.linalg.inv(gram + np.diag([0, *[ridge] * 3])),
        np.sum((RESPONSE - model.predict(X)) ** 2) / (N - 4),
    )
    np.testing.assert_allclose(belief.cov, noise * inverse @ gram @ inverse, rtol=0.005 if ridge else 1e-6)


@pytest.mark.parametrize(
    "model", [sm.OLS(RESPONSE, DESIGN), sm.WLS(RESPONSE, DESIGN, FRACTIONS)], ids=["OLS", "WLS"]
)
def test_statsmodels_regressions(model):
    results = model.fit()
    prediction = results.get_prediction(DESIGN)
    belief = ba.gaussian(results, DESIGN, RESPONSE, plug_in=True, threshold=-1)
    np.testing.assert_allclose(
        belief.probability(DESIGN, target=1),
        ndtr((prediction.predicted_mean + 1) / prediction.se_mean),
        atol=1e-9,
    )


def class_shares(draws):
    """Of each class at the first rows, for draws (draws, classes, 4)."""
    decisions = (draws @ DESIGN[:30].T).argmax(axis=1)
    return [(decisions == c).mean(axis=0) for c in range(3)]


def test_mnlogit():
    model = sm.MNLogit(THREE, DESIGN).fit(disp=0)
    draws = np.random.default_rng(0).multivariate_normal(model.params.ravel("F"), model.cov_params(), 40_000)
    belief = ba.gaussian(model, DESIGN, THREE, plug_in=True)
    ours = [belief.probability(DESIGN[:30], target=c) for c in range(3)]
    np.testing.assert_allclose(
        ours, class_shares(np.pad(draws.reshape(-1, 2, 4), [(0, 0), (1, 0), (0, 0)])), atol=0.02
    )


def test_multinomial_ridge():
    model = logistic(alpha=20).fit(X, THREE)
    beta = np.column_stack([model.intercept_, model.coef_])
    chances = softmax(DESIGN @ beta.T, axis=1)
    information = sum(
        np.kron(np.diag(c) - np.outer(c, c), np.outer(x, x)) for c, x in zip(chances, DESIGN, strict=True)
    )
    inverse = np.linalg.pinv(information + np.diag([0, 20, 20, 20] * 3), rcond=1e-10)
    draws = np.random.default_rng(0).multivariate_normal(
        beta.ravel(), inverse @ information @ inverse, 40_000
    )
    belief = ba.gaussian(model, X, THREE, plug_in=True)
    ours = [belief.probability(X[:30], target=c) for c in range(3)]
    np.testing.assert_allclose(ours, class_shares(draws.reshape(-1, 3, 4)), atol=0.02)


@pytest.mark.parametrize(
    "labels", [np.array(["ham", "spam"]), np.array([False, True]), np.array([-1, 1])], ids=str
)
def test_the_models_own_labels(labels):
    belief = ba.gaussian(logistic().fit(X, labels[Y]), X, pd.Series(labels[Y]))
    expected = ba.gaussian(logistic().fit(X, Y), X, Y)
    np.testing.assert_allclose(ba.solve(belief, X, labels[Y]).distance, ba.solve(expected, X, Y).distance)


FRAME = pd.DataFrame(X, columns=list("abc"))


@pytest.mark.filterwarnings("ignore")  # the libraries' own, about these fits
@pytest.mark.parametrize("column", [Y * 1.0, 2 * X[:, 0]], ids=["separating", "collinear"])
def test_a_column_without_a_finite_variance_is_named(column):
    frame = FRAME.assign(culprit=column)
    for model, table in [
        (lm.LogisticRegression(alpha=0).fit(frame, Y), frame),
        (sm.GLM(Y, frame, sm.families.Binomial()).fit(), frame),
    ]:
        with pytest.raises(ValueError, match=r"culprit.*penalty"):
            ba.gaussian(model, table, Y)


GOOD = logistic().fit(FRAME, Y)
REFUSALS = {
    "unfitted": ((logistic(), X, Y), {}, NotFittedError, "not fitted"),
    "unfitted statsmodels": ((sm.Logit(Y, DESIGN), DESIGN, Y), {}, ValueError, "not fitted"),
    "no model": (("model", X, Y), {}, TypeError, "fitted scikit-learn or statsmodels"),
    "kernel": ((SVC().fit(X, Y), X, Y), {}, TypeError, "ba.bootstrap"),
    "lasso": ((lm.Lasso(0.1).fit(X, RESPONSE), X, RESPONSE), {"threshold": 0}, TypeError, "ba.posterior"),
    "Poisson": (
        (sm.GLM(COUNTS, DESIGN, sm.families.Poisson()).fit(), DESIGN, COUNTS),
        {},
        TypeError,
        "Poisson",
    ),
    "offset": ((sm.Logit(Y, DESIGN, offset=FRACTIONS).fit(disp=0), DESIGN, Y), {}, TypeError, "offset"),
    "other labels": ((GOOD, FRAME, Y[::-1]), {}, ValueError, "fitted on"),
    "other rows": ((GOOD, 3 * FRAME, Y), {}, ValueError, "fitted on"),
    "other rows, statsmodels": ((BINARY["Logit"](), DESIGN[::-1], Y), {}, ValueError, "not the data"),
    "other labels, statsmodels": ((BINARY["Logit"](), DESIGN, Y[::-1]), {}, ValueError, "not the response"),
    "too few columns": ((GOOD, X[:, :2], Y), {}, ValueError, "2 columns"),
    "unknown label": ((GOOD, FRAME, 2 * Y), {}, ValueError, "unknown label 2"),
    "one class": ((GOOD, FRAME, 0 * Y), {}, ValueError, "no row of the class 1"),
    "missing cell": ((GOOD, FRAME.mask(FRAME.eq(X[7, 1])), Y), {}, ValueError, "column 'b', row 7"),
    "negative weight": ((GOOD, FRAME, Y), {"sample_weight": -FRACTIONS}, ValueError, "not negative"),
    "threshold": ((GOOD, FRAME, Y), {"threshold": 2}, ValueError, "between 0 and 1"),
    "no threshold": ((lm.Ridge().fit(X, RESPONSE), X, RESPONSE), {}, ValueError, "Pass threshold"),
    "threshold of three classes": (
        (logistic().fit(X, THREE), X, THREE),
        {"threshold": 0.3},
        ValueError,
        "two classes",
    ),
    "tiny defender": ((GOOD, FRAME, Y), {"n_defender": 0}, ValueError, "n_defender"),
}


@pytest.mark.parametrize(("arguments", "options", "error", "message"), REFUSALS.values(), ids=REFUSALS)
def test_refusals_name_their_cause(arguments, options, error, message):
    with pytest.raises(error, match=message):
        ba.gaussian(*arguments, **options)
