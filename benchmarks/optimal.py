"""Time the optimal step beside CVXPY, and measure its gap to exhaustive search on mixed problems.

    python benchmarks/optimal.py DATA_FOLDER

DATA_FOLDER holds spambase.csv.gz and german_credit.csv.gz. Times are CPU time for a row, on one BLAS thread.
Ours is the median of three whole calls on about a thousand rows, each with a new belief, so that it includes
every factorisation. CVXPY solves a parametrised problem for a few of those rows. Compilation is left out for
both. CVXPY is given Σ's Cholesky factor, whose zeros help it; it is timed at its default tolerances, and
solves again at tight ones for the relative error.
"""

import argparse
import itertools
import time
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import linalg
from scipy.special import expit, ndtri
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import bayes_alpha as ba

ALPHA = 0.95
NORMS = {2: "ℓ2", 1: "ℓ1", np.inf: "ℓ∞"}
TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


def spambase(folder):
    """The unpenalised fit in raw units, and its test rows."""
    X = pd.read_csv(folder / "spambase.csv.gz")
    y = X.pop("spam").to_numpy()
    X, X_test, y, y_test = train_test_split(X.to_numpy(), y, test_size=0.3, random_state=42, stratify=y)
    fit = sm.GLM(y, sm.add_constant(X), family=sm.families.Binomial()).fit()
    return fit.params, fit.cov_params(), X_test, y_test


def synthetic(p, n=5000):
    """The Laplace approximation of a ridge logistic fit to correlated features, and 1,000 new rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + 1000, p)) + rng.normal(size=(n + 1000, 10)) @ rng.normal(size=(10, p)) / 3
    y = (rng.random(len(X)) < expit(X @ rng.normal(size=p) * 2 / np.sqrt(p))).astype(int)
    model = LogisticRegression(max_iter=1000).fit(X[:n], y[:n])
    design, weights = sm.add_constant(X[:n]), model.predict_proba(X[:n]).prod(axis=1)
    cov = np.linalg.inv(design.T * weights @ design + np.diag(np.r_[0, np.ones(p)]))
    return np.r_[model.intercept_, model.coef_[0]], cov, X[n:], y[n:]


def timed(call):
    start = time.process_time()
    return call(), time.process_time() - start


def cvxpy_solver(mean, root, norm, lower):
    point, start, sign = cp.Variable(len(mean) - 1), cp.Parameter(len(mean) - 1), cp.Parameter()
    rules = [sign * (mean[0] + mean[1:] @ point) >= ndtri(ALPHA) * cp.norm(root[:, 0] + root[:, 1:] @ point)]
    rules += [] if lower is None else [point >= lower]
    problem = cp.Problem(cp.Minimize(cp.norm(point - start, norm)), rules)

    def solve(x, y, **options):
        start.value, sign.value = x, 1 - 2 * y
        return problem.solve(solver="CLARABEL", **options)

    return solve


def race(name, case, norm, lower, count, root=linalg.cholesky):
    mean, cov, X, y = case
    limits = ba.Constraints(bounds=(lower, None)) if lower is not None else None

    def ours():
        return ba.solve(ba.GaussianBelief(mean, cov), X, y, alpha=ALPHA, norm=norm, constraints=limits)

    result, peer = ours(), cvxpy_solver(mean, root(cov), norm, lower)
    our_time = np.median([timed(ours)[1] for _ in range(3)]) / len(X)
    rows = np.flatnonzero(result.status.values[:, 0] != "already")[:count]
    peer(X[rows[0]], y[rows[0]])
    peer_time = timed(lambda: [peer(X[i], y[i]) for i in rows])[1] / len(rows)
    found, expected = result.distance.values[rows, 0], np.array([peer(X[i], y[i], **TIGHT) for i in rows])
    both = np.isfinite(found) & np.isfinite(expected)
    print(
        f"| {name} | {NORMS[norm]} | {'none' if lower is None else f'x ≥ {lower}'} | {our_time * 1e3:.4f} "
        f"| {peer_time * 1e3:,.2f} | {peer_time / our_time:,.0f}× | {len(rows)} "
        f"| {np.abs(found[both] / expected[both] - 1).max():.0e} "
        f"| {np.sum(np.isinf(found) != np.isinf(expected))} |"
    )


def integer_problems(norm):
    """(found, best) on random beliefs over four integer features in [−3, 3]."""
    grid = np.array(list(itertools.product(range(-3, 4), repeat=4)), dtype=float)
    limits = ba.Constraints(bounds=(-3, 3), integer=True)
    for rng in map(np.random.default_rng, range(100)):
        factor, scale = rng.normal(size=(5, 5)) * rng.uniform(0.05, 0.4), rng.uniform(0.5, 2, 4)
        belief, X = ba.GaussianBelief(rng.normal(size=5), factor @ factor.T), rng.choice(grid, 10)
        result = ba.solve(belief, X, target=1, alpha=ALPHA, norm=norm, scale=scale, constraints=limits)
        good = grid[belief.probability(grid, target=1).values >= ALPHA]
        for x, found in zip(X, result.distance.values[:, 0], strict=True):
            yield found, np.linalg.norm((good - x) / scale, norm, axis=1).min(initial=np.inf)


def credit_problems(folder, norm):
    """(found, best) for German Credit, cut down to three integer and three categorical features."""
    table = pd.read_csv(folder / "german_credit.csv.gz")
    y = table.pop("credit_risk")
    numbers = [name for name in table.select_dtypes("number") if table[name].nunique() < 50][:3]
    words = list(table.select_dtypes(exclude="number"))[:3]
    X, target = table[numbers + words], y.mode()[0]
    encoder = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(), words))
    belief = ba.gaussian(make_pipeline(encoder, LogisticRegression()).fit(X, y), X, y)
    bounds, scale = {name: (X[name].min(), X[name].max()) for name in numbers}, X[numbers].std()
    values = [range(low, high + 1) for low, high in bounds.values()] + [X[name].unique() for name in words]
    grid = pd.DataFrame(itertools.product(*values), columns=X.columns).astype(X.dtypes)
    good = grid[belief.probability(grid, target=target).values >= ALPHA]
    limits = ba.Constraints(bounds=bounds, switch_cost=1.0)
    result = ba.solve(
        belief,
        X,
        target=target,
        alpha=ALPHA,
        norm=norm,
        scale=dict(scale),
        constraints=limits,
        calibrate=False,
    )
    amounts, kinds = (good[numbers] / scale).to_numpy(), good[words].to_numpy(str)
    starts = (X[numbers] / scale).to_numpy(), X[words].to_numpy(str)
    for amount, kind, found in zip(*starts, result.distance.values[:, 0], strict=True):
        moves = np.hstack([amounts - amount, kinds != kind])
        yield found, np.linalg.norm(moves, norm, axis=1).min(initial=np.inf)


def gaps(name, norm, pairs):
    found, best = np.array(list(pairs)).T
    moved = (best > 0) & np.isfinite(found)
    gap = found[moved] / best[moved] - 1
    print(
        f"| {name} | {NORMS[norm]} | {len(gap)} | {np.median(gap):.2%} | {gap.max():.2%} "
        f"| {np.mean(gap < 1e-6):.1%} | {np.sum(np.isinf(found) != np.isinf(best))} |"
    )


def main(folder):
    print(
        "| Belief | Norm | Bounds | Ours, ms | CVXPY, ms | Ratio | Rows compared | Worst error | Disputed |"
    )
    print("|---|---|---|--:|--:|--:|--:|--:|--:|")
    case = spambase(folder)
    for lower, norm in itertools.product([None, 0], NORMS):
        race("Spambase, p = 57", case, norm, lower, count=100)
    case = synthetic(784)
    race("Synthetic, p = 784", case, 2, None, count=2)
    race("The same, CVXPY given a dense Σ^½", case, 2, None, count=2, root=linalg.sqrtm)

    print("\n| Problems | Norm | Rows moved | Median gap | Worst gap | Optimal | Disputed |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for norm in NORMS:
        gaps("Random, 4 integers", norm, integer_problems(norm))
    for norm in NORMS:
        gaps("German Credit, 3 integers and 3 categories", norm, credit_problems(folder, norm))
    print("\nA row is disputed if only one of the two methods calls it unreachable.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        main(parser.parse_args().folder)
