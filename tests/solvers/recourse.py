"""A small table with every kind of column, beliefs of every kind, and all of a row's allowed points."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, SplineTransformer, StandardScaler

import bayes_alpha as ba

NUMBERS, GRADES = ["income", "debt", "age", "rate"], ["low", "fair", "good", "top"]
KINDS = ["gaussian", "sampled", "trees", "bins", "splines", "mixed", "black box"]


def table(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.normal(3000, 500, n).round(),
            "debt": rng.gamma(3, 1, n),
            "age": rng.integers(20, 60, n),
            "rate": rng.normal(size=n),
            "job": rng.choice(["cook", "nurse", "pilot", "?"], n),
            "grade": pd.Categorical(rng.choice(GRADES, n), GRADES, ordered=True),
        }
    )
    score = (X.income - 3000) / 400 - (X.debt - 3) / 1.5 + (X.age - 40) / 15 + np.sin(2 * X.rate)
    score += X.grade.cat.codes * 0.8 + X.job.map({"cook": 0, "nurse": 0.7, "pilot": 1.5, "?": 3}) - 3
    return X, np.where(score + rng.logistic(size=n) / 2 > 0, "yes", "no")


X, y = table(500, 0)
ROWS = (lambda rows, labels: rows[labels == "no"])(*table(60, 1))


def model(step, last):
    words = OneHotEncoder(sparse_output=False), ["job", "grade"]
    return make_pipeline(make_column_transformer((step, NUMBERS), words), last).fit(X, y)


@cache
def belief(kind):
    options = {"random_state": 0, "progressbar": False}
    if kind == "mixed":
        return ba.mixture({name: belief(name) for name in ("gaussian", "trees")})
    if kind == "trees":
        booster = GradientBoostingClassifier(n_estimators=20, learning_rate=0.4, max_depth=2)
        return ba.bootstrap(model("passthrough", booster), X, y, draws=5, **options)
    if kind == "black box":
        return ba.from_models(model(StandardScaler(), KNeighborsClassifier(15, weights="distance")), X=X)
    step = {"bins": KBinsDiscretizer(5), "splines": SplineTransformer(4, 2)}.get(kind, StandardScaler())
    fitted = model(step, LogisticRegression())
    return (
        ba.bootstrap(fitted, X, y, draws=200, **options) if kind == "sampled" else ba.gaussian(fitted, X, y)
    )


def random_rules(seed):
    """Each leaves a row few enough points to list."""
    rng = np.random.default_rng(seed)
    return {
        "max_changes": int(rng.integers(1, 4)),
        "step": {
            "income": int(rng.choice([100, 250])),
            "debt": 0.5,
            "rate": 0.3,
            "age": int(rng.integers(1, 3)),
        },
        "change": {"income": (-200, 1000), "debt": (-2, 1), "rate": (-0.9, 0.9), "age": (0, 5)},
        "bounds": "data",
        "increasing": ["grade"],
        "switch_cost": {"job": rng.uniform(0.5, 2), "grade": rng.uniform(0.3, 1)},
        "categories": {"job": ["nurse"]} if seed % 2 else None,
    }


def choices(row, rules):
    """For each feature, every value that it may change to, and the cost of that."""
    found = {}
    for name in NUMBERS:
        (least, most), step = rules["change"][name], rules["step"][name]
        changes = step * np.arange(np.ceil(least / step - 1e-9), np.floor(most / step + 1e-9) + 1)
        low, high = min(X[name].min(), row[name]), max(X[name].max(), row[name])
        kept = [change for change in changes if change and low <= row[name] + change <= high]
        found[name] = [(row[name] + change, abs(change) / X[name].std(ddof=0)) for change in kept]
    jobs, at = (rules["categories"] or {"job": ["cook", "nurse", "pilot"]})["job"], GRADES.index(row.grade)
    found["job"] = [(job, rules["switch_cost"]["job"]) for job in jobs if job != row.job]
    found["grade"] = [
        (grade, i * rules["switch_cost"]["grade"]) for i, grade in enumerate(GRADES[at + 1 :], 1)
    ]
    return found


def every_point(row, rules, norm):
    """With its distance, and the features that it changes."""
    own, points, distances, changed, start = choices(row, rules), [], [], [], row.to_dict()
    for count in range(rules["max_changes"] + 1):
        for names in itertools.combinations(own, count):
            for picks in itertools.product(*(own[name] for name in names)):
                points.append(start | {name: value for name, (value, _) in zip(names, picks, strict=True)})
                distances.append([cost for _, cost in picks] + [0] * (4 - count))
                changed.append(set(names))
    return pd.DataFrame(points).astype(X.dtypes), np.linalg.norm(distances, norm, axis=1), changed
