"""PyMC models with several inputs and indices. Draws stand in for the sampler."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy.special import expit

import bayes_alpha as ba
from tests import synthetic

pytestmark = pytest.mark.filterwarnings("ignore:This trace has not converged")
rng = np.random.default_rng(0)
STATES = ["Utah", "Ohio", "Iowa", "Maine"]  # no row is from Maine
TABLE = pd.DataFrame(
    {"income": rng.normal(50, 10, 80), "age": rng.normal(size=80), "state": rng.choice(STATES[:3], 80)}
)
CODES = pd.Index(STATES).get_indexer(TABLE.state)
DRAWS = xr.Dataset(
    {
        "beta": (("chain", "draw", "feature"), rng.normal([1, -1], 0.1, (2, 200, 2))),
        "level": (("chain", "draw", "state"), rng.normal([-1, 0, 1, 3], 0.2, (2, 200, 4))),
        "slope": (("chain", "draw", "state"), rng.normal([2, 0, -0.5, 0], 0.1, (2, 200, 4))),
    },
    {"feature": ["income", "age"], "state": STATES, "chain": [0, 1], "draw": range(200)},
)
INPUTS = {"x": ["income", "age"], "index": "state"}


def model_with(varying=0, codes=CODES, after=lambda score: score):
    with pm.Model(coords={"feature": ["income", "age"], "state": STATES, "class": ["no", "yes"]}) as model:
        x, index = pm.Data("x", np.c_[(TABLE.income - 50) / 10, TABLE.age]), pm.Data("index", codes)
        level, slope = (pm.Normal(name, dims="state")[index - codes.min()] for name in ("level", "slope"))
        score = level + x @ pm.Normal("beta", dims="feature")
        pm.Deterministic("logit", after(score + slope * x[:, 0] if varying else score))
    return model


def belief_of(model, draws=DRAWS, **options):
    options = {"inputs": INPUTS, "X": TABLE, "n_defender": np.inf} | options
    return ba.from_pymc(model, xr.DataTree.from_dict({"posterior": draws}), score="logit", **options)


def votes(rows, varying):
    own, income = (
        DRAWS.sel(state=xr.DataArray(rows.state.tolist())),
        xr.DataArray((rows.income.values - 50) / 10),
    )
    score = (
        own.level
        + (own.beta[..., 0] + varying * own.slope) * income
        + own.beta[..., 1] * xr.DataArray(rows.age.values)
    )
    return (score > 0).mean(["chain", "draw"]).values


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(("varying", "method"), [(0, "gaussian path"), (1, "by category")])
def test_answers_are_in_the_tables_own_terms_and_stay_in_their_state(varying, method, first):
    belief = belief_of(model_with(varying, CODES + first))
    rows = pd.concat([TABLE[:9], TABLE[:1].assign(state="Maine", income=0.0)], ignore_index=True)
    result = ba.solve(belief, rows, target="yes", scale="std")
    points = ba.to_frame(result)
    assert result.method == method
    assert points.state.tolist() == rows.state.tolist()
    np.testing.assert_allclose(belief.probability(points, target="yes"), votes(points, varying))
    assert (votes(points, varying) >= 0.9).all()
    assert (votes(points, varying)[result.status[:, 0] == "solved"] < 0.95).all()


def test_a_switch_of_state_is_taken_where_it_is_cheapest():
    belief, rows = belief_of(model_with(1)), TABLE[:12]
    options = {"target": "yes", "scale": "std"}
    result = ba.solve(belief, rows, constraints=ba.Constraints(switch_cost=0.8), **options)
    each = [
        np.hypot(
            ba.solve(belief, rows.assign(state=s), **options).distance[:, 0], 0.8 * (rows.state != s).values
        )
        for s in STATES
    ]
    np.testing.assert_allclose(result.distance[:, 0], np.min(each, axis=0), rtol=1e-6)
    assert (ba.to_frame(result).state != rows.state).any()


@pytest.mark.parametrize("varying", [0, 1])
def test_the_order_of_coordinates_and_columns_changes_nothing(varying):
    model, shuffled = model_with(varying), DRAWS.sortby(["state", "feature"]).isel(draw=rng.permutation(200))
    one = belief_of(model, n_defender=None)
    other = belief_of(model, shuffled.transpose("state", ...), X=TABLE.iloc[:, ::-1], n_defender=None)
    assert ba.solve(one, TABLE[:3]).identical(ba.solve(other, TABLE.iloc[:3, ::-1]))


def test_a_score_that_is_not_linear_has_its_own_slopes_and_never_leaves_the_levels():
    belief = belief_of(model_with(1, after=lambda score: pm.math.sinh(score)))
    rows, models, signs = (
        belief.schema.encode(belief.schema.read(TABLE[:4]).values),
        np.arange(3),
        np.ones((4, 3, 1)),
    )
    nudge = 1e-5 * np.eye(1, rows.shape[1])
    rise = (belief.model_scores(rows + nudge, models) - belief.model_scores(rows - nudge, models)) / 2e-5
    np.testing.assert_allclose(belief.model_slopes(rows, models, signs)[..., :1], rise, rtol=1e-5)
    options = {"target": "yes", "scale": "std", "constraints": ba.Constraints(switch_cost=1.0)}
    result, linear = (ba.solve(each, TABLE[:6], **options) for each in (belief, belief_of(model_with(1))))
    assert set(ba.to_frame(result).state) <= set(STATES)
    np.testing.assert_allclose(result.distance, linear.distance, rtol=0.1, atol=0.02)


@pytest.mark.parametrize("columns", ["state", ["a", "b", "c"]])
def test_one_hot_data_are_a_category(columns):
    hot = np.eye(3)[CODES]
    with pm.Model(coords={"state": STATES}) as model:
        pm.Deterministic(
            "logit", pm.Data("hot", hot) @ pm.Normal("level", dims="state")[:3] + pm.Data("age", TABLE.age)
        )
    table = TABLE.assign(a=hot[:, 0], b=hot[:, 1], c=hot[:, 2])
    belief = belief_of(model, inputs={"hot": columns, "age": "age"}, X=table)
    points = ba.to_frame(ba.solve(belief, table[:9], target=1))
    assert points[columns].equals(table[:9][columns])
    assert (belief.probability(points, target=1) >= 0.9).all()


def test_an_index_among_the_numbers_or_beside_them_needs_no_table():
    numbers = TABLE[["income", "age"]].to_numpy() / 50
    for is_apart in False, True:
        with pm.Model() as model:
            x = pm.Data("x", numbers if is_apart else np.c_[numbers, CODES])
            index = pm.Data("g", CODES) if is_apart else x[:, 2].astype("int64")
            pm.Deterministic(
                "logit", pm.Normal("level", shape=4)[index] + x[:, :2] @ pm.Normal("beta", shape=2)
            )
        belief, rows = belief_of(model, inputs="x", X=None), np.c_[numbers[:4], range(4)]
        assert ba.solve(belief, rows).x_adv[:, 0, 2].values.tolist() == [0, 1, 2, 3]
        with pytest.raises(ValueError, match="category 4"):
            ba.solve(belief, [[0, 0, 4]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"x": ["income", "age"]}}, "also depends on 'index'"),
        ({"inputs": INPUTS | {"x": ["age", "income"]}}, "'age' is not what the pm.Data 'x' holds"),
        ({"inputs": INPUTS | {"x": ["income", "height"]}}, "lacks the columns 'height'"),
        ({"X": TABLE[::-1]}, "rows in the same order"),
        ({"X": TABLE[:9]}, "X has 9 rows"),
        ({"draws": DRAWS.isel(state=slice(3))}, "whole trace"),
        ({"draws": DRAWS.drop_vars("state").isel(state=slice(3))}, r"in the shape \(3,\)"),
    ],
)
def test_what_does_not_match_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        belief_of(model_with(), **options)


def laplace(X, y, precision, random_state=0):
    """A normal prior's posterior, drawn from its normal approximation."""
    design, beta = np.c_[np.ones(len(y)), X], np.zeros(1 + X.shape[1])
    for _ in range(12):
        p = expit(design @ beta)
        hessian = design.T * (p * (1 - p)) @ design + precision * np.eye(len(beta))
        beta += np.linalg.solve(hessian, design.T @ (y - p) - precision * beta)
    noise = np.random.default_rng(random_state).multivariate_normal(0 * beta, np.linalg.inv(hessian), 300)
    return beta, xr.Dataset({"beta": (("chain", "draw", "j"), beta + np.array([noise, -noise]))})


def logistic_belief(X, y, precision=0.1, **options):
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, precision**-0.5, shape=1 + X.shape[1])
        pm.Bernoulli("y", logit_p=pm.Deterministic("logit", beta[0] + pm.Data("x", X) @ beta[1:]), observed=y)
    return belief_of(
        model, laplace(X, y, precision)[1], **{"inputs": "x", "X": None, "n_defender": None} | options
    )


@pytest.mark.parametrize(("precision", "size"), [(0.1, 300), (100, 300), (100, 1200)])
def test_the_defender_fits_the_same_model_to_other_rows(precision, size):
    (X, y), rng = synthetic.logistic(20_000, 10), np.random.default_rng(0)
    defenders = np.array(
        [laplace(X[rows], y[rows], precision)[0] for rows in rng.integers(19_000, size=(60, size))]
    )
    flips = []
    for rows in rng.integers(19_000, size=(10, 300)):
        belief = logistic_belief(X[rows], y[rows], precision, n_defender=size)
        result = ba.solve(belief, X[-60:], y[-60:], calibrate=False).squeeze("alpha")
        solved = (result.status == "solved").values
        flips.append(
            np.mean(
                (np.c_[np.ones(solved.sum()), result.x_adv[solved]] @ defenders.T > 0)
                != y[-60:][solved, None]
            )
        )
    assert 0.86 < np.mean(flips) < 0.96


def test_a_backtest_takes_a_function():
    (X, y), sizes = (
        synthetic.logistic(4000, 10),
        {"n_train": 300, "n_test": 60, "repeats": 6, "defenders": 10},
    )
    check, plain = (
        ba.backtest(function, X, y, random_state=0, calibrate=False, progressbar=False, **sizes)
        for function in (
            lambda X, y: logistic_belief(X, y),
            lambda X, y: logistic_belief(X, y, n_defender=np.inf),
        )
    )
    assert plain.achieved.item() < 0.85 < check.achieved.item() < 0.97
    with pytest.raises(ValueError, match=r"Return ba\.from_pymc"):
        ba.backtest(lambda X, y: (X, y), X, y, progressbar=False)
