"""The intensity λ*: against the level, over the rows, and against the defender's penalty."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.transforms import Transform

from bayes_alpha.plots.results import Results, by_level, checked, labelled, row_position, unreachable
from bayes_alpha.plots.style import LEVEL, axes, colour, legend, plain, point_style

INTENSITY = "Intensity λ*"
MOST_COUNTS = 10  # written along the top of the axes; more would collide
MOST_MARKERS = 15
# A row near the boundary has a short δ₀ and a huge intensity. Such tails would flatten the rest.
FARTHEST = 5


def intensity_curve(result: Results, row: Hashable | None = None, ax: Axes | None = None) -> Axes:
    """Draw the intensity against α: of one row, or the median with the first and last deciles.

    Unreachable rows are counted along the top, and rank as infinite intensities, so a median may end. A band
    is cut off at five times the greatest median.

    Parameters
    ----------
    result : xarray.Dataset, or a mapping from label to one
        From `solve`, at several levels.
    row : index label, optional
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    series = []
    for label, each in labelled(result):
        each = each if row is None else each.isel(row=[row_position(each, row)])
        series.append((label, each["alpha"].values, [each.isel(alpha=i) for i in range(each.sizes["alpha"])]))
    ax = _bands(series, ax)
    ax.set_xlabel(LEVEL)
    if row is not None:
        ax.set_ylabel(f"{INTENSITY} of row {plain(row)}")
    return ax


def intensity_by_regularization(results: Mapping[float, xr.Dataset], ax: Axes | None = None) -> Axes:
    """Draw the median intensity, with the first and last deciles, against the strength of the penalty.

    There is one line a level. Unreachable rows are treated as in `intensity_curve`.

    Parameters
    ----------
    results : mapping from penalty strength to xarray.Dataset
        From `solve`, all at the same levels. The axis is logarithmic, and linear near a strength of zero.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if isinstance(results, xr.Dataset) or not isinstance(results, Mapping) or not results:
        raise TypeError("Pass a mapping from penalty strength to result, such as {0.1: weak, 10: strong}.")
    if not all(isinstance(key, int | float | np.number) and 0 <= key < np.inf for key in results):
        raise ValueError("The mapping's keys must be penalty strengths: finite numbers, zero or more.")
    strengths = np.array(sorted(results), dtype=float)
    ordered = [checked(results[key], "solve") for key in sorted(results)]
    levels = ordered[0]["alpha"].values
    if not all(np.array_equal(each["alpha"], levels) for each in ordered):
        raise ValueError("The results have different levels. Solve them all with the same alpha.")
    series = [
        (f"α = {level:g}", strengths, [each.isel(alpha=i) for each in ordered])
        for i, level in enumerate(levels)
    ]
    ax = _bands(series, ax)
    if strengths[0] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=strengths[1] if len(strengths) > 1 else 1)
    ax.set_xlabel("Strength of the penalty")
    return ax


def intensity_distribution(result: Results, ax: Axes | None = None) -> Axes:
    """Draw a violin of the rows' intensities for each level, or for each result of a mapping.

    Unreachable rows are counted under each violin, and outliers beyond five times the greatest upper
    quartile, on either side of zero, at its ends. The bar marks the median of all rows.

    Parameters
    ----------
    result : xarray.Dataset, or a mapping from label to one
        From `solve`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    series = by_level(result)
    intensities = [_intensities(level) for _, level in series]
    reached = [values[np.isfinite(values)] for values in intensities]
    limit = (
        FARTHEST * max((np.quantile(np.abs(each), 0.75) for each in reached if len(each)), default=0)
        or np.inf
    )
    ax, ticks = axes(ax), []
    for i, ((label, level), values) in enumerate(zip(series, intensities, strict=True)):
        finite = values[np.isfinite(values) & (np.abs(values) <= limit)]
        for side, marker, word in (1, "^", "higher"), (-1, "v", "lower"):
            if beyond := np.count_nonzero(side * reached[i] > limit):
                ax.plot(i, side * limit, marker, color=colour(i))
                _write(ax, f"{beyond:,} {word}", (i, side * limit), ax.transData)
        if len(np.unique(finite)) > 1:
            for body in ax.violinplot([finite], [i], widths=0.8, showextrema=False)["bodies"]:  # type: ignore[attr-defined]
                body.set(facecolor=colour(i), edgecolor=colour(i), alpha=0.5)
        elif len(finite):
            ax.plot(i, finite[0], "o", color=colour(i))
        ax.plot([i - 0.15, i + 0.15], [_deciles(values)[1]] * 2, color="black")
        lines = label.split(", ") if len(series) > 3 else [label]
        if missed := unreachable(level):
            lines += [f"{missed:,} of {level.sizes['row']:,}", "unreachable"]
        if undefined := level.sizes["row"] - len(values):
            lines.append(f"{undefined:,} without δ₀")
        ticks.append("\n".join(lines))
    ax.set_xticks(range(len(ticks)), ticks, fontsize="small" if len(ticks) > 3 else None)
    ax.margins(y=0.1)
    alone = isinstance(result, xr.Dataset)
    ax.set(xlim=(-0.6, len(ticks) - 0.4), xlabel=LEVEL if alone else "")
    ax.set_ylabel(f"{INTENSITY} (bar: median)")
    return ax


def _intensities(level: xr.Dataset) -> np.ndarray:
    """Of the rows at one level: infinite if unreachable. A row that has no δ₀ to measure by is left out."""
    values = np.where(level["status"].values == "unreachable", np.inf, level["intensity"].values)
    if np.isnan(values).any() and not (np.isfinite(values) & (values > 0)).any():
        raise ValueError("These rows have no δ₀, and so no intensity. Draw their distances with flip_curve.")
    return values[~np.isnan(values)]


def _deciles(values: np.ndarray) -> np.ndarray:
    """The first decile, the median and the last; not interpolated, since a neighbour may be infinite."""
    return np.quantile(values, [0.1, 0.5, 0.9], method="inverted_cdf")


def _bands(series: list[tuple[str, np.ndarray, list[xr.Dataset]]], ax: Axes | None) -> Axes:
    """For each (label, x, one level's rows at each x): the median, its band, and the unreachable rows."""
    deciles = [np.array([_deciles(_intensities(level)) for level in levels]).T for _, _, levels in series]
    totals = {level.sizes["row"] for _, _, levels in series for level in levels}
    every = np.nan_to_num(np.hstack(deciles), posinf=0).clip(0)
    ceiling = 1.05 * (min(every.max(), FARTHEST * every[1].max()) or every.max() or 1.0)
    ax, several, strip = axes(ax), totals != {1}, 0.0
    for i, ((label, x, levels), (low, median, high)) in enumerate(zip(series, deciles, strict=True)):
        style: dict[str, Any] = point_style(i) | ({"marker": ""} if len(x) > MOST_MARKERS else {})
        ax.plot(x, median, label=label or None, **style)
        if several and len(x) > 1:
            ax.fill_between(x, *np.minimum([low, high], ceiling), color=colour(i), alpha=0.15, linewidth=0)
        elif several:
            ax.vlines(x, *np.minimum([low, high], ceiling), color=colour(i), alpha=0.4)
        if (missed := np.array([unreachable(level) for level in levels])).any():
            strip += min(0.08, 0.5 / len(series))  # each series counts on a line of its own, above the bands
            _count(ax, x, missed, 1.01 - strip, colour(i), written=several)
    if strip:
        among = f" rows, of {max(totals):,}" if len(totals) == 1 else " rows"
        ax.plot([], [], "x", color="0.3", markersize=5, label="unreachable" + among * several)
    floor = min(1.05 * ax.dataLim.ymin, 0)  # λ* is negative for a row that is already across the boundary
    ax.set_ylim(
        floor, max(floor + (ceiling - floor) / (1 - strip), 0 if ax.get_autoscaley_on() else ax.get_ylim()[1])
    )
    ax.set_ylabel(f"{INTENSITY} (median, 10–90%)" if several else INTENSITY)
    legend(ax, loc="best", bbox_to_anchor=(0, 0, 1, 1 - strip))
    return ax


def _count(ax: Axes, x: np.ndarray, missed: np.ndarray, height: float, shade: str, *, written: bool) -> None:
    """A cross near the top of the axes wherever rows are unreachable, with their number."""
    top, shown = ax.get_xaxis_transform(), np.flatnonzero(missed)
    ax.plot(x[shown], [height] * len(shown), "x", color=shade, markersize=4, transform=top)
    for j in shown[:: -math.ceil(len(x) / MOST_COUNTS)] if written else ():
        _write(ax, f"{missed[j]:,}", (x[j], height), top)


def _write(ax: Axes, text: str, point: tuple[float, float], transform: Transform) -> None:
    """Small text just above a marker."""
    ax.annotate(text, point, (0, 4), transform, "offset points", ha="center", fontsize="x-small")
