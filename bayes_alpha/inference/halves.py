"""Disjoint halves of the training rows, which are independent samples of the population."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, dense
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.replay import Pair
from bayes_alpha.tables.schema import Schema

SPLITS = 10  # each is used both ways, which leaves a rate an error of about 0.02
FEWER_SPLITS = 3  # for beliefs that need a search, whose time goes by the pair and not by the probe
PROBES = 40  # a split, if a tenth of the rows gives that many; a pair's own luck outweighs more
FEWEST_HELD = 4  # rows, of which some share a class, so that a small table has probes too
POINTS_FOR_A_HALF = 16  # in each scramble of several classes' belief; the pairs' errors average out


class Split(NamedTuple):
    """Positions of the rows in two halves, and of those that are held out from both."""

    first: np.ndarray
    second: np.ndarray
    held: np.ndarray

    @property
    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        return self.first, self.second

    @property
    def size(self) -> int:
        return len(self.first) + len(self.second)


def splits(labels: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[Split]:
    """Random splits in which each half has every class. A class of one row is in both."""
    held = min(max(len(labels) // 10, FEWEST_HELD), len(labels) // 4, PROBES)
    for _ in range(count):
        order = rng.permutation(len(labels))
        one, other = (rows[np.unique(labels[rows], return_index=True)[1]] for rows in (order, order[::-1]))
        rest = order[~np.isin(order, [one, other])]
        first, second = np.array_split(rest[held:], 2)
        yield Split(np.sort(np.r_[one, first]), np.sort(np.r_[other, second]), rest[:held])


def pairs(
    split: Split, surrogates: Sequence[Belief], fits: Sequence[Belief], values: Matrix, labels: np.ndarray
) -> list[Pair]:
    """A split both ways, from the belief and the plain fit of each half."""
    probes = _probes(fits[0].schema, values[split.held], labels[split.held])
    return [Pair(belief, fit, *probes) for belief, fit in zip(surrogates, fits[::-1], strict=True)]


def _probes(schema: Schema, values: Matrix, labels: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """Blends of two unlike rows of one class, so that a saved belief holds no row as it is."""
    one, other = np.nonzero((labels[:, None] == labels) & ~np.eye(len(labels), dtype=bool))
    nearest = np.argsort((other - one) % max(len(labels), 1), kind="stable")  # so that all rows take part
    kinds = np.array([hash(row.tobytes()) for row in dense(values)])
    chosen = nearest[kinds[one[nearest]] != kinds[other[nearest]]][:PROBES]
    return blends(schema, values, one[chosen], other[chosen], 1 / 3), labels[one[chosen]]


def blends(schema: Schema, values: Matrix, one: np.ndarray, other: np.ndarray, share: float) -> Matrix:
    """Numbers go this `share` of the way, which keeps their correlations. Categories come from the two in turn."""
    mixed = (1 - share) * values[one].astype(float) + share * values[other]
    if not sparse.issparse(values):
        groups = [[j] for j in [*schema.categories, *schema.fixed]] + [
            list(g.columns) for g in schema.dummies
        ]
        for i, columns in enumerate(groups):
            mixed[:, columns] = values[np.ix_((other, one)[i % 2], columns)]
    return mixed
