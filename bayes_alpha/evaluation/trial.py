"""One repeat of a backtest: fit a surrogate, craft with each belief, and meet the defenders."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_alpha._util.arguments import accepted, new_seed
from bayes_alpha._util.threads import quiet
from bayes_alpha.beliefs import Belief
from bayes_alpha.evaluation.judging import chosen_points
from bayes_alpha.evaluation.sampling import Sampling
from bayes_alpha.inference.refit.refits import Retrainer
from bayes_alpha.models.reading import read_model
from bayes_alpha.solvers import solve
from bayes_alpha.solvers.result import STATUSES
from bayes_alpha.tables.labels import Goal, read_labels
from bayes_alpha.tables.polars_frames import as_given
from bayes_alpha.tables.rows import take_rows

BATCHES = 10  # of defenders, whose scatter gives their share of the standard error


@dataclass(frozen=True, eq=False)
class Outcome:
    """How one surrogate's belief did on the n held-out rows, at A levels.

    Attributes
    ----------
    flips : (kinds of defender, BATCHES, n, A) array
        The share of each batch of defenders that a solved row flips; zero for the other rows.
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


class Kind(NamedTuple):
    """One kind of defender, and how many of it a surrogate meets."""

    retrainer: Retrainer
    number: int

    @property
    def edges(self) -> np.ndarray:
        """Where each batch of them starts, and where the last one ends."""
        return np.linspace(0, self.number, 1 + min(BATCHES, self.number)).round().astype(int)

    def fit(
        self, sampling: Sampling, ours: np.ndarray, rng: np.random.Generator, **options: Any
    ) -> list[Belief]:
        """Each batch, for a surrogate with the rows `ours`."""
        among = self.retrainer.fit(
            sampling.defenders(ours, rng), self.number, sampling.n_defender, rng, **options
        )
        return [among(slice(a, b)) for a, b in pairwise(self.edges)]


@dataclass(frozen=True, eq=False)
class Trial:
    """All that one repeat needs. It fits its own defenders unless there are `judges` that suit all."""

    sampling: Sampling
    test: Any
    labels: np.ndarray
    makers: list[Callable[..., Belief]]
    kinds: list[Kind]
    judges: list[list[Belief]]
    options: dict[str, Any]
    by_row: dict[str, Any]

    @property
    def levels(self) -> np.ndarray:
        """That of each answer for a row: each level, once for each option."""
        return np.repeat(self.options["alpha"], self.options.get("options", 1))

    def run(self, seed: int) -> list[Outcome]:
        rng, source, data = np.random.default_rng(seed), self.sampling.population, self.sampling.data
        rows = self.sampling.surrogate(rng)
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
            "n_defender": self.sampling.n_defender,
            "overlap": data.overlap or None,
            "groups": data.take(rows).groups,
            "threshold": source.threshold,
            "sample_weight": source.weights_of(rows),
            "random_state": new_seed(rng),
            "progressbar": False,
        }
        outcomes, alone = [], {"n_jobs": None, "progressbar": False}
        judges = self.judges or [kind.fit(self.sampling, rows, rng, **alone) for kind in self.kinds]
        for make in self.makers:
            try:
                made = make(
                    fitted,
                    as_given(take_rows(source.table, rows)),
                    source.y[rows],
                    **accepted(make, offered),
                )
            except ValueError as error:
                outcomes.append(self._failed(error))
                continue
            result = solve(made, take_rows(self.test, used), surrogate.classes[self.labels[used]], **options)
            outcomes.append(self._judge(judges, result, goal.take(used), used))
        return outcomes

    def _failed(self, error: ValueError) -> Outcome:
        shape = len(self.labels), len(self.levels)
        flips = np.zeros((len(self.kinds), BATCHES, *shape), np.float32)
        return Outcome(
            flips, np.zeros((len(STATUSES), *shape), dtype=bool), np.empty((0, shape[1])), str(error)
        )

    def _judge(self, judges: list[list[Belief]], result: xr.Dataset, goal: Goal, used: np.ndarray) -> Outcome:
        statuses = np.zeros((len(STATUSES), len(self.labels), len(self.levels)), dtype=bool)
        statuses[:, used] = (
            result["status"].values.reshape(len(used), len(self.levels)) == STATUSES[:, None, None]
        )
        flips = np.zeros((len(judges), BATCHES, *statuses.shape[1:]), np.float32)
        for kind, batches in enumerate(judges if statuses[0].any() else ()):
            points = chosen_points(batches[0], result, statuses[0, used], goal)
            for batch, judge in enumerate(batches):
                flips[kind, batch, statuses[0]] = judge.success(*points)[0]
        return Outcome(flips, statuses, result["distance"].values.reshape(len(used), len(self.levels)))
