"""The abrupt change to interpolation, after Ribeiro's talk (2022).

With more features than rows, lasso and ridge approach a perfect fit only as the penalty tends to zero.
Adversarial training reaches it at a positive radius, and below that returns the minimum-norm interpolator.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LassoLars, Ridge

import bayes_alpha as ba

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("figures"), help="the folder for the picture")
out = parser.parse_args().out

n, m = 60, 200
rng = np.random.default_rng(0)
X = rng.normal(size=(n, m))
y = X @ rng.normal(size=m) / np.sqrt(m) + 0.5 * rng.normal(size=n)
strengths = np.geomspace(1e-3, 10, 120)
ROUNDING = 1e-10

figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
settings = [
    ("ℓ2", 2, 2, "Ridge", lambda penalty: Ridge(n * penalty)),
    ("ℓ∞", np.inf, 1, "Lasso", LassoLars),
]
for ax, (attack, p, q, rival, penalised) in zip(axes, settings, strict=True):
    path = ba.adversarial_path(X, y, strengths, norm=p)
    threshold = float(path.interpolation_radius)
    errors = [np.mean((penalised(strength).fit(X, y).predict(X) - y) ** 2) for strength in strengths]
    ax.loglog(strengths, errors, "--", color="#E69F00", label=rival)
    ax.loglog(strengths, path.train_loss.clip(min=ROUNDING), color="#0072B2", label="Adversarial training")
    ax.axvline(threshold, color="0.4", linestyle=":", label="Interpolation radius")
    ax.set(title=f"{attack} attack, {n} rows, {m} features", xlabel="Radius δ, or penalty")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3, fontsize="small", frameon=False)

    difference = np.abs(path.coef[0] - ba.MinNormRegressor(norm=q).fit(X, y).coef_).max()
    print(
        f"{attack}: interpolates up to {threshold:.4f}, {difference:.0e} from the minimum ℓ{q}-norm solution"
    )
axes[0].set_ylabel(f"Training mean squared error (cut at {ROUNDING:.0e})")

out.mkdir(parents=True, exist_ok=True)
figure.savefig(out / "adversarial_interpolation.png", dpi=130)
