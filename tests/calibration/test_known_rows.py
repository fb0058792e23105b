"""A defender that shares our rows, or has other groups, against theory and against real retraining."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, SplineTransformer
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import bayes_alpha as ba
from bayes_alpha.evaluation.sampling import Sampling
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.halves import defenders_of, splits
from bayes_alpha.inference.refit.resampler import Resampler
from tests import synthetic

QUIET = {"progressbar": False}
BOOSTER = XGBClassifier(n_estimators=25, max_depth=3, n_jobs=1)
X, y = synthetic.logistic(600, 4)
SITES = np.arange(600) % 10


def sites(count, size, p=4, effect=0.3, seed=0):
    """Each site has an intercept and slopes of its own."""
    rng = np.random.default_rng(seed)
    rows, site = rng.normal(size=(count * size, p)), np.repeat(np.arange(count), size)
    own = np.r_[0, np.full(p, 2 / np.sqrt(p))] + effect * rng.normal(size=(count, 1 + p))
    return rows, rng.binomial(1, expit(own[site, 0] + np.vecdot(rows, own[site, 1:]))), site


def spread(belief, rows):
    return np.sqrt(belief.covariance.variance(rows)).mean()


@pytest.mark.parametrize(("overlap", "ratio"), [(1, 1.2), (0.8, 1), (0.5, 0.5), (0.3, 3)])
def test_the_error_against_least_squares_with_shared_rows_has_the_stated_variance(overlap, ratio):
    rng, errors, stated, point = np.random.default_rng(0), [], [], np.array([[1.0, -1]])
    for repeat in range(400):
        rows = rng.normal(size=(1600, 2)) * [1, 3]
        response = rows @ [3, 2] + rng.normal(size=1600)
        theirs = np.r_[: round(400 * overlap), 400 : 400 + round(400 * (ratio - overlap))]
        ours, other = (
            np.linalg.lstsq(sm.add_constant(rows[at]), response[at])[0] for at in (slice(400), theirs)
        )
        errors.append((other - ours) @ np.r_[1, point[0]])
        if repeat < 10:
            fitted = LinearRegression().fit(rows[:400], response[:400])
            options = {"threshold": 0, "overlap": overlap, "n_defender": 400 * ratio}
            stated.append(spread(ba.gaussian(fitted, rows[:400], response[:400], **options), point))
    assert np.mean(stated) == pytest.approx(np.std(errors), rel=0.12)


def test_a_defender_with_just_our_rows_is_our_model():
    model = LogisticRegression(tol=1e-10).fit(X, y)
    exact = np.abs(model.decision_function(X[:20])) / np.linalg.norm(model.coef_)
    for belief in ba.gaussian(model, X, y, overlap=1), ba.bootstrap(model, X, y, overlap=1, groups=SITES):
        np.testing.assert_allclose(ba.solve(belief, X[:20]).distance[:, 0], exact, rtol=0.01, atol=0.01)
    check = ba.backtest(
        LogisticRegression(), X, y, overlap=1, repeats=4, defenders=2, random_state=0, **QUIET
    )
    assert check.achieved.item() > 0.9


def test_many_groups_give_the_cluster_robust_variance():
    rows, labels, site = sites(150, 60, effect=0.6)
    fitted = sm.Logit(labels, sm.add_constant(rows)).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": site}
    )
    near = rows[np.abs(fitted.fittedvalues) < 0.3]
    robust = np.vecdot(sm.add_constant(near) @ fitted.cov_params(), sm.add_constant(near))
    model = LogisticRegression().fit(rows, labels)
    # What a defender of our size adds to one that knows the population is the variance of one fit.
    for groups, low, high in (site, 0.85, 1.15), (None, 0.4, 0.65):
        same, huge = (ba.gaussian(model, rows, labels, groups=groups, n_defender=n) for n in (None, np.inf))
        assert (
            low
            < np.sqrt(np.mean((same.covariance.variance(near) - huge.covariance.variance(near)) / robust))
            < high
        )


def test_random_groups_change_little_though_they_are_fewer_than_the_columns():
    rows, labels = synthetic.logistic(1500, 30)
    model, rng = LogisticRegression().fit(rows, labels), np.random.default_rng(0)
    plain, *grouped = (
        spread(ba.gaussian(model, rows, labels, groups=each), rows)
        for each in (None, *rng.integers(8, size=(4, 1500)))
    )
    assert 0.98 < np.mean(grouped) / plain < 1.1


@pytest.mark.slow
def test_few_groups_keep_the_level_and_no_step_slips_between_them():
    rows, labels, site = sites(200, 300, p=12, effect=0.25)
    sizes = {"n_train": 1500, "n_defender": 290, "n_test": 100, "repeats": 60, "defenders": 10}
    beliefs = {"told": ba.gaussian, "not": lambda model, X, y: ba.gaussian(model, X, y, n_defender=290)}
    check = ba.backtest(
        LogisticRegression(),
        rows,
        labels,
        groups=site,
        belief=beliefs,
        calibrate=False,
        random_state=0,
        **sizes,
        **QUIET,
    ).squeeze("alpha")
    assert 0.88 < check.achieved.sel(belief="told") < 0.96
    assert check.achieved.sel(belief="not") < 0.86


SAMPLER = partial(ba.posterior, draws=300, chains=2, cores=1)
ROUTES = {
    "closed form": (LogisticRegression(), ba.gaussian),
    "batch": (LogisticRegression(), partial(ba.bootstrap, draws=200)),
    "learnt columns": (make_pipeline(MinMaxScaler(), LogisticRegression(alpha=5)), ba.gaussian),
    "halves": (LinearSVC(), partial(ba.bootstrap, draws=60)),
    "trees": (BOOSTER, ba.bootstrap),
    "sampler": (LogisticRegression(), SAMPLER),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The sampler has not converged", "ignore:To achieve alpha")
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("known", ["overlap", "groups", "both"])
def test_every_route_keeps_the_level(route, known):
    (model, make), (rows, labels, site) = ROUTES[route], sites(60, 150, effect=0.3 * (known != "overlap"))
    options = {
        "overlap": {"overlap": 0.8},
        "groups": {"groups": site, "n_defender": 290},
        "both": {"overlap": 1.0, "groups": site, "n_defender": 1500},
    }[known]
    sizes = {"n_train": 1200, "n_test": 60, "repeats": 2, "defenders": 12}
    check = ba.backtest(model, rows, labels, belief=make, random_state=0, **options, **sizes, **QUIET)
    assert 0.8 < check.achieved.item() < 0.985
    assert check.unreachable.item() < 0.1


WIDE = synthetic.factored(120, 150)
SHAPES = {
    "wide": (LogisticRegression(), *WIDE),
    "sparse": (LogisticRegression(), sparse.csr_array(np.maximum(WIDE[0], 0)), WIDE[1]),
    "few rows": (LogisticRegression(), *synthetic.logistic(120, 40)),
    "classes": (LogisticRegression(), *synthetic.classes(300, 3, 3)),
    "curves": (make_pipeline(SplineTransformer(3, 2), LogisticRegression()), X[:300, :2], y[:300]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shared_rows_make_a_belief_surer_and_unlike_groups_less_sure(shape):
    model, rows, labels = SHAPES[shape]
    model, n = clone(model).fit(rows, labels), len(labels)
    unlike = np.argsort(np.argsort(labels + np.random.default_rng(0).normal(size=n))) * 6 // n
    shared, stranger, grouped = (
        ba.gaussian(model, rows, labels, **options).probability(rows, target=model.predict(rows)).mean()
        for options in ({"overlap": 0.8}, {}, {"groups": unlike})
    )
    assert shared > stranger > grouped


def test_the_replay_shares_rows_and_keeps_groups_apart():
    data, rng = DefenderData.of(np.ones(600), 660, 0.9, SITES), np.random.default_rng(0)
    for split in splits(y, 3, rng, data.groups):
        assert not set(SITES[split.first]) & set(SITES[split.second])
        for (ours, others), sets in zip(
            (split.halves, split.halves[::-1]), defenders_of(data, split, y, rng), strict=True
        ):
            assert len(sets) == 5
            for rows in sets:
                assert np.isin(rows, ours).sum() == round(0.9 * len(ours))
                assert np.isin(rows, others).sum() == pytest.approx(0.2 * len(ours), abs=1)


def test_a_backtest_holds_out_whole_groups():
    data, rng = DefenderData(1.2, 1.0, SITES), np.random.default_rng(0)
    sampling = Sampling(Resampler.of(LogisticRegression(), X, y, None), 310, data)
    for _ in range(5):
        theirs = next(sampling.defenders(ours := sampling.surrogate(rng), rng))
        assert (len(set(ours)), len(set(theirs))) == (310, 372)
        assert set(ours) < set(theirs)
        assert not set(SITES[ours]) & set(SITES[np.setdiff1d(theirs, ours)])


def test_groups_may_be_any_labels_and_the_belief_can_be_saved(tmp_path):
    model = LogisticRegression().fit(X, y)
    first, *others = (
        ba.gaussian(model, X, y, groups=each, overlap=0.5)
        for each in (SITES, [f"site {s}" for s in SITES], pd.Series(pd.to_datetime(SITES, unit="D")))
    )
    first.to_netcdf(tmp_path / "belief.nc")
    for other in [others[0], ba.load_belief(tmp_path / "belief.nc")]:
        assert ba.solve(other, X[:5]).identical(ba.solve(first, X[:5]))
    np.testing.assert_array_equal(others[1].cov, first.cov)


@pytest.mark.parametrize("make", [ba.gaussian, ba.posterior, ba.bootstrap, ba.backtest])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overlap": 80}, "from 0 to 1"),
        ({"overlap": 1, "n_defender": 100}, "Count the shared rows in n_defender"),
        ({"groups": SITES % 4}, "has 4 distinct labels"),
        ({"groups": "year"}, "one label a row"),
        ({"groups": np.r_[SITES[:7], np.nan, SITES[8:]]}, "missing at position 7"),
    ],
)
def test_a_description_that_cannot_hold_is_refused(make, options, message):
    with pytest.raises(ValueError, match=message):
        make(LogisticRegression().fit(X, y), X, y, **options)


def test_groups_that_one_dominates_are_too_few():
    with pytest.raises(ValueError, match=r"worth only 1\.4 equal ones"):
        ba.gaussian(LogisticRegression().fit(X, y), X, y, groups=np.repeat(np.arange(11), [500] + [10] * 10))


@pytest.mark.parametrize("sizes", [[100] * 6, [75] * 8, [200, 120, 80, 50, 40, 30, 20, 20, 10, 10, 10, 5, 5]])
def test_a_backtests_own_sizes_suit_the_groups(sizes):
    groups, options = np.repeat(np.arange(len(sizes)), sizes), {"repeats": 2, "defenders": 2, "n_test": 30}
    check = ba.backtest(
        LogisticRegression(), X, y, groups=groups, calibrate=False, random_state=0, **options, **QUIET
    )
    assert check.achieved.item() > 0.7


def test_a_backtest_needs_groups_to_hold_out_and_the_papers_formula_takes_none():
    with pytest.raises(ValueError, match="Lower n_train or n_defender"):
        ba.backtest(LogisticRegression(), X, y, groups=SITES, n_train=400, n_defender=400)
    with pytest.raises(ValueError, match="Leave plug_in out"):
        ba.gaussian(LogisticRegression().fit(X, y), X, y, plug_in=True, overlap=0.5)
