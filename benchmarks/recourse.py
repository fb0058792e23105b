"""Advice under a lender's rules, on Adult: the rate achieved by each option, its cost, and the time.

python benchmarks/recourse.py DATA_FOLDER [--repeats 8]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from calibration import heading, line
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder
from tables import frame
from xgboost import XGBClassifier

import bayes_alpha as ba

TRAINING, DECLINED, DEFENDERS, OPTIONS = 5000, 100, 30, 3
RULES = ba.Constraints(
    max_changes=3,
    bounds="data",
    step={"capital-gain": 100, "capital-loss": 100},
    change={"age": (0, 5)},
    increasing=["education"],
    switch_cost={"education": 0.5, "occupation": 1, "workclass": 1},
)
WORDS = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
MODELS = {
    "XGBoost": make_pipeline(
        make_column_transformer(WORDS, remainder="passthrough", sparse_threshold=0),
        XGBClassifier(max_depth=4, n_jobs=1),
    ),
    "Scorecard": make_pipeline(
        make_column_transformer(WORDS, remainder=KBinsDiscretizer(8)), LogisticRegression(max_iter=1000)
    ),
}


def adult(folder):
    X, y, _ = frame("Adult", folder)
    levels = X.groupby("education")["education-num"].first().sort_values().index
    X["education"] = pd.Categorical(X.education, levels, ordered=True)
    return X.drop(columns=["fnlwgt", "education-num"]), y


def fitted(model, X, y, seed):
    """On a sample of its own from all but the last 2,000 rows, which are the applicants."""
    rows = np.random.default_rng(seed).integers(len(X) - 2000, size=TRAINING)
    return clone(model).fit(X.iloc[rows], y[rows]), X.iloc[rows], y[rows]


def advice(model, X, y, seed):
    """The result, and the CPU seconds for the belief with its replay, and then for the rows."""
    ours, *training = fitted(model, X, y, seed)
    declined, times = X[-2000:][ours.predict(X[-2000:]) == 0][:DECLINED], [time.process_time()]
    belief = ba.bootstrap(ours, *training, random_state=seed, progressbar=False)
    for rows in declined[:1], declined:
        settings = {"constraints": RULES, "options": OPTIONS, "require": ours, "progressbar": False}
        result = ba.solve(belief, rows, target=1, scale="std", **settings)
        times.append(time.process_time())
    return result, np.diff(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--repeats", type=int, default=8)
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # of bins that coincide
    X, y = adult(args.folder)
    heading(
        "Advice on Adult", "", "Option", "0.90", "s.e.", "Rows with one", "Distance", "Setup, s", "A row, ms"
    )
    for name, model in MODELS.items():
        defenders = [fitted(model, X, y, 100 + seed)[0] for seed in range(DEFENDERS)]
        results, times = zip(*(advice(model, X, y, seed) for seed in range(args.repeats)), strict=True)
        setup, solving = np.median(times, axis=0)
        for option in range(OPTIONS):
            points = [ba.to_frame(result, option=option) for result in results]
            rates = [np.mean([each.predict(own) for each in defenders]) for own in points]
            line(
                name,
                str(option + 1),
                f"{np.mean(rates):.2f}",
                f"{np.std(rates, ddof=1) / np.sqrt(len(rates)):.3f}",
                f"{np.mean([len(own) for own in points]) / DECLINED:.0%}",
                f"{np.median([result.distance[..., option] for result in results]):.2f}",
                f"{setup:.1f}",
                f"{1000 * solving / DECLINED:.0f}",
            )
