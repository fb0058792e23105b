"""How many decisions a given budget can change."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayes_alpha.plots.results import Results, by_level, unreachable
from bayes_alpha.plots.style import axes, legend, line_style

NORMS = {1: "ℓ1", 2: "ℓ2", np.inf: "ℓ∞"}


def flip_curve(result: Results, ax: Axes | None = None) -> Axes:
    """Draw the share of rows that flip with probability α, against the budget; one line a level.

    The share is of all rows. A line starts at those that need no change, and stops short of 100% by the
    unreachable ones, which the legend counts.

    Parameters
    ----------
    result : xarray.Dataset, or a mapping from label to one
        From `solve`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    series, ax = by_level(result), axes(ax)
    distances = [np.sort(level["distance"].values) for _, level in series]
    end = 1.05 * max(each[np.isfinite(each)].max(initial=0) for each in distances) or 1.0
    for i, ((label, level), distance) in enumerate(zip(series, distances, strict=True)):
        budgets = np.unique([0, *distance[np.isfinite(distance)], end])
        if missed := unreachable(level):
            label += f" ({missed:,} of {len(distance):,} unreachable)"
        share = np.searchsorted(distance, budgets, side="right") / len(distance)
        ax.step(budgets, share, where="post", label=label, **line_style(i))
    norms = {NORMS.get(level.attrs.get("norm", 0)) for _, level in series}
    norm = norms.pop() if len(norms) == 1 else None
    ax.set(
        xlabel=f"Budget: the greatest {norm} distance" if norm else "Budget: the greatest distance",
        ylabel="Share of rows that flip",
        ylim=(-0.02, 1.02),
    )
    ax.margins(x=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend(ax)
    return ax
