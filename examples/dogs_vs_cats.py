"""Section 5.2 of Gubri (2018): perturbing 64×64 colour photographs of dogs and cats.

    python examples/dogs_vs_cats.py [PATH] [--out DIR] [--penalty ALPHA]

PATH is Kaggle's Dogs vs. Cats (Microsoft Research and Petfinder.com), as the zip or as a folder of cat.N.jpg
and dog.N.jpg. Without it, the script runs on scikit-learn's digits, low against high.
"""

import argparse
import re
import zipfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

import bayes_alpha as ba

SIDE, MOST_IMAGES = 64, 25_000
LEVELS = [0.75, 0.9, 0.95]
IN_RANGE = ba.Constraints(bounds=(0, 1))


def prepared(file):
    """The paper's preprocessing: normalise the luminance, then fit into a square with grey bars."""
    luminance, *colour = Image.open(file).convert("RGB").convert("YCbCr").split()
    values = np.asarray(luminance, dtype=float)
    values = 128 + 50 * (values - values.mean()) / max(values.std(), 1)
    image = Image.merge("YCbCr", [Image.fromarray(values.clip(0, 255).astype(np.uint8)), *colour])
    return np.asarray(ImageOps.pad(image.convert("RGB"), (SIDE, SIDE), color=(128, 128, 128)))


def photographs(folder):
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from photographs(entry)
        elif entry.name == "train.zip":  # Kaggle's download holds a zip within the zip
            yield from photographs(zipfile.Path(entry.open("rb")))
        elif re.fullmatch(r"(cat|dog)\.\d+\.jpg", entry.name):
            yield entry


def load(path):
    """Shuffled rows of pixels in [0, 1], their labels, and the shape of an image."""
    if path is None:
        X, digit = load_digits(return_X_y=True)
        return (X / 16).astype(np.float32), np.where(digit < 5, "low", "high"), (8, 8)
    files = list(photographs(zipfile.Path(path) if zipfile.is_zipfile(path) else Path(path)))
    if not files:
        raise SystemExit(f"{path} holds no cat.N.jpg or dog.N.jpg. Pass Kaggle's training images.")
    files = [files[i] for i in np.random.default_rng(0).permutation(len(files))[:MOST_IMAGES]]
    X = np.empty((len(files), SIDE * SIDE * 3), np.float32)
    for row, file in zip(X, files, strict=True):
        with file.open("rb") as stream:
            row[:] = prepared(stream).ravel() / 255
    return X, np.array([file.name[:3] for file in files]), (SIDE, SIDE, 3)


def fit(X, y, penalty):
    return LogisticRegression(alpha=penalty, max_iter=1000).fit(X, y)


def choose_penalty(X, y):
    """By 3-fold cross-validation, as in the paper, on a coarser grid."""
    search = LogisticRegressionCV(
        alphas=np.geomspace(3000, 30, 5), cv=3, scoring="neg_log_loss", tol=1e-3, max_iter=300
    )
    return float(search.fit(X, y).alpha_)


def draw_images(belief, model, X, y, rows, shape):
    """Figure 5. The steps shown are the shortest that keep every pixel in range."""
    result = ba.solve(belief, X[rows], y[rows], alpha=[0.5, *LEVELS], constraints=IN_RANGE)
    figure, axes = plt.subplots(4, 5, figsize=(10, 8.6), layout="constrained")
    for i, row in enumerate(rows):
        images = [X[row], *result.x_adv.values[i]]
        titles = [
            f"{y[row]}, taken for {model.predict(X[[row]])[0]}",
            *[f"α = {a}" for a in result.alpha.values],
        ]
        gain = 1 / max(np.nanmax(np.abs(images - X[row])), 0.01)
        for top, bottom, image, title in zip(axes[2 * i], axes[2 * i + 1], images, titles, strict=True):
            top.imshow(np.nan_to_num(image).reshape(shape), cmap="gray", vmin=0, vmax=1)
            bottom.imshow(
                np.nan_to_num(gain * np.abs(image - X[row])).reshape(shape).clip(0, 1),
                cmap="gray",
                vmin=0,
                vmax=1,
            )
            top.set_title(f"{title}: unreachable" if np.isnan(image).any() else title, fontsize=10)
            bottom.set_title(f"|δ| × {gain:.0f}", fontsize=10)
        axes[2 * i + 1, 0].set_visible(False)
    for ax in axes.flat:
        ax.set_axis_off()
    return figure


def reproduce(X, y, shape, penalty, out):
    """Table 3 and figures 4 to 6, with the paper's plug-in."""
    cut = round(0.7 * len(y))
    model = fit(X[:cut], y[:cut], penalty)
    X_test, y_test = X[cut:], y[cut:]
    print(
        f"Table 3. Accuracy in sample {model.score(X[:cut], y[:cut]):.2%}, "
        f"out of sample {model.score(X_test, y_test):.2%}"
    )
    belief = ba.gaussian(model, X[:cut], y[:cut], plug_in=True)
    result = ba.solve(belief, X_test, y_test, alpha=LEVELS, direction="projection", points=False)
    ba.plots.intensity_distribution(result).figure.savefig(out / "dogs_figure_4.png")

    right = model.predict(X_test) == y_test
    # As in the paper: one image that is classified correctly, and one that most defenders get wrong already.
    rows = [int(right.argmax()), int(np.abs(belief.probability(X_test, y_test).values - 0.88).argmin())]
    draw_images(belief, model, X_test, y_test, rows, shape).savefig(out / "dogs_figure_5.png")
    levels = np.linspace(0.02, 0.98, 49)
    curves = ba.solve(belief, X_test[rows], y_test[rows], alpha=levels, direction="projection", points=False)
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for i, (ax, title) in enumerate(zip(axes, ["Correctly classified", "Misclassified"], strict=True)):
        ba.plots.intensity_curve(curves, row=i, ax=ax).set_title(title)
    figure.savefig(out / "dogs_figure_6.png")


def check(X, y, penalty, defenders):
    """Requested against achieved. The surrogate gets 30% of the images and the defenders 60%."""
    own, theirs, test = np.split(np.arange(len(y)), [round(0.3 * len(y)), round(0.9 * len(y))])
    model, rng = fit(X[own], y[own], penalty), np.random.default_rng(0)
    draws = (rng.choice(theirs, len(own), replace=False) for _ in range(defenders))
    retrained = ba.from_models([fit(X[rows], y[rows], penalty) for rows in draws])
    test = test[model.predict(X[test]) == y[test]]
    print(f"\nAchieved on {defenders} retrained defenders, along the projection, when asked for {LEVELS}:")
    for name, plug_in in ("the paper's", True), ("calibrated", False):
        belief = ba.gaussian(model, X[own], y[own], plug_in=plug_in)
        result = ba.solve(belief, X[test], y[test], alpha=LEVELS, direction="projection")
        achieved = retrained.probability(result.x_adv, y[test]).where(result.status == "solved").mean("row")
        missed = (result.status == "unreachable").mean("row")
        print(
            f"  {name:12}{achieved.values.round(2)}, unreachable {missed.values.round(2)}, "
            f"median distance {result.distance.median('row').values.round(2)}"
        )
    print(ba.diagnose(belief))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", nargs="?")
    parser.add_argument("--out", type=Path, default=Path("figures"))
    parser.add_argument("--penalty", type=float, help="the ridge penalty; by cross-validation if left out")
    parser.add_argument("--defenders", type=int, default=10)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    X, y, shape = load(args.path)
    tuning = slice(round(0.3 * len(y)))
    penalty = args.penalty or choose_penalty(X[tuning], y[tuning])
    print(f"{len(y):,} images of {X.shape[1]:,} features; ridge penalty {penalty:.3g}")
    reproduce(X, y, shape, penalty, args.out)
    check(X, y, penalty, args.defenders)
