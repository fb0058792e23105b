"""Each correction of the belief, on a case that goes wrong without it. Defenders are really retrained."""

from functools import partial

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectFdr, SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, TargetEncoder, scale

import bayes_alpha as ba
from bayes_alpha.inference.asymptotic import halved
from bayes_alpha.inference.asymptotic.dense import noisy_fit
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.inference.asymptotic.stabilised import stabilised_fit
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.models.reading import read_surrogate
from benchmarks import tables
from tests import synthetic

QUICK = {
    "n_test": 60,
    "repeats": 30,
    "defenders": 40,
    "random_state": 0,
    "progressbar": False,
    "calibrate": False,
}


def logistic(ridge=1.0):
    return LogisticRegression(alpha=ridge, solver="newton-cholesky")


def wrong_labels():
    """A twentieth of the rows lie far out, with labels that the model does not expect there."""
    X, y = synthetic.logistic(6000, 10, strength=4)
    X[::20], y[::20] = 5 * X[::20], np.random.default_rng(0).integers(2, size=300)
    return X, y, 600


def breast_cancer():
    X, y = load_breast_cancer(return_X_y=True)
    return scale(X), y, 300


def few_large():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 50))
    return X, rng.binomial(1, expit(X[:, :2] @ [2, -1])), 500


def words():
    rng = np.random.default_rng(0)
    y, rates = rng.integers(2, size=4000), 2 / np.arange(1, 301) * np.exp(rng.normal(size=(2, 300)))
    return sparse.csr_array(rng.poisson(rates[y]).astype(float)), y, 200


def far_from_zero():
    X, y = synthetic.logistic(4000, 40, strength=4)
    return X + 30, y, 150


def flat():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 12))
    return X, rng.binomial(1, expit(X @ np.full(12, 0.6))), 600


def digits():
    X, y = load_digits(return_X_y=True)
    return PCA(6, svd_solver="full").fit_transform(X[y < 5] / 16), y[y < 5], 300


def behind(*steps):
    return {"model": make_pipeline(*steps, logistic()), "repeats": 8, "scale": "std"}


# The table, the settings, and the least and greatest rate for 0.90. Without the correction it lies outside.
CASES = {
    "the noise that the model expects": (partial(tables.load, "Email"), {}, 0.87, 0.95),
    "the residuals of rows left out": (wrong_labels, {}, 0.82, 0.95),
    "one rival class": (digits, {"repeats": 4, "n_test": 20, "defenders": 20}, 0.84, 0.94),
    "a prior with heavy tails": (few_large, {"norm": 1}, 0.87, 0.94),
    "a stronger prior than predicts best": (partial(tables.load, "Lending Club"), {"norm": 1}, 0.87, 0.93),
    "half of the noise in the emphasis": (partial(tables.load, "Synthetic 50"), {}, 0.87, 0.95),
    "a truthful step": (partial(tables.load, "TV16"), {}, 0.87, 0.94),
    "the error of that": (partial(tables.load, "Churn"), {"n_defender": 6000, "repeats": 60}, 0.88, 0.95),
    "a correction that does not lengthen": (breast_cancer, {"model": logistic(0.01)}, 0.8, 0.97),
    "a stochastic solver": (
        lambda: (*synthetic.logistic(5000, 10), 600),
        {"model": SGDClassifier("log_loss"), "repeats": 15},
        0.85,
        0.97,
    ),
    "the shrinkage's own error": (partial(tables.forty_features, 100), {}, 0.89, 0.95),
    "rare columns": (words, {"model": LogisticRegression(), "repeats": 15}, 0.745, 0.95),
    "columns far from zero": (far_from_zero, {"repeats": 15}, 0.87, 0.96),
    "components": (flat, behind(PCA(6)), 0.79, 0.97),
    "a selection": (flat, behind(SelectKBest(k=6)), 0.8, 0.97),
    "survey weights": (
        lambda: (*synthetic.logistic(5000, 3), 500),
        {"sample_weight": tables.survey_weights(5000)},
        0.85,
        0.95,
    ),
}


def backtest(case):
    make, options, *_ = CASES[case]
    (X, y, n_train), options = make(), QUICK | {"model": logistic()} | options
    return ba.backtest(options.pop("model"), X, y, n_train=n_train, **options)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_the_belief_alone_comes_near_the_level(case):
    result, (least, most) = backtest(case), CASES[case][2:]
    assert least < result.achieved.item() < most
    assert result.unreachable.item() < 0.1


def test_the_jackknife_is_corrected_for_many_dimensions():
    """With errors of one size, least squares has the covariance (XᵀX)⁻¹, which the jackknife overstates."""
    ratios = []
    for rng in map(np.random.default_rng, range(10)):
        X, y = rng.normal(size=(150, 50)), rng.normal(size=150)
        sandwich = Sandwich(FitProblem(read_surrogate(LinearRegression().fit(X, y), X, y, threshold=0)))
        ratios.append(np.trace(sandwich.solve(sandwich.noise)) / 51)
    assert 1 < np.mean(ratios) < 1.4


@pytest.mark.parametrize(
    ("step", "table"),
    [
        (TargetEncoder(cv=KFold(5, shuffle=True, random_state=0)), tables.categories()),
        (MinMaxScaler(), (np.exp(synthetic.logistic(8000, 6)[0]), synthetic.logistic(8000, 6)[1], 500)),
        (PCA(6), flat()),
    ],
    ids=["target encoder", "scaler", "components"],
)
@pytest.mark.parametrize(
    "make", [ba.gaussian, partial(ba.bootstrap, draws=60, progressbar=False)], ids=["gaussian", "bootstrap"]
)
def test_learnt_preprocessing_is_in_the_belief_itself(make, step, table):
    """Rows are about as unsure under the belief as defenders disagree on them."""
    (X, y, n), rng = table, np.random.default_rng(0)
    samples = [
        (X.iloc[rows] if hasattr(X, "iloc") else X[rows], y[rows])
        for rows in rng.integers(len(y), size=(16, n))
    ]
    ours, *theirs = (make_pipeline(clone(step), logistic()).fit(*sample) for sample in samples)
    said, chance = (
        np.array([each.predict(X[:500]) for each in theirs]),
        make(ours, *samples[0], random_state=0).probability(X[:500], target=1).values,
    )
    expected, seen = np.mean(np.minimum(chance, 1 - chance)), np.mean(said != (chance > 0.5))
    assert 0.6 < expected / seen < 1.6


def test_weights_on_any_scale_give_one_belief():
    (X, y), weights = synthetic.logistic(300, 4), tables.survey_weights(300)
    chances = [
        ba.gaussian(
            logistic(size).fit(X, y, sample_weight=size * weights), X, y, sample_weight=size * weights
        ).probability(X, y)
        for size in (1e-3, 1, 50)
    ]
    np.testing.assert_allclose(chances[1:], [chances[0]] * 2, atol=1e-3)


def test_confidence_brings_most_training_sets_to_the_level():
    (X, y, n_train), options = tables.load("Wages"), QUICK | {"repeats": 60}
    plain, sure = (
        ba.backtest(logistic(), X, y, n_train=n_train, confidence=c, **options) for c in (None, 0.9)
    )
    assert plain.share_reaching < 0.75 < 0.85 < sure.share_reaching
    assert sure.distance < 1.25 * plain.distance
    assert plain.share_reaching == (plain.surrogate_achieved >= 0.9).mean()
    assert plain.surrogate_achieved.mean().item() == pytest.approx(plain.achieved.item(), abs=0.01)


@pytest.mark.slow
def test_the_replay_mends_a_real_shortfall():
    (X, y, _), options = words(), QUICK | {"repeats": 6, "n_train": 200}
    plain, replayed = (
        ba.backtest(LogisticRegression(), X, y, **options | {"calibrate": c}) for c in (False, True)
    )
    assert plain.achieved + 0.03 < replayed.achieved < 0.95


def test_a_wide_defender_varies_in_directions_that_our_rows_do_not_span():
    X, y = synthetic.logistic(1000, 300, correlation=0)
    ours, *theirs = (LogisticRegression().fit(X[rows], y[rows]) for rows in np.arange(1000).reshape(20, 50))
    outside = linalg.null_space(X[:50])
    claimed = np.trace(outside.T @ ba.gaussian(ours, X[:50], y[:50]).cov[1:, 1:] @ outside)
    real = np.var([each.coef_[0] @ outside for each in theirs], axis=0, ddof=1).sum()
    assert 1.2 < claimed / real < 2.5  # our own error there is as large again


def test_the_closed_form_behind_a_lasso_has_the_lassos_size():
    X, y = synthetic.logistic(300, 10, strength=5)
    model = LogisticRegression(alpha=15, l1_ratio=1, tol=1e-8).fit(X, y)
    problem = FitProblem(read_surrogate(model, X, y))
    np.testing.assert_allclose(
        noisy_fit(Sandwich(stabilised_fit(problem)), 1).estimate[0, 1:], model.coef_[0], atol=1e-6
    )


def test_a_pipeline_that_shuffles_still_gives_one_belief():
    X, y, _ = tables.categories()
    model = make_pipeline(TargetEncoder(), logistic()).fit(X[:200][["a", "b"]], y[:200])
    first, second = (ba.gaussian(model, X[:200][["a", "b"]], y[:200]) for _ in range(2))
    np.testing.assert_array_equal(first.mean, second.mean)


def test_learnt_preprocessing_is_measured_on_all_rows_of_a_long_table(monkeypatch):
    X, y = (each[:600] for each in flat()[:2])
    model = make_pipeline(PCA(6), logistic()).fit(X, y)
    whole = ba.gaussian(model, X, y)
    monkeypatch.setattr(halved, "MOST_ROWS", 100)
    np.testing.assert_allclose(ba.gaussian(model, X, y).mean, whole.mean)


def test_separated_classes_are_solved_on_both_sides_of_five_rows_a_parameter():
    X, y = load_digits(n_class=2, return_X_y=True)
    beliefs = (ba.gaussian(logistic().fit(X[:n], y[:n]), X[:n], y[:n]) for n in (324, 325))
    large, dense = (ba.solve(belief, X[-20:], y[-20:]).distance.median() for belief in beliefs)
    assert 0.8 < dense / large < 1.25


def test_a_selection_that_keeps_nothing_on_some_halves_is_measured_on_the_others():
    X, y = (each[:60] for each in load_diabetes(return_X_y=True))
    model = make_pipeline(SelectFdr(f_regression, alpha=0.01), Ridge()).fit(X, y)
    assert (ba.solve(ba.gaussian(model, X, y, threshold=140), X[:5], alpha=0.6).status == "solved").any()


def test_shares_are_refused_as_counts():
    X, y = synthetic.logistic(200, 3)
    with pytest.raises(ValueError, match="pass them as sample_weight"):
        ba.gaussian(logistic().fit(X, y), X, y, freq_weights=np.full(200, 0.01))
