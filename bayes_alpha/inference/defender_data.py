"""What is known of the defender's training rows: how many they are, which are ours, and where from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from bayes_alpha._util.arguments import is_number
from bayes_alpha.tables.labels import label_array

FEWEST_GROUPS = 5  # so that each half of a replay has two, and with them some scatter
FEWEST_EFFECTIVE = 3  # with one large group beside small ones, 0.90 gets 0.67
SOLVER_NOISE = 1e-3  # of a fit's variance: two runs on the same rows stop about this far apart
USUAL_LEVEL = 0.9  # at which a normal distribution is made as wide as Student's


@dataclass(frozen=True, eq=False)
class DefenderData:
    """The defender has `ratio` times as many rows as we have, and among them the share `overlap` of ours.

    `groups` (n,) holds a code for each of our rows. Its other rows then come from other such groups.
    """

    ratio: float = 1.0
    overlap: float = 0.0
    groups: np.ndarray | None = None

    @classmethod
    def of(
        cls, counts: np.ndarray, n_defender: float | None, overlap: float = 0.0, groups: Any = None
    ) -> "DefenderData":
        """From the user's arguments, for rows that stand for `counts` (n,) observations."""
        size = float(counts.sum())
        n_defender = size if n_defender is None else n_defender
        if not (is_number(n_defender) and n_defender >= 2):
            raise ValueError(
                f"n_defender is the size of the defender's training set, 2 or more; got {n_defender!r}."
            )
        if not (is_number(overlap) and 0 <= overlap <= 1):
            raise ValueError(
                "overlap is the share of your rows that the defender trains on too, from 0 to 1; "
                f"got {overlap!r}."
            )
        if overlap * size >= n_defender + 1:
            raise ValueError(
                f"overlap={overlap:g} gives the defender {overlap * size:,.0f} of your rows, but n_defender "
                f"is {n_defender:,.0f}. Count the shared rows in n_defender, or lower overlap."
            )
        codes = None if groups is None else read_groups(groups, len(counts))
        if codes is not None:
            _require_enough(np.bincount(codes, counts))
        ratio = float(n_defender / size)
        return cls(ratio, float(min(overlap, ratio)), None if overlap == ratio == 1 else codes)

    def take(self, rows: np.ndarray) -> "DefenderData":
        """The same situation, if these were all our rows."""
        return self if self.groups is None else replace(self, groups=self.groups[rows])

    @property
    def is_stranger(self) -> bool:
        """Whether its rows are an independent sample of our population."""
        return not self.overlap and self.groups is None

    @property
    def new(self) -> float:
        """Its rows that are not ours, as a multiple of ours."""
        return self.ratio - self.overlap

    @property
    def unseen(self) -> float:
        """Their share u of its rows. Its fit is about (1 − u)·(one to ours) + u·(one to these)."""
        return 1 - self.overlap / self.ratio

    @property
    def noise(self) -> float:
        """The variance of its fit, given ours and the population, in units of ours: (r − o²)/r²."""
        return (1 - self.overlap**2 / self.ratio + SOLVER_NOISE * (self.overlap == 1)) / self.ratio

    @cached_property
    def sizes(self) -> np.ndarray:
        """Of our groups."""
        assert self.groups is not None
        return np.unique(self.groups, return_counts=True)[1]

    @property
    def new_groups(self) -> float:
        """How many groups its new rows fill; a part of one has the whole of that group's effect."""
        return max(self.new * len(self.sizes), 1)

    @property
    def group_noise(self) -> float:
        """`noise`, for the part of a fit's variance that comes from the groups' effects."""
        dropped = self.overlap * (1 - self.overlap) / self.ratio**2
        count = effective_number(self.sizes)
        return self.unseen**2 * count / max(self.new * count, 1) + dropped

    @property
    def degrees_of_freedom(self) -> float:
        """Of the scatter between groups, which are worth fewer if their sizes differ."""
        return max(effective_number(self.sizes) - 1, 1)

    @property
    def widening(self) -> float:
        """The factor on a variance that was measured between groups, for their being few."""
        if self.groups is None:
            return 1.0
        student = stdtrit(self.degrees_of_freedom, USUAL_LEVEL) / ndtri(USUAL_LEVEL)
        return float(student**2 * (1 + 1 / self.degrees_of_freedom))

    def shuffled(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """In a random order that keeps each group together."""
        rows = rng.permutation(rows)
        if self.groups is None:
            return rows
        return rows[np.argsort(rng.permutation(self.groups.max() + 1)[self.groups[rows]], kind="stable")]

    def shared(self, ours: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Those of our rows that one defender has."""
        return self.shuffled(ours, rng)[: round(self.overlap * len(ours))] if self.overlap else ours[:0]

    def feasible(self) -> "DefenderData":
        """The nearest situation that our rows can stand for: with no more new rows than we have."""
        return replace(self, ratio=min(self.ratio, self.overlap + 1))


def read_groups(groups: Any, n_rows: int) -> np.ndarray:
    """A code for each row's label."""
    labels = label_array(groups)
    if labels.ndim not in (1, 2) or len(labels) != n_rows:
        given = f"is {groups!r}" if np.isscalar(groups) else f"has the shape {labels.shape}"
        raise ValueError(
            f"groups {given}, but X has {n_rows} rows. Pass one label a row, such as table['year']."
        )
    table = pd.DataFrame(labels)  # several columns, such as a site and a year, make one label
    codes = table.groupby(list(table.columns), sort=False).ngroup().fillna(-1).to_numpy(int)
    if (codes < 0).any():
        raise ValueError(
            f"groups is missing at position {codes.argmin()}. Give that row a group, or drop it."
        )
    return codes


def effective_number(sizes: np.ndarray) -> float:
    """Of equal groups whose mean would be as sure."""
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def _require_enough(sizes: np.ndarray) -> None:
    if (count := np.count_nonzero(sizes)) < FEWEST_GROUPS:
        raise ValueError(
            f"groups has {count} distinct labels among the rows with any weight, and the scatter between "
            f"groups needs at least {FEWEST_GROUPS}. Use finer groups, such as quarters for years."
        )
    if effective_number(sizes) < FEWEST_EFFECTIVE:
        raise ValueError(
            f"One of the groups has {sizes.max() / sizes.sum():.0%} of the rows, so they are worth only "
            f"{effective_number(sizes):.1f} equal ones, and the scatter between groups needs "
            f"{FEWEST_EFFECTIVE}. Use finer groups, or fewer rows of the largest."
        )
