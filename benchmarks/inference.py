"""Time the three ways of making a belief, each beside what a user would otherwise run.

    python benchmarks/inference.py DATA_FOLDER

Times are wall-clock, and warm: every call has run once before.
"""

import argparse
import time
import warnings

import arviz as az
import numpy as np
import pymc as pm
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from tables import REAL, load

import bayes_alpha as ba


def timed(call, runs=1):
    """The median time of a call that has run before, and its last result."""
    call()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return np.median(times), result


def spambase(name, folder):
    X, y, _ = load(name, folder)
    X, _, y, _ = train_test_split(X, y, test_size=0.3, random_state=42, stratify=y)
    return X, y


def closed_form(folder):
    print("| `gaussian` | One scikit-learn fit, ms | Ours, ms | Ratio |\n|---|---|---|---|")
    for name in REAL[:6]:
        X, y, n_train = load(name, folder)
        rows = np.random.default_rng(0).integers(len(y), size=n_train)
        X, y = X[rows], y[rows]
        fit, model = timed(lambda X=X, y=y: LogisticRegression().fit(X, y), 15)
        ours, _ = timed(lambda model=model, X=X, y=y: ba.gaussian(model, X, y), 15)
        print(f"| {name} | {1e3 * fit:.1f} | {1e3 * ours:.1f} | {ours / fit:.1f} |", flush=True)


def refits(folder, loop=50, draws=500):
    print("\n| `bootstrap` | A scikit-learn refit, ms | Ours, ms | Speed-up |\n|---|---|---|---|")
    for name in ("Spambase", "Spambase, raw"):
        (X, y), model = spambase(name, folder), LogisticRegression()
        resamples = np.random.default_rng(0).integers(len(y), size=(loop, len(y)))
        theirs, _ = timed(
            lambda X=X, y=y, m=model, r=resamples: [clone(m).fit(X[rows], y[rows]) for rows in r], 3
        )
        ours, _ = timed(lambda X=X, y=y, m=model: ba.bootstrap(m, X, y, draws=draws, random_state=0), 3)
        theirs, ours = theirs / loop, ours / draws
        print(f"| {name} | {1e3 * theirs:.1f} | {1e3 * ours:.2f} | {theirs / ours:.0f}× |", flush=True)


def sampling(folder):
    print("\n| `posterior` | `pm.sample`, least bulk ESS a second | Ours | Speed-up |\n|---|---|---|---|")
    for name in ("Spambase", "Spambase, raw"):
        X, y = spambase(name, folder)
        model = LogisticRegression(solver="newton-cholesky").fit(X, y)

        def obvious(X=X, y=y):
            with pm.Model():
                score = pm.Flat("intercept") + X @ pm.Normal("coef", 0, 1, shape=X.shape[1])
                pm.Bernoulli("y", logit_p=score, observed=y)
                return pm.sample(quiet=True, random_seed=0)

        def ours(model=model, X=X, y=y):
            return ba.posterior(
                model, X, y, prior="penalty", n_defender=np.inf, random_state=0, progressbar=False
            ).trace

        rates = []
        for call in (obvious, ours):
            seconds, trace = timed(call)
            ess = az.ess(trace, var_names=["coef", "intercept"])
            rates.append(min(float(ess["coef"].min()), float(ess["intercept"])) / seconds)
        print(f"| {name} | {rates[0]:.0f} | {rates[1]:.0f} | {rates[1] / rates[0]:.1f}× |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    closed_form(folder)
    refits(folder)
    sampling(folder)
