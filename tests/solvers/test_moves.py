"""The search over single-feature moves, against exact answers and on random problems."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import bayes_alpha as ba
from tests.solvers.mip import Program

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
NORMS = [1, 2, np.inf]


def sample(n, p, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, (X @ np.cos(np.arange(p)) + X[:, 0] * X[:, 1] + rng.logistic(size=n) / 2 > 0).astype(int)


def distances(belief, rows, y, **options):
    return ba.solve(belief, rows, y, calibrate=False, **options).distance.values[:, 0]


def boxes(tree, node, low, high):
    if tree.children_left[node] < 0:
        return [(low, high)]
    upper, lower, j = high.copy(), low.copy(), tree.feature[node]
    upper[j], lower[j] = tree.threshold[node] - 1e-6, tree.threshold[node] + 1e-6
    return boxes(tree, tree.children_left[node], low, upper) + boxes(
        tree, tree.children_right[node], lower, high
    )


@pytest.mark.parametrize("norm", NORMS)
def test_a_single_tree_is_solved_exactly(norm):
    (X, y), rows = sample(3000, 12, 0), sample(30, 12, 1)[0]
    tree = DecisionTreeClassifier(random_state=0).fit(X, y + (X[:, 2] > 1))
    low, high = np.swapaxes(boxes(tree.tree_, 0, np.full(12, -np.inf), np.full(12, np.inf)), 0, 1)
    result = ba.solve(ba.from_models(tree, X=X), rows, target=2, norm=norm)
    assert result.proven.all()
    for row, found in zip(rows, result.distance.values[:, 0], strict=True):
        points = np.clip(row, low, high)
        assert found == pytest.approx(
            np.linalg.norm((points - row)[tree.predict(points) == 2], norm, axis=1).min(), abs=2e-5
        )


@pytest.mark.parametrize("norm", [1, 2])
def test_an_ensemble_is_near_the_mixed_integer_optimum(norm):
    (X, y), rows = sample(800, 10, 0), sample(10, 10, 1)[0]
    model = GradientBoostingClassifier(n_estimators=30, max_depth=3, learning_rate=0.3, random_state=0).fit(
        X, y
    )
    program = Program(model)
    ratios = distances(ba.from_models(model, X=X), rows, None, norm=norm) / [
        program.distance(row, norm, np.ones(10)) for row in rows
    ]
    assert ratios.min() > 0.999
    assert np.median(ratios) < 1.01
    assert ratios.max() < 1.1


def random_belief(seed, p):
    (X, y), kind = sample(300, p, seed), seed % 4
    models = [
        GradientBoostingClassifier(n_estimators=10, learning_rate=0.5),
        RandomForestClassifier(5, max_depth=4),
        DecisionTreeClassifier(max_depth=5),
        make_pipeline(KBinsDiscretizer(5), LogisticRegression()),
    ]
    if kind in (0, 3):
        return ba.bootstrap(models[kind], X, y, draws=4, random_state=seed, progressbar=False), X
    fits = [
        models[kind].__sklearn_clone__().set_params(random_state=i).fit(X[i::3], y[i::3]) for i in range(3)
    ]
    return ba.from_models(fits, X=X), X


@pytest.mark.parametrize("seed", range(12))
def test_no_answer_is_beaten_by_less_freedom_a_higher_level_one_feature_or_a_training_row(seed):
    (belief, X), (rows, y), norm = random_belief(seed, 4), sample(12, 4, 100 + seed), NORMS[seed % 3]
    result = ba.solve(belief, rows, y, alpha=0.6, norm=norm, calibrate=False)
    found, rivals = result.distance.values[:, 0], [distances(belief, rows, y, alpha=0.9, norm=norm)]
    for limits in {"frozen": [seed % 4]}, {"increasing": [0, 1]}, {"bounds": (-4, 4), "decreasing": [2]}:
        rivals.append(distances(belief, rows, y, alpha=0.6, norm=norm, constraints=ba.Constraints(**limits)))
    assert (found <= np.min(rivals, axis=0) + 1e-5).all()
    steps = np.kron(np.eye(4), np.linspace(-4, 4, 201)[:, None])
    for row, label, own, point in zip(rows, y, found, result.x_adv.values[:, 0], strict=True):
        tried = np.vstack([X, row + steps])
        enough = tried[belief.probability(tried, label).values >= 0.6]
        assert own <= np.linalg.norm(enough - row, norm, axis=1).min(initial=np.inf) + 1e-5
        if 0 < own < np.inf:  # and no change is needless
            assert (belief.probability(np.where(np.eye(4), row, point)[point != row], label) < 0.6).all()


@pytest.mark.parametrize("norm", NORMS)
def test_whole_numbers_many_categories_and_rules_match_brute_force(norm):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers([8, 8, 70], size=(3000, 3)), rng.normal(size=70)

    def frame(codes):
        return pd.DataFrame(codes, columns=list("abc")).astype({"c": pd.CategoricalDtype(range(70))})

    y = codes[:, 0] - np.abs(codes[:, 1] - 3) + effects[codes[:, 2]] + rng.logistic(size=3000) > 3
    encoded = make_column_transformer((OneHotEncoder(sparse_output=False), ["c"]), remainder="passthrough")
    models = [
        HistGradientBoostingClassifier(max_iter=20),
        make_pipeline(encoded, RandomForestClassifier(5, random_state=0)),
    ]
    belief = ba.from_models([model.fit(frame(codes), y) for model in models], X=frame(codes))
    rules = ba.Constraints(bounds={"a": (1, 5), "b": (0, 7)}, increasing=["b"], switch_cost=1.5, budget=3)
    result = ba.solve(belief, frame(codes[:20]), target=True, norm=norm, constraints=rules)
    grid = np.array(list(itertools.product(range(1, 6), range(8), range(70))))
    grid = grid[np.all([model.predict(frame(grid)) for model in models], axis=0)]
    for row, found in zip(codes, result.distance.values[:, 0], strict=False):
        points = grid[grid[:, 1] >= row[1]]
        costs = np.linalg.norm(np.c_[points[:, :2] - row[:2], 1.5 * (points[:, 2] != row[2])], norm, axis=1)
        assert found == pytest.approx(costs[costs <= 3].min(initial=np.inf))


def by_slsqp(belief, row, label, start, alpha):
    enough = {"type": "ineq", "fun": lambda x: belief.probability(x[None], label).item() - alpha}
    found = minimize(lambda x: np.sum((x - row) ** 2), start, constraints=enough, method="SLSQP")
    return np.sqrt(found.fun) if found.success else np.inf


def smooth_beliefs():
    X, y = sample(400, 5, 0)
    network = MLPClassifier((8,), "tanh", solver="lbfgs", max_iter=30)
    networks = ba.bootstrap(network, X, y, draws=4, random_state=0, progressbar=False)
    ridges = {
        str(a): ba.gaussian(LogisticRegression(alpha=a).fit(X[a::2], y[a::2]), X[a::2], y[a::2])
        for a in (1, 50)
    }
    return {
        "networks": networks,
        "with a Gaussian": ba.mixture(ridges | {"n": networks}),
        "newton": ba.mixture(ridges),
    }


@pytest.mark.parametrize(
    ("name", "excess"), [("networks", 1.25), ("with a Gaussian", 1.03), ("newton", 1.001)]
)
def test_a_general_optimiser_cannot_shorten_a_smooth_answer(name, excess):
    belief, (rows, y) = smooth_beliefs()[name], sample(6, 5, 1)
    result = ba.solve(belief, rows, y, calibrate=False)
    assert result.method == ("newton" if name == "newton" else "move search")
    assert (belief.probability(result.x_adv, y) >= 0.9).all()
    best = [by_slsqp(belief, *each, 0.9) for each in zip(rows, y, result.x_adv.values[:, 0], strict=True)]
    ratios = (result.distance.values[:, 0] + 1e-9) / (np.array(best) + 1e-9)
    assert np.median(ratios) < min(excess, 1.01)
    assert ratios.max() < excess


def test_linear_and_tree_parts_are_solved_together():
    (X, y), (rows, labels) = sample(400, 2, 0), sample(10, 2, 1)
    parts = {
        "linear": ba.gaussian(LogisticRegression().fit(X, y), X, y),
        "bins": ba.gaussian(make_pipeline(KBinsDiscretizer(5), LogisticRegression()).fit(X, y), X, y),
        "trees": ba.from_models(RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, y), X=X),
    }
    belief, grid = ba.mixture(parts), np.mgrid[-5:5:0.04, -5:5:0.04].reshape(2, -1).T
    second = belief.probability(grid, target=1).values
    for row, label, found in zip(rows, labels, distances(belief, rows, labels), strict=True):
        assert found <= 1.03 * np.linalg.norm(grid[np.abs(second - label) >= 0.9] - row, axis=1).min(
            initial=np.inf
        )


def test_an_answer_does_not_depend_on_its_batch():
    (belief, _), (rows, y) = random_belief(0, 12), sample(9, 12, 1)
    together = ba.solve(belief, rows, y, alpha=[0.7, 0.9], calibrate=False).x_adv.values
    np.testing.assert_array_equal(
        ba.solve(belief, rows[7], y[7], calibrate=False).x_adv[0, 0], together[7, 1]
    )


def test_a_black_box_starts_from_training_rows_that_qualify():
    X = sample(400, 6, 0)[0]
    island = np.linalg.norm(X - X[0], axis=1) < 1.3
    model = KNeighborsClassifier(1).fit(X, island)
    found = distances(ba.from_models(model, X=X), X[~island][:8], False)
    assert (found <= np.linalg.norm(X[~island][:8, None] - X[island], axis=2).min(axis=1)).all()


@pytest.mark.parametrize("frozen", [None, ["x"]])
def test_a_scorecards_proof_covers_its_categories(frozen):
    rng = np.random.default_rng(3)
    X = pd.DataFrame(
        {"x": rng.normal(size=600), "a": rng.choice(list("pqrs"), 600), "b": rng.choice(list("uvw"), 600)}
    )
    y = (X.x > 0) * 1 + X.a.map({"p": 0, "q": 1, "r": 0, "s": 1}) * (X.b != "u")
    columns = make_column_transformer((KBinsDiscretizer(4), ["x"]), (OneHotEncoder(), ["a", "b"]))
    model, rows = make_pipeline(columns, LogisticRegression()).fit(X, y), X[:30]
    belief, rules = ba.from_models(model, X=X), ba.Constraints(switch_cost=0.2, frozen=frozen)
    result = ba.solve(belief, rows, norm=1, constraints=rules)
    assert result.proven.all()
    for row, label, found in zip(
        rows.itertuples(), model.predict(rows), result.distance.values[:, 0], strict=True
    ):
        tried = pd.DataFrame(itertools.product([row.x], "pqrs", "uvw"), columns=X.columns)
        costs = 0.2 * ((tried.a != row.a) * 1 + (tried.b != row.b))[model.predict(tried) != label].to_numpy()
        assert found <= costs.min(initial=np.inf) + 1e-12


def test_a_budget_just_above_an_answer_keeps_it():
    belief, (rows, y) = smooth_beliefs()["networks"], sample(6, 5, 1)
    for row, label, free in zip(rows, y, distances(belief, rows, y), strict=True):
        assert distances(belief, row, label, constraints=ba.Constraints(budget=1.001 * free)) == free
