"""The findings as one HTML page that needs no other file."""

import warnings
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from io import BytesIO

import matplotlib
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_alpha import plots
from bayes_alpha.cli.findings import Findings
from bayes_alpha.cli.terminal import line_cells

MOST_DRIVERS = 12


def render(findings: Findings) -> str:
    audit, headline = findings.audit, findings.headline
    result = audit.results[headline.path]
    pictures = {"flips": _picture(partial(_flips, findings))}
    if audit.backtests:
        pictures["calibration"] = _picture(partial(plots.calibration, audit.backtests))
    level, example = result.sel(alpha=headline.alpha), None
    solved = level.isel(row=level["status"].values == "solved")
    if solved.sizes["row"]:
        example = solved["row"].values[np.argsort(solved["distance"].values)[solved.sizes["row"] // 2]]
        pictures["example"] = _picture(partial(plots.changes, result, audit.X, example, headline.alpha))

    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {
        "percent": "{:.0%}".format,
        "level": lambda alpha: f"{100 * alpha:g}%",
        "number": _number,
    }
    return pages.get_template("report.html").render(
        findings=findings,
        audit=audit,
        headline=headline,
        finite=np.isfinite,
        cells=line_cells,
        drivers=findings.drivers[:MOST_DRIVERS],
        example=example,
        pictures=pictures,
        version=version("bayes_alpha"),
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _flips(findings: Findings, ax: Axes) -> Axes:
    plots.flip_curve(findings.audit.results[findings.headline.path], ax)
    ax.set(xlabel="Distance allowed, in standard deviations", ylabel="Share of decisions that can be flipped")
    return ax


def _picture(draw: Callable[..., Axes]) -> str:
    """An SVG image as a data address, the same from run to run."""
    figure, image = Figure(figsize=(7.5, 3.8), layout="constrained"), BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, and has more fonts
        draw(ax=figure.subplots())
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"
