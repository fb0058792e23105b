"""Adversarial risk against the number of features, with its bounds, after Ribeiro's talk (2022).

The features are standard Gaussian, and the attack grows with a row's length: δ = 0.02·√m. The ordinary risk
stays bounded as m grows, so the adversarial risk diverges exactly when δ‖b‖_q does. For the dense models
(top) it does under ℓ∞ attacks, not under ℓ2. The sparse ones (bottom) have a smaller ‖b‖₁ and a larger ‖b‖₂:
at a fixed penalty their ℓ∞ risk grows more slowly, and their ℓ2 risk grows too.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from sklearn.linear_model import LassoLars, Ridge

import bayes_alpha as ba

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("figures"), help="the folder for the picture")
out = parser.parse_args().out

N_TRAIN, N_TEST, REPEATS = 40, 300, 5
FEATURES = [5, 10, 20, 30, 36, 44, 55, 80, 160, 400, 1000, 3000]
ATTACKS = {"ℓ∞ attack": (np.inf, "#D55E00"), "ℓ2 attack": (2, "#0072B2")}
MODELS = {
    "Minimum ℓ2 norm": ba.MinNormRegressor(2),
    "Ridge": Ridge(0.2 * N_TRAIN),
    "Adversarial training, ℓ2": ba.AdversarialRegressor(0.5, norm=2),
    "Minimum ℓ1 norm": ba.MinNormRegressor(1),
    "Lasso": LassoLars(0.2),
    "Adversarial training, ℓ∞": ba.AdversarialRegressor(0.25, norm=np.inf),
}
rng = np.random.default_rng(0)


def experiment(m):
    """The test risks over (model, attack), on one fresh data set with `m` features."""
    X = rng.normal(size=(N_TRAIN + N_TEST, m))
    y = X @ rng.normal(size=m) / np.sqrt(m) + 0.5 * rng.normal(size=len(X))
    risks = []
    for model in MODELS.values():
        model.fit(X[:N_TRAIN], y[:N_TRAIN])
        judged = model, X[N_TRAIN:], y[N_TRAIN:], [0, 0.02 * np.sqrt(m)]
        risks.append([ba.adversarial_risk(*judged, p).drop_vars("radius") for p, _ in ATTACKS.values()])
    return xr.combine_nested(risks, ["model", "attack"])


runs = [[experiment(m) for _ in range(REPEATS)] for m in FEATURES]
risks = xr.combine_nested(runs, ["features", "repeat"]).median("repeat")
risks = risks.assign_coords(model=list(MODELS), attack=list(ATTACKS), radius=["none", "attacked"])

figure, axes = plt.subplots(2, 3, figsize=(11, 6.5), sharex=True, sharey=True, layout="constrained")
for ax, name in zip(axes.flat, MODELS, strict=True):
    for attack, (_, colour) in ATTACKS.items():
        line = risks.sel(model=name, attack=attack, radius="attacked")
        ax.loglog(FEATURES, line.risk, color=colour, label=attack)
        ax.fill_between(FEATURES, line.lower, line.upper, color=colour, alpha=0.25, lw=0, label="its bounds")
        print(f"{name}, {attack}, {FEATURES[-1]} features: risk {float(line.risk[-1]):.2f}")
    ax.loglog(FEATURES, risks.risk.sel(model=name, radius="none").isel(attack=0), "k:", label="no attack")
    ax.set_title(name)
figure.supxlabel(f"Number of features m, with {N_TRAIN} training rows")
figure.supylabel(f"Test risk at δ = 0.02·√m, median of {REPEATS}")
axes[0, 1].legend(frameon=False, loc="upper left")

out.mkdir(parents=True, exist_ok=True)
figure.savefig(out / "adversarial_dimensions.png", dpi=130)
