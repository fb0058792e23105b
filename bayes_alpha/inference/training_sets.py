"""Choosing a defender's training rows, as positions in a table whose rows have these `labels`."""

from collections.abc import Iterator
from itertools import chain, count

import numpy as np

from bayes_alpha.inference.defender_data import DefenderData


def members(groups: np.ndarray) -> list[np.ndarray]:
    """The positions in each group."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def with_every_class(rows: np.ndarray, pool: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """And one row from the `pool` for each class that they lack."""
    absent = pool[~np.isin(labels[pool], labels[rows])]
    return np.r_[rows, absent[np.unique(labels[absent], return_index=True)[1]]]


def related(
    data: DefenderData, ours: np.ndarray, others: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Its share of `ours`, and then the `others` in their order, again and again if they are too few."""
    shared = data.shared(ours, rng)
    new = np.resize(others, max(round(data.ratio * len(ours)) - len(shared), 0))
    return with_every_class(np.r_[shared, new], np.r_[others, ours], labels)


def stand_ins(
    data: DefenderData, ours: np.ndarray, labels: np.ndarray, number: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Training sets in which our own groups are drawn with replacement, to stand for new ones.

    Over all the sets each group comes about as often, so that their mean has no luck of its own.
    """
    assert data.groups is not None
    groups, size = members(data.groups[ours]), data.new * len(ours)
    turns = np.resize(rng.permutation(len(groups)), number * round(data.take(ours).new_groups))
    stream = chain(rng.permutation(turns), (rng.integers(len(groups)) for _ in count()))
    for _ in range(number):
        chosen: list[np.ndarray] = []
        total = 0
        while not chosen or total < size - len(ours) / len(groups) / 2:
            chosen.append(groups[next(stream)])
            total += len(chosen[-1])
        new = rng.permutation(ours[np.concatenate(chosen)])
        whole = DefenderData(data.overlap + min(size, total) / len(ours), data.overlap, data.groups)
        yield related(whole, ours, new, labels, rng)
