"""Trees, scorecards and networks as defenders: the rate achieved, the time, and the gap to the optimum.

python benchmarks/defenders.py DATA_FOLDER [--only rates speed optimum] [--repeats 6]
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from calibration import heading, line, rate
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from tables import frame
from xgboost import XGBClassifier

import bayes_alpha as ba

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.solvers.mip import Program

TABLES = ["MAGIC", "Spambase", "Adult", "TV16"]
QUIET = {"progressbar": False}


def table(name, folder):
    """With its own dtypes and categories, and without the brackets that XGBoost refuses in a name."""
    X, y, n_train = frame(name, folder)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X.set_axis([f"x{j}" for j in range(X.shape[1])], axis=1).reset_index(drop=True), y, n_train


def behind(X, step, model):
    numbers, categories = (list(X.select_dtypes(kind)) for kind in ("number", "category"))
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((step, numbers), (encoder, categories)), model)


MODELS = {
    "XGBoost": lambda X: XGBClassifier(max_depth=4, enable_categorical=True, n_jobs=1),
    "LightGBM": lambda X: LGBMClassifier(verbose=-1, n_jobs=1),
    "HistGradientBoosting": lambda X: HistGradientBoostingClassifier(),
    "Random forest": lambda X: behind(X, "passthrough", RandomForestClassifier()),
    "Network": lambda X: behind(
        X, StandardScaler(), MLPClassifier((32,), alpha=1.0, learning_rate_init=0.01, max_iter=60)
    ),
    "Scorecard": lambda X: behind(X, KBinsDiscretizer(8), LogisticRegression(max_iter=500)),
}


def freedoms(X, y):
    """Every feature, with a switch at one standard deviation; and the four numbers most tied to the label."""
    four = X.select_dtypes("number").corrwith(pd.Series(y)).abs().nlargest(4).index
    return {
        "all": ba.Constraints(switch_cost=1.0),
        "four": ba.Constraints(frozen=list(X.columns.difference(four))),
    }


def backtests(kind, name, folder, repeats):
    """With each freedom. The two share a seed, and so their beliefs."""
    warnings.simplefilter("ignore")
    (X, y, n_train), made = table(name, folder), {}

    def belief(fitted, X, y, random_state):
        if random_state not in made:
            made[random_state] = ba.bootstrap(fitted, X, y, random_state=random_state, **QUIET)
        return made[random_state]

    sizes = {"n_train": n_train, "n_test": 80, "repeats": repeats, "defenders": 30, "random_state": 0}
    return [
        ba.backtest(MODELS[kind](X), X, y, belief=belief, scale="std", constraints=each, **sizes, **QUIET)
        for each in freedoms(X, y).values()
    ]


def rates(args):
    jobs = (delayed(backtests)(kind, name, args.folder, args.repeats) for kind in MODELS for name in TABLES)
    results = Parallel(-1, return_as="generator")(jobs)
    heading("Rates", "", "Free", *TABLES, "s.e.")
    for kind in MODELS:
        for free, own in zip(
            ("All", "Four"), zip(*[next(results) for _ in TABLES], strict=True), strict=True
        ):
            line(kind, free, *map(rate, own), f"{max(each.standard_error.item() for each in own):.3f}")


def seconds(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def costs(model, X, y, rows, **options):
    """Milliseconds a row after the replay, and what the belief and its first solve cost in fits."""
    fit = min(seconds(clone(model).fit, X, y)[1] for _ in range(3))
    belief, making = seconds(ba.bootstrap, model, X, y, random_state=0, **QUIET)
    first = seconds(ba.solve, belief, rows[:1], scale="std", **options, **QUIET)[1]
    each = seconds(ba.solve, belief, rows, scale="std", **options, **QUIET)[1] / len(rows)
    return f"{1e3 * each:.1f} ms, {(making + first) / fit:.0f} fits"


def speed(args):
    X, y = make_classification(2100, 100, n_informative=30, random_state=0)
    costs(XGBClassifier(n_estimators=3, n_jobs=1), X[:100], y[:100], X[:1])  # loads the compiled code
    heading("Speed", "", *TABLES)
    for kind, make in MODELS.items():
        cells = []
        for name in TABLES:
            rows, labels, n_train = table(name, args.folder)
            train, test = np.split(
                np.random.default_rng(0).permutation(len(labels))[: n_train + 100], [n_train]
            )
            rules = freedoms(rows, labels)["all"]
            cells.append(
                costs(make(rows), rows.iloc[train], labels[train], rows.iloc[test], constraints=rules)
            )
        line(kind, *cells)
    large = XGBClassifier(n_estimators=1000, max_depth=4, learning_rate=0.05, n_jobs=1)
    print("\n1,000 trees on 100 features:", costs(large, X[:2000], y[:2000], X[2000:]))


def optimum(args):
    heading("One ensemble", "", "Norm", "Median gap", "Ninth decile", "Ours, ms", "The program, ms", "Ratio")
    for name, norm in zip(TABLES, (2, 1, 2, 1), strict=True):
        X, y, n_train = table(name, args.folder)
        order = np.random.default_rng(0).permutation(len(y))
        X, y = X.select_dtypes("number").to_numpy(float)[order], y[order]
        model, rows, scale = XGBClassifier(n_jobs=1).fit(X[:n_train], y[:n_train]), X[-30:], X.std(axis=0)
        belief, program = ba.from_models(model, X=X[:n_train]), Program(model)
        ba.solve(belief, rows[:1])
        found, ours = seconds(ba.solve, belief, rows, norm=norm, scale=scale)
        best, theirs = zip(*(seconds(program.distance, row, norm, scale) for row in rows), strict=True)
        # A row on a threshold needs no distance at all by the program, and a millionth by us.
        gaps = np.quantile((found.distance.values[:, 0] + 1e-3) / (np.array(best) + 1e-3) - 1, [0.5, 0.9])
        times = (f"{1e3 * each / len(rows):,.1f}" for each in (ours, sum(theirs)))
        line(name, f"ℓ{norm}", *(f"{gap:.1%}" for gap in gaps), *times, f"{sum(theirs) / ours:.0f}×")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sections = {"rates": rates, "speed": speed, "optimum": optimum}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--repeats", type=int, default=6)
    args = parser.parse_args()
    for section in args.only:
        sections[section](args)
