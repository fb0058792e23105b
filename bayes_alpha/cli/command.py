"""The command line: its options, and errors as messages."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bayes_alpha.cli.console import say
from bayes_alpha.cli.settings import Norm, Paths, Settings
from bayes_alpha.cli.terminal import show

LEVELS = (0.75, 0.9, 0.95)
MOST_LEVELS = 20
READING, ALLOWED, EFFORT = "Reading the table", "Allowed changes", "Model and effort"

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """How far must an input move for a model you cannot see to decide differently?"""


class SeveralLevels(TyperCommand):
    """Lets `--alpha 0.75 0.9` stand for `--alpha 0.75 --alpha 0.9`, since an option takes one value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            if spread[-2:-1] == ["--alpha"] and word.replace(".", "", 1).isdecimal():
                spread.append("--alpha")
            spread.append(word)
        return super().parse_args(ctx, spread)


def _levels(given: list[float] | None) -> list[float]:
    levels = sorted(set(given or LEVELS))
    if not all(0 < level < 1 for level in levels):
        raise typer.BadParameter("give probabilities between 0 and 1, such as 0.9.", param_hint="--alpha")
    if len(levels) > MOST_LEVELS:
        raise typer.BadParameter(f"give at most {MOST_LEVELS} levels.", param_hint="--alpha")
    return levels


def _bounds(given: list[str] | None) -> dict[str, tuple[float | None, float | None]]:
    bounds = {}
    for text in given or ():
        name, _, pair = text.rpartition("=")
        try:
            low, high = (float(side) if side.strip() else None for side in pair.split(":"))
            valid = name and (-math.inf if low is None else low) <= (math.inf if high is None else high)
        except ValueError:
            valid = False
        if not valid:
            raise typer.BadParameter(
                f"{text!r} is not COLUMN=LOW:HIGH, such as age=18:65 or income=0:", param_hint="--bounds"
            )
        bounds[name] = low, high
    return bounds


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("give a number above zero.")
    return value


def _option(text: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, **more)


def _columns(text: str, panel: str) -> Any:
    return _option(f"{text} Repeat for more.", panel, metavar="COLUMN")


def _size(text: str, panel: str) -> Any:
    return _option(text, panel, metavar="NUMBER", callback=_positive)


def _count(text: str, least: int, most: int) -> Any:
    return _option(text, EFFORT, metavar="N", min=least, max=most)


def _flag(name: str, text: str, panel: str) -> Any:
    return typer.Option(name, help=text, rich_help_panel=panel)


@contextmanager
def _errors_as_messages() -> Iterator[None]:
    """The library refuses bad input with a ValueError that names the cause."""
    try:
        yield
    except (ValueError, OSError, MemoryError) as error:
        say(f"Error: {error}")
        raise typer.Exit(1) from None


@app.command(cls=SeveralLevels)
def audit(
    data: Annotated[
        Path | None, typer.Argument(help="A CSV, TSV or Parquet file, gzipped or not.", metavar="DATA")
    ] = None,
    label: Annotated[str | None, _option("The column that holds the decision.", metavar="COLUMN")] = None,
    alpha: Annotated[
        list[float] | None,
        _option("How probable the flip must be; one or more. Default: 0.75 0.9 0.95.", metavar="P ..."),
    ] = None,
    out: Annotated[
        Path | None, _option("Write report.html, perturbed.csv and result.nc here.", metavar="DIR")
    ] = None,
    path: Annotated[Paths | None, _option("Default: closed-form for a file, both for the example.")] = None,
    norm: Annotated[Norm, _option("How the changes to several features add up.")] = Norm.TWO,
    ignore: Annotated[list[str] | None, _columns("Leave this column out of the model.", READING)] = None,
    numeric: Annotated[list[str] | None, _columns("Read this column as numbers.", READING)] = None,
    categorical: Annotated[list[str] | None, _columns("Read this column as categories.", READING)] = None,
    separator: Annotated[
        str | None, _option("Between cells, if it is misjudged.", READING, metavar="CHAR")
    ] = None,
    decimal_comma: Annotated[bool, _flag("--decimal-comma", "Numbers look like 12,5.", READING)] = False,
    frozen: Annotated[list[str] | None, _columns("This may not change.", ALLOWED)] = None,
    increasing: Annotated[list[str] | None, _columns("This may only rise.", ALLOWED)] = None,
    decreasing: Annotated[list[str] | None, _columns("This may only fall.", ALLOWED)] = None,
    integer: Annotated[list[str] | None, _columns("This stays a whole number.", ALLOWED)] = None,
    bounds: Annotated[
        list[str] | None, _option("Limits; a side may be empty.", ALLOWED, metavar="COLUMN=LOW:HIGH")
    ] = None,
    within_range: Annotated[
        bool, _flag("--within-range", "Keep each number within its range in the table.", ALLOWED)
    ] = False,
    switch_cost: Annotated[
        float | None, _size("Let categories change, each at this many standard deviations.", ALLOWED)
    ] = None,
    budget: Annotated[float | None, _size("The greatest distance, in standard deviations.", ALLOWED)] = None,
    penalty: Annotated[float, _size("The strength of the model's ridge penalty.", EFFORT)] = 1.0,
    rows: Annotated[int | None, _count("Rows to hold out and solve.", 1, 100_000)] = None,
    repeats: Annotated[int | None, _count("Backtests of the closed form; 0 for none.", 0, 10_000)] = None,
    pymc_repeats: Annotated[int | None, _count("Backtests of PyMC; 0 for none.", 0, 10_000)] = None,
    seed: Annotated[int, _count("Seeds everything random.", 0, 2**32 - 1)] = 0,
) -> None:
    """Find how fragile the decisions in a table are, and check the answer on retrained models.

    Without DATA, it audits the breast cancer data that scikit-learn ships.
    """
    if (data is None) != (label is None):
        raise typer.BadParameter("give both a file and --label COLUMN, or neither for the example.")
    settings = Settings(
        alpha=_levels(alpha),
        paths=path or (Paths.BOTH if data is None else Paths.CLOSED_FORM),
        norm=norm,
        penalty=penalty,
        rows=rows,
        repeats=repeats,
        pymc_repeats=pymc_repeats,
        seed=seed,
        frozen=frozen or [],
        increasing=increasing or [],
        decreasing=decreasing or [],
        integer=integer or [],
        bounds=_bounds(bounds),
        within_range=within_range,
        switch_cost=switch_cost,
        budget=budget,
    )
    # Imported here so that --help and mistakes in the options need not wait for them.
    from bayes_alpha.cli.auditing import run_audit
    from bayes_alpha.cli.findings import summarise
    from bayes_alpha.cli.outputs import prepare_folder, write_outputs
    from bayes_alpha.cli.reading import example_cells, read_cells
    from bayes_alpha.cli.table import make_table

    with _errors_as_messages():
        cells = read_cells(data, label, separator) if data and label is not None else example_cells()
        table = make_table(
            cells,
            ignore=ignore or (),
            numeric=numeric or (),
            categorical=categorical or (),
            decimal_comma=decimal_comma,
        )
        if out is not None:
            prepare_folder(out, data)
        findings = summarise(run_audit(table, settings))
        show(findings)
        if out is not None:
            say(f"Wrote {', '.join(map(str, write_outputs(findings, out)))}")
