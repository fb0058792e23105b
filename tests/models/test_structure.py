"""Trees, curves and networks are read in the raw features, and decide as their models do."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import bayes_alpha as ba

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own, about these small fits
NUMBERS, FEW = ["amount", "count", "level"], {"n_estimators": 12}


def table(n, seed, gaps=False):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "amount": rng.lognormal(5, 1, n).round(1),
            "job": pd.Categorical(rng.choice(list("abcdefg"), n), list("gfedcba")),
            "count": rng.poisson(1.5, n),
            "level": rng.normal(1000, 1, n),
        }
    )
    score = np.log(X.amount) - 6 + X.job.isin(list("ace")) + (X["count"] - 1) / 2 + np.sin(2 * X.level)
    if gaps:
        X.loc[rng.random(n) < 0.1 + 0.1 * (score > 0), ["amount", "job"]] = np.nan
    return X, (score + rng.logistic(size=n) / 2).to_numpy()


def behind(steps, model, **options):
    numbers = make_pipeline(*steps) if steps else "passthrough"
    columns = (numbers, NUMBERS), (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["job"])
    return make_pipeline(make_column_transformer(*columns, **options), model)


TWO, THREE, VALUE = (lambda s: s > 0), (lambda s: np.digitize(s, [-0.5, 0.7])), (lambda s: np.exp(s / 2))
SCALED, IMPUTED = [preprocessing.StandardScaler()], [SimpleImputer(add_indicator=True)]
BINNED, NATIVE = [preprocessing.KBinsDiscretizer(6)], {"enable_categorical": True, **FEW}
NETWORK = {"hidden_layer_sizes": (6, 4), "max_iter": 30, "learning_rate_init": 0.05, "random_state": 0}
# The model, its labels, whether its table has gaps, and its threshold.
CASES = {
    "tree": (behind([], DecisionTreeClassifier()), TWO, True, None),
    "tree of values": (behind(SCALED, DecisionTreeRegressor(max_depth=5)), VALUE, False, 1.2),
    "forest with ties": (behind(IMPUTED, ensemble.RandomForestClassifier(4)), TWO, True, None),
    "forest of three classes": (behind(SCALED, ensemble.ExtraTreesClassifier(5)), THREE, False, None),
    "boosting on quantiles": (
        behind(
            [preprocessing.QuantileTransformer(n_quantiles=30)], ensemble.GradientBoostingClassifier(**FEW)
        ),
        THREE,
        False,
        None,
    ),
    "boosting on a falling column": (
        behind([preprocessing.FunctionTransformer(np.negative)], ensemble.GradientBoostingClassifier(**FEW)),
        TWO,
        False,
        0.3,
    ),
    "histograms": (ensemble.HistGradientBoostingClassifier(max_iter=12), THREE, True, None),
    "histograms of counts": (
        ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=12),
        VALUE,
        True,
        1.2,
    ),
    "xgboost": (xgboost.XGBClassifier(**NATIVE), TWO, True, 0.7),
    "xgboost of three classes": (xgboost.XGBClassifier(**NATIVE), THREE, True, None),
    "xgboost that skips zeros": (
        behind([], xgboost.XGBClassifier(**FEW), sparse_threshold=1),
        TWO,
        False,
        None,
    ),
    "xgboost of values": (behind(SCALED, xgboost.XGBRegressor(**FEW)), VALUE, False, 1.2),
    "lightgbm": (lightgbm.LGBMClassifier(verbose=-1, min_data_per_group=5, **FEW), TWO, True, None),
    "lightgbm of three classes": (lightgbm.LGBMClassifier(verbose=-1, **FEW), THREE, True, None),
    "a moved cut-off": (
        FixedThresholdClassifier(xgboost.XGBClassifier(**NATIVE), threshold=0.3),
        TWO,
        True,
        None,
    ),
    "scorecard": (behind(BINNED, LogisticRegression()), TWO, False, 0.6),
    "scorecard of three classes": (behind(BINNED, LogisticRegression()), THREE, False, None),
    "splines": (behind([preprocessing.SplineTransformer()], Ridge()), VALUE, False, 1.2),
    "logarithms": (
        behind([SimpleImputer(), preprocessing.FunctionTransformer(np.log1p), *SCALED], LogisticRegression()),
        TWO,
        True,
        None,
    ),
    "network": (behind([*SCALED, PCA()], MLPClassifier(**NETWORK)), TWO, False, None),
    "network on bins": (behind(BINNED, MLPClassifier(activation="tanh", **NETWORK)), THREE, False, None),
    "network of values": (
        behind(IMPUTED + SCALED, MLPRegressor(activation="logistic", **NETWORK)),
        VALUE,
        True,
        1.2,
    ),
}
CURVED = {"splines", "logarithms"}


def decisions(model, rows, labels, threshold):
    if threshold is None:
        return model.predict(rows).astype(int)
    return ((model.predict(rows) if labels is VALUE else model.predict_proba(rows)[:, 1]) > threshold).astype(
        int
    )


@pytest.mark.parametrize("name", CASES)
def test_a_structure_decides_as_its_model_and_is_solved_and_saved(name, tmp_path):
    model, labels, gaps, threshold = CASES[name]
    (X, score), rows = table(500, 0, gaps), table(1000, 1, gaps)[0]
    model.fit(X, labels(score) * 1)
    belief = ba.from_models(model, X=X, threshold=threshold)
    assert "structure" in ba.diagnose(belief).method
    rows = pd.concat([rows, X], ignore_index=True)  # the training values lie on some thresholds
    before = decisions(model, rows, labels, threshold)
    scores = belief.model_scores(belief.schema.encode(belief.schema.read(rows).values), np.arange(1))[:, 0]
    ours = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
    assert (ours != before).mean() <= (0.005 if name in CURVED else 0)

    result = ba.solve(belief, rows[:10], scale="std", constraints=ba.Constraints(switch_cost=0.3))
    points = ba.to_frame(result)
    assert result.method == "move search"
    assert len(points) >= 9
    assert (decisions(model, points, labels, threshold) != before[points.index]).all()
    if name in CURVED:
        with pytest.raises(TypeError, match=r"joblib\.dump"):
            belief.to_netcdf(tmp_path / "belief.nc")
        return
    belief.to_netcdf(tmp_path / "belief.nc")
    loaded = ba.load_belief(tmp_path / "belief.nc")
    assert loaded.probability(rows, target=1).equals(belief.probability(rows, target=1))


class Contrary(DecisionTreeClassifier):
    def predict(self, X):
        return super().predict(X) ^ (X[:, 2] > 1000.5)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(PCA(), DecisionTreeClassifier(max_depth=3)),
        make_pipeline(
            preprocessing.StandardScaler(), preprocessing.PolynomialFeatures(), LogisticRegression()
        ),
        make_pipeline(preprocessing.FunctionTransformer(np.sin), DecisionTreeClassifier(max_depth=3)),
        Contrary(max_depth=3),
    ],
)
def test_what_cannot_be_read_stays_a_black_box(model):
    X, score = table(300, 0)
    X = X[NUMBERS].to_numpy()
    assert "black box" in ba.diagnose(ba.from_models(model.fit(X, score > 0), X=X)).method


@pytest.mark.slow
def test_a_closed_form_behind_bins_is_searched_by_moves_only_if_they_are_all_found():
    X, score = table(3000, 0)
    for bins, method in (6, "move search"), (120, "local search"):
        model = make_pipeline(preprocessing.KBinsDiscretizer(bins), LogisticRegression()).fit(
            X[["level"]], score > 0
        )
        belief = ba.gaussian(model, X[["level"]], score > 0)
        assert ba.solve(belief, X[["level"]][:1], calibrate=False).method == method


def test_early_stopping_and_a_model_without_a_table():
    X, score = table(400, 0)
    X, y = X[NUMBERS].to_numpy(), score > 0
    stopped = xgboost.XGBClassifier(early_stopping_rounds=3).fit(
        X[:200], y[:200], eval_set=[(X, y)], verbose=False
    )
    scaled = make_pipeline(preprocessing.StandardScaler(), DecisionTreeClassifier(max_depth=4)).fit(X, y)
    for model in stopped, scaled:
        result, known = (ba.solve(ba.from_models(model, X=given), X[:5]) for given in (None, X))
        assert result.method == "move search"
        assert (model.predict(ba.to_frame(result)) != model.predict(X[:5])).all()
        np.testing.assert_allclose(result.distance, known.distance, atol=1e-3)


def test_a_black_boxs_preprocessing_is_not_run_during_the_search(monkeypatch):
    X, score = table(200, 0)
    model = behind(SCALED, SVC()).fit(X, score > 0)
    belief = ba.bootstrap(model, X, score > 0, draws=3, random_state=0, progressbar=False)
    monkeypatch.setattr(preprocessing.StandardScaler, "transform", None)
    assert (ba.solve(belief, X[:2], scale="std", calibrate=False).status != "unreachable").all()


def test_a_category_that_xgboost_knows_only_from_the_dtype_is_accepted():
    X, score = table(300, 0)
    seen = X.job != "a"
    model = xgboost.XGBClassifier(**NATIVE).fit(X[seen], score[seen] > 0)
    belief = ba.from_models(model, X=X[seen])
    np.testing.assert_array_equal(belief.probability(X, target=1), model.predict(X))


@pytest.mark.parametrize("has_table", [True, False])
def test_xgboost_is_asked_with_sparse_rows_as_its_user_asks_it(has_table):
    X, score = table(400, 0)
    X = sparse.csr_array(X[NUMBERS].to_numpy() * (np.random.default_rng(0).random((400, 3)) < 0.6))
    model = xgboost.XGBClassifier(max_depth=3, **FEW).fit(X, score > 0)
    before = model.predict(X[:20])
    result = ba.solve(ba.from_models(model, X=X if has_table else None), X[:20], before, norm=1)
    is_kept = result.status.values[:, 0] != "unreachable"
    assert is_kept.all() or not has_table
    assert (model.predict(ba.to_frame(result)) != before[is_kept]).all()


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(**FEW),
        make_pipeline(*SCALED, ensemble.HistGradientBoostingClassifier(max_iter=12)),
    ],
)
def test_thresholds_are_right_to_the_last_digit_in_a_column_of_time_stamps(model):
    rng = np.random.default_rng(0)
    X = 1.7e9 + 64 * rng.integers(600, size=(2000, 2))
    y = np.sin(X / 3000).sum(axis=1) + rng.normal(size=2000) > 0
    belief = ba.from_models(model.fit(X, y), X=X)
    np.testing.assert_array_equal(belief.structures()[0].scores(X)[:, 0] > 0, model.predict(X))
