"""The coefficients along a regularisation path."""

import xarray as xr
from matplotlib.axes import Axes

from bayes_alpha.plots.results import checked
from bayes_alpha.plots.style import axes, legend, line_style, plain

MOST_NAMED = 12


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
    coef = checked(path_dataset, "adversarial_path")["coef"].sortby("radius").transpose("feature", "radius")
    ax = axes(ax)
    radii = coef["radius"].values
    named = sorted((-abs(coef).max("radius").values).argsort(kind="stable")[:MOST_NAMED])
    for j, (name, line) in enumerate(zip(coef["feature"].values, coef.values, strict=True)):
        if j in named:
            ax.plot(radii, line, label=plain(name), **line_style(named.index(j)))
        else:
            ax.plot(radii, line, color="0.8", linewidth=0.6, zorder=1)
    for name, dashes in (("interpolation_radius", "-."), ("zero_radius", ":")):
        mark = float(path_dataset.get(name, 0))
        if mark > 0 and radii[0] <= mark <= radii[-1]:
            ax.axvline(mark, color="0.4", linestyle=dashes, linewidth=1, label=name.replace("_", " "))
    ax.set(xscale="log" if radii[0] > 0 else "linear", xlabel="Attack radius δ", ylabel="Coefficient")
    legend(ax, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax
