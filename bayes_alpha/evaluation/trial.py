"""One repeat of a backtest: fit a surrogate, craft with each belief, and meet the defenders."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayes_alpha._util.arguments import new_seed
from bayes_alpha._util.threads import quiet
from bayes_alpha.beliefs import Belief
from bayes_alpha.evaluation.judging import chosen_points
from bayes_alpha.inference.refit.resampler import Resampler
from bayes_alpha.models.reading import read_model
from bayes_alpha.solvers import solve
from bayes_alpha.solvers.result import STATUSES
from bayes_alpha.tables.labels import Goal, read_labels
from bayes_alpha.tables.polars_frames import as_given
from bayes_alpha.tables.rows import take_rows

GROUPS = 10  # of defenders, whose scatter gives their share of the standard error


@dataclass(frozen=True, eq=False)
class Outcome:
    """How one surrogate's belief did on the n held-out rows, at A levels.

    Attributes
    ----------
    flips : (kinds of defender, GROUPS, n, A) array
        The share of each group of defenders that a solved row flips; zero for the other rows.
    statuses : (3, n, A) bool array
        In the order of STATUSES; all false for a row that was not used.
    distance : (rows used, A) array
    failure : str or None
        Why no belief could be made of this resample, as when it is separated.
    """

    flips: np.ndarray
    statuses: np.ndarray
    distance: np.ndarray
    failure: str | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    """All that one repeat needs."""

    population: Resampler
    test: Any
    labels: np.ndarray
    makers: list[Callable[..., Belief]]
    judges: list[list[tuple[Belief, float]]]
    n_train: int
    n_defender: int
    options: dict[str, Any]
    by_row: dict[str, Any]

    def run(self, seed: int) -> list[Outcome]:
        rng, source = np.random.default_rng(seed), self.population
        rows = source.draw(self.n_train, rng)
        try:
            with quiet():  # fitting the defenders has given each warning once
                fitted = source.fit(rows, {}, new_seed(rng))
        except ValueError as error:
            return [self._failed(error)] * len(self.makers)
        surrogate = read_model(fitted, source.threshold, source.table)
        goal = Goal(self.labels, targeted=False)
        if (target := (self.options | self.by_row).get("target")) is not None:
            goal = Goal(read_labels(surrogate.classes, len(self.labels), target, "target"), targeted=True)
        used = np.flatnonzero(
            (surrogate.decisions(self.test) == self.labels) & ~(goal.targeted & (goal.label == self.labels))
        )
        options = self.options | {name: take_rows(value, used) for name, value in self.by_row.items()}
        offered = {
            "n_defender": self.n_defender,
            "threshold": source.threshold,
            "sample_weight": source.weights_of(rows),
            "random_state": new_seed(rng),
            "progressbar": False,
        }
        outcomes = []
        for make in self.makers:
            try:
                made = make(
                    fitted,
                    as_given(take_rows(source.table, rows)),
                    source.y[rows],
                    **_accepted(make, offered),
                )
            except ValueError as error:
                outcomes.append(self._failed(error))
                continue
            result = solve(made, take_rows(self.test, used), surrogate.classes[self.labels[used]], **options)
            outcomes.append(self._judge(result, goal.take(used), used))
        return outcomes

    def _failed(self, error: ValueError) -> Outcome:
        shape = len(self.labels), len(self.options["alpha"])
        flips = np.zeros((len(self.judges), GROUPS, *shape), np.float32)
        return Outcome(
            flips, np.zeros((len(STATUSES), *shape), dtype=bool), np.empty((0, shape[1])), str(error)
        )

    def _judge(self, result: xr.Dataset, goal: Goal, used: np.ndarray) -> Outcome:
        statuses = np.zeros((len(STATUSES), len(self.labels), result.sizes["alpha"]), dtype=bool)
        statuses[:, used] = result["status"].values == STATUSES[:, None, None]
        flips = np.zeros((len(self.judges), GROUPS, *statuses.shape[1:]), np.float32)
        for kind, groups in enumerate(self.judges if statuses[0].any() else ()):
            points = chosen_points(groups[0][0], result, statuses[0, used], goal)
            for group, (judge, _) in enumerate(groups):
                flips[kind, group, statuses[0]] = judge.success(*points)[0]
        return Outcome(flips, statuses, result["distance"].values)


def _accepted(make: Callable[..., Belief], offered: dict[str, Any]) -> dict[str, Any]:
    """Those of the offered arguments that `make` takes, and that the user has not bound."""
    parameters = inspect.signature(make).parameters
    names = set(parameters)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        names |= {"n_defender", "threshold", "sample_weight", "random_state"}
    names -= set(make.keywords) if isinstance(make, partial) else set()
    return {name: value for name, value in offered.items() if name in names and value is not None}
