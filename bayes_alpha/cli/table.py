"""From text to features and labels, with a note of everything that was decided on the way."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from bayes_alpha._util.arguments import listing
from bayes_alpha.cli.columns import MOST_CATEGORIES, Column
from bayes_alpha.cli.reading import Cells
from bayes_alpha.cli.text import counted, matching

FEWEST_ROWS, FEWEST_IN_CLASS, MOST_CLASSES = 20, 5, 20
MOST_COEFFICIENTS, MOST_ENCODED_CELLS = 1000, 30_000_000


@dataclass(frozen=True, eq=False)
class Table:
    """The labelled rows: features as floats or categories, and the `unused` columns as text."""

    source: str
    X: pd.DataFrame
    y: pd.Series
    unused: pd.DataFrame
    notes: list[str]

    @property
    def numeric(self) -> list[str]:
        return list(self.X.select_dtypes("number"))

    @property
    def categorical(self) -> list[str]:
        return list(self.X.select_dtypes(exclude="number"))

    @property
    def width(self) -> int:
        """The model's columns: one a number, and one a category."""
        return len(self.numeric) + int(self.X[self.categorical].nunique(dropna=False).sum())

    @property
    def coefficients(self) -> int:
        classes = self.y.nunique()
        return self.width * (classes if classes > 2 else 1)


def named_columns(typed: Iterable[str], names: Iterable[str], option: str) -> list[str]:
    """The columns that an option names, in whatever letter case."""
    names, found = list(names), []
    for name in typed:
        if (column := matching(name, names)) is None:
            raise ValueError(f"{option} names {name!r}, but takes one of the columns {listing(names, 60)}.")
        found.append(column)
    return found


def make_table(
    cells: Cells,
    *,
    ignore: Iterable[str] = (),
    numeric: Iterable[str] = (),
    categorical: Iterable[str] = (),
    decimal_comma: bool = False,
) -> Table:
    """Decide what each column holds, and refuse a table that cannot be audited."""
    notes: list[str] = []
    y = _labels(Column(cells.text[cells.label], decimal_comma=decimal_comma), notes)
    text = cells.text.loc[y.index].drop(columns=cells.label)
    unused = dict.fromkeys(named_columns(ignore, text, "--ignore"), "as asked")
    is_number = dict.fromkeys(named_columns(numeric, text, "--numeric"), True)
    is_number |= dict.fromkeys(named_columns(categorical, text, "--categorical"), False)

    features = {}
    for name in text.columns.difference(list(unused), sort=False):
        column = Column(text[name], decimal_comma=decimal_comma)
        if name not in is_number and (reason := column.why_unused()):
            unused[name] = reason
        elif is_number.get(name, column.numeric):
            features[name] = column.numbers()
        else:
            features[name] = _categories(column, notes)
            if features[name].nunique() > MOST_CATEGORIES:
                raise ValueError(f"Column {name!r} is past the limit of {MOST_CATEGORIES} categories.")
    if unused:
        notes.append(f"Left out: {', '.join(f'{name!r} ({why})' for name, why in unused.items())}.")
    table = Table(cells.source, pd.DataFrame(features, y.index), y, text[list(unused)], notes)
    _check_features(table)
    gaps = table.X.isna().sum()
    if gaps.any():
        notes.append(
            f"Missing: {counted(gaps.sum(), 'cell')} in {listing(gaps.index[gaps > 0])}. The model reads a "
            "missing number as the median and a missing category as one of its own. Neither is ever changed."
        )
    return table


def _categories(column: Column, notes: list[str]) -> pd.Series:
    values, respelt = column.categories()
    if respelt:
        notes.append(f"In {column.name!r}, read {listing(respelt)} as {listing(respelt.values())}.")
    return values


def _labels(column: Column, notes: list[str]) -> pd.Series:
    """The labels of the rows that have one."""
    y = _categories(column, notes).dropna()
    if absent := len(column.cells) - len(y):
        notes.append(f"Left out {counted(absent, 'row')} without a label.")
    if len(y) < FEWEST_ROWS:
        raise ValueError(
            f"The table has {counted(len(y), 'row')} with a label in {column.name!r}. An audit needs "
            f"at least {FEWEST_ROWS}."
        )
    counts = y.value_counts()
    if not 2 <= len(counts) <= MOST_CLASSES:
        raise ValueError(
            f"The label {column.name!r} has {counted(len(counts), 'distinct value')}. Name a column that "
            f"holds a decision, with 2 to {MOST_CLASSES} classes."
        )
    if counts.min() < FEWEST_IN_CLASS:
        rare = counts.idxmin()
        raise ValueError(
            f"The label {column.name!r} is {rare[:60]!r} in only {counted(counts.min(), 'row')}, first in "
            f"data row {y.eq(rare).idxmax()}. A class needs {FEWEST_IN_CLASS}. Correct or remove such rows."
        )
    return y


def _check_features(table: Table) -> None:
    if table.X.columns.empty:
        raise ValueError(
            "The table has no numeric features to move. "
            + "".join(f"{note} " for note in table.notes)
            + "Turn text into numbers first, such as word counts; the library takes sparse matrices."
        )
    if table.coefficients > MOST_COEFFICIENTS or table.width * len(table.y) > MOST_ENCODED_CELLS:
        raise ValueError(
            f"With a column for each category, the model has {table.coefficients:,} coefficients and "
            f"{table.width * len(table.y):,} cells. The command's limits are {MOST_COEFFICIENTS:,} and "
            f"{MOST_ENCODED_CELLS:,}. Leave columns out with --ignore, or use the library."
        )
