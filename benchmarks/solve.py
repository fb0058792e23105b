"""Time `solve` beside the work that no solver can avoid, and print the ratios as a Markdown table.

    python benchmarks/solve.py DATA_FOLDER [SECTION ...]

DATA_FOLDER holds spambase.csv.gz, german_credit.csv.gz and pendigits.csv.gz. Times are CPU times on one BLAS
thread. The two sides of a ratio take turns, and each keeps its best time.
"""

import argparse
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import bayes_alpha as ba

LEVELS = [0.75, 0.9, 0.95]


def side_by_side(*jobs, rounds=15):
    """The best CPU time of each job, after one run to warm it."""
    times = np.empty((1 + rounds, len(jobs)))
    for turn in times:
        for i, job in enumerate(jobs):
            start = time.process_time()
            job()
            turn[i] = time.process_time() - start
    return times[1:].min(axis=0)


def report(job, ours, beside, theirs, target=""):
    print(
        f"| {job} | {ours * 1e3:,.2f} ms | {beside} | {theirs * 1e3:,.2f} ms | {ours / theirs:.3g} | "
        f"{target} |",
        flush=True,
    )


def compare(job, ours, beside, theirs, target="", rounds=15):
    mine, other = side_by_side(ours, theirs, rounds=rounds)
    report(job, mine, beside, other, target)


def table(folder, name, label):
    frame = pd.read_csv(folder / f"{name}.csv.gz")
    return frame.drop(columns=label), frame[label]


def standardised_logistic():
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))


def spambase(folder, *, as_floats=True):
    """The training and test sets of the paper, and a belief from the first."""
    X, y = table(folder, "spambase", "spam")
    X = X.astype(float) if as_floats else X
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=42, stratify=y)
    belief = ba.gaussian(standardised_logistic().fit(X_train, y_train), X_train, y_train)
    return belief, X_test, y_test


def synthetic(p, n, seed=0):
    """A belief of full rank, rows, and the labels that its mean gives them."""
    rng = np.random.default_rng(seed)
    mean, root = rng.normal(size=1 + p), rng.normal(size=(1 + p, 1 + p)) * 0.2 / np.sqrt(p)
    X = rng.normal(size=(n, p))
    return ba.GaussianBelief(mean, root @ root.T), X, (mean[0] + X @ mean[1:] > 0).astype(int)


def labelled(points, figures, status):
    """A Dataset of the same form as a result."""
    n, levels, p = points.shape
    variables = {
        name: (("row", "alpha"), figures) for name in ("intensity", "distance", "probability", "mcse")
    }
    variables |= {"status": (("row", "alpha"), status), "x_adv": (("row", "alpha", "feature"), points)}
    return xr.Dataset(variables, {"row": np.arange(n), "alpha": LEVELS[:levels], "feature": np.arange(p)})


def floor(belief, X):
    """A job that forms XΣ, writes `x_adv` and builds the Dataset, and solves nothing."""
    cov, slope = np.ascontiguousarray(belief.cov[1:, 1:]), belief.mean[1:]
    t, status = np.ones((len(X), len(LEVELS))), np.full((len(X), len(LEVELS)), "unreachable")

    def job():
        X @ cov
        points = t[..., None] * slope
        points += X[:, None]
        return labelled(points, t, status)

    return job


def per_row_loop(belief, X, y):
    """λ* by the paper's quadratic, a row and a level at a time."""
    mean, cov, fitted = belief.mean, belief.cov, belief.reference[0]
    out = np.full((len(X), len(LEVELS)), np.nan)
    for i, (row, label) in enumerate(zip(X, y, strict=True)):
        x = np.r_[1, row]
        step = np.r_[0, -(x @ fitted) / (fitted[1:] @ fitted[1:]) * fitted[1:]]
        for a, level in enumerate(LEVELS):
            form = np.outer(mean, mean) - ndtri(level) ** 2 * cov
            roots = np.roots([step @ form @ step, 2 * x @ form @ step, x @ form @ x])
            true = [t.real for t in roots if not t.imag and (1 - 2 * label) * (x + t.real * step) @ mean > 0]
            out[i, a] = min(true, key=abs, default=np.nan)
    return out


def along_projection(belief, X, y, **options):
    return lambda: ba.solve(belief, X, y, **{"alpha": LEVELS, "direction": "projection"} | options)


def rays(folder):
    belief, frame, labels = spambase(folder)
    X, y = np.ascontiguousarray(frame, dtype=float), labels.to_numpy()
    ray = along_projection(belief, X, y)
    result = ray()
    solved = result.status.values == "solved"
    np.testing.assert_allclose(result.intensity.values[solved], per_row_loop(belief, X, y)[solved], rtol=1e-5)
    name = f"Ray, Spambase, {len(X):,} rows × 3 levels"
    compare(f"{name}, array", ray, "the floor", floor(belief, X), "≤ 4", rounds=100)
    compare(
        f"{name}, DataFrame",
        along_projection(belief, frame, labels),
        "the floor",
        floor(belief, X),
        "≤ 4",
        rounds=100,
    )
    compare(f"{name}, array", ray, "a per-row loop", lambda: per_row_loop(belief, X, y), rounds=3)
    belief, X, y = synthetic(784, 300)
    compare(
        "Ray, p = 784, 300 rows × 3 levels",
        along_projection(belief, X, y),
        "the floor",
        floor(belief, X),
        "≤ 2",
    )


def mixtures_and_draws(folder):
    X, y = table(folder, "spambase", "spam")
    X, y = np.ascontiguousarray(X, dtype=float), y.to_numpy()
    X_train, X, y_train, y = train_test_split(X, y, test_size=1000, random_state=0)
    parts = {}
    for strength in (0.1, 1, 10, 30, 100):
        model = standardised_logistic().set_params(logisticregression__alpha=strength).fit(X_train, y_train)
        parts[f"ridge {strength}"] = ba.gaussian(model, X_train, y_train)
    single = parts["ridge 1"]
    mixed = along_projection(ba.mixture(parts), X, y)
    compare(
        "Ray, five Gaussians, 1,000 rows × 3 levels",
        mixed,
        "one Gaussian",
        along_projection(single, X, y),
        "≤ 20",
    )

    draws = single.coefficient_draws(4000, 0)[0]
    slopes = np.ascontiguousarray(draws[:, 1:].T)
    sampled = along_projection(ba.SampledBelief(draws), X, y)
    compare(
        "Ray, 4,000 draws, 1,000 rows × 3 levels",
        sampled,
        "product and sort",
        lambda: np.sort(X @ slopes),
        "≤ 3",
        5,
    )


def working_memory(job):
    """The peak of what a job allocates, beyond the result that it returns."""
    tracemalloc.start()
    result = job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - result.nbytes


def many_rows(folder):
    belief, X, y = synthetic(57, 1_000_000)
    cov = np.ascontiguousarray(belief.cov[1:, 1:])
    whole, tenth = (
        along_projection(belief, X[:n], y[:n], alpha=0.9, points=False) for n in (len(X), len(X) // 10)
    )
    ours, product, smaller = side_by_side(whole, lambda: X @ cov, tenth, rounds=3)
    name = "Ray, 1,000,000 rows × 57, `points=False`"
    report(name, ours, "the product XΣ", product, "≤ 4")
    report(name, ours, "100,000 rows", smaller, "≤ 12")
    large, small = working_memory(whole) / 1e6, working_memory(tenth) / 1e6
    print(
        f"| {name}: working memory | {large:.1f} MB | 100,000 rows | {small:.1f} MB | "
        f"{large / small:.3g} | flat |"
    )


def one_row(folder):
    belief, frame, labels = spambase(folder)
    X, y = frame.to_numpy(dtype=float)[[3]], labels.to_numpy()[[3]]
    form = X[:, None], np.ones((1, 1)), np.full((1, 1), "unreachable")
    for direction in ("projection", "optimal"):
        job = along_projection(belief, X, y, alpha=0.9, direction=direction)
        compare(f"One row, {direction}", job, "its Dataset", lambda: labelled(*form), "< 3", rounds=300)
    for kind in "floats", "with two integer columns":
        belief, frame, _ = spambase(folder, as_floats=kind == "floats")
        job = along_projection(belief, frame.iloc[[3]], y, alpha=0.9, direction="optimal")
        compare(
            f"One row, optimal, DataFrame, {kind}",
            job,
            "its Dataset",
            lambda: labelled(*form),
            "< 3",
            rounds=300,
        )


def importing(folder):
    script = (
        "import time; a = time.process_time(); import xarray, sklearn.linear_model; b = time.process_time();"
        "from bayes_alpha import gaussian, solve; print(time.process_time() - b, b - a)"
    )
    command, env = [sys.executable, "-c", script], os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    runs = [subprocess.check_output(command, env=env, text=True).split() for _ in range(3)]
    added, base = np.array(runs, dtype=float).min(axis=0)
    report(
        "Importing `gaussian` and `solve`, added",
        added,
        "xarray and `sklearn.linear_model`",
        base,
        "≤ 200 ms",
    )


def real_tables(folder):
    X, y = table(folder, "german_credit", "credit_risk")
    words = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
    model = make_pipeline(make_column_transformer(words, remainder=StandardScaler()), LogisticRegression())
    model.fit(X, y)
    job, fit = lambda: ba.gaussian(model, X, y), lambda: clone(model).fit(X, y)
    compare("`gaussian`, German Credit pipeline", job, "one fit", fit, "≤ 10", rounds=5)

    X, y = table(folder, "pendigits", "digit")
    X, y = X.to_numpy(dtype=float), y.to_numpy()
    belief = ba.gaussian(standardised_logistic().fit(X[:3000], y[:3000]), X[:3000], y[:3000])
    X, y = X[-200:], y[-200:]
    for direction in ("projection", "optimal"):
        job = along_projection(belief, X, y, alpha=0.9, direction=direction)
        compare(
            f"Pen digits, 200 rows, {direction}",
            job,
            "`probability`",
            lambda: belief.probability(X, y),
            rounds=3,
        )


SECTIONS = {
    job.__name__: job for job in (rays, mixtures_and_draws, many_rows, one_row, importing, real_tables)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", choices=list(SECTIONS), help="all by default")
    arguments = parser.parse_args()
    print("| Job | Cost | Beside | Its cost | Ratio | Target |\n|---|--:|---|--:|--:|---|")
    with threadpool_limits(1):
        for name in arguments.sections or SECTIONS:
            SECTIONS[name](arguments.folder)


if __name__ == "__main__":
    main()
