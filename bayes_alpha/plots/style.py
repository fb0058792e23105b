"""What all pictures share: colours, axes, legends, and text that stays text."""

from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's colour-blind-safe palette, without its yellow, which vanishes on white.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
DASHES = ("-", "--", ":")
MARKERS = "osD^vPX"
LONGEST_TEXT = 48
LEVEL = "Requested probability α"


def axes(ax: Axes | None) -> Axes:
    """The user's axes, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # only here, so that drawing on a bare Figure needs no backend

    return plt.subplots(layout="constrained")[1]


def colour(series: int) -> str:
    return COLOURS[series % len(COLOURS)]


def line_style(series: int) -> dict[str, Any]:
    """A colour, and other dashes each time that the colours run out."""
    return {"color": colour(series), "linestyle": DASHES[series // len(COLOURS) % len(DASHES)]}


def point_style(series: int) -> dict[str, Any]:
    return line_style(series) | {"marker": MARKERS[series % len(MARKERS)], "markersize": 4}


def plain(value: Any) -> str:
    """The user's text on one short line, which Matplotlib neither reads as mathematics nor hides."""
    text = " ".join(str(value).split())
    if len(text) > LONGEST_TEXT:
        text = text[: LONGEST_TEXT - 1] + "…"
    # A legend skips labels that start with an underscore, unless a zero-width space comes first.
    return "\u200b" * text.startswith("_") + text.replace("$", r"\$")


def caption(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def legend(ax: Axes, **options: Any) -> None:
    """A legend, if anything is named."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", frameon=False, **options)
