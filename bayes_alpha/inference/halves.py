"""Disjoint halves of the training rows, which are independent samples of the population."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, dense
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.replay import Pair
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.training_sets import related, with_every_class
from bayes_alpha.tables.schema import Schema

SPLITS = 10  # each is used both ways, which leaves a rate an error of about 0.02
FEWER_SPLITS = 3  # for beliefs that need a search, whose time goes by the pair and not by the probe
PROBES = 40  # a split, if a tenth of the rows gives that many; a pair's own luck outweighs more
FEWEST_HELD = 4  # rows, of which some share a class, so that a small table has probes too
MOST_DEFENDERS = 6  # of a half; groups differ more than pairs do, so all of a usual dozen take part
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


def splits(
    labels: np.ndarray, count: int, rng: np.random.Generator, groups: np.ndarray | None = None
) -> Iterator[Split]:
    """Random splits in which each half has every class, and whole `groups`. A class may be in both."""
    held = min(max(len(labels) // 10, FEWEST_HELD), len(labels) // 4, PROBES)
    for _ in range(count):
        order = rng.permutation(len(labels))
        one, other = (rows[np.unique(labels[rows], return_index=True)[1]] for rows in (order, order[::-1]))
        rest = order[~np.isin(order, [one, other])]
        if groups is None:
            first, second = map(
                np.concatenate, zip((one, other), np.array_split(rest[held:], 2), strict=True)
            )
        else:
            kept = np.setdiff1d(order, rest[:held])
            is_first = np.isin(groups[kept], rng.permutation(np.unique(groups[kept]))[::2])
            first, second = (with_every_class(kept[side], kept, labels) for side in (is_first, ~is_first))
        yield Split(np.sort(first), np.sort(second), rest[:held])


def defenders_of(
    data: DefenderData, split: Split, labels: np.ndarray, rng: np.random.Generator
) -> Iterator[list[np.ndarray]]:
    """For each half, the rows of its defenders. There are several if each has few of the other's groups."""
    for ours, others in (split.halves, split.halves[::-1]):
        order = data.shuffled(others, rng)
        starts = [0]
        if data.groups is not None:
            edges = np.flatnonzero(np.diff(data.groups[order], prepend=-1))
            starts = edges[:: round(data.take(ours).new_groups)][:MOST_DEFENDERS].tolist()
        yield [related(data, ours, np.roll(order, -start), labels, rng) for start in starts]


def pairs(
    split: Split,
    surrogates: Sequence[Belief],
    defenders: Sequence[Belief],
    values: Matrix,
    labels: np.ndarray,
    *,
    keeps_cells: bool = False,
) -> list[Pair]:
    """A split both ways, from the belief of each half and its defenders' plain fits.

    A probe is made of two unlike rows of one class, so that a saved belief holds no row as it is. Their
    numbers are averaged, which keeps their correlations, unless it `keeps_cells`, as trees need their zeros
    and codes.
    """
    schema, values, labels = defenders[0].schema, values[split.held], labels[split.held]
    one, other = np.nonzero((labels[:, None] == labels) & ~np.eye(len(labels), dtype=bool))
    nearest = np.argsort((other - one) % max(len(labels), 1), kind="stable")  # so that all rows take part
    kinds = _hashes(values)
    chosen = nearest[kinds[one[nearest]] != kinds[other[nearest]]][:PROBES]
    one, other = one[chosen], other[chosen]
    probes = blends(schema, values, one, other, 1 / 3)
    if keeps_cells and not sparse.issparse(values):
        features = np.arange(schema.size)
        for group in schema.dummies:
            features[list(group.columns)] = group.columns[0]
        crossed = np.where((features + np.arange(len(one))[:, None]) % 3, values[one], values[other])
        probes = np.where(np.isin(_hashes(crossed), kinds)[:, None], probes, crossed)
    return [Pair(*both, probes, labels[one]) for both in zip(surrogates, defenders, strict=True)]


def _hashes(values: Matrix) -> np.ndarray:
    return np.array([hash(row.tobytes()) for row in dense(values)])


def blends(schema: Schema, values: Matrix, one: np.ndarray, other: np.ndarray, share: float) -> Matrix:
    """Numbers go this `share` of the way from one row to the other. Categories come from the two in turn."""
    mixed = (1 - share) * values[one].astype(float) + share * values[other]
    if not sparse.issparse(values):
        groups = [[j] for j in [*schema.categories, *schema.fixed]] + [
            list(g.columns) for g in schema.dummies
        ]
        for i, columns in enumerate(groups):
            mixed[:, columns] = values[np.ix_((other, one)[i % 2], columns)]
    return mixed
