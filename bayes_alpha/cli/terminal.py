"""What the command prints. Findings go to standard output, and everything else to standard error."""

import math
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bayes_alpha.cli.console import say

if TYPE_CHECKING:
    from bayes_alpha.cli.findings import Findings, Line

MOST_DRIVERS = 5
HEADINGS = (
    "Path",
    "Alpha",
    "Median\ndistance",
    "Within\n1 s.d.",
    "Unreach-\nable",
    "Achieved\n(s.e.)",
    "Verdict",
)


def line_cells(line: "Line") -> list[str]:
    """A line of the table of findings, here and in the report."""
    error = "" if math.isnan(line.error) else f" ({line.error:.3f})"
    return [
        line.path,
        f"{line.alpha:g}",
        f"{line.median:.2f}" if math.isfinite(line.median) else "none",
        f"{line.within_one:.0%}",
        f"{line.unreachable:,}",
        "-" if math.isnan(line.achieved) else f"{line.achieved:.3f}{error}",
        line.verdict,
    ]


def show(findings: "Findings") -> None:
    audit, level = findings.audit, findings.headline.alpha
    say(f"{audit.table.source}: {findings.description}.", stderr=False)
    say(
        f"Logistic regression is right on {findings.accuracy:.0%} of {len(audit.X):,} held-out rows.",
        stderr=False,
    )
    columns = (Column(name, justify="left" if name in ("Path", "Verdict") else "right") for name in HEADINGS)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for line in findings.lines:
        table.add_row(*line_cells(line))
    Console().print(table)
    after = [
        "Distance: the least change that flips a row, in standard deviations (s.d.).",
        "Achieved: how often such changes flipped independently retrained models.",
    ]
    if findings.drivers:
        shares = ", ".join(f"{driver.name} {driver.share:.0%}" for driver in findings.drivers[:MOST_DRIVERS])
        after.append(f"Features that do the flipping at {level:g}: {shares}.")
    if findings.second_opinion is not None:
        after.append(
            f"PyMC gives the closed form's changes for {level:g} a chance of {findings.second_opinion:.3f}."
        )
    for text in after + [f"Note: {note}" for note in findings.notes]:
        say(text, stderr=False)
