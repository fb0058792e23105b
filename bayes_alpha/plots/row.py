"""What changed in one row."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayes_alpha._util.arrays import dense
from bayes_alpha.plots.results import checked, row_position
from bayes_alpha.plots.style import axes, colour, plain
from bayes_alpha.solvers.result import at_level, points_table
from bayes_alpha.tables.layout import Layout
from bayes_alpha.tables.rows import as_table, numbers, take_rows
from bayes_alpha.tables.schema import Schema, standard_deviations

MOST_SHOWN = 15
RISE, FALL, SWITCH = colour(0), colour(3), colour(2)


def changes(
    result: xr.Dataset, X: Any, row: Hashable, alpha: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw what changed in one row: a bar for each number that moved, and a diamond for each category.

    Bars are in standard deviations of X's columns, or in raw units if one that moved is constant there. Each
    has its values before and after beside it. Changes past the first fifteen are counted in the axis label.

    Parameters
    ----------
    result : xarray.Dataset
        From `solve`, with its points.
    X : table
        The rows that were solved.
    row : index label
        A position, if X has no index.
    alpha : float, optional
        One of the result's levels; needed if it has several.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    result = checked(result, "solve")
    position = row_position(result, row)
    level = at_level(result, alpha).isel(row=[position])
    point = pd.DataFrame(dense(points_table(level, None)))
    layout = Layout.from_json(level["x_adv"].attrs["schema"])
    table = Schema(layout).select(as_table(X))
    if table.shape != (result.sizes["row"], layout.size):
        raise ValueError(
            f"X has the shape {table.shape}, but the result has {result.sizes['row']} rows and {layout.size} "
            "features. Pass the table that was solved."
        )

    ax, status, probability = axes(ax), level["status"].item(), level["probability"].item()
    ax.set_title(f"Row {plain(row)} at α = {level['alpha'].item():g}")
    ax.set(xlabel="Change", ylabel="Feature", yticks=[])
    if status != "solved":
        text = "Unreachable.\nThe best" if status == "unreachable" else "No change is needed.\nThe"
        ax.text(0.5, 0.5, f"{text} probability is {probability:.3g}", ha="center", transform=ax.transAxes)
        ax.set_xticks([])
        return ax

    before, after = pd.DataFrame(dense(take_rows(table, np.array([position])))).astype(object), point
    old, new = before.to_numpy()[0], after.astype(object).to_numpy()[0]
    moved = [j for j in np.flatnonzero(pd.notna(old) & pd.notna(new)).tolist() if _differ(old[j], new[j])]
    switched = [j for j in moved if j in layout.categories]
    shifted = [j for j in moved if j not in layout.categories]
    columns = table.iloc[:, shifted] if isinstance(table, pd.DataFrame) else table[:, shifted]
    spread = standard_deviations(numbers(columns)) if shifted else np.ones(0)
    standardised = bool((spread > 0).all())
    steps = (new[shifted] - old[shifted]).astype(float) / (spread if standardised else 1)

    lines = [(j, 0.0, f"{plain(old[j])} → {plain(new[j])}") for j in switched]
    for k in np.argsort(-abs(steps), kind="stable"):
        lines.append((shifted[k], steps[k], before_and_after(old[shifted[k]], new[shifted[k]])))
    _draw(ax, [(plain(layout.name(j)), step, text) for j, step, text in lines[:MOST_SHOWN]], len(switched))
    hidden = f" ({len(lines) - MOST_SHOWN:,} more not shown)" if len(lines) > MOST_SHOWN else ""
    ax.set_xlabel(f"Change, in {'standard deviations' if standardised else 'raw units'}{hidden}")
    return ax


def _differ(old: Any, new: Any) -> bool:
    """A category that JSON cannot hold, such as a date, is stored in the result as its text."""
    return bool(old != new) and str(old) != str(new)


def before_and_after(old: float, new: float) -> str:
    """Both values, with enough digits to tell them apart."""
    digits = int(np.clip(2 + np.log10(max(abs(old), abs(new)) / abs(new - old)), 3, 15))
    return " → ".join(
        f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:,.{digits}g}" for value in (old, new)
    )


def _draw(ax: Axes, lines: list[tuple[str, float, str]], switches: int) -> None:
    """(name, step, text) from the top down, of which the first `switches` are categories."""
    ax.use_sticky_edges = False  # leaves room for the diamonds at zero
    for place, (_, step, _) in enumerate(lines):
        if place < switches:
            ax.plot(0, place, "D", color=SWITCH, clip_on=False)
        else:
            ax.barh(place, step, color=RISE if step > 0 else FALL)
    ax.axvline(0, color="0.4", linewidth=0.8, zorder=1)
    ax.set_yticks(range(len(lines)), [name for name, _, _ in lines])
    ax.set_ylim(max(len(lines), 1) - 0.4, -0.6)
    values = ax.secondary_yaxis("right")
    values.set_ticks(range(len(lines)), [text for _, _, text in lines], fontsize="small")
    values.tick_params(length=0)
