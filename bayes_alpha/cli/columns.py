"""What one column of text holds: numbers, categories, or nothing that a model should see."""

import re
import unicodedata

import numpy as np
import pandas as pd

from bayes_alpha.cli.text import spelling

MOST_CATEGORIES = 100
BLANK = ("", "?")
# These mean "missing" among numbers only: among words, "NA" and "none" may well be categories.
NO_NUMBER = (*BLANK, "-", ".", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n")

NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)")
# A number with separators, a currency or a unit: 1,234.5, $12, (300), EUR 5, 12 kg, 7%.
DRESSED_NUMBER = re.compile(r"[^\w]{0,3}([a-z]{1,3}\.? )?[-+]?\d[\d.,' ]*(e[-+]?\d+|[^\d_]{1,12}\d?)?")
DATE = re.compile(r"(\d{1,4}([-/.])\d{1,2}\2\d{1,4}|\d{1,2}[- ][a-z]{3,9}[- ]\d{2,4})([t ]\d.*)?")
IDENTIFIER = re.compile(r"(.*[\W_])?(?i:id|uuid)|.*[a-z](ID|Id)|__index_level_\d+__")
SERIAL = re.compile(r"(.* )?(index|key|no|nr|number|row|unnamed: 0|#)")


class Column:
    """A column's cells. Each distinct cell is examined once."""

    def __init__(self, cells: pd.Series, *, decimal_comma: bool) -> None:
        self.cells, self.name = cells, str(cells.name)
        self.counts = cells.value_counts(sort=False)
        folded = {cell: unicodedata.normalize("NFKC", cell).lower() for cell in self.counts.index}
        # Swapping the two marks leaves a thousands point unreadable, where dropping it would be a guess.
        marks = str.maketrans(",.−", ".,-") if decimal_comma else str.maketrans("−", "-")
        self.given = {cell: text for cell, text in folded.items() if text not in NO_NUMBER}
        self.values = {
            cell: float(number)
            for cell, text in self.given.items()
            if NUMBER.fullmatch(number := text.translate(marks))
        }

    @property
    def all_numbers(self) -> bool:
        return 0 < len(self.values) == len(self.given)

    def mostly(self, pattern: re.Pattern[str]) -> bool:
        """Whether half of the cells that are not missing fit, or more than half of the distinct ones."""
        fitting = [cell for cell, text in self.given.items() if pattern.fullmatch(text)]
        cells = self.counts[fitting].sum() / max(self.counts[list(self.given)].sum(), 1)
        return cells >= 0.5 or 2 * len(fitting) > len(self.given)

    @property
    def numeric(self) -> bool:
        """Whether it is meant to hold numbers, even if some cannot be read."""
        return self.all_numbers or self.mostly(NUMBER) or self.mostly(DRESSED_NUMBER)

    def why_unused(self) -> str | None:
        """Why a model should not see this column, if so."""
        if not self.given:
            return "empty"
        if len(set(self.values.values()) if self.all_numbers else self.counts) == 1:
            return "constant"
        if IDENTIFIER.fullmatch(self.name) or self._is_serial():
            return "an identifier"
        if self.mostly(DATE):
            return "dates"
        if not self.numeric and len(self.counts) > min(MOST_CATEGORIES, len(self.cells) / 2):
            return "free text or an identifier"
        return None

    def _is_serial(self) -> bool:
        """Whole numbers that never repeat, and that either count the rows or are named as if they did."""
        values = np.array(list(self.values.values()))
        if len(values) < len(self.cells) or not np.isfinite(values).all() or (values % 1).any():
            return False
        return np.ptp(values) == len(values) - 1 or bool(SERIAL.fullmatch(spelling(self.name)))

    def numbers(self) -> pd.Series:
        """The cells as floats, with NaN where one is missing."""
        # Past 1e150 a variance overflows.
        wrong = [cell for cell in self.given if not abs(self.values.get(cell, np.inf)) < 1e150]
        if wrong:
            row = self.cells.eq(wrong[0]).idxmax()
            comma = " If the comma is a decimal mark, pass --decimal-comma." * ("," in wrong[0])
            raise ValueError(
                f"Column {self.name!r} looks like numbers, but data row {row} has "
                f"{wrong[0][:60]!r}. Write plain, finite numbers, without units or thousands separators."
                f"{comma} If these are not numbers, name the column in --categorical or --ignore."
            )
        return self.cells.map(self.values).astype(float)

    def categories(self) -> tuple[pd.Series, dict[str, str]]:
        """The cells with each category in its commonest spelling, and the spellings that were replaced."""
        usual: dict[str | float, str] = {}
        renamed = {}
        for cell in self.counts.sort_values(ascending=False, kind="stable").index:
            if cell in self.values if self.all_numbers else cell not in BLANK:
                renamed[cell] = usual.setdefault(
                    self.values[cell] if self.all_numbers else spelling(cell), cell
                )
        return self.cells.map(renamed).astype(object), {a: b for a, b in renamed.items() if a != b}
