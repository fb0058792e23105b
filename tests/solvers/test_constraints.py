"""Constraints hold for every kind of belief and direction, and are part of the solve."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayes_alpha as ba
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.solvers.judging import guiding_and_held_out
from tests.solvers import problems
from tests.solvers.problems import norms
from tests.tables import credit

CASES = {
    "gaussian": problems.gaussian_case,
    "draws": partial(problems.draws_case, count=200),
    "draws of three classes": partial(problems.draws_case, count=60, classes=3),
    "mixture": problems.mixture_case,
}


@pytest.mark.parametrize("integer", [None, [4, 5]], ids=["continuous", "integer"])
@pytest.mark.parametrize(
    ("direction", "norm"), [("projection", 2), ("optimal", 1), ("optimal", 2), ("optimal", np.inf)]
)
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_all_constraints_hold_at_once(case, direction, norm, integer):
    rng = np.random.default_rng(4)
    (belief, chances), X, scale = case(rng, 6, noise=0.2), rng.normal(size=(16, 6)), rng.uniform(0.5, 2, 6)
    X[:, 4:], X[0, 0] = X[:, 4:].round(), -0.0
    y, kept, budget = chances(X).argmax(axis=1), X.copy(), {1: 4, 2: 3, np.inf: 1.5}[norm]
    bounds = {3: (-1, 1), 4: (None, 2.5)}
    rising, falling = (
        ([1], [2]) if direction == "optimal" else ([1], [])
    )  # a ray seldom suits two one-way features
    limits = ba.Constraints(
        frozen=0, increasing=rising, decreasing=falling, bounds=bounds, integer=integer, budget=budget
    )
    result = ba.solve(
        belief, X, y, alpha=[0.4, 0.8], direction=direction, norm=norm, scale=scale, constraints=limits
    )

    row, level = cells = np.nonzero(result.status.values != "unreachable")
    points, start = result.x_adv.values[cells], X[row]
    assert len(row) >= (12 if direction == "optimal" else 2)
    assert points[:, 0].tobytes() == start[:, 0].tobytes()
    assert (points[:, 1] >= start[:, 1]).all()
    assert (points <= start)[:, falling].all()
    assert np.abs(points[:, 3]).max() <= 1
    assert points[:, 4].max() <= 2.5
    assert integer is None or (points[:, 4:] == points[:, 4:].round()).all()
    np.testing.assert_allclose(
        result.distance.values[cells], norms((points - start) / scale, norm), atol=1e-12
    )
    assert result.distance.values[cells].max() <= budget
    true = 1 - chances(points)[np.arange(len(row)), y[row]]
    np.testing.assert_allclose(belief.probability(result.x_adv, y).values[cells], true)
    assert (true >= result.probability.values[cells] - 1e-9).all()
    assert (result.probability.values[cells] >= result.alpha.values[level]).all()
    np.testing.assert_array_equal(X, kept)


PLANE = [ba.GaussianBelief([-4, 1, 1], np.zeros((3, 3))), ba.SampledBelief([[-4, 1, 1]])]


@pytest.mark.parametrize("belief", PLANE, ids=repr)
def test_a_bound_redirects_the_step_rather_than_clipping_it(belief):
    result = ba.solve(belief, [0.0, 0], 0, constraints=ba.Constraints(bounds={0: (0, 1)}))
    np.testing.assert_allclose(result.x_adv.squeeze(), [1, 3], atol=1e-3)


@pytest.mark.parametrize("direction", ["projection", "optimal"])
@pytest.mark.parametrize("belief", PLANE, ids=repr)
def test_a_row_outside_its_bounds_is_brought_inside_or_reported(belief, direction):
    solve = partial(ba.solve, belief, [9.0, 3], 0, direction=direction)
    inside = solve(constraints=ba.Constraints(bounds={0: (0, 8)})).squeeze()
    assert inside.status == "solved"
    assert inside.x_adv[0] == 8
    assert solve(constraints=ba.Constraints(bounds={0: (0, 8)}, frozen=[0])).status == "unreachable"
    assert solve(constraints=ba.Constraints(bounds={0: (0, 8)}, budget=0.5)).status == "unreachable"


@pytest.mark.parametrize("direction", ["projection", "optimal"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_with_everything_frozen_a_row_keeps_its_probability(case, direction):
    rng = np.random.default_rng(0)
    (belief, chances), X = case(rng, 3), rng.normal(size=(6, 3))
    y = chances(X).argmax(axis=1)
    result = ba.solve(belief, X, y, direction=direction, constraints=ba.Constraints(frozen=True)).squeeze()
    assert (result.status == "unreachable").all()
    judge = guiding_and_held_out(belief)[1] if direction == "optimal" else belief
    np.testing.assert_allclose(result.probability, judge.probability(X, y))


def test_the_one_norm_leaves_exact_zeros():
    belief = ba.GaussianBelief([-4, 1, 3, 0.5], 0.001 * np.eye(4))
    for each in (
        belief,
        ba.SampledBelief(belief.coefficient_draws(500, 0)),
        ba.mixture({"a": belief, "b": belief}),
    ):
        assert (ba.solve(each, [0.1, 0.2, 0.3], norm=1).x_adv.values.ravel() != [0.1, 0.2, 0.3]).tolist() == [
            False,
            True,
            False,
        ]


def test_integer_dtypes_are_whole_for_the_optimal_direction_only():
    belief, frame = ba.GaussianBelief([-4.5, 1, 0.1], 0.001 * np.eye(3)), pd.DataFrame({"n": [0], "x": [0.0]})
    assert ba.to_frame(ba.solve(belief, frame)).n.dtype == np.int64
    assert ba.to_frame(ba.solve(belief, frame, constraints=ba.Constraints(integer=False))).n.dtype == float
    assert ba.to_frame(ba.solve(belief, frame, direction="projection")).n.dtype == float
    whole = ba.solve(belief, frame, direction="projection", constraints=ba.Constraints(integer=[0]))
    assert ba.to_frame(whole).n.tolist() == [5]


def test_a_narrow_integer_stays_in_its_range():
    belief = ba.GaussianBelief([-300, 1, 0.25], 1e-8 * np.eye(3))
    moved = ba.to_frame(ba.solve(belief, np.array([[250, 10]], dtype=np.uint8)))
    assert moved.to_numpy().tolist() == [[255, 181]]
    assert (moved.dtypes == np.uint8).all()


def test_scale_by_name_by_position_and_from_the_training_data():
    X, y = credit.table()
    belief, spread = (
        ba.gaussian(credit.pipeline().fit(X, y), X, y),
        X[credit.NUMBERS].astype(float).std(ddof=0),
    )
    expected = ba.solve(belief, X[:5], scale="std").distance
    for scale in (spread, spread.to_dict(), spread.reindex(X.columns).to_numpy()):
        np.testing.assert_allclose(ba.solve(belief, X[:5], scale=scale).distance, expected, rtol=1e-5)


@pytest.mark.parametrize("kind", ["gaussian", "one model", "black box"])
def test_switches_against_trying_every_category(kind):
    X, y = credit.table()
    X = X.astype({"debt": float})
    model = credit.pipeline().fit(X, y)
    if kind == "black box":  # the same decisions, behind scores that are not affine
        model = make_pipeline(model[0], FunctionTransformer(lambda Z: Z.clip(-50, 50)), model[1])
    belief = ba.gaussian(model, X, y) if kind == "gaussian" else ba.from_models([model], X=X)
    rows, prices = X[model.predict(X) == "bad"][:6], {"job": 0.5, "owner": 0.2}
    solve = partial(ba.solve, belief, target="good", scale="std")
    frozen = {"frozen": ["age", "children"]}
    result = solve(rows, constraints=ba.Constraints(switch_cost=prices, **frozen))

    trials = pd.concat(
        [rows.assign(job=job, owner=owner) for job, owner in product(X.job.unique(), [False, True])]
    )
    spent = sum(
        (price * (trials[name] != rows[name].loc[trials.index])) ** 2 for name, price in prices.items()
    )
    totals = np.sqrt(spent + solve(trials, constraints=ba.Constraints(**frozen)).distance.values[:, 0] ** 2)
    ratio = result.distance.values[:, 0] / totals.groupby(level=0).min().to_numpy()
    assert ratio.min() > 0.999
    assert ratio.max() < 1.03
    moved = ba.to_frame(result)
    assert (moved.job != rows.job).any()
    pd.testing.assert_frame_equal(moved[["grade", "band"]], rows[["grade", "band"]])


def test_constraints_of_the_wrong_kind_are_named():
    X, y = credit.table()
    belief = ba.gaussian(credit.pipeline().fit(X, y), X, y)
    for options, message in [
        ({"constraints": ba.Constraints(bounds={"job": (0, 1)})}, "'job' is categorical"),
        ({"constraints": ba.Constraints(switch_cost={"job": -1})}, "switch_cost of 'job'"),
        ({"direction": np.ones((2, 9))}, "moves the categorical column 'job'"),
    ]:
        with pytest.raises(ValueError, match=message):
            ba.solve(belief, X[:2], **options)


def test_a_switch_that_satisfies_only_the_held_out_draws_is_not_the_last_word():
    X, y = credit.table()
    exact = ba.gaussian(credit.pipeline().fit(X, y), X, y)
    belief = replaced(
        ba.SampledBelief(exact.coefficient_draws(100, 0), classes=exact.classes), schema=exact.schema
    )
    limits = ba.Constraints(switch_cost=0.05, integer=False)
    result = ba.solve(belief, X[:150], target="good", scale="std", constraints=limits)
    assert (result.status != "unreachable").all()
    assert belief.probability(result.x_adv, target="good").min() >= 0.9


def test_features_may_be_given_in_any_form():
    belief, row = ba.GaussianBelief([-4, 1, 1, 1], 0.001 * np.eye(4), features="abc"), np.zeros(3)
    forms = [["a", "b"], [0, -2], range(2), slice(2), [True, True, False], pd.Index(["b", "a"])]
    limits = [ba.Constraints(frozen=form) for form in forms] + [
        ba.Constraints(bounds=pd.Series({"a": (0, 0), "b": (0, 0)}))
    ]
    for each in limits:
        assert (ba.solve(belief, row, constraints=each).x_adv.values.ravel() != 0).tolist() == [
            False,
            False,
            True,
        ]
