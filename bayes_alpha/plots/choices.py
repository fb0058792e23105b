"""One row's options, side by side."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayes_alpha.plots.results import checked, row_position
from bayes_alpha.plots.row import FALL, RISE, SWITCH, before_and_after
from bayes_alpha.plots.style import axes, plain
from bayes_alpha.solvers.listing import changes
from bayes_alpha.solvers.result import at_level

MOST_SHOWN = 6  # changes of an option


def options(result: xr.Dataset, row: Hashable, alpha: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw each option of one row: a bar for each change, as long as its cost, for categories too.

    Parameters
    ----------
    result : xarray.Dataset
        From `solve`, with its points, and any number of `options`.
    row : index label
        A position, if the rows had no index.
    alpha : float, optional
        One of the result's levels; needed if it has several.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    result = checked(result, "solve", all_options=True)
    level = at_level(result, alpha).isel(row=[row_position(result, row)])
    table, distances, ax = changes(level), level["distance"].values.ravel(), axes(ax)
    ax.set(title=f"Row {plain(row)} at α = {level['alpha'].item():g}", xlabel="Cost", yticks=[])
    if table.empty:
        text = "Unreachable" if np.isinf(distances[0]) else "No change is needed"
        ax.text(0.5, 0.5, text, ha="center", transform=ax.transAxes)
        ax.set_xticks([])
        return ax
    labels: list[str] = []
    headings = []
    for distance, (option, own) in zip(
        distances[np.isfinite(distances)], table.groupby("option"), strict=False
    ):
        more = f", {len(own) - MOST_SHOWN:,} more changes" * (len(own) > MOST_SHOWN)
        headings.append(len(labels))
        labels.append(f"Option {option}: distance {distance:.3g}{more}")
        for feature, old, new, cost in (
            own[["feature", "old", "new", "cost"]].head(MOST_SHOWN).to_numpy().tolist()
        ):
            is_number = _is_number(old) and _is_number(new)
            ax.barh(len(labels), cost, color=(RISE if new > old else FALL) if is_number else SWITCH)
            values = before_and_after(old, new) if is_number else f"{plain(old)} → {plain(new)}"
            labels.append(f"{plain(feature)}: {values}")
    ax.set_yticks(range(len(labels)), labels, fontsize="small")
    for place in headings:
        ax.get_yticklabels()[place].set_fontweight("bold")
        ax.axhline(place - 0.5, color="0.8", linewidth=0.8)
    ax.set_ylim(len(labels) - 0.4, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    return ax


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
