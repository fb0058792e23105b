"""An audit's numbers as the findings that the terminal and the report both present."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import bayes_alpha as ba
from bayes_alpha.cli.auditing import Audit
from bayes_alpha.cli.settings import CLOSED_FORM, PYMC
from bayes_alpha.cli.text import counted

HEADLINE_LEVEL = 0.9
WIDEST_MARGIN = 0.1  # a backtest whose two standard errors exceed this cannot vouch for a level


@dataclass(frozen=True)
class Line:
    """One path at one level. `achieved` and its standard `error` are NaN without a backtest."""

    path: str
    alpha: float
    median: float
    within_one: float
    unreachable: int
    achieved: float
    error: float
    backtested: bool

    @property
    def verdict(self) -> str:
        if not self.backtested:
            return "not tested"
        if self.achieved < self.alpha - 2 * self.error:
            return "fell short"
        if not 2 * self.error <= max(WIDEST_MARGIN, self.achieved - self.alpha):
            return "unclear"
        return "held" if self.achieved >= self.alpha else "within error"


@dataclass(frozen=True)
class Driver:
    """A feature's share of the work of flipping, and the median size of its change where it is a number."""

    name: str
    share: float
    changed: float
    typical: float | None


@dataclass(frozen=True, eq=False)
class Findings:
    """`headline` is the first path at the level nearest 0.9; `drivers` are of that, the largest first."""

    audit: Audit
    accuracy: float
    lines: list[Line]
    headline: Line
    drivers: list[Driver]
    second_opinion: float | None
    notes: list[str]

    @property
    def description(self) -> str:
        table = self.audit.table
        features = counted(len(table.numeric), "numeric feature")
        if table.categorical:
            features += f" and {len(table.categorical)} categorical"
        return f"{counted(len(table.y), 'row')}, {features}, {table.y.nunique()} classes of {table.y.name!r}"


def summarise(audit: Audit) -> Findings:
    lines = [_line(audit, path, alpha) for path in audit.results for alpha in audit.settings.alpha]
    headline = min(lines, key=lambda line: abs(line.alpha - HEADLINE_LEVEL))
    result = audit.results[headline.path]
    solved = audit.X.index[result["status"].sel(alpha=headline.alpha).values == "solved"]
    points = ba.to_frame(result, headline.alpha).loc[solved]
    second_opinion = None
    if len(audit.beliefs) > 1 and len(solved):
        second_opinion = float(audit.beliefs[PYMC].probability(points, audit.decisions[solved]).mean())
    accuracy = float((audit.decisions == audit.table.y[audit.X.index]).mean())
    drivers = _drivers(audit, points) if len(solved) else []
    return Findings(audit, accuracy, lines, headline, drivers, second_opinion, _notes(audit))


def _line(audit: Audit, path: str, alpha: float) -> Line:
    distance = audit.results[path]["distance"].sel(alpha=alpha).values
    achieved = error = np.nan
    if path in audit.backtests:
        tested = audit.backtests[path].sel(alpha=alpha)
        achieved, error = float(tested["achieved"]), float(tested["standard_error"])
    median, near, missed = float(np.median(distance)), float((distance <= 1).mean()), np.isinf(distance).sum()
    return Line(path, alpha, median, near, int(missed), achieved, error, path in audit.backtests)


def _drivers(audit: Audit, after: pd.DataFrame) -> list[Driver]:
    """Split among the features the shift in log-odds from the old decision to its best rival.

    The surrogate is additive, so a feature's part is what is lost when its change alone is undone. The sizes
    of the changes would not do: under the ℓ∞ norm they are all alike.
    """
    before, rows = audit.X.loc[after.index], np.arange(len(after))
    old = pd.Index(audit.model.classes_).get_indexer(audit.decisions[after.index])

    def scores(points: pd.DataFrame) -> np.ndarray:
        values = audit.model.decision_function(points)
        return values if values.ndim == 2 else np.column_stack([np.zeros_like(values), values])

    reached = scores(after)
    rival = np.where(np.arange(reached.shape[1]) == old[:, None], -np.inf, reached).argmax(axis=1)
    changed = after.ne(before) & before.notna()
    work = {}
    for name in after.columns[changed.any()]:
        undone = after.copy()
        undone[name] = before[name]
        lost = reached - scores(undone)
        work[name] = max(float((lost[rows, rival] - lost[rows, old]).sum()), 0)
    sizes = (after[audit.table.numeric] - before[audit.table.numeric]).abs().where(changed).median()
    return [
        Driver(name, work[name] / sum(work.values()), float(changed[name].mean()), sizes.get(name))
        for name in sorted(work, key=lambda name: -work[name])
        if work[name] > 0
    ]


def _notes(audit: Audit) -> list[str]:
    notes = list(audit.table.notes)
    if PYMC in audit.results and PYMC not in audit.backtests:
        notes.append("PyMC was not backtested, as each repeat samples afresh. Ask with --pymc-repeats 10.")
    if (
        CLOSED_FORM in audit.beliefs
        and not (record := ba.diagnose(audit.beliefs[CLOSED_FORM])).gaussian_sound
    ):
        problems = " ".join(note for note in record.notes if "ba." not in note)  # the others speak of Python
        notes.append(
            f"The closed form is only rough on these data. {problems} Go by the backtest, "
            "and consider --path pymc or a larger --penalty."
        )
    return notes + [f"Warning: {message}" for message in audit.warnings]
