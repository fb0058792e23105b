"""Adversarial training beside lasso and ridge on the diabetes data, after Ribeiro's talk (2022).

Training against ℓ∞ attacks selects features as the lasso does. Against ℓ2 attacks it shrinks as ridge does,
except that it reaches zero at a finite radius.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge, lasso_path
from sklearn.preprocessing import StandardScaler, scale

import bayes_alpha as ba

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("figures"), help="the folder for the picture")
out = parser.parse_args().out

X, y = load_diabetes(return_X_y=True, as_frame=True)
X, y = StandardScaler().set_output(transform="pandas").fit_transform(X), scale(y)


def as_path(penalties, coef):
    return xr.Dataset({"coef": (("radius", "feature"), coef)}, {"radius": penalties, "feature": list(X)})


lasso_penalties, lasso_coef, _ = lasso_path(X, y, eps=1e-3, tol=1e-8, max_iter=100_000)
ridge_penalties = np.geomspace(1e-3, 1e2, 60)
ridge_coef = [Ridge(len(X) * penalty).fit(X, y).coef_ for penalty in ridge_penalties]
paths = {
    "Lasso": as_path(lasso_penalties, lasso_coef.T),
    "Adversarial training, ℓ∞": ba.adversarial_path(X, y, norm=np.inf, n_radii=100),
    "Ridge": as_path(ridge_penalties, np.array(ridge_coef)),
    "Adversarial training, ℓ2": ba.adversarial_path(X, y, norm=2, n_radii=100),
}

figure, axes = plt.subplots(2, 2, figsize=(11, 7), sharey=True, layout="constrained")
for ax, (title, path) in zip(axes.flat, paths.items(), strict=True):
    ba.plots.regularization_path(path, ax).set_title(title)
    if "zero_radius" in path:
        print(f"{title}: every coefficient is zero from radius {float(path.zero_radius):.3f}")
    else:
        ax.set_xlabel("Penalty")
        ax.get_legend().remove()

out.mkdir(parents=True, exist_ok=True)
figure.savefig(out / "adversarial_paths.png", dpi=130)
