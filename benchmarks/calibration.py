"""Requested against achieved on retrained defenders.

    python benchmarks/calibration.py DATA_FOLDER [--only SECTION ...] [--repeats 120] [--figure FILE]

A rate is among the solved rows, and a share in brackets is that of the unreachable ones, if it is 1% or more.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import xarray as xr
from joblib import Parallel, delayed
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import LinearSVC
from tables import REAL, load, survey_weights

import bayes_alpha as ba

LEVELS = [0.75, 0.9, 0.95]
HOLD_OUTS = 3  # sets of held-out rows, between which a rate can differ by 0.04
POSTERIOR = partial(ba.posterior, draws=250, chains=2, cores=1)
BOOTSTRAP = partial(ba.bootstrap, draws=100)


def logistic(ridge=1.0):
    return LogisticRegression(alpha=ridge, solver="newton-cholesky")


def behind(*steps):
    return {"model": make_pipeline(*steps, logistic()), "scale": "std", "share": 0.5}


LASSO = LogisticRegression(alpha=5.0, l1_ratio=1, solver="liblinear")
# A line of a table is one way of asking, and a column is one data set.
NORMS = {
    "ℓ2": {},
    "ℓ1": {"norm": 1},
    "ℓ∞": {"norm": np.inf},
    "Projection": {"direction": "projection"},
    "The paper's": {"belief": partial(ba.gaussian, plug_in=True)},
}
CONDITIONS = {
    "Defender ¼ the size": {"size": 0.25},
    "Defender 4× the size": {"size": 4},
    "Weak ridge (0.01)": {"model": logistic(0.01)},
    "Strong ridge (100)": {"model": logistic(100)},
    "Half frozen": {"frozen": True},
    "Survey weights": {"weighted": True},
}
SAMPLED = {
    "`posterior`": {"belief": POSTERIOR},
    "`posterior`, lasso": {"belief": POSTERIOR, "model": LASSO},
    "`bootstrap`": {"belief": ba.bootstrap},
    "`bootstrap`, linear SVM": {"belief": BOOTSTRAP, "model": LinearSVC()},
}
SPECIFICATIONS = {
    "`StandardScaler`": ("Spambase, raw", behind(StandardScaler())),
    "`MinMaxScaler`": ("Spambase, raw", behind(MinMaxScaler())),
    "`PCA(10)`": ("Spambase, raw", behind(StandardScaler(), PCA(10))),
    "`SelectKBest(k=20)`": ("Spambase, raw", behind(StandardScaler(), SelectKBest(k=20))),
    "`PCA(10)`, flat spectrum": ("Synthetic 50", behind(PCA(10))),
    "`arcsinh`, `PCA(5)`": ("MAGIC", behind(FunctionTransformer(np.arcsinh), PCA(5))),
    "`TargetEncoder`": (
        "Categories",
        {"model": make_pipeline(TargetEncoder(), logistic()), "switch": True, "share": 0.15},
    ),
    "`SimpleImputer`": ("MAGIC, gaps", behind(SimpleImputer(), StandardScaler())),
    "Least squares": ("Spambase", {"model": LinearRegression(), "threshold": 0.5}),
    "Four unbalanced classes": ("Four classes", {"n_test": 100, "share": 0.5}),
    "Ten classes": ("Pen digits", {"n_test": 100, "share": 0.3}),
    "100 rows, 200 features": ("Sparse truth", {}),
    "Nearly separated": ("Strong signal", {"model": logistic(0.01)}),
}
ROWS = [f"Forty features, {rows}" for rows in (82, 120, 204, 205, 400, 820)]


def run(
    name,
    folder,
    repeats,
    *,
    model=None,
    size=1,
    frozen=False,
    weighted=False,
    switch=False,
    share=1,
    **options,
):
    """One case, on each set of held-out rows. A slow one runs a `share` of the repeats."""
    warnings.simplefilter("ignore")
    X, y, n_train = load(name, folder)
    if frozen:
        half = np.random.default_rng(0).permutation(X.shape[1])[: X.shape[1] // 2]
        options["constraints"] = ba.Constraints(frozen=half)
    if switch:
        options["constraints"] = ba.Constraints(switch_cost=1.0)
    if weighted:
        options["sample_weight"] = survey_weights(len(y))
    options |= {"alpha": LEVELS, "n_train": n_train, "n_defender": int(size * n_train), "defenders": 100}
    options |= {"repeats": max(round(share * repeats / HOLD_OUTS), 2), "progressbar": False}
    model = logistic() if model is None else model
    parts = xr.concat([ba.backtest(model, X, y, random_state=i, **options) for i in range(HOLD_OUTS)], "part")
    whole = parts.drop_dims(["class", "repeat"], errors="ignore").mean("part")
    return whole.assign(standard_error=whole.standard_error / np.sqrt(HOLD_OUTS))


def rate(result, alpha=0.9):
    own = result.sel(alpha=alpha)
    return f"{own.achieved:.2f}" + f" ({own.unreachable:.0%})" * bool(own.unreachable >= 0.01)


def line(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(title, *columns):
    print(f"\n### {title}\n")
    line(*columns)
    line(*["---"] * len(columns))


def grid(runs, title, names, ways, levels=(0.9,)):
    heading(title, "", "α", *names, "Mean error", "s.e.")
    results = {}
    for label, options in ways.items():
        results[label] = own = runs((name, options) for name in names)
        for alpha in levels:
            every = xr.concat(own, "set").sel(alpha=alpha)
            ends = f"{abs(every.achieved - alpha).mean():.3f}", f"{every.standard_error.max():.3f}"
            line(label, f"{alpha:.2f}", *[rate(each, alpha) for each in own], *ends)
    return results


def norms(runs, figure):
    results = grid(runs, "Real tables", REAL, NORMS, LEVELS[1:])
    heading("Median distance at 0.90", "", *REAL)
    for label, own in results.items():
        line(label, *[f"{each.distance.sel(alpha=0.9):.3g}" for each in own])
    if figure:
        every = xr.concat([xr.concat(results[label], "set") for label in ("ℓ2", "The paper's")], "belief")
        error = every.achieved.std("set", ddof=1) / np.sqrt(len(REAL))
        pooled = every.mean("set").assign(standard_error=error, requested=every.alpha)
        ax = ba.plots.calibration(pooled.assign_coords(belief=["bayes_alpha", "plug-in (Gubri, 2018)"]))
        ax.set_title("Mean over the real tables")
        ax.figure.savefig(figure, dpi=110, bbox_inches="tight")


def specifications(runs):
    heading("Specifications", "", "Data", "0.90", "0.95", "s.e.", "Distance")
    for (label, (name, _)), own in zip(SPECIFICATIONS.items(), runs(SPECIFICATIONS.values()), strict=True):
        middle = own.sel(alpha=0.9)
        line(
            label, name, rate(own), rate(own, 0.95), f"{middle.standard_error:.3f}", f"{middle.distance:.3g}"
        )


def confidence(runs):
    heading("One training set, at 0.90", "", *REAL, "Mean")
    plain, sure = (
        xr.concat(runs((name, {"confidence": level}) for name in REAL), "set").sel(alpha=0.9)
        for level in (None, 0.9)
    )
    for label, values, form in (
        ("Share reaching α", plain.share_reaching, ".2f"),
        ("With `confidence=0.9`", sure.share_reaching, ".2f"),
        ("Its steps are longer by", sure.distance / plain.distance - 1, ".0%"),
    ):
        line(label, *[format(value, form) for value in (*values.values, values.mean().item())])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    few = ["Spambase", "MAGIC", "German Credit", "TV16"]
    sections = {
        "norms": lambda: norms(runs, args.figure),
        "conditions": lambda: grid(runs, "Other conditions", REAL, CONDITIONS),
        "specifications": lambda: specifications(runs),
        "rows": lambda: grid(runs, "Rows for 41 parameters", ROWS, {"ℓ2": {}}),
        "confidence": lambda: confidence(runs),
        "sampled": lambda: grid(
            runs, "Sampled beliefs", few, {k: v | {"share": 0.25} for k, v in SAMPLED.items()}
        ),
    }
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--repeats", type=int, default=120)
    parser.add_argument("--figure", help="where to draw requested against achieved")
    args = parser.parse_args()

    def runs(cases):
        return Parallel(-1)(
            delayed(run)(name, args.folder, args.repeats, **options) for name, options in cases
        )

    for section in args.only:
        sections[section]()


if __name__ == "__main__":
    main()
