"""Requested against achieved for PyMC and Bambi models, on defenders that are sampled afresh.

python benchmarks/own_models.py DATA_FOLDER [--repeats 12]
"""

import argparse
import logging
import warnings
from functools import partial

import bambi
import pymc as pm
from calibration import heading, line, logistic, rate
from joblib import Parallel, delayed
from pymc_models import SAMPLING, horseshoe, sparse_slopes, varying_intercepts, voters
from tables import load

import bayes_alpha as ba


def by_pymc(build, X, y, random_state):
    model, inputs = build(X, y)
    trace = pm.sample(
        model=model,
        var_names=[v.name for v in model.free_RVs],
        random_seed=random_state,
        quiet=True,
        **SAMPLING,
    )
    return ba.from_pymc(model, trace, inputs=inputs, score="logit", X=X)


def by_bambi(X, y, random_state):
    model = bambi.Model(f"y ~ {' + '.join(X.columns.drop('state'))} + (1|state)", X.assign(y=y), "bernoulli")
    return ba.from_bambi(model, model.fit(random_seed=random_state, progressbar=False, **SAMPLING))


def check(estimator, table, **options):
    warnings.simplefilter("ignore")
    logging.disable()
    X, y, n_train = table
    return ba.backtest(
        estimator, X, y, n_train=n_train, n_test=200, random_state=0, progressbar=False, **options
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("--repeats", type=int, default=12)
    args = parser.parse_args()
    spam, sizes = load("Spambase", args.folder), {"repeats": args.repeats, "defenders": args.repeats}
    with_prior = partial(ba.posterior, prior=horseshoe, **SAMPLING)
    cases = {
        "`from_pymc`, a horseshoe | Spambase": delayed(check)(partial(by_pymc, sparse_slopes), spam, **sizes),
        "`from_pymc`, an intercept a state | TV16": delayed(check)(
            partial(by_pymc, varying_intercepts), voters(), **sizes
        ),
        "`from_bambi`, the same | TV16": delayed(check)(by_bambi, voters(), **sizes),
        "`posterior(prior=horseshoe)`, for a ridge | Spambase": delayed(check)(
            logistic(), spam, belief=with_prior, repeats=args.repeats, defenders=100
        ),
    }
    heading("Your own model", "", "Data", "0.90", "s.e.", "Distance")
    for label, found in zip(cases, Parallel(-1, return_as="generator")(cases.values()), strict=True):
        line(label, rate(found), f"{found.standard_error.item():.3f}", f"{found.distance.item():.3g}")
