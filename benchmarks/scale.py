"""Time and memory at scale: the paper's images, its full size, and sparse text.

    python benchmarks/scale.py DATA_FOLDER [--only images full text]

Each case runs in a process of its own, and its memory is that process's peak, data and model fit included.
"""

import argparse
import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

import bayes_alpha as ba

LEVELS = [0.75, 0.9, 0.95]


def seconds(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def peak():
    unit = 1 if sys.platform == "darwin" else 1024
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9:.1f} GB"


def intensities(model, X, y, X_test, y_test):
    belief = ba.gaussian(model, X, y)
    return ba.solve(belief, X_test, y_test, alpha=LEVELS, direction="projection", points=False)


def images(folder):
    """The floor is the rows' Gram matrix, its inverse by Cholesky, and the test rows' two products."""
    example = runpy.run_path(Path(__file__).parents[1] / "examples" / "dogs_vs_cats.py")
    X, y, _ = example["load"](folder / "dogs_vs_cats.zip")
    X, X_test, y, y_test = X[:7000], X[7000:], y[:7000], y[7000:]
    model = example["fit"](X, y, 300.0)
    ours, _ = seconds(lambda: intensities(model, X, y, X_test, y_test))
    memory = peak()

    def products():
        gram = X @ X.T
        gram[np.diag_indices(len(X))] += 300
        factor = linalg.cholesky(gram.T, overwrite_a=True, check_finite=False)
        return X_test @ X.T @ linalg.lapack.spotri(factor, overwrite_c=True)[0]

    floor, _ = seconds(products)
    print(
        f"| 7,000 images × 12,288; λ* for 3,000 at three levels | {ours:.1f} s | {memory} | "
        f"{ours / floor:.1f}× the products' {floor:.1f} s |"
    )


def full(_):
    """Smooth random images in single precision, with labels from a noisy linear rule."""
    rng = np.random.default_rng(0)
    patterns, X = rng.standard_normal((50, 12_288), np.float32) / 40, np.empty((20_500, 12_288), np.float32)
    for rows in np.split(X, 41):
        rows[:] = (
            0.5
            + rng.standard_normal((500, 50), np.float32) @ patterns
            + rng.standard_normal(rows.shape, np.float32) / 10
        )
    score = (X - 0.5) @ patterns[0]
    y = score / score.std() + rng.logistic(size=len(X)) > 0
    model = LogisticRegression(alpha=300, max_iter=1000).fit(X[:17_500], y[:17_500])
    ours, result = seconds(lambda: intensities(model, X[:17_500], y[:17_500], X[17_500:], y[17_500:]))
    reached = float((result.status != "unreachable").mean())
    print(f"| 17,500 × 12,288, synthetic; the same | {ours:.0f} s | {peak()} | {reached:.0%} reached |")


def text(folder):
    """Add words to spam until it passes. The surrogate and each defender see 2,000 different messages."""
    table = pd.read_csv(folder / "sms_spam.csv.gz").sample(frac=1, random_state=0)
    X, y = CountVectorizer(ngram_range=(1, 2)).fit_transform(table["text"]), table["label"].to_numpy()
    test, own, theirs = np.split(np.arange(len(y)), [800, 2800])
    model = LogisticRegression().fit(X[own], y[own])
    spam = test[(y[test] == "spam") & (model.predict(X[test]) == "spam")]
    adding = ba.Constraints(increasing=True)
    ours, result = seconds(
        lambda: ba.solve(ba.gaussian(model, X[own], y[own]), X[spam], "spam", constraints=adding)
    )
    rng, points = np.random.default_rng(0), ba.to_frame(result)
    draws = (rng.choice(theirs, len(own), replace=False) for _ in range(30))
    achieved = np.mean(
        [LogisticRegression().fit(X[rows], y[rows]).predict(points) == "ham" for rows in draws]
    )
    added = np.median((points - X[spam][result.status.values[:, 0] != "unreachable"]).sum(axis=1).ravel())
    print(
        f"| SMS, {X.shape[1]:,} sparse counts; {points.shape[0]} of {len(spam)} spam messages solved by "
        f"adding words | {ours:.1f} s | {peak()} "
        f"| a median of {added:.0f} words added; {achieved:.2f} achieved for 0.90 |"
    )


if __name__ == "__main__":
    cases = {"images": images, "full": full, "text": text}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    args = parser.parse_args()
    if len(args.only) == 1:
        cases[args.only[0]](args.folder)
    else:
        print("| Case | Belief and solve | Peak memory | Note |\n|---|---|---|---|", flush=True)
        for name in args.only:
            subprocess.run([sys.executable, __file__, args.folder, "--only", name], check=True)
