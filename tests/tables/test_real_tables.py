"""Mixed tables behind pipelines and formulas: we read what the model computes, and it takes our answers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xarray as xr
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

import bayes_alpha as ba
from tests import data
from tests.tables import credit
from tests.tables.credit import NUMBERS, WORDS

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories")
SWITCHES = ba.Constraints(switch_cost=0.4)


def our_scores(belief, X):
    return belief.mean[0] + belief.schema.encode(belief.schema.read(X).values) @ belief.mean[1:]


def logistic(*branches, then=None, **options):
    return make_pipeline(
        make_column_transformer(*branches, **options), then, LogisticRegression(max_iter=500)
    )


def scaled():
    return StandardScaler(), NUMBERS


def with_extras(X):
    when = pd.date_range("2020-01-01", periods=len(X))
    return X.assign(name=[f"person {i}" for i in range(len(X))], when=when, flag=X.owner)


def with_none(X):
    return X.assign(job=X.job.astype(object).where(X.job != "pilot", None))


# name: (model, whether cells are missing, a change to the table)
AFFINE = {
    "plain": (credit.pipeline(), False, None),
    "drop first": (credit.pipeline(drop="first"), False, None),
    "unknown ignored": (credit.pipeline(handle_unknown="ignore", drop="if_binary"), False, None),
    "infrequent": (credit.pipeline(min_frequency=30, handle_unknown="infrequent_if_exist"), False, None),
    "imputer with indicators": (credit.pipeline(impute=True), True, None),
    "pandas output": (
        credit.pipeline(impute=True, sparse_output=False).set_output(transform="pandas"),
        True,
        None,
    ),
    "imputed words": (
        logistic(
            (make_pipeline(SimpleImputer(), RobustScaler()), NUMBERS),
            (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ["job"]),
        ),
        True,
        None,
    ),
    "sparse output": (
        logistic(scaled(), (OneHotEncoder(), [*WORDS, "owner"]), sparse_threshold=1),
        False,
        None,
    ),
    "PCA": (logistic(scaled(), (OneHotEncoder(sparse_output=False), WORDS), then=PCA(6)), False, None),
    "ordinal": (logistic(scaled(), (OrdinalEncoder(), WORDS), then=MinMaxScaler()), False, None),
    "target encoder": (logistic(scaled(), (TargetEncoder(cv=KFold(2)), WORDS)), False, None),
    "positions": (logistic((StandardScaler(), [0, 2, -1]), (OneHotEncoder(), slice(4, 6))), False, None),
    "a column twice": (
        logistic((make_union(StandardScaler(), MinMaxScaler()), NUMBERS), (MinMaxScaler(), ["age"])),
        False,
        None,
    ),
    "unused columns": (logistic(scaled(), (OneHotEncoder(), WORDS)), False, with_extras),
    "objects": (credit.pipeline(), False, lambda X: X.astype({"job": object, "rate": object})),
    "nullable": (credit.pipeline(), False, lambda X: X.convert_dtypes()),
    "None as a category": (credit.pipeline(handle_unknown="ignore"), False, with_none),
    "intervals": (credit.pipeline(), False, lambda X: X.assign(band=pd.cut(X.band, [0, 15, 25, 35]))),
    "narrow integers": (
        credit.pipeline(handle_unknown="ignore"),
        False,
        lambda X: X.astype({"age": "int8", "band": "uint8"}),
    ),
    "search": (GridSearchCV(credit.pipeline(), {"logisticregression__alpha": [1, 5]}, cv=2), False, None),
}


@pytest.mark.parametrize("kind", AFFINE)
def test_an_affine_pipeline_is_read_exactly_and_accepts_the_answers(kind, tmp_path):
    model, missing, change = AFFINE[kind]
    X, y = credit.table(missing=missing)
    X = X if change is None else change(X)
    model.fit(X, y)
    before = X.copy(), pickle.dumps(model)
    belief = ba.gaussian(model, X, y, plug_in=True)
    np.testing.assert_allclose(our_scores(belief, X), model.decision_function(X), atol=1e-5)

    rows, labels = X[:25], model.predict(X[:25])
    ba.solve(belief, rows.iloc[:, ::-1], labels, scale="std", constraints=SWITCHES).to_netcdf(
        tmp_path / "r.nc"
    )
    result = xr.load_dataset(tmp_path / "r.nc")
    moved = ba.to_frame(result, 0.9)
    assert (model.predict(moved) != labels).all()
    pd.testing.assert_series_equal(moved.dtypes, X.dtypes)
    pd.testing.assert_frame_equal(moved.isna(), rows.isna())
    for name in WORDS:
        assert moved[name].dropna().isin(X[name]).all()
    for name in {"name", "when", "flag"} & set(X):
        pd.testing.assert_series_equal(moved[name], rows[name])
    assert result.probability.min() >= 0.9
    np.testing.assert_allclose(belief.probability(moved, labels), result.probability[:, 0])
    pd.testing.assert_frame_equal(X, before[0])
    assert pickle.dumps(model) == before[1]


def test_unseen_categories_are_kept_if_the_model_accepts_them_and_named_if_not():
    X, y = credit.table()
    model = logistic(
        scaled(), (OneHotEncoder(handle_unknown="ignore"), ["job"]), (OneHotEncoder(), ["band"])
    ).fit(X, y)
    belief, rows = ba.gaussian(model, X, y, plug_in=True), X[:3].assign(job=["diver", "clerk", "baker"])
    np.testing.assert_allclose(our_scores(belief, rows), model.decision_function(rows), atol=1e-5)
    assert ba.to_frame(ba.solve(belief, rows)).job.tolist() == ["diver", "clerk", "baker"]
    with pytest.raises(ValueError, match="'band' has the category 15 in row 1"):
        ba.solve(belief, X[:3].assign(band=[10, 15, 20]))
    with pytest.raises(ValueError, match=r"missing value .* column 'rate', row 2"):
        ba.solve(belief, X[:3].assign(rate=[0, 0, np.nan]))


@pytest.mark.parametrize("direction", ["projection", "optimal"])
def test_a_cell_may_be_missing_where_training_had_none(direction):
    X, y = credit.table()
    model = credit.pipeline(impute=True).fit(X, y)
    belief, rows = ba.gaussian(model, X, y, plug_in=True), X[:5].assign(rate=np.nan)
    np.testing.assert_allclose(our_scores(belief, rows), model.decision_function(rows), atol=1e-5)
    moved = ba.to_frame(
        ba.solve(belief, rows, direction=direction, constraints=ba.Constraints(bounds={"rate": (1, 2)}))
    )
    assert moved.rate.isna().all()
    assert (model.predict(moved) != model.predict(rows)).all()


def test_an_array_of_objects():
    X, y = credit.table()
    X = X[["income", "job", "rate"]].to_numpy()
    model = logistic((StandardScaler(), [0, 2]), (OneHotEncoder(), [1])).fit(X, y)
    belief = ba.gaussian(model, X, y)
    moved = ba.to_frame(ba.solve(belief, X[:9].tolist(), scale="std", constraints=SWITCHES))
    assert (model.predict(moved.to_numpy()) != model.predict(X[:9])).all()


def test_a_step_that_works_in_place_leaves_the_users_rows_alone():
    X, y = credit.table()
    X = X[["income", "rate"]].to_numpy().copy()
    for step in (StandardScaler(copy=False), QuantileTransformer(n_quantiles=50, copy=False)):
        model, kept = make_pipeline(step, LogisticRegression()).fit(X.copy(), y), X.copy()
        belief = ba.gaussian(model, X, y)
        ba.solve(belief, X[:3], scale="std")
        belief.probability(X, y)
        np.testing.assert_array_equal(X, kept)


NOT_AFFINE = {
    "clipped": MinMaxScaler(clip=True),
    "logarithm": make_pipeline(FunctionTransformer(np.log), StandardScaler()),
    "squares": make_pipeline(StandardScaler(), PolynomialFeatures(2)),
    "quantiles": QuantileTransformer(n_quantiles=50),
    "bins": KBinsDiscretizer(4),
    "sentinel": make_pipeline(SimpleImputer(missing_values=19), StandardScaler()),
}


@pytest.mark.parametrize("direction", ["projection", "optimal"])
@pytest.mark.parametrize("step", NOT_AFFINE.values(), ids=NOT_AFFINE)
def test_a_pipeline_that_is_not_affine_is_asked(step, direction):
    X, y = credit.table()
    X = X[["income", "age", "debt"]].astype(float)
    model = make_pipeline(step, LogisticRegression()).fit(X, y)
    belief, labels = ba.gaussian(model, X, y, plug_in=True), model.predict(X)
    np.testing.assert_array_equal(belief.probability(X, labels) < 0.5, True)
    result = ba.solve(belief, X[:10], labels[:10], direction=direction, scale="std")
    moved = ba.to_frame(result)
    assert len(moved) >= (10 if direction == "optimal" else 3)
    assert (model.predict(moved) != labels[moved.index]).all()
    assert belief.probability(moved, labels[moved.index]).min() >= 0.9


FORMULAS = [
    "income + job + C(band) + owner + age",
    "0 + job + center(rate) + standardize(age)",
    "rate + np.log(debt) + job:age + I(rate ** 2)",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula(formula):
    X, y = credit.table()
    frame = X.assign(good=(y == "good") * 1)
    model = smf.logit(f"good ~ {formula}", frame).fit(disp=0)
    belief, labels = ba.gaussian(model, frame, frame.good, plug_in=True), (model.predict(frame) > 0.5) * 1
    design = model.model.exog
    level = design @ model.params / np.sqrt(np.vecdot(design @ model.cov_params().to_numpy(), design))
    np.testing.assert_allclose(
        belief.probability(frame, target=1), sm.families.links.Probit().inverse(level), atol=1e-5
    )
    moved = ba.to_frame(ba.solve(belief, frame[:6], labels[:6], scale="std", constraints=SWITCHES))
    assert ((model.predict(moved) > 0.5) != labels[:6]).all()
    assert (moved.dtypes == frame.dtypes[moved.columns]).all()


def test_a_formula_that_dropped_rows_with_missing_cells():
    X, y = credit.table(missing=True)
    frame = X.assign(good=(y == "good") * 1)
    model = smf.logit("good ~ income + job", frame).fit(disp=0)
    belief, complete = ba.gaussian(model, frame, frame.good, plug_in=True), frame.dropna()
    np.testing.assert_allclose(
        our_scores(belief, complete), model.predict(complete, which="linear"), atol=1e-8
    )


@pytest.mark.parametrize("place", [0, 1, 2])
def test_the_constant_may_be_in_any_column_and_never_moves(place):
    X, y = credit.table()
    X, y = np.insert(X[["income", "rate"]].to_numpy(), place, 1, axis=1), y == "good"
    model = sm.Logit(y, X).fit(disp=0)
    belief = ba.gaussian(model, X, y, plug_in=True)
    np.testing.assert_allclose(our_scores(belief, X), X @ model.params, atol=1e-8)
    for direction in ("projection", "optimal"):
        assert (ba.solve(belief, X[:5], direction=direction).x_adv[..., place] == 1).all()


def test_adult_in_raw_units():
    X, y = data.table("adult", "income", na_values="?", nrows=3000)
    words = OneHotEncoder(handle_unknown="ignore"), list(X.select_dtypes(exclude="number"))
    model = logistic(words, remainder=StandardScaler()).fit(X, y)
    belief, labels = ba.gaussian(model, X, y, plug_in=True), model.predict(X[:40])
    np.testing.assert_allclose(our_scores(belief, X), model.decision_function(X), atol=1e-9)
    moved = ba.to_frame(ba.solve(belief, X[:40], labels, scale="std"))
    assert (model.predict(moved) != labels).all()
    pd.testing.assert_frame_equal(moved[words[1]], X[:40][words[1]])
