"""The promise, on defenders that are retrained."""

from functools import partial

import numpy as np
import pytest
import xarray as xr
from scipy.special import ndtr, ndtri
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.svm import LinearSVC

import bayes_alpha as ba
from benchmarks import tables
from tests import synthetic

QUICK = {"n_test": 100, "repeats": 40, "defenders": 100, "random_state": 0, "progressbar": False}
CLASSES = synthetic.classes(5000, 6, 4)
PAPER = partial(ba.gaussian, plug_in=True)


def test_with_many_rows_the_paper_achieves_what_theory_says_and_we_achieve_alpha(tmp_path):
    X, y = synthetic.logistic(20_000, 3)
    beliefs = {"ours": ba.gaussian, "paper": PAPER}
    result = ba.backtest(
        LogisticRegression(),
        X,
        y,
        belief=beliefs,
        alpha=[0.75, 0.9],
        n_train=4000,
        **QUICK | {"repeats": 120},
    )
    expected = [result.alpha, ndtr(ndtri(result.alpha) / np.sqrt(2))]
    assert (abs(result.achieved - np.array(expected)) < 3 * result.standard_error).all()
    assert (result.standard_error < 0.03).all()
    np.testing.assert_allclose(result.solved + result.already + result.unreachable, 1)
    result.to_netcdf(tmp_path / "backtest.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "backtest.nc"), result)


@pytest.mark.parametrize("name", tables.PACKAGED)
def test_the_promise_holds_on_real_tables_where_the_paper_falls_far_short(name):
    X, y, n_train = tables.load(name)
    beliefs = {"ours": ba.gaussian, "paper": PAPER}
    result = ba.backtest(LogisticRegression(), X, y, belief=beliefs, n_train=n_train, **QUICK)
    ours, paper = result.achieved.values[:, 0]
    assert abs(ours - 0.9) < 0.03 + 2 * result.standard_error[0]
    assert paper < 0.8
    assert result.unreachable.max() < 0.01


@pytest.mark.parametrize(
    ("estimator", "table", "options"),
    [
        (LogisticRegression(), synthetic.logistic(5000, 30), {"n_defender": 150}),
        (LogisticRegression(), synthetic.logistic(5000, 30), {"n_defender": 2400}),
        (LogisticRegression(alpha=100, class_weight="balanced"), synthetic.logistic(5000, 20), {"norm": 1}),
        (LogisticRegression(), synthetic.logistic(5000, 20), {"threshold": 0.7, "norm": np.inf}),
        (
            LogisticRegression(alpha=30),
            synthetic.logistic(5000, 200, strength=4),
            {"n_train": 150, "repeats": 20},
        ),
        (LogisticRegression(), synthetic.factored(5000, 100), {"n_train": 250, "repeats": 20}),
        (SGDClassifier(loss="log_loss", alpha=1e-3), synthetic.logistic(5000, 20), {"defenders": 50}),
        (Ridge(10), synthetic.regression(5000, 20), {"threshold": 55}),
        (LogisticRegression(), CLASSES, {"repeats": 15, "n_test": 30}),
        (LogisticRegression(), CLASSES, {"repeats": 15, "n_test": 30, "target": 2}),
        (LogisticRegression(), synthetic.logistic(5000, 20), {"belief": ba.bootstrap, "repeats": 20}),
    ],
)
@pytest.mark.slow
def test_the_promise_holds_for_other_specifications(estimator, table, options):
    result = ba.backtest(estimator, *table, **QUICK | {"n_train": 600} | options)
    assert abs(result.achieved.item() - 0.9) < 0.06
    # With few rows for the features, about one sample in twenty cannot support the level.
    assert result.unreachable.item() < (0.1 if "n_train" in options else 0.02)


def test_the_rate_is_what_a_loop_by_hand_counts():
    """A belief that ignores its data has one set of points, so only the defenders are retrained."""
    X, y = synthetic.logistic(3000, 3)
    whole = LogisticRegression().fit(X, y)
    fixed = ba.GaussianBelief(np.r_[whole.intercept_, whole.coef_[0]], 0.005 * np.eye(4))
    options = QUICK | {"repeats": 5, "defenders": 300, "n_test": 300}
    result = ba.backtest(LogisticRegression(), X, y, belief=lambda *_: fixed, n_train=300, **options)
    right = whole.predict(X) == y
    points = ba.solve(fixed, X[right], y[right]).x_adv.values[:, 0]
    resamples = np.random.default_rng(1).integers(3000, size=(300, 300))
    flips = np.mean(
        [LogisticRegression().fit(X[rows], y[rows]).predict(points) != y[right] for rows in resamples]
    )
    assert abs(result.achieved.item() - flips) < 3 * np.sqrt(2) * result.standard_error.item()


def test_a_weighted_set_of_defenders_and_a_direction_for_each_row():
    X, y = synthetic.logistic(600, 3)
    defenders = {"ridge": (LogisticRegression(), 3), "svm": (LinearSVC(), 1, {"C": [0.1, 1]})}
    direction = np.tile(LogisticRegression().fit(X, y).coef_, (600, 1))
    labels = np.array(["no", "yes"])[y]
    options = QUICK | {"repeats": 4, "defenders": 20, "defender": defenders, "direction": direction}
    result = ba.backtest(LogisticRegression(), X, labels, **options)
    assert result.achieved.item() == pytest.approx([0.75, 0.25] @ result.defender_achieved.values[:, 0])
    assert result["class"].values.tolist() == ["no", "yes"]
    xr.testing.assert_identical(ba.backtest(LogisticRegression(), X, labels, **options), result)


def test_a_function_with_keywords_is_told_of_the_defender():
    options = QUICK | {"repeats": 3, "defenders": 10, "n_defender": 100, "threshold": 0.7}
    beliefs = {"direct": ba.gaussian, "wrapped": lambda *data, **told: ba.gaussian(*data, **told)}
    result = ba.backtest(LogisticRegression(), *synthetic.logistic(600, 3), belief=beliefs, **options)
    np.testing.assert_array_equal(*result.achieved)


@pytest.mark.parametrize("bad", [{"n_test": 600}, {"repeats": 0}, {"n_defender": np.inf}, {"alpha": 90}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ba.backtest(LogisticRegression(), *synthetic.logistic(600, 3), **QUICK | bad)


def test_a_separated_resample_is_counted_and_the_others_are_kept():
    X, y = synthetic.logistic(400, 3, strength=5)
    options = {"n_train": 25, "repeats": 20, "defenders": 10, "random_state": 0, "progressbar": False}
    with pytest.warns(RuntimeWarning, match=r"of 20 resamples.*separated"):
        result = ba.backtest(LogisticRegression(alpha=0), X, y, **options)
    assert 0 < result.failed < 20
    assert (result.solved + result.already + result.unreachable).item() == pytest.approx(1)
