"""Mixtures, fitted models and black boxes."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.datasets import make_moons
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import bayes_alpha as ba
from tests.solvers import problems
from tests.tables import credit

X = np.random.default_rng(5).normal(size=(12, 3))
DIRECTIONS = ["projection", "optimal"]


class Hidden:
    """A linear model that shows only its decisions."""

    def __init__(self, coefficients):
        self._coefficients, self.classes_, self.n_features_in_ = (
            coefficients,
            np.array([0, 1]),
            len(coefficients) - 1,
        )

    def predict(self, X):
        return (problems.with_ones(X) @ self._coefficients > 0).astype(int)


def hidden_draws(count=10):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=4) + 0.3 * rng.normal(size=(count, 4))
    return ba.SampledBelief(draws), ba.from_models([Hidden(each) for each in draws], X=X)


def test_bisection_behind_predict_agrees_with_the_exact_solver():
    exact, hidden = hidden_draws()
    assert "black box" in ba.diagnose(hidden).method
    options = {"alpha": [0.3, 0.7, 0.9], "direction": np.random.default_rng(1).normal(size=X.shape)}
    expected, result = ba.solve(exact, X, **options), ba.solve(hidden, X, **options)
    xr.testing.assert_equal(result.status, expected.status)
    # Where slopes differ in sign, a level can hold on an interval so narrow that the scan steps over it.
    assert (
        np.isclose(result.intensity, expected.intensity, rtol=1e-5, atol=1e-5, equal_nan=True).mean() > 0.95
    )
    assert (result.distance >= expected.distance * (1 - 1e-9)).all()
    assert (result.mcse == 0).all()

    options["direction"] = np.tile(exact.draws[0, :, 1:].mean(axis=0), (len(X), 1))
    np.testing.assert_allclose(
        *(ba.solve(each, X, **options).intensity for each in (hidden, exact)), rtol=1e-5, atol=1e-5
    )


def test_a_direction_is_found_behind_predict():
    exact, hidden = hidden_draws()
    ratio = ba.solve(hidden, X).distance / ba.solve(exact, X).distance
    assert ratio.median() < 1.1
    assert ratio.max() < 1.5


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("case", [problems.gaussian_case, problems.draws_case, problems.mixture_case])
def test_a_mixture_of_one_belief_is_that_belief(case, direction):
    belief, other = (case(np.random.default_rng(seed), 3)[0] for seed in (0, 1))
    expected = ba.solve(belief, X, direction=direction).drop_dims("part", errors="ignore")
    for mixed in (ba.mixture({"only": belief}), ba.mixture({"only": belief, "never": other}, [2, 0])):
        result = ba.solve(mixed, X, direction=direction)
        xr.testing.assert_allclose(result.drop_dims("part"), expected)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_rescaling_a_part_changes_no_answer(direction):
    rng = np.random.default_rng(0)
    mean, cov = problems.random_moments(rng, 3, noise=0.2)
    draws = mean + 0.4 * rng.normal(size=4) + 0.2 * rng.normal(size=(200, 4))

    def solved(a, b):
        parts = {"normal": ba.GaussianBelief(a * mean, a * a * cov), "draws": ba.SampledBelief(b * draws)}
        return ba.solve(ba.mixture(parts), X, alpha=[0.6, 0.9], direction=direction)

    for scales in [(1000, 1), (1, 1e-3)]:
        xr.testing.assert_allclose(solved(*scales), solved(1, 1), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_nested_mixture_is_the_weighted_sum_of_its_parts(direction):
    rng, (draws, hidden) = np.random.default_rng(0), hidden_draws()
    inner, chances = problems.mixture_case(rng, 3, noise=0.1, apart=0.2)
    belief = ba.mixture({"inner": inner, "hidden": hidden}, {"hidden": 1, "inner": 3})
    result = ba.solve(belief, X, target=1, alpha=0.8, direction=direction).squeeze()
    result = result.sel(row=result.status != "unreachable")
    assert result.sizes["row"] >= 10
    parts = np.column_stack([chances(result.x_adv.values)[:, 1], draws.probability(result.x_adv, target=1)])
    assert result.part.values.tolist() == ["inner", "hidden"]
    np.testing.assert_allclose(result.part_probability, parts)
    np.testing.assert_allclose(result.probability, parts @ [0.75, 0.25])
    assert result.probability.min() >= 0.8


def test_parts_are_matched_by_name():
    mean, cov = problems.random_moments(np.random.default_rng(0), 3)
    order, frame = [0, 3, 1, 2], pd.DataFrame(X, columns=list("abc"))
    one, other = (
        ba.GaussianBelief(mean, cov, features="abc"),
        ba.GaussianBelief(mean[order], cov[np.ix_(order, order)], features="cab"),
    )
    belief = ba.mixture({"unnamed": ba.GaussianBelief(mean, cov), "one": one, "other": other})
    np.testing.assert_allclose(belief.probability(frame, 0), one.probability(frame, 0))
    np.testing.assert_allclose(ba.solve(belief, frame).distance, ba.solve(one, frame).distance, rtol=1e-3)


def test_parts_with_other_encodings_and_a_black_box():
    table, y = credit.table(missing=True)
    some = (table.job != "poet").to_numpy()
    wide = credit.pipeline(impute=True, drop="first").fit(table, y)
    narrow = credit.pipeline(impute=True, handle_unknown="ignore").fit(table[some].iloc[:, ::-1], y[some])
    forest = make_pipeline(
        credit.pipeline(impute=True)[0], RandomForestClassifier(5, max_depth=4, random_state=0)
    )
    parts = {
        "wide": ba.gaussian(wide, table, y),
        "narrow": ba.gaussian(narrow, table[some], y[some]),
        "forest": ba.from_models([forest.fit(table, y)], X=table),
    }
    belief = ba.mixture(parts)
    expected = np.mean([part.probability(table, y) for part in parts.values()], axis=0)
    np.testing.assert_allclose(belief.probability(table, y), expected, atol=1e-5)

    rows = table[(y == "bad") & table.income.notna()][:3]
    limits = ba.Constraints(switch_cost={"job": 0.3}, frozen=["age"])
    result = ba.solve(belief, rows, target="good", scale="std", constraints=limits)
    moved = ba.to_frame(result)
    assert (forest.predict(moved) == "good").all()
    pd.testing.assert_frame_equal(moved[["age", "grade", "owner"]], rows[["age", "grade", "owner"]])
    for name, part in parts.items():
        np.testing.assert_allclose(
            part.probability(moved, target="good"), result.part_probability.sel(part=name)[:, 0], atol=1e-5
        )


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "kind", [LogisticRegression, lambda: DecisionTreeClassifier(max_depth=3, random_state=0)]
)
def test_fitted_models_vote_with_their_weights(kind, classes, direction):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 3))
    y = np.array(list("abc"))[(3 * rows[:, :classes] + rng.normal(size=(400, classes))).argmax(axis=1)]
    models, weights = [kind().fit(rows[i::4], y[i::4]) for i in range(4)], np.array([0.4, 0.3, 0.2, 0.1])
    result = ba.solve(ba.from_models(models, 10 * weights), X, "a", alpha=0.65, direction=direction).squeeze()
    result = result.sel(row=result.status != "unreachable")
    assert result.sizes["row"] >= (12 if direction == "optimal" else 10)
    np.testing.assert_allclose(
        result.probability, weights @ [model.predict(result.x_adv.values) != "a" for model in models]
    )
    assert result.probability.min() >= 0.65
    assert (result.mcse == 0).all()


def test_curved_boundaries_against_a_grid():
    rows, y = make_moons(400, noise=0.25, random_state=0)
    models = [SVC().fit(rows[i::5], y[i::5]) for i in range(5)]
    result = ba.solve(ba.from_models(models, X=rows), rows[:20], y[:20], alpha=0.8)
    grid = np.stack(np.meshgrid(np.linspace(-2, 3, 120), np.linspace(-2, 2.5, 110)), axis=-1).reshape(-1, 2)
    votes = np.sum([model.predict(grid) for model in models], axis=0)
    flips = np.where(y[:20, None], 5 - votes, votes) >= 4
    nearest = np.where(flips, np.linalg.norm(grid - rows[:20, None], axis=-1), np.inf).min(axis=1)
    assert (result.distance[:, 0] <= 1.1 * nearest).all()


def test_parts_that_do_not_belong_together_are_named():
    belief = ba.GaussianBelief([0, 1], np.eye(2), features=["a"])
    for other, weights, message in [
        (ba.GaussianBelief([0, 1], np.eye(2), features=["b"]), None, "'two' is over other features"),
        (ba.GaussianBelief([0, 1, 1], np.eye(3)), None, "'two' is over other features"),
        (ba.GaussianBelief([0, 1], np.eye(2), classes=(-1, 1)), None, "'two' has the classes"),
        (belief, [1, -1], "not negative"),
        (belief, {"one": 1}, "Give each a weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            ba.mixture({"one": belief, "two": other}, weights)
    with pytest.raises(TypeError, match="mapping from names to beliefs"):
        ba.mixture([belief])
