"""The coefficients along a regularisation path."""

import matplotlib.pyplot as plt
import xarray as xr
from matplotlib.axes import Axes

# Okabe and Ito's colour-blind-safe palette, without its yellow, which vanishes on white.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
_DASHES = ("-", "--", ":")
_MOST_NAMED = 12


def regularization_path(path_dataset: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw one line a feature: its coefficient against the radius.

    Parameters
    ----------
    path_dataset : xarray.Dataset
        From `adversarial_path`. The twelve features with the largest coefficients are named; the rest are
        grey. The zero and interpolation radii are marked where they are in range.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(path_dataset, xr.Dataset) or "coef" not in path_dataset:
        raise TypeError("regularization_path draws the Dataset that adversarial_path returns; pass that.")
    if ax is None:
        ax = plt.subplots(layout="constrained")[1]
    coef = path_dataset["coef"].sortby("radius").transpose("feature", "radius")
    radii = coef["radius"].values
    named = sorted((-abs(coef).max("radius").values).argsort(kind="stable")[:_MOST_NAMED])
    for j, (name, line) in enumerate(zip(coef["feature"].values, coef.values, strict=True)):
        if j in named:
            dash, colour = divmod(named.index(j), len(_COLOURS))
            ax.plot(radii, line, color=_COLOURS[colour], linestyle=_DASHES[dash], label=str(name))
        else:
            ax.plot(radii, line, color="0.8", linewidth=0.6, zorder=1)
    for name, dashes in (("interpolation_radius", "-."), ("zero_radius", ":")):
        mark = float(path_dataset.get(name, 0))
        if mark > 0 and radii[0] <= mark <= radii[-1]:
            ax.axvline(mark, color="0.4", linestyle=dashes, linewidth=1, label=name.replace("_", " "))
    ax.set(xscale="log" if radii[0] > 0 else "linear", xlabel="Attack radius δ", ylabel="Coefficient")
    ax.legend(fontsize="small", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax
