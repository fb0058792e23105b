"""Models of many kinds, tables of many dtypes, and pipelines, to be crossed with each other."""

from typing import NamedTuple

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from scipy import sparse
from sklearn import ensemble, linear_model, model_selection, preprocessing, svm
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier


def population(n, seed):
    """Two numbers, a count, a code and a flag, and a score that depends on all of them."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "u": rng.normal(size=n),
            "v w": 5 + 2 * rng.normal(size=n),
            "kids": rng.integers(0, 5, n),
            "code": rng.integers(1, 4, n),
            "owner": rng.random(n) < 0.4,
        }
    )
    score = 2 * X.u - (X["v w"] - 5) + (X.kids - 2) / 2 + (X.code == 2) + X.owner / 2 - 0.5
    return X, (score + rng.logistic(size=n)).to_numpy()


def words(X):
    return X.assign(code=X.code.map({1: "one", 2: "two", 3: "three"}))


# In each, the code is the fourth column or, as dummies, the last ones.
TABLES = {
    "as made": lambda X: X,
    "floats": lambda X: X.astype(float),
    "float32": lambda X: X.astype(np.float32),
    "narrow": lambda X: X.astype({"u": np.float32, "kids": np.uint8, "code": np.int8}),
    "nullable": lambda X: X.convert_dtypes(),
    "gaps": lambda X: X.astype(float).mask(np.arange(X.size).reshape(X.shape) % 37 == 36),
    "words": words,
    "categorical": lambda X: words(X).astype({"code": "category"}),
    "dummies": lambda X: pd.get_dummies(X, columns=["code"]),
    "float dummies": lambda X: pd.get_dummies(X, columns=["code"], dtype=float, drop_first=True),
    "array": lambda X: X.to_numpy(float),
    "float32 array": lambda X: X.to_numpy(np.float32),
    "sparse": lambda X: sparse.csr_array(X.to_numpy(float)),
    "polars": pl.from_pandas,
}


class Oversampler(BaseEstimator):
    """Acts only during a fit, as imbalanced-learn's samplers do."""

    def fit_resample(self, X, y):
        rows = np.r_[np.arange(len(y)), np.flatnonzero(y == y[0])[:20]]
        return X[rows], y[rows]


class SamplingPipeline(Pipeline):
    """As imbalanced-learn's: a scaler, a sampler and a model."""

    def fit(self, X, y):
        self[2].fit(*self[1].fit_resample(self[0].fit_transform(X), np.asarray(y)))
        return self

    def _iter(self, *arguments, **options):
        return (step for step in super()._iter(*arguments, **options) if step[1] != "sampler")


def encoder(**options):
    one_hot = preprocessing.OneHotEncoder(sparse_output=False, **options)
    return make_column_transformer((one_hot, [3]), remainder="passthrough")


def scaler():
    return preprocessing.StandardScaler(with_mean=False)


PIPELINES = {
    "bare": lambda model: model,
    "scaled": lambda model: make_pipeline(scaler(), model),
    "encoded": lambda model: make_pipeline(encoder(), model),
    "encoded, imputed": lambda model: make_pipeline(encoder(), SimpleImputer(), scaler(), model),
    "imputed, encoded": lambda model: make_pipeline(
        SimpleImputer(strategy="most_frequent"), encoder(handle_unknown="ignore"), model
    ),
    "rotated": lambda model: make_pipeline(scaler(), PCA(4), model),
    "squared": lambda model: make_pipeline(scaler(), preprocessing.PolynomialFeatures(), model),
    "sampled": lambda model: SamplingPipeline(
        [("scale", scaler()), ("sampler", Oversampler()), ("model", model)]
    ),
}


class Stricter(LogisticRegression):
    """Has a cut-off of its own, which nothing but its decisions gives away."""

    def predict(self, X):
        return self.classes_[1 * (self.decision_function(X) > 0.01)]


class Kind(NamedTuple):
    """`make` takes a function that puts a model behind a pipeline, and gives something with `fit`."""

    make: object
    target: str = "two"
    threshold: float | None = None
    decide: object = None


class Native:
    """A model that scikit-learn cannot refit, made by a function of X and y."""

    def __init__(self, fit):
        self.fit = fit


def formula(text, fit):
    def fitted(X, y):
        return fit(text, X.assign(y=y)).fit(disp=0)

    return lambda _: Native(fitted)


def binomial(text, table):
    return smf.glm(text, table, family=sm.families.Binomial())


def behind(model):
    return lambda pipeline: pipeline(model())


def function(pipeline):
    def fit(X, y):
        model = pipeline(LogisticRegression()).fit(X, y)
        return lambda rows: model.predict_proba(rows)[:, 1]

    return Native(fit)


def above_half(model, X):
    return np.asarray(model.predict(X)) > 0.5


LIGHT = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1, "learning_rate": 0.5}
MODELS = {
    "logistic": Kind(behind(LogisticRegression)),
    "logistic at 0.7": Kind(behind(LogisticRegression), threshold=0.7),
    "three classes": Kind(behind(LogisticRegression), "three"),
    "own predict": Kind(behind(Stricter)),
    "fixed threshold": Kind(
        lambda p: model_selection.FixedThresholdClassifier(p(LogisticRegression()), threshold=0.6)
    ),
    "tuned threshold": Kind(
        lambda p: model_selection.TunedThresholdClassifierCV(p(LogisticRegression()), cv=0.3, thresholds=9)
    ),
    "calibrated": Kind(lambda p: CalibratedClassifierCV(p(svm.LinearSVC()), cv=2), threshold=0.6),
    "search": Kind(
        behind(
            lambda: model_selection.GridSearchCV(
                LogisticRegression(), {"alpha": [1, 9]}, cv=model_selection.TimeSeriesSplit(2)
            )
        )
    ),
    "one against one": Kind(
        behind(
            lambda: OneVsOneClassifier(linear_model.LogisticRegressionCV(alphas=2, cv=2, scoring="accuracy"))
        ),
        "three",
    ),
    "voting": Kind(
        lambda p: ensemble.VotingClassifier(
            [("a", p(LogisticRegression())), ("b", p(GaussianNB()))], voting="soft"
        )
    ),
    "discriminant": Kind(behind(LinearDiscriminantAnalysis), threshold=0.8),
    "linear svm": Kind(behind(lambda: svm.SVC(kernel="linear", probability=True)), threshold=0.5),
    "kernel svm": Kind(behind(svm.SVC), "three"),
    "ridge classifier": Kind(behind(lambda: linear_model.RidgeClassifierCV(store_cv_results=True))),
    "neighbours": Kind(behind(KNeighborsClassifier)),
    "network": Kind(behind(lambda: MLPClassifier((6,), solver="lbfgs", max_iter=20, random_state=0))),
    "tree": Kind(behind(lambda: DecisionTreeClassifier(max_depth=3, random_state=0))),
    "histogram boosting": Kind(
        behind(lambda: ensemble.HistGradientBoostingClassifier(max_iter=4, learning_rate=0.5))
    ),
    "xgboost": Kind(behind(lambda: xgboost.XGBClassifier(enable_categorical=True, **LIGHT)), "codes"),
    "lightgbm": Kind(behind(lambda: lightgbm.LGBMClassifier(verbose=-1, **LIGHT))),
    "catboost": Kind(
        lambda _: catboost.CatBoostClassifier(
            8, 0.5, 3, cat_features=[3], verbose=0, thread_count=1, allow_writing_files=False
        )
    ),
    "native xgboost": Kind(
        lambda _: Native(
            lambda X, y: xgboost.XGBClassifier(enable_categorical=True, **LIGHT).fit(X, y).get_booster()
        ),
        "codes",
        decide=lambda model, X: model.predict(xgboost.DMatrix(X, enable_categorical=True)) > 0.5,
    ),
    "native lightgbm": Kind(
        lambda _: Native(lambda X, y: lightgbm.LGBMClassifier(verbose=-1, **LIGHT).fit(X, y).booster_),
        "codes",
        decide=above_half,
    ),
    "function": Kind(function, "codes", decide=lambda model, X: model(X) > 0.5),
    "isolation forest": Kind(
        behind(lambda: ensemble.IsolationForest(n_estimators=4, random_state=0)), "none"
    ),
    "one-class svm": Kind(behind(lambda: svm.OneClassSVM(nu=0.3)), "none"),
    "ridge": Kind(behind(linear_model.Ridge), "number", 0.5),
    "boosted regression": Kind(
        behind(lambda: ensemble.GradientBoostingRegressor(n_estimators=8, learning_rate=0.5)), "number", 0.5
    ),
    "transformed target": Kind(
        lambda p: TransformedTargetRegressor(p(linear_model.Ridge()), func=np.arcsinh, inverse_func=np.sinh),
        "number",
        1.0,
    ),
    "formula": Kind(
        formula("y ~ u + Q('v w') + kids + C(code) + owner", binomial),
        "truth",
        decide=lambda m, X: ~above_half(m, X),
    ),
    "spline formula": Kind(
        formula("y ~ bs(u, df=4) + Q('v w') + kids", smf.logit), "codes", decide=above_half
    ),
    "multinomial formula": Kind(
        formula("y ~ u + Q('v w')", smf.mnlogit),
        "from one",
        decide=lambda m, X: 1 + np.asarray(m.predict(X)).argmax(axis=1),
    ),
}

TARGETS = {
    "two": lambda score: np.where(score > 0, "yes", "no"),
    "three": lambda score: np.array(["c", "a", "b"])[np.digitize(score, [-1.5, 1.5])],
    "from one": lambda score: 1 + np.digitize(score, [-1.5, 1.5]),
    "codes": lambda score: 1 * (score > 0),
    "truth": lambda score: score > 0,
    "number": lambda score: score,
    "none": lambda score: np.ones(len(score), dtype=int),
}


def decisions(kind, model, X):
    """The model's own, as its user would get them."""
    if kind.decide is not None:
        return kind.decide(model, X)
    if kind.threshold is None:
        return np.ravel(model.predict(X))
    if kind.target == "number":
        return model.predict(X) > kind.threshold
    return model.classes_[1 * (model.predict_proba(X)[:, 1] > kind.threshold)]
