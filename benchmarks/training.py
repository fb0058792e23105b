"""Time adversarial training beside CVXPY, and beside linadvtrain where that is importable.

    python benchmarks/training.py DATA_FOLDER [--only WORD]

DATA_FOLDER holds spambase.csv.gz. Times are CPU milliseconds on one BLAS thread. In brackets is the relative
excess of a method's objective over the best that any method found. Ours are whole `fit` calls that prove a
gap of 1e-9. linadvtrain's best is its fastest method, stopped with hindsight on reaching 1e-9.
"""

import argparse
import contextlib
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from bayes_alpha.training.estimators import AdversarialClassifier, AdversarialRegressor
from bayes_alpha.training.path import adversarial_path

try:
    from linadvtrain.classification import lin_advclasif
    from linadvtrain.regression import lin_advregr
except ImportError:
    lin_advclasif = lin_advregr = None

GAP = 1e-9
PEER_SECONDS = 3.0


@dataclass
class Case:
    """One radius, or a path of them. The labels of a classification are ±1."""

    name: str
    X: np.ndarray
    y: np.ndarray
    norm: float
    radii: np.ndarray

    def __post_init__(self):
        self.logistic = set(self.y) == {-1, 1}
        self.q = 1 if self.norm == np.inf else 2

    def objective(self, coef, radius):
        score, shift = self.X @ coef, radius * np.linalg.norm(coef, self.q)
        if self.logistic:
            return np.logaddexp(0, shift - self.y * score).mean()
        return np.mean((np.abs(self.y - score) + shift) ** 2)

    def objectives(self, coefs):
        return np.array([self.objective(*pair) for pair in zip(coefs, self.radii, strict=True)])


def cases(folder):
    rng = np.random.default_rng(0)
    tall, wide = rng.normal(size=(5000, 100)), rng.normal(size=(200, 2000))
    diabetes, cancer = load_diabetes(), load_breast_cancer()
    spam = pd.read_csv(folder / "spambase.csv.gz")
    data = {
        "diabetes": (scale(diabetes.data), scale(diabetes.target)),
        "5000×100": (tall, scale(tall @ rng.normal(size=100) / 10 + rng.normal(size=5000))),
        "200×2000": (wide, scale(wide[:, :10].sum(axis=1) + rng.normal(size=200))),
        "cancer": (scale(cancer.data), 2.0 * cancer.target - 1),
        "Spambase": (scale(spam.drop(columns="spam").to_numpy()), 2.0 * spam["spam"].to_numpy() - 1),
    }
    settings = {
        "diabetes": [(2, 0.01), (np.inf, 0.01), (np.inf, 0.1)],
        "5000×100": [(2, 0.1), (np.inf, 0.02)],
        "200×2000": [(2, 2.5), (np.inf, 0.1), (2, 0.1), (np.inf, 0.005)],
        "cancer": [(2, 0.01), (np.inf, 0.01)],
        "Spambase": [(2, 0.1), (np.inf, 0.01)],
    }
    for name, pairs in settings.items():
        for norm, radius in pairs:
            yield Case(f"{name}, {norm}, {radius}", *data[name], norm, np.array([radius]))
    X, y = data["diabetes"]
    for norm in (2, np.inf):
        zero = np.linalg.norm(X.T @ y, norm) / np.abs(y).sum()
        yield Case(f"diabetes, {norm}, 50-point path", X, y, norm, zero * np.geomspace(0.99, 0.001, 50))


def timed(function, *args):
    """The median CPU seconds of up to 15 runs within about a second, and the result."""
    times = []
    while len(times) < 15 and sum(times) < 1:
        start = time.process_time()
        result = function(*args)
        times.append(time.process_time() - start)
    return np.median(times), result


def ours(case):
    options = {"norm": case.norm, "fit_intercept": False}
    if len(case.radii) > 1:
        # A tighter gap, so that the worst of the points is still as accurate as CVXPY's worst.
        return adversarial_path(case.X, case.y, case.radii, tol=GAP / 10, **options)["coef"].values
    estimator = AdversarialClassifier if case.logistic else AdversarialRegressor
    return [estimator(case.radii[0], tol=GAP, **options).fit(case.X, case.y).coef_.ravel()]


def cvxpy(case):
    """Clarabel at its defaults. A path compiles its problem once, with the radius as a parameter."""
    coef = cp.Variable(case.X.shape[1])
    radius = cp.Parameter(nonneg=True)
    shift = (radius if len(case.radii) > 1 else case.radii[0]) * cp.norm(coef, case.q)
    if case.logistic:
        total = cp.sum(cp.logistic(shift - cp.multiply(case.y, case.X @ coef)))
    else:
        total = cp.sum_squares(cp.abs(case.y - case.X @ coef) + shift)
    problem = cp.Problem(cp.Minimize(total / len(case.y)))
    coefs = []
    for value in case.radii:
        radius.value = value
        with warnings.catch_warnings(action="ignore"):
            problem.solve(solver=cp.CLARABEL)
        coefs.append(coef.value)
    return coefs


def peer(case, radius, **options):
    with warnings.catch_warnings(action="ignore"):
        if case.logistic:
            return lin_advclasif(case.X, (case.y + 1) / 2, adv_radius=radius, p=case.norm, **options)[0]
        return lin_advregr(case.X, case.y, adv_radius=radius, p=case.norm, **options)[0]


def peer_default(case):
    return [peer(case, radius) for radius in case.radii]


class Stop(Exception):
    """Ends a run of the peer from its callback."""


def peer_time_to(case, goal, options):
    """CPU seconds until an iterate's objective is at most `goal`, not counting that test; inf if never."""
    spent, reached = 0.0, False

    def watch(_, iterate, *rest):
        nonlocal spent, reached, resumed
        spent += time.process_time() - resumed
        reached = case.objective(iterate[: case.X.shape[1]], case.radii[0]) <= goal
        if reached or spent > PEER_SECONDS:
            raise Stop
        resumed = time.process_time()

    resumed = time.process_time()
    with contextlib.suppress(Stop):
        peer(case, case.radii[0], callback=watch, max_iter=100_000, **options)
    return spent if reached else np.inf


def peer_best(case, goal):
    """The least time of the peer's deterministic methods, the winner's being a median of five runs."""
    if case.logistic:
        methods = [
            {"method": name, "backtrack": search} for name in ("agd", "gd") for search in (True, False)
        ]
    else:
        methods = [{"method": name} for name in ["w-ridge", "w-cg"] + ["w-sqlasso"] * (case.q == 1)]
    times = [peer_time_to(case, goal, options) for options in methods]
    if min(times) > 1:
        return min(times)
    return np.median([peer_time_to(case, goal, methods[np.argmin(times)]) for _ in range(5)])


def milliseconds(seconds):
    return f"{1e3 * seconds:,.{int(seconds < 0.1)}f}"


def row(case):
    methods = [ours, cvxpy] + [peer_default] * (lin_advregr is not None)
    if lin_advregr is not None:
        peer(case, case.radii[0], max_iter=2)  # Leaves Numba's compilation out of the peer's times.
    seconds, coefs = zip(*(timed(method, case) for method in methods), strict=True)
    values = np.array([case.objectives(found) for found in coefs])
    best = values.min(axis=0)
    excess = (values / best - 1).max(axis=1)
    cells = [f"{milliseconds(s)} ({f'{e:.0e}' if e else 0})" for s, e in zip(seconds, excess, strict=True)]
    cells.insert(2, f"{seconds[1] / seconds[0]:.0f}×")
    if lin_advregr is not None:
        if len(case.radii) > 1:
            cells += ["", ""]
        elif (fastest := peer_best(case, best[0] * (1 + GAP))) < np.inf:
            cells += [milliseconds(fastest), f"{fastest / seconds[0]:.1f}×"]
        else:
            cells += ["not reached", ""]
    return [case.name.replace("inf", "∞"), *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder that holds spambase.csv.gz")
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    arguments = parser.parse_args()
    header = ["Data, p, δ", "Ours", "CVXPY", "Ratio"]
    if lin_advregr is not None:
        header += ["linadvtrain default", "linadvtrain best", "Ratio"]
    print("|", " | ".join(header), "|\n|---|" + "--:|" * (len(header) - 1))
    with threadpool_limits(1):
        for case in cases(arguments.folder):
            if arguments.only in case.name:
                print("|", " | ".join(row(case)), "|", flush=True)


if __name__ == "__main__":
    main()
