"""Rules on the form of an answer, a required model, and options, against a list of all allowed points."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import bayes_alpha as ba
from bayes_alpha.solvers.judging import final_judge
from bayes_alpha.tables.common import reencoded
from bayes_alpha.tables.labels import Goal
from tests.solvers.recourse import KINDS, ROWS, X, belief, choices, every_point, model, random_rules, y

ASKED = {"target": "yes", "scale": "std", "calibrate": False, "progressbar": False}
NORMS = [1, 2, np.inf]


def succeeds(kind, points):
    """As the final check has it: for draws, under those held out too."""
    own = belief(kind)
    goal = Goal(np.ones(len(points), int), targeted=True)
    return final_judge(own, is_fitted=True).probability(reencoded(own.schema, points), goal) >= 0.9 - 1e-12


def assert_allowed(result, rows, rules, norm):
    """By what `changes` lists, which must be all that differs."""
    listed = ba.changes(result)
    for option in range(result.sizes.get("option", 1)):
        distances = result.distance.values.reshape(len(rows), -1)[:, option]
        for label, point in ba.to_frame(result, option=option).iterrows():
            row, own = rows.loc[label], listed[(listed.row == label) & (listed.option == option)]
            assert set(own.feature) == set(row.index[row != point])
            assert len(own) <= rules["max_changes"]
            for name, old, new, cost in own[["feature", "old", "new", "cost"]].to_numpy():
                assert (old, new) == (row[name], point[name])
                assert any(
                    new == pytest.approx(v) and cost == pytest.approx(c) for v, c in choices(row, rules)[name]
                )
            assert np.linalg.norm(np.r_[own.cost, 0], norm) == pytest.approx(
                distances[rows.index.get_loc(label)]
            )


@pytest.mark.parametrize("kind", KINDS)
def test_answers_keep_every_rule_and_are_as_near_as_any_allowed_point(kind):
    ratios = []
    for seed in range(6):
        rules, norm, rows = random_rules(seed), NORMS[seed % 3], ROWS[5 * seed : 5 * seed + 5]
        result = ba.solve(belief(kind), rows, constraints=ba.Constraints(**rules), norm=norm, **ASKED)
        assert_allowed(result, rows, rules, norm)
        for (_, row), found in zip(rows.iterrows(), result.distance.values[:, 0], strict=True):
            points, distances, _ = every_point(row, rules, norm)
            least = distances[succeeds(kind, points)].min(initial=np.inf)
            assert np.isinf(least) == np.isinf(found)
            ratios += [found / least] if found and np.isfinite(least) else []
    assert len(ratios) > 10
    assert np.median(ratios) < 1.01
    assert 1 - 1e-9 < min(ratios) <= max(ratios) < (1.5 if kind == "black box" else 1.15)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("most", [1, 2, 3])
def test_a_limit_on_changes_alone_gives_the_best_of_all_subsets(norm, most):
    rng = np.random.default_rng(most)
    factor, rows = 0.12 * rng.normal(size=(8, 8)), rng.normal(size=(25, 7))
    own = ba.GaussianBelief(rng.normal(size=8), factor @ factor.T)
    found = ba.solve(own, rows, norm=norm, constraints=ba.Constraints(max_changes=most, bounds=(-3, 3)))
    each = [
        ba.solve(
            own, rows, norm=norm, constraints=ba.Constraints(frozen=list(frozen), bounds=(-3, 3))
        ).distance
        for frozen in itertools.combinations(range(7), 7 - most)
    ]
    least, ours = np.min(each, axis=0), found.distance.values
    assert ((found.x_adv[:, 0] != rows).sum("feature") <= most)[np.isfinite(ours[:, 0])].all()
    np.testing.assert_array_equal(np.isinf(ours), np.isinf(least))
    moved = np.isfinite(least) & (least > 0)
    ratios = ours[moved] / least[moved]
    assert np.median(ratios) < 1.01
    assert ratios.max() < 1.15


@pytest.mark.parametrize("kind", ["gaussian", "trees", "splines"])
def test_each_option_is_the_cheapest_that_is_no_padded_copy(kind):
    rules, rows, ratios = random_rules(0) | {"max_changes": 2}, ROWS[:8], []
    result = ba.solve(belief(kind), rows, constraints=ba.Constraints(**rules), options=4, **ASKED)
    assert_allowed(result, rows, rules, 2)
    for (label, row), found in zip(rows.iterrows(), result.distance.values[:, 0], strict=True):
        points, distances, changed = every_point(row, rules, 2)
        distances[~succeeds(kind, points)] = np.inf
        for option, distance in enumerate(found):
            assert np.isinf(distance) == np.isinf(distances.min())
            if np.isfinite(distance):
                point = ba.to_frame(result, option=option).loc[label]
                own = set(row.index[row != point])
                ratios.append((distance + 1e-9) / (distances.min() + 1e-9))
                distances[[own <= each for each in changed]] = np.inf
                for name in own:
                    assert not succeeds(
                        kind, pd.DataFrame([point.to_dict() | {name: row[name]}]).astype(X.dtypes)
                    )
    assert 1 - 1e-9 < min(ratios) <= max(ratios) < 1.15


@pytest.mark.parametrize("norm", NORMS)
def test_options_need_no_rule_and_a_higher_level_is_never_nearer(norm):
    result = ba.solve(belief("gaussian"), ROWS[:6], alpha=[0.95, 0.8], options=3, norm=norm, **ASKED)
    plain = ba.solve(belief("gaussian"), ROWS[:6], alpha=[0.95, 0.8], norm=norm, **ASKED)
    assert result.distance.dims == ("row", "alpha", "option")
    assert (result.distance[..., 0] <= plain.distance + 1e-12).all()
    assert (np.diff(result.distance.clip(max=1e9)) >= 0).all()
    assert (result.distance[:, 0, 0] >= result.distance[:, 1, 0]).all()
    assert (belief("gaussian").probability(result.x_adv, target="yes").fillna(1) >= result.alpha - 1e-9).all()
    for _, own in ba.changes(result, 0.95).groupby("row"):
        sets = own.groupby("option").feature.agg(set).tolist()
        assert not any(one <= other for i, one in enumerate(sets) for other in sets[i + 1 :])
        np.testing.assert_allclose(own.groupby("option").share.sum(), 1)


@pytest.mark.parametrize("kind", ["gaussian", "trees"])
@pytest.mark.parametrize(
    "last",
    [LogisticRegression(class_weight={"no": 9}), DecisionTreeClassifier(max_depth=3), KNeighborsClassifier()],
)
def test_a_required_model_decides_as_wanted_too(kind, last):
    today, rules, rows = model(StandardScaler(), last), random_rules(2) | {"max_changes": 2}, ROWS[:12]
    free, result = (
        ba.solve(belief(kind), rows, constraints=ba.Constraints(**rules), require=each, **ASKED)
        for each in (None, today)
    )
    assert (today.predict(ba.to_frame(free)) == "no").any()
    assert (today.predict(ba.to_frame(result)) == "yes").all()
    assert_allowed(result, rows, rules, 2)
    np.testing.assert_allclose(
        belief(kind).probability(ba.to_frame(result), target="yes"),
        result.probability.values[np.isfinite(result.distance)],
    )
    for (_, row), found in zip(rows.iterrows(), result.distance.values[:, 0], strict=True):
        points, distances, _ = every_point(row, rules, 2)
        least = distances[succeeds(kind, points) & (today.predict(points) == "yes")].min(initial=np.inf)
        assert least - 1e-9 <= found <= 1.25 * least


@pytest.mark.parametrize("direction", ["optimal", "projection"])
def test_without_a_goal_it_is_the_required_models_decision_that_changes(direction):
    today = model(StandardScaler(), LogisticRegression(class_weight={"no": 20}))
    points = ba.to_frame(
        ba.solve(belief("gaussian"), X[:40], scale="std", require=today, direction=direction)
    )
    assert len(points) > 30
    assert (today.predict(points) != today.predict(X.loc[points.index])).all()


def test_a_missing_category_is_no_destination_and_dummies_go_by_their_names():
    table = pd.get_dummies(X[["debt", "job"]])
    own = ba.gaussian(LogisticRegression().fit(table, y), table, y)
    for categories, expected in (None, {"pilot"}), ({"job": ["?"]}, {"?"}), ({"job": "job_pilot"}, {"pilot"}):
        rules = ba.Constraints(switch_cost=0.1, categories=categories)
        listed = ba.changes(ba.solve(own, table[table.job_cook][:9], constraints=rules, **ASKED))
        assert set(listed[listed.feature == "job"].new) == expected
        assert set(listed[listed.feature == "job"].old) == {"cook"}
    assert "?" not in set(
        ba.changes(
            ba.solve(belief("gaussian"), ROWS, constraints=ba.Constraints(switch_cost=0.1), **ASKED)
        ).new
    )


def test_bounds_that_follow_the_row_or_the_data_suit_the_exact_methods_too():
    rows = ROWS[:9].assign(debt=X.debt.max() + 5)
    rules = ba.Constraints(bounds="data", change={"age": (1, 3), "rate": (0, 0)})
    result = ba.solve(belief("gaussian"), rows, constraints=rules, **ASKED)
    points = ba.to_frame(result)
    assert (result.method, len(points)) == ("branch and bound", 9)
    assert (points.age - rows.age).between(1, 3).all()
    assert points.rate.equals(rows.rate)
    assert points.income.le(np.maximum(X.income.max(), rows.income)).all()
    assert points.debt.between(X.debt.min(), rows.debt).all()


def test_a_change_that_a_bound_forces_counts():
    own, rules = ba.GaussianBelief([-3, 0, 1, 1], 1e-4 * np.eye(4)), {"bounds": {0: (1, 2)}}
    one, two = (
        ba.solve(own, [[0, 0, 0.0]], target=1, constraints=ba.Constraints(max_changes=k, **rules))
        for k in (1, 2)
    )
    assert one.status.item() == "unreachable"
    assert sorted(two.x_adv.values.ravel().round(1)) == [0, 1, 3]


@pytest.mark.parametrize("kind", ["gaussian", "trees", "black box"])
def test_a_forced_change_counts_in_every_option(kind):
    rules = ba.Constraints(max_changes=2, bounds={"income": (X.income.median(), None)}, switch_cost=1)
    result = ba.solve(belief(kind), ROWS[:8], constraints=rules, options=3, **ASKED)
    assert ba.changes(result).groupby(["row", "option"]).size().max() == 2
    assert not (result.x_adv.sel(feature="income") < X.income.median()).any()


def test_the_grid_search_proves_nothing():
    result = ba.solve(belief("black box"), ROWS[:8], constraints=ba.Constraints(max_changes=2), **ASKED)
    assert (result.status == "solved").any()
    assert not result.proven.values[result.status == "solved"].any()


@pytest.mark.parametrize(
    ("label", "is_missing"),
    [
        (each, True)
        for each in (
            " ?",
            "N/A",
            "__missing__",
            "Don't know",
            "UNK",
            "\\N",
            "unknown_or_none",
            "Not specified",
            "",
        )
    ]
    + [(each, False) for each in ("None", "+", "Nancy", "A", "N", "other")],
)
def test_what_means_missing(label, is_missing):
    table = pd.DataFrame({"kind": np.where(y == "yes", label, "plain"), "debt": X.debt})
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    own = ba.from_models(make_pipeline(columns, LogisticRegression()).fit(table, y), X=table)
    rules = ba.Constraints(frozen=["debt"], switch_cost=1)
    result = ba.solve(own, table[y == "no"][:1], constraints=rules, **ASKED)
    assert (result.status.item() == "unreachable") == is_missing


def test_a_result_with_options_can_be_saved_drawn_and_made_lazily(tmp_path):
    settings = ASKED | {"constraints": ba.Constraints(**random_rules(0)), "options": 3}
    result = ba.solve(belief("gaussian"), ROWS[:6], **settings)
    result.to_netcdf(tmp_path / "result.nc")
    lazy = ba.solve(belief("gaussian"), dd.from_pandas(ROWS[:6], 2), **settings).compute()
    for other in xr.load_dataset(tmp_path / "result.nc"), lazy:
        pd.testing.assert_frame_equal(ba.changes(other), ba.changes(result))
    row = ba.changes(result).query("feature == 'grade'").row.iloc[0]
    ax = ba.plots.options(result, row, ax=Figure().subplots())
    assert sorted(bar.get_width() for bar in ax.patches) == sorted(
        ba.changes(result).query("row == @row").cost
    )


def test_sparse_rows_have_changes_too():
    own, rows = ba.GaussianBelief([-3, 1, 0.5, 0], 1e-4 * np.eye(4)), sparse.csr_array([[0, 1.0, 0]])
    result = ba.solve(own, rows, constraints=ba.Constraints(max_changes=1, step=1), options=3)
    assert ba.changes(result)[["option", "feature", "old", "new"]].to_numpy().tolist() == [
        [0, 0, 0, 3],
        [1, 1, 1, 7],
    ]


@pytest.mark.slow
def test_the_replay_and_a_backtest_take_the_rules():
    """Among features of equal worth, those that look best owe most to chance."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(8000, 15))
    labels = 1 * (0.4 * rows.sum(axis=1) + rng.logistic(size=8000) > 0)
    settings = {"constraints": ba.Constraints(max_changes=2, step=0.1), "options": 2, "random_state": 0}
    settings |= {"n_train": 1000, "n_test": 20, "repeats": 2}
    plain, replayed = (
        ba.backtest(LogisticRegression(), rows, labels, calibrate=each, **settings) for each in (False, True)
    )
    assert replayed.achieved.dims == ("alpha", "option")
    assert (replayed.achieved > plain.achieved + 0.05).all()


def test_a_table_in_which_nothing_may_move_is_pointed_out():
    words = pd.get_dummies(X[["job", "grade"]])
    with pytest.warns(UserWarning, match="Every column is a category, and no category has a price"):
        ba.solve(ba.gaussian(LogisticRegression().fit(words, y), words, y), words[:9])
    with pytest.warns(UserWarning, match="left no room"):
        ba.solve(belief("gaussian"), ROWS[:3], constraints=ba.Constraints(change=(-1, 1), step=2), **ASKED)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"integer": {"income": 100}}, r"integer=\['income'\].*step="),
        ({"frozen": {"age": True}}, r"frozen=\['age'\]"),
        ({"step": ["income"]}, "step={'amount': 100}"),
        ({"step": {"age": 0.5}}, "'age' is a whole number"),
        ({"step": {"job": 1}}, "'job' is categorical"),
        ({"change": {"age": 5}}, r"change={'age': \(0, 5\)}"),
        ({"change": {"age": (5, 0)}}, "hold no value"),
        ({"bounds": "train"}, "or 'data'"),
        ({"max_changes": 0}, "whole number of 1 or more"),
        ({"max_changes": 2.5}, "whole number of 1 or more"),
        ({"categories": ["job"]}, "{'job': "),
        ({"categories": {"job": ["nurse"]}}, "Give it a switch_cost"),
        ({"categories": {"job": ["poet"]}, "switch_cost": 1}, "'poet', which no training row has"),
        ({"categories": {"age": [30]}}, "which is numeric"),
        ({"increasing": ["job"]}, "ordered=True"),
    ],
)
def test_a_malformed_rule_is_shown_its_form(rules, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ba.solve(belief("gaussian"), ROWS[:1], constraints=ba.Constraints(**rules))


def test_what_a_belief_or_a_direction_cannot_give_is_refused():
    own = ba.GaussianBelief([0, 1], np.eye(2))
    for settings, message in [
        ({"constraints": ba.Constraints(bounds="data")}, "range of a training table"),
        ({"constraints": ba.Constraints(max_changes=1), "direction": "projection"}, "Leave direction out"),
        ({"options": 2, "direction": "projection"}, "one answer"),
        ({"require": LogisticRegression()}, "require must be one fitted model"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            ba.solve(own, [[1.0]], **settings)
