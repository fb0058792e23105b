"""Whether the promise holds: on retrained defenders, and under other beliefs."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayes_alpha._util.arguments import listing
from bayes_alpha.evaluation.judging import GAP_ERRORS
from bayes_alpha.plots.results import Results, checked, labelled
from bayes_alpha.plots.style import LEVEL, axes, caption, legend, plain, point_style
from bayes_alpha.solvers.result import at_level

ERRORS = 2  # standard errors on each side of a point
NAMED_ROWS = 3
MOST_ANNOTATED = 3  # beliefs, whose cells have room for a second line


def calibration(backtest_result: Results, ax: Axes | None = None) -> Axes:
    """Draw the achieved against the requested probability, with two standard errors on each side.

    Points below the diagonal delivered less than was asked. The legend gives each series' greatest share of
    unreachable rows, which `achieved` does not cover.

    Parameters
    ----------
    backtest_result : xarray.Dataset, or a mapping from label to one
        From `backtest`. There is one series for each `belief`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    series = []
    for label, result in labelled(backtest_result, "backtest"):
        if "belief" in result.dims:
            series += [(caption(label, plain(b)), result.sel(belief=b)) for b in result["belief"].values]
        else:
            series.append((label, result))
    ax = axes(ax)
    for i, (label, result) in enumerate(series):
        label = label or "achieved"
        if (missed := float(result["unreachable"].max())) > 0:
            label += f" (up to {_percent(missed)} of rows unreachable)"
        errors = ERRORS * result["standard_error"].values
        ax.errorbar(
            result["alpha"].values,
            result["achieved"].values,
            errors,
            capsize=3,
            label=label,
            **point_style(i),
        )
    levels = np.concatenate([result["alpha"].values for _, result in series])
    ends = [max(levels.min() - 0.03, 0), min(levels.max() + 0.03, 1)]
    ax.plot(ends, ends, color="0.5", linestyle="--", linewidth=1, zorder=1, label="as requested")
    ax.set(xlabel=LEVEL, ylabel=f"Achieved probability (± {ERRORS} s.e.)")
    legend(ax)
    return ax


def transfer_matrix(compare_result: xr.Dataset, alpha: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw how often the perturbations crafted for each belief succeed under each.

    The title says how many rows every belief solved, and a row's label gives its share of unreachable ones.

    Parameters
    ----------
    compare_result : xarray.Dataset
        From `compare`.
    alpha : float, optional
        One of its levels; needed if it has several.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    level = at_level(checked(compare_result, "compare"), alpha)
    rates, ax = level["success_rate"].transpose("crafted_for", "judged_by").values, axes(ax)
    image = ax.imshow(rates, cmap="cividis", vmin=0, vmax=1, aspect="auto")
    for (i, j), rate in np.ndenumerate(rates):
        text = "no rows" if np.isnan(rate) else f"{rate:.1%}"
        if len(rates) <= MOST_ANNOTATED and i != j and "share_differing" in level and not np.isnan(rate):
            text += f"\n{level['share_differing'][i, j].item():.0%} of rows differ"
        ax.text(j, i, text, ha="center", va="center", color="white" if rate < 0.55 else "black")
    crafters = [
        plain(name) + (f"\n({_percent(missed)} unreachable)" if missed > 0 else "")
        for name, missed in zip(level["crafted_for"].values, level["unreachable"].values, strict=True)
    ]
    judges = [plain(name) for name in level["judged_by"].values]
    crowded = max(map(len, judges)) * len(judges) > 40
    ax.set_yticks(range(len(crafters)), crafters)
    ax.set_xticks(range(len(judges)), judges, rotation=30 * crowded, ha="right" if crowded else "center")
    title = f"α = {float(level['alpha']):g}, on the {int(level['n_rows']):,} rows that all solved"
    ax.set(xlabel="Judged by", ylabel="Crafted for", title=title)
    ax.figure.colorbar(image, ax=ax, label="Success rate", format=PercentFormatter(1))
    return ax


def agreement(
    compare_result: xr.Dataset,
    crafted_for: str | None = None,
    judged_by: str | None = None,
    alpha: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw, row by row, what one belief makes of the perturbations that were crafted for another.

    Rows whose gap exceeds Monte Carlo error are marked, and the worst of them are named. The band
    is around the probability that the row has under the belief for which it was crafted.

    Parameters
    ----------
    compare_result : xarray.Dataset
        From `compare`.
    crafted_for, judged_by : str, optional
        Two of its beliefs; by default the first, and the first of the others.
    alpha : float, optional
        One of its levels; needed if it has several.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    level = at_level(checked(compare_result, "compare"), alpha)
    names = level["crafted_for"].values.tolist()
    crafted_for = names[0] if crafted_for is None else crafted_for
    judged_by = (
        next((name for name in names if name != crafted_for), None) if judged_by is None else judged_by
    )
    if "gap" not in level or crafted_for == judged_by or not {crafted_for, judged_by} <= set(names):
        raise ValueError(
            f"agreement needs a result of ba.compare with rows, and two of its beliefs, {listing(names)}."
        )
    pair, ax = level.sel(crafted_for=crafted_for, judged_by=judged_by), axes(ax)
    pair = pair.isel(row=np.flatnonzero(pair["gap"].notnull().values))
    distance, chance, differs = (pair[name].values for name in ("row_distance", "probability", "differs"))
    order, own, band = np.argsort(distance), chance - pair["gap"].values, GAP_ERRORS * pair["gap_mcse"].values
    low, high = (np.clip(each[order], 0, 1) for each in (own - band, own + band))
    ax.fill_between(
        distance[order],
        low,
        high,
        color="0.88",
        label=f"its own probability ± {GAP_ERRORS} errors of the gap",
    )
    ax.axhline(float(level["alpha"]), color="0.5", linestyle="--", linewidth=1)
    for series, at, label in (0, ~differs, "within"), (3, differs, "beyond"):
        style: dict[str, Any] = point_style(series) | {"linestyle": ""}
        ax.plot(distance[at], chance[at], label=f"{at.sum():,} rows {label}", **style)
    for i in np.argsort(-np.abs(pair["gap"].values) * differs)[: min(NAMED_ROWS, differs.sum())]:
        place = distance[i], chance[i]
        ax.annotate(plain(pair["row"].values[i]), place, (4, 0), textcoords="offset points", fontsize="small")
    ax.set(
        xlabel=f"Distance, crafted for {plain(crafted_for)}", ylabel=f"Probability under {plain(judged_by)}"
    )
    legend(ax, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return ax


def _percent(share: float) -> str:
    """A positive share, which is never rounded to nothing."""
    return f"{share:.0%}" if share >= 0.01 else f"{100 * share:.1g}%"
