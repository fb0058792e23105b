"""What is read from a fitted model is what that model does."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from sklearn import model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifierCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, TargetEncoder
from sklearn.svm import SVC

import bayes_alpha as ba
from bayes_alpha.inference.refit.resampler import Resampler
from tests.models import zoo

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own, about these fits
TABLE, SCORE = zoo.population(300, 0)
X, y = TABLE[["u", "v w"]], 1 * (SCORE > 0)
QUIET = {"random_state": 0, "progressbar": False}


@pytest.mark.parametrize(
    ("model", "threshold"),
    [
        (model_selection.FixedThresholdClassifier(LogisticRegression(), threshold=0.5001), None),
        (model_selection.TunedThresholdClassifierCV(LogisticRegression(), scoring="f1", cv=2), None),
        (zoo.Stricter(), None),
        (SVC(kernel="linear", probability=True, random_state=0), 0.5),
        (LinearDiscriminantAnalysis(), 0.9),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("rows", [X, None], ids=["with X", "without"])
def test_a_cut_off_is_found_where_the_models_decisions_change(model, threshold, rows):
    kind, belief = (
        zoo.Kind(None, threshold=threshold),
        ba.from_models(model.fit(X, y), threshold=threshold, X=rows),
    )
    before, result = zoo.decisions(kind, model, X[:50]), ba.solve(belief, X[:50], direction="projection")
    moved = ba.to_frame(result)
    assert result.proven.all()
    assert (zoo.decisions(kind, model, moved) != before).all()
    assert (zoo.decisions(kind, model, moved + 1e-4 * np.sign(X[:50] - moved)) == before).all()


@pytest.mark.parametrize("direction", ["optimal", "projection"])
@pytest.mark.parametrize("fitted_on", [np.float32, float])
def test_answers_survive_single_precision(direction, fitted_on):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 30)) * 10.0 ** rng.integers(-1, 2, 30) + 20
    labels = (rows - 20) @ (1 / rows.std(axis=0)) > 0
    model = LogisticRegression(solver="newton-cholesky").fit(rows.astype(fitted_on), labels)
    points = ba.solve(ba.from_models(model), rows, direction=direction).x_adv.values[:, 0]
    for dtype in np.float32, float:
        assert (model.predict(points.astype(dtype)) != model.predict(rows)).all()


def test_the_closed_form_and_the_risk_refuse_a_hidden_cut_off():
    model = zoo.Stricter().fit(X, y)
    with pytest.raises(TypeError, match="predict of its own"):
        ba.gaussian(model, X, y)
    with pytest.raises(TypeError, match="cut-off of its own"):
        ba.adversarial_risk(model, X, y, 0.1)


FRAME = X.assign(
    ok=SCORE > 0,
    word=np.where(SCORE > 0, "yes", "no"),
    grade=pd.Categorical(np.where(SCORE > 0, "b", "a"), ["b", "a"]),
    three=1 + np.digitize(SCORE, [-1, 1]),
)


@pytest.mark.parametrize("response", ["ok", "word", "grade", "C(ok)", "three"])
def test_a_formulas_classes_are_its_own_labels(response):
    fit = smf.mnlogit if response == "three" else zoo.binomial
    belief = ba.from_models(fit(f"{response} ~ u + Q('v w')", FRAME).fit(disp=0))
    labels = FRAME[response.strip("C()")]
    assert belief.classes.tolist() == sorted(set(labels))
    assert belief.probability(FRAME, target=labels).mean() > 0.65


def test_a_formula_joins_a_scikit_learn_model_of_the_same_labels():
    models = [zoo.binomial("word ~ u + Q('v w')", FRAME).fit(), LogisticRegression().fit(X, FRAME.word)]
    assert (ba.from_models(models).probability(X, target=models[1].predict(X)) == 1).mean() > 0.97


GLM = sm.GLM(y, sm.add_constant(X.set_axis(["u", "v"], axis=1)), sm.families.Binomial())


@pytest.mark.parametrize(
    "fit", [lambda: GLM.fit_constrained("u = 1"), lambda: GLM.fit_regularized(alpha=0.1, refit=True)]
)
def test_a_fit_that_is_not_free_is_a_model_but_no_surrogate(fit):
    results, design = fit(), GLM.data.orig_exog
    with pytest.raises(TypeError, match="from_models"):
        ba.gaussian(results, design, y)
    found = ba.from_models(results).probability(design, target=1)
    np.testing.assert_array_equal(found, results.predict(design) > 0.5)


def one_hot(**options):
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", **options), [3]), remainder="passthrough"
    )


ENCODED = {
    "after an imputer": make_pipeline(SimpleImputer(), one_hot(), LogisticRegression()),
    "in a union": make_pipeline(make_union(one_hot(), SimpleImputer()), LogisticRegression()),
    "calibrated": CalibratedClassifierCV(make_pipeline(one_hot(), LogisticRegression()), cv=2),
    "stacked": StackingClassifier([("one", make_pipeline(one_hot(), LogisticRegression()))], cv=2),
    "by the target": make_pipeline(
        make_column_transformer((TargetEncoder(), [3]), remainder="passthrough"), LogisticRegression()
    ),
    "histogram boosting": HistGradientBoostingClassifier(max_iter=2, categorical_features=[3]),
    "lightgbm": lightgbm.LGBMClassifier(verbose=-1, categorical_column=[3], **zoo.LIGHT),
}


@pytest.mark.parametrize("model", ENCODED.values(), ids=ENCODED)
def test_codes_are_categories_wherever_their_encoder_sits(model):
    table = TABLE.astype(float)
    categories = ba.from_models(model.fit(table, y), X=table).schema.categories
    assert {j: sorted(known) for j, known in categories.items()} == {3: [1, 2, 3]}


def test_a_binned_number_stays_a_number():
    model = make_pipeline(KBinsDiscretizer(3), LogisticRegression()).fit(TABLE.astype(float), y)
    assert not ba.from_models(model, X=TABLE.astype(float)).schema.categories


def test_the_order_of_models_changes_nothing():
    table = zoo.words(TABLE)
    few = (table.code != "two").to_numpy()
    models = [
        make_pipeline(zoo.encoder(), LogisticRegression()).fit(table[rows], y[rows])
        for rows in (few, few | True)
    ]
    allowed = ba.Constraints(switch_cost=0.01)
    one, other = (
        ba.solve(ba.from_models(each, X=table[few]), table[few][:9], constraints=allowed)
        for each in (models, models[::-1])
    )
    np.testing.assert_allclose(one.distance, other.distance, rtol=1e-3)
    assert set(ba.to_frame(one).code) <= {"one", "three"}


def test_a_model_is_sent_the_dtypes_that_it_was_fitted_on():
    table, sent = zoo.TABLES["narrow"](TABLE).astype({"code": "category"}), []
    model = LogisticRegression().fit(table, y)

    def strict(rows):
        sent.append(rows.dtypes.equals(table.dtypes))
        assert sent[-1]
        return model.predict_proba(rows)

    belief = ba.from_models(strict, X=table)
    sent.clear()  # of the trials of what else it accepts
    moved = ba.to_frame(ba.solve(belief, table[:9], scale="std"))
    assert (strict(moved).argmax(axis=1) != model.predict(table[:9])).all()
    assert all(sent)


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "catboost"])
def test_a_booster_needs_no_table(kind):
    model = {
        "lightgbm": lambda: lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, y), 5),
        "xgboost": lambda: xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X, y), 5),
        "catboost": lambda: catboost.CatBoostClassifier(5, verbose=0, allow_writing_files=False).fit(X, y),
    }[kind]()
    own = model.predict(xgboost.DMatrix(X) if kind == "xgboost" else X) > 0.5
    np.testing.assert_array_equal(ba.from_models(model).probability(X, target=1), own)


def test_a_step_that_refuses_some_rows_bounds_the_search():
    table = X.assign(u=X.u + 5)
    inner = make_pipeline(FunctionTransformer(np.log), LogisticRegression())
    table["v w"] += 5
    model = CalibratedClassifierCV(inner, cv=2).fit(table, y)
    belief = ba.from_models(model, X=table)
    assert (belief.schema.domain[0] > 0).all()
    assert (belief.schema.domain[0] < 0.05).all()
    moved = ba.to_frame(ba.solve(belief, table[:9]))
    assert len(moved) == 9
    assert (model.predict(moved) != model.predict(table[:9])).all()


@pytest.mark.parametrize("dtype", [float, np.float32])
def test_a_fit_that_stopped_early_is_still_its_own_datas(dtype):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 4))
    labels = rows.sum(axis=1) + rng.logistic(size=500) > 0
    rows = (rows * [1, 1e-3, 1e4, 1e7] + [0, 0, 1e5, 0]).astype(dtype)
    model = LogisticRegression(max_iter=10_000).fit(rows, labels)
    assert np.abs((model.predict_proba(rows)[:, 1] - labels) @ rows).max() > 500 * 10 * model.tol
    assert ba.gaussian(model, rows, labels).probability(rows, target=labels).mean() > 0.5


def folds(cv, rows):
    search = model_selection.GridSearchCV(LogisticRegression(), {"alpha": [1]}, cv=cv)
    cv = Resampler.of(search, X, y, None).fit(rows, {}, 0).cv
    return [
        (rows[train], rows[test]) for train, test in model_selection.check_cv(cv).split(X.iloc[rows], y[rows])
    ]


def test_a_splitter_splits_a_resample_as_it_would_the_table():
    rows = np.random.default_rng(0).integers(300, size=300)
    in_time = folds(model_selection.TimeSeriesSplit(3), rows)
    assert len(in_time) == 3
    assert all(train.max() < test.min() for train, test in in_time)
    [(train, test)] = folds(model_selection.PredefinedSplit(np.repeat([-1, 0], 150)), rows)
    assert sorted([*train, *test]) == sorted(rows)
    assert train.max() < 150 <= test.min()
    assert Resampler.of(RidgeClassifierCV(), X, y, None).fit(rows, {}, 0).cv is None


@pytest.mark.parametrize(
    ("kernels", "route"),
    [(["rbf"], "black boxes"), (["linear"], "linear"), (["linear", "rbf"], "black boxes")],
)
def test_the_refits_and_not_the_template_choose_the_route(kernels, route):
    for template in "linear", "rbf":
        belief = ba.bootstrap(SVC(kernel=template), X, y, hyperprior={"kernel": kernels}, draws=12, **QUIET)
        assert route in ba.diagnose(belief).method


def broken(rows):
    raise KeyError("no such column")


FITTED = LogisticRegression().fit(X, y)
REFUSALS = {
    "a quantity": (lambda: ba.from_models(FITTED.decision_function, X=X), "threshold"),
    "a function without rows": (lambda: ba.from_models(lambda rows: rows), "as X"),
    "a function that fails": (lambda: ba.from_models(broken, X=X), "no such column"),
    "no model": (lambda: ba.from_models(3), "fitted"),
    "several outputs": (
        lambda: ba.from_models(RandomForestClassifier(2).fit(X, np.c_[y, y])),
        "several outputs",
    ),
    "several responses": (lambda: ba.from_models(Ridge().fit(X, X), threshold=0), "several outputs"),
    "weights by other names": (lambda: ba.from_models({"a": FITTED}, {"b": 1}), "weights"),
    "text for a threshold": (lambda: ba.from_models(FITTED, threshold="high"), "threshold"),
    "clusters": (lambda: ba.bootstrap(KMeans(2), X, y), "from_models"),
    "folds that need groups": (
        lambda: ba.bootstrap(model_selection.GridSearchCV(FITTED, {}, cv=model_selection.GroupKFold()), X, y),
        "groups",
    ),
    "an unknown hyperparameter": (
        lambda: ba.bootstrap(FITTED, X, y, hyperprior={"depth": [1]}, **QUIET),
        "hyperprior",
    ),
    "a hyperprior of one value": (lambda: ba.bootstrap(FITTED, X, y, hyperprior={"alpha": 1}), "hyperprior"),
    "a missing label": (lambda: ba.bootstrap(FITTED, X, np.where(y, 1, np.nan)), "y is missing"),
    "no rows": (lambda: ba.gaussian(FITTED, X[:0], y[:0]), "no rows"),
    "no rows to refit": (lambda: ba.bootstrap(FITTED, X[:0], y[:0]), "no rows"),
    "a seed of text": (lambda: ba.gaussian(FITTED, X, y, random_state="a"), "random_state"),
    "a size of text": (lambda: ba.gaussian(FITTED, X, y, n_defender="all"), "n_defender"),
    "a file name for a table": (lambda: ba.gaussian(FITTED, "rows.csv", y), "X is a str"),
}


@pytest.mark.parametrize(("call", "message"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_random_state_repeats_as_in_scikit_learn():
    three = np.digitize(SCORE, [-1, 1])
    model = LogisticRegression().fit(X, three)
    for make in ba.gaussian, lambda *data, **seed: ba.bootstrap(*data, draws=20, **seed):
        state = np.random.RandomState(0)
        first, second, again = (
            make(model, X, three, random_state=s).draws for s in (state, state, np.random.RandomState(0))
        )
        np.testing.assert_array_equal(first, again)
        assert not np.array_equal(first, second)
