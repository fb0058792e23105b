"""Time every public function on a small and a large input, cold and warm, beside a yardstick.

    python benchmarks/functions.py [--write docs/speed.md]

Small is 400 rows of 12 features, and large is 30,000 rows of 160. Cold is the first call in a fresh process,
with its imports, and with compiled code already on disk; warm is the next. Times are wall-clock.
"""

import argparse
import copy
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, lasso_path
from sklearn.svm import LinearSVC

import bayes_alpha as ba

SIZES = {"small": (400, 12), "large": (30_000, 160)}
QUIET = {"random_state": 0, "progressbar": False}


class Inputs:
    """Each is made when a case first asks for it, and never by the function that the case times."""

    def __init__(self, n, p):
        rng = np.random.default_rng(7)
        self.X = rng.standard_t(8, (n, p)) + 0.5 * rng.normal(size=(n, 1))
        score = self.X @ rng.normal(size=p)
        self.response = 2 * score / score.std() + rng.logistic(size=n)
        self.y = (self.response > 0).astype(int)
        self.data, self.queries = (self.X, self.y), (self.X[: n // 10], self.y[: n // 10])
        self.model = LogisticRegression().fit(*self.data)
        self.mean = np.r_[self.model.intercept_, self.model.coef_[0]]
        self.cov = (np.eye(p + 1) + 0.1) * 8 / n
        self.draws = rng.multivariate_normal(self.mean, self.cov, 2000)
        self.file = Path(tempfile.mkdtemp()) / "belief.nc"

    def normal(self):
        return ba.GaussianBelief(self.mean, self.cov)

    def sampled(self):
        return ba.SampledBelief(self.draws)

    def product(self):
        return self.queries[0] @ self.cov[1:, 1:]

    def scores(self):
        return self.queries[0] @ self.draws[:, 1:].T

    def fit(self):
        return LogisticRegression().fit(*self.data)

    @cached_property
    def models(self):
        return [copy.deepcopy(self.model) for _ in range(50)]

    @cached_property
    def result(self):
        return ba.solve(self.normal(), *self.queries, direction="projection")

    @cached_property
    def pymc(self):
        import pymc as pm

        with pm.Model() as model:
            pm.Deterministic(
                "score", pm.Normal("b") + pm.Data("X", self.X) @ pm.Normal("w", shape=self.X.shape[1])
            )
        draws = self.draws.reshape(2, 1000, -1)
        posterior = xr.Dataset(
            {"b": (("chain", "draw"), draws[..., 0]), "w": (("chain", "draw", "j"), draws[..., 1:])}
        )
        return model, xr.DataTree.from_dict({"posterior": posterior})

    def save_and_load(self):
        self.sampled().to_netcdf(self.file)
        return ba.load_belief(self.file)


FIT, PRODUCT, SCORES = (
    ("one logistic fit", Inputs.fit),
    ("XΣ", Inputs.product),
    ("the draws' scores", Inputs.scores),
)
PREDICT = ("one prediction", lambda i: i.model.decision_function(i.X))
BOX = {"bounds": (-20, 20), "increasing": [0, 1], "frozen": [2]}
# Name: the call, the yardstick, and any input that must exist beforehand.
CASES = {
    "`gaussian`": (lambda i: ba.gaussian(i.model, *i.data), FIT),
    "`posterior`, 2 × 500 draws": (
        lambda i: ba.posterior(i.model, *i.data, draws=500, chains=2, **QUIET),
        FIT,
    ),
    "`bootstrap`, 500 logistic refits": (lambda i: ba.bootstrap(i.model, *i.data, **QUIET), FIT),
    "`bootstrap`, 10 SVM refits": (
        lambda i: ba.bootstrap(LinearSVC(), *i.data, draws=10, **QUIET),
        ("one SVM fit", lambda i: LinearSVC().fit(*i.data)),
    ),
    "`from_models`, 50 models": (lambda i: ba.from_models(i.models), FIT, "models"),
    "`from_pymc`": (lambda i: ba.from_pymc(*i.pymc, inputs="X", score="score"), FIT, "pymc"),
    "`probability`, Gaussian": (lambda i: i.normal().probability(*i.queries), PRODUCT),
    "`probability`, 2,000 draws": (lambda i: i.sampled().probability(*i.queries), SCORES),
    "`solve`, Gaussian, projection": (
        lambda i: ba.solve(i.normal(), *i.queries, direction="projection"),
        PRODUCT,
    ),
    "`solve`, Gaussian, ℓ2": (lambda i: ba.solve(i.normal(), *i.queries), PRODUCT),
    "`solve`, Gaussian, ℓ1": (lambda i: ba.solve(i.normal(), *i.queries, norm=1), PRODUCT),
    "`solve`, Gaussian, constrained": (
        lambda i: ba.solve(i.normal(), *i.queries, constraints=ba.Constraints(**BOX)),
        PRODUCT,
    ),
    "`solve`, draws, projection": (
        lambda i: ba.solve(i.sampled(), *i.queries, direction="projection"),
        SCORES,
    ),
    "`solve`, draws, ℓ2": (lambda i: ba.solve(i.sampled(), *i.queries), SCORES),
    "`mixture` and `solve`, ℓ2": (
        lambda i: ba.solve(ba.mixture({"a": i.normal(), "b": i.normal()}), *i.queries),
        PRODUCT,
    ),
    "`compare`": (lambda i: ba.compare({"a": i.normal(), "b": i.sampled()}, *i.queries), SCORES),
    "`backtest`, 10 repeats, 50 defenders": (
        lambda i: ba.backtest(i.model, *i.data, repeats=10, defenders=50, **QUIET),
        FIT,
    ),
    "`to_frame`": (
        lambda i: ba.to_frame(i.result),
        ("a DataFrame", lambda i: pd.DataFrame(i.queries[0])),
        "result",
    ),
    "`to_netcdf` and `load_belief`": (
        Inputs.save_and_load,
        ("`np.save`", lambda i: np.save(i.file, i.draws)),
    ),
    "`plots.flip_curve`": (lambda i: ba.plots.flip_curve(i.result), PRODUCT, "result"),
    "`AdversarialClassifier`": (lambda i: ba.AdversarialClassifier().fit(*i.data), FIT),
    "`AdversarialRegressor`": (
        lambda i: ba.AdversarialRegressor().fit(i.X, i.response),
        ("one ridge fit", lambda i: Ridge().fit(i.X, i.response)),
    ),
    "`MinNormRegressor`, transposed": (
        lambda i: ba.MinNormRegressor().fit(i.X.T, i.mean[1:]),
        ("least squares", lambda i: LinearRegression().fit(i.X.T, i.mean[1:])),
    ),
    "`adversarial_path`": (
        lambda i: ba.adversarial_path(*(each[:3000] for each in (i.X, i.response))),
        ("`lasso_path`", lambda i: lasso_path(i.X[:3000], i.response[:3000])),
    ),
    "`adversarial_risk`": (lambda i: ba.adversarial_risk(i.model, *i.data, radius=[0.01, 0.1]), PREDICT),
    "`worst_case`": (lambda i: ba.worst_case(i.model, *i.data, radius=0.1), PREDICT),
}


def measure(name):
    """Seconds: small cold, small warm, large warm, and the yardstick on the large input."""
    warnings.simplefilter("ignore")
    call, (_, yardstick), *needs = CASES[name]
    small, large = (Inputs(*shape) for shape in SIZES.values())
    for need in needs:
        getattr(small, need), getattr(large, need)

    def seconds(function, inputs, budget=0.3):
        times = []
        while not times or sum(times) < budget:
            start = time.perf_counter()
            function(inputs)
            times.append(time.perf_counter() - start)
        return float(np.median(times))

    return [seconds(call, small, 0), seconds(call, small), seconds(call, large), seconds(yardstick, large)]


def shown(seconds):
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def hardware():
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text())[1] if info.exists() else platform.processor()
    threads = os.environ.get("OPENBLAS_NUM_THREADS", os.cpu_count())
    versions = f"Python {platform.python_version()}, NumPy {np.__version__}"
    return f"{name}, {os.cpu_count()} cores, BLAS threads: {threads}; {versions}."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--write", type=Path, help="a Markdown page whose table between the `functions` markers is replaced"
    )
    parser.add_argument("--case", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.case:
        sys.exit(print(json.dumps(measure(args.case))))
    lines = [
        hardware(),
        "",
        "| Call | Small, cold | Small, warm | Large | Large, as a multiple of |",
        "|---|--:|--:|--:|---|",
    ]
    for name, (_, (yardstick, _), *_) in CASES.items():
        *ours, theirs = json.loads(subprocess.check_output([sys.executable, __file__, "--case", name]))
        lines.append(f"| {name} | {' | '.join(map(shown, ours))} | {ours[-1] / theirs:,.1f}× {yardstick} |")
        print(lines[-1], flush=True)
    if args.write:
        before, _, after = args.write.read_text().split("<!-- functions -->")
        args.write.write_text("<!-- functions -->".join([before, "\n" + "\n".join(lines) + "\n", after]))
