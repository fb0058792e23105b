"""A small table with a column of every kind."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NUMBERS, WORDS = ["income", "age", "debt", "children", "rate"], ["job", "grade", "band"]


def table(n=400, missing=False):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": rng.normal(40_000, 9_000, n),
            "job": rng.choice(["clerk", "nurse", "pilot", "poet"], n, p=[0.5, 0.3, 0.17, 0.03]),
            "age": rng.integers(18, 70, n),
            "debt": rng.gamma(2, 2, n).astype(np.float32),
            "owner": rng.random(n) < 0.4,
            "grade": pd.Categorical(rng.choice(["C", "B", "A"], n), ["C", "B", "A", "unused"], ordered=True),
            "children": pd.array(rng.integers(0, 4, n), dtype="Int64"),
            "band": rng.choice([10, 20, 30], n),
            "rate": rng.normal(size=n),
        }
    )
    score = (X.income - 40_000) / 6_000 + (X.age - 44) / 20 - (X.debt - 4) / 3 + X.owner + X.rate
    score += 2 * (X.job == "pilot") + (X.grade == "A") - (X.band == 20) + rng.logistic(size=n)
    for name in ("income", "job", "children") if missing else ():
        X[name] = X[name].mask(rng.random(n) < 0.15)
    return X, pd.Series(np.where(score > 0.5, "good", "bad"))


def pipeline(impute=False, **encoder):
    numbers = make_pipeline(SimpleImputer(add_indicator=True) if impute else None, StandardScaler())
    columns = make_column_transformer(
        (numbers, NUMBERS), (OneHotEncoder(**encoder), WORDS), remainder="passthrough"
    )
    return make_pipeline(columns, LogisticRegression())
