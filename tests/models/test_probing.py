"""What is found by trial must also hold on the rows that were not tried."""

from decimal import Decimal

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder

import bayes_alpha as ba

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own, about these fits
RNG, N = np.random.default_rng(0), 9000
X = pd.DataFrame({"u": RNG.normal(size=N), "v": RNG.normal(size=N), "job": RNG.choice(["a", "b", "c"], N)})
y = 1 * (X.u + X.v + 2 * X.job.eq("c") + RNG.logistic(size=N) > 1)
NUMBERS = X[["u", "v"]]


def flipped(belief, rows, decide):
    before = np.ravel(decide(rows))
    return np.mean(np.ravel(decide(ba.to_frame(ba.solve(belief, rows, before)))) != before)


def encoded(step):
    return make_pipeline(make_column_transformer(step, remainder="passthrough"), LogisticRegression())


@pytest.mark.parametrize(
    "step",
    [
        (CountVectorizer(token_pattern=r"\w+"), "job"),
        (
            make_pipeline(
                FunctionTransformer(lambda t: t.map(str.lower)), OneHotEncoder(handle_unknown="ignore")
            ),
            ["job"],
        ),
    ],
)
def test_new_text_is_refused_where_the_model_reads_it(step):
    model = encoded(step).fit(X, y)
    for belief in (ba.gaussian(model, X, y), ba.from_models(model, X=X)):
        with pytest.raises(ValueError, match="'job' has the category 'C' in row 0"):
            ba.solve(belief, X[:2].assign(job="C"))


def test_a_category_that_x_lacks_is_not_taken_for_unseen():
    table, some = X.astype({"job": "category"}), X.job != "c"
    told = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(table, y)
    rows = table[~some][:50]
    assert not ba.from_models(told, X=table[some]).probability(rows, told.predict(rows)).any()
    silent = catboost.CatBoostClassifier(5, cat_features=["job"], verbose=0, allow_writing_files=False)
    with pytest.raises(ValueError, match="an X that has it"):
        ba.solve(ba.from_models(silent.fit(X, y), X=X[some]), X[~some][:2])


def test_an_interaction_with_a_rare_category_is_not_affine():
    table = NUMBERS.assign(y=y, rare=np.isin(np.arange(N), np.arange(1, 200, 9)))
    table.loc[table.rare, "y"] = 1 * (table.u + RNG.logistic(size=N) < 0)
    results = smf.logit("y ~ v + u * rare", table).fit(disp=0)
    assert flipped(ba.from_models(results), table[table.rare], lambda t: 1 * (results.predict(t) > 0.5)) == 1
    assert not isinstance(ba.gaussian(results, table, table.y), ba.GaussianBelief)


@pytest.mark.parametrize(
    ("step", "is_shown"),
    [(SimpleImputer(missing_values=-9), False), (FunctionTransformer(lambda t: t.replace(-9, 0)), True)],
)
def test_a_rare_code_for_missing_is_not_affine(step, is_shown):
    table = NUMBERS.copy()
    table.loc[[1, 1001], "u"] = -9
    model = make_pipeline(step, LogisticRegression()).fit(table, y)
    belief = ba.from_models(model, X=table if is_shown else None)
    assert flipped(belief, table[:30].assign(u=-9.0), model.predict) == 1
    assert not isinstance(ba.gaussian(model, table, y), ba.GaussianBelief)


def test_a_subclass_with_its_own_scores_is_not_read_from_its_coefficients():
    class Shifted(LogisticRegression):
        def decision_function(self, rows):
            return super().decision_function(rows) - 1

    model = Shifted().fit(NUMBERS, y)
    assert flipped(ba.from_models(model), NUMBERS[:50], model.predict) == 1
    with pytest.raises(TypeError, match="predict of its own"):
        ba.gaussian(model, NUMBERS, y)


def test_a_formula_that_mixes_rows_is_refused():
    results = smf.logit("y ~ v + I(u - u.mean())", X.assign(y=y)).fit(disp=0)
    for make in (ba.from_models, lambda results: ba.gaussian(results, X, y)):
        with pytest.raises(ValueError, match="rows beside it"):
            make(results)


def test_a_formula_with_bins_keeps_its_answers_within_them():
    results = smf.logit("y ~ v + pd.cut(u, [-9, 0, 1, 9])", X.assign(y=y)).fit(disp=0)
    assert flipped(ba.from_models(results), X[:10], lambda t: 1 * (results.predict(t) > 0.5)) == 1


def test_brackets_in_a_response_are_not_part_of_its_classes():
    table = X.assign(risk=np.where(y, "[1,2)", "[0,1)"))
    results = smf.glm("C(risk, levels=['[1,2)', '[0,1)']) ~ u", table, family=sm.families.Binomial()).fit()
    assert ba.from_models(results).classes.tolist() == ["[0,1)", "[1,2)"]


@pytest.mark.parametrize("labels", [y.map({0: "no", 1: "yes"}), X.job])
def test_native_catboost_decides_by_its_classes(labels):
    options = {"loss_function": "MultiClass" if labels.nunique() > 2 else "Logloss", "iterations": 5}
    model = catboost.CatBoost(options | {"verbose": 0, "allow_writing_files": False}).fit(NUMBERS, labels)
    own = np.ravel(model.predict(NUMBERS[:99], prediction_type="Class"))
    assert not ba.from_models(model, X=NUMBERS).probability(NUMBERS[:99], own).any()


def test_a_linear_native_xgboost_booster():
    model = xgboost.train(
        {"booster": "gblinear", "objective": "binary:logistic"}, xgboost.DMatrix(NUMBERS, y)
    )
    belief = ba.from_models(model, X=NUMBERS)
    assert flipped(belief, NUMBERS[:20], lambda t: 1 * (model.predict(xgboost.DMatrix(t)) > 0.5)) == 1


def test_a_function_may_give_a_categorical():
    def decide(table):
        return pd.Categorical(np.where(table.u > 0, "yes", "no"))

    assert flipped(ba.from_models(decide, X=NUMBERS), NUMBERS[:5], lambda t: np.asarray(decide(t))) == 1


@pytest.mark.parametrize(("dtype", "rows"), [(bool, 1), (float, 40)])
@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("cost", [None, 0.01])
def test_without_a_training_table_the_dummies_are_those_of_the_rows(dtype, rows, drop_first, cost):
    table = pd.get_dummies(X, dtype=dtype, drop_first=drop_first)
    model, some = LogisticRegression().fit(table, y), table[np.argmax(X.job == "c") :][:rows]
    points = ba.to_frame(ba.solve(ba.from_models(model), some, constraints=ba.Constraints(switch_cost=cost)))
    dummies = points.filter(like="job")
    assert dummies.isin([0, 1, False, True]).all(axis=None)
    assert dummies.sum(axis=1).isin([0, 1] if drop_first else [1]).all()
    assert (model.predict(points) != model.predict(some)).all()
    assert cost is not None or (dummies.to_numpy() == some.filter(like="job").to_numpy()).all()


def test_dummies_with_a_gap_are_still_one_category():
    table = pd.get_dummies(X, dtype=float)
    table.iloc[0, 2:] = np.nan
    belief = ba.gaussian(make_pipeline(SimpleImputer(), LogisticRegression()).fit(table, y), table, y)
    points = ba.to_frame(ba.solve(belief, table[1:30], constraints=ba.Constraints(switch_cost=0.1)))
    assert (np.sort(points.filter(like="job")) == [0, 0, 1]).all()


def arrow(table):
    return pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize(
    "table",
    [
        arrow(pd.get_dummies(X, dtype=int)),
        arrow(pd.get_dummies(X)),
        pd.get_dummies(X, sparse=True, dtype=float),
        arrow(X.astype({"job": "category"})),
        arrow(X),
        arrow(X.assign(u=[Decimal(f"{u:.6f}") for u in X.u])),
    ],
    ids=["whole", "boolean", "sparse", "dictionary", "text", "decimal"],
)
def test_arrow_and_sparse_columns_give_the_same_steps(table):
    def distances(table):
        model = encoded((OneHotEncoder(), ["job"])) if "job" in table else LogisticRegression()
        result = ba.solve(ba.gaussian(model.fit(table, y), table, y), table[:5])
        assert len(model.predict(ba.to_frame(result))) == 5
        return result.distance

    np.testing.assert_allclose(distances(table), distances(X), rtol=0.01)


def test_a_row_at_a_scalers_minimum_leaves_the_pipeline_affine():
    rng = np.random.default_rng(0)
    table = np.vstack([rng.exponential(3, size=(199, 5)), np.zeros(5)])
    labels = table[:, 0] + rng.logistic(size=200) > 3
    belief = ba.gaussian(
        make_pipeline(MinMaxScaler(), LogisticRegression()).fit(table, labels), table, labels, plug_in=True
    )
    assert isinstance(belief, ba.GaussianBelief)
