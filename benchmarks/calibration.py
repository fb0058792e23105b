"""Requested against achieved on retrained defenders, with the paper's method beside ours.

    python benchmarks/calibration.py DATA_FOLDER [--only WORD ...] [--repeats 150] [--figure FILE]

Each cell is the rate achieved when 0.90 is asked for, and after it that of the worse class. The last columns
are over all the sets: the mean absolute error at 0.75, 0.90 and 0.95; the worst errors at 0.90 and 0.95; the
largest standard error at 0.90; and the largest share of unreachable rows.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import xarray as xr
from sklearn.linear_model import LogisticRegression
from tables import FURTHER, MAIN, factored, load, synthetic

import bayes_alpha as ba

LEVELS = [0.75, 0.9, 0.95]
PAPER = partial(ba.gaussian, plug_in=True)
SAMPLED = {
    "bootstrap": ba.bootstrap,
    "posterior": partial(ba.posterior, draws=400, chains=2, cores=1),
}
SAMPLED_SETS = ["Spambase", "MAGIC", "German Credit", "Synthetic 50"]
CONDITIONS = {
    "Defender ¼ the size": {"size": 0.25},
    "Defender 4× the size": {"size": 4},
    "Weak ridge (0.01)": {"ridge": 0.01},
    "Strong ridge (100)": {"ridge": 100},
}


def run(table, repeats, *, size=1, ridge=1.0, frozen=False, alpha=LEVELS, **options):
    X, y, n_train = table
    if frozen:
        half = np.random.default_rng(0).permutation(X.shape[1])[: X.shape[1] // 2]
        options["constraints"] = ba.Constraints(frozen=half)
    model = LogisticRegression(alpha=ridge, solver="newton-cholesky")
    return ba.backtest(
        model,
        X,
        y,
        alpha=alpha,
        n_train=n_train,
        n_defender=int(size * n_train),
        repeats=repeats,
        defenders=300,
        random_state=0,
        progressbar=False,
        **options,
    )


def line(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(title, *columns):
    print(f"\n### {title}\n")
    line(*columns)
    line(*["---"] * len(columns))


def summary_heading(title, names):
    heading(title, "", *names, "Mean error", "Worst", "s.e.", "Unreachable")


def summary(label, results):
    every = xr.concat([result.drop_vars("class") for result in results], "set")
    error, middle = every.achieved - every.alpha, every.sel(alpha=0.9)
    pairs = zip(middle.achieved.values, middle.class_achieved.min("class").values, strict=True)
    cells = [f"{overall:.2f} / {worse:.2f}" for overall, worse in pairs]
    high = error.sel(alpha=[0.9, 0.95])
    mean = ", ".join(f"{value:.3f}" for value in abs(error).mean("set").values)
    worst = f"{float(high.min()):+.2f}, {float(high.max()):+.2f}"
    line(
        label,
        *cells,
        mean,
        worst,
        f"{float(middle.standard_error.max()):.3f}",
        f"{float(every.unreachable.max()):.1%}",
    )


def against_paper(tables, repeats, direction):
    heading(
        f"Ours and the paper's, {direction} step",
        "Data",
        "0.75",
        "0.90",
        "0.95",
        "Distance",
        "Paper, 0.75",
        "0.90",
        "0.95",
        "Distance",
    )
    results = {}
    for name, table in tables.items():
        results[name] = run(table, repeats, belief={"ours": ba.gaussian, "paper": PAPER}, direction=direction)
        cells = []
        for _, own in results[name].groupby("belief"):
            cells += [f"{value:.3f}" for value in own.achieved.values[0]] + [
                f"{own.distance.values[0, 1]:.2f}"
            ]
        line(name, *cells)
    return results


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    sections = ["optimal", "projection", "further", "bootstrap", "posterior", "small", "classes"]
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--repeats", type=int, default=150)
    parser.add_argument("--figure", help="where to draw requested against achieved for the optimal step")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = {name: load(name, args.folder) for name in MAIN}

    for direction in [each for each in ("optimal", "projection") if each in args.only]:
        results = against_paper(tables, args.repeats, direction)
        if args.figure and direction == "optimal":
            draw(results, args.figure)
        summary_heading(f"Other conditions, {direction} step", tables)
        summary("As above", [result.sel(belief="ours") for result in results.values()])
        norms = {"ℓ1": {"norm": 1}, "ℓ∞": {"norm": np.inf}, "Half frozen": {"frozen": True}}
        for label, options in (CONDITIONS | (norms if direction == "optimal" else {})).items():
            summary(
                label, [run(table, args.repeats, direction=direction, **options) for table in tables.values()]
            )

    if "further" in args.only:
        summary_heading("Further data", FURTHER)
        for label, options in {"Raw units": {}, "Standard deviations": {"scale": "std"}}.items():
            summary(label, [run(load(name, args.folder), args.repeats, **options) for name in FURTHER])

        few = {
            "100 rows × 200, five factors": factored(200, 100),
            "250 × 100, five factors": factored(100, 250),
            "150 × 300, correlated": synthetic(300, 150, correlation=0.5, strength=3),
        }
        summary_heading("Few rows for their features", few)
        for direction in "optimal", "projection":
            summary(
                direction.capitalize(),
                [run(table, args.repeats // 3, direction=direction) for table in few.values()],
            )

    for name in [each for each in SAMPLED if each in args.only]:
        summary_heading(f"`{name}`", SAMPLED_SETS)
        summary(
            "Optimal", [run(tables[each], args.repeats // 3, belief=SAMPLED[name]) for each in SAMPLED_SETS]
        )

    if "small" in args.only:
        small_samples(args.repeats)
    if "classes" in args.only:
        several_classes(load("Pen digits", args.folder), args.repeats)


def small_samples(repeats):
    """Ten features, a strong signal and a weak penalty: most samples are nearly separated."""
    verdicts = []

    def closed_form(*data, n_defender):
        belief = ba.gaussian(*data, n_defender=n_defender)
        verdicts.append(ba.diagnose(belief).gaussian_sound)
        return belief

    beliefs = {"gaussian": closed_form, "posterior": SAMPLED["posterior"]}
    heading(
        "Small samples", "Rows", "Belief", "0.75", "0.90", "0.95", "s.e.", "Unreachable at 0.90", "Distance"
    )
    for rows in 100, 60:
        result = run(synthetic(10, rows, strength=4), repeats // 2, ridge=0.01, belief=beliefs)
        for name in beliefs:
            own, middle = result.sel(belief=name), result.sel(belief=name, alpha=0.9)
            cells = f"{middle.standard_error:.3f}", f"{middle.unreachable:.1%}", f"{middle.distance:.2f}"
            line(str(rows), f"`{name}`", *[f"{value:.3f}" for value in own.achieved.values], *cells)
    print(
        f"\n`diagnose` calls the closed form sound for {sum(verdicts)} of these {len(verdicts)} surrogates."
    )


def several_classes(table, repeats):
    """Each row's target is another digit, drawn at random."""
    targets = (table.y + np.random.default_rng(0).integers(1, 10, len(table.y))) % 10
    heading("Pen digits, ten classes, at 0.90", "Goal", "Ours", "s.e.", "Unreachable", "Plug-in")
    for goal, options in {"Untargeted": {}, "Targeted": {"target": targets}}.items():
        beliefs = {"ours": ba.gaussian, "paper": PAPER}
        result = run(table, repeats // 5, belief=beliefs, alpha=0.9, n_test=150, **options).squeeze("alpha")
        ours, paper = result.sel(belief="ours"), result.sel(belief="paper")
        cells = (
            f"{ours.achieved:.3f}",
            f"{ours.standard_error:.3f}",
            f"{ours.unreachable:.1%}",
            f"{paper.achieved:.3f}",
        )
        line(goal, *cells)


def draw(results, file):
    every = xr.concat([result.drop_dims("class") for result in results.values()], "set")
    pooled = every.mean("set").assign(
        standard_error=every.achieved.std("set", ddof=1) / np.sqrt(len(results))
    )
    ax = ba.plots.calibration(pooled.assign_coords(belief=["bayes_alpha", "plug-in (Gubri, 2018)"]))
    ax.set_title("Mean over eight data sets")
    ax.figure.savefig(file, dpi=110, bbox_inches="tight")


if __name__ == "__main__":
    main()
