"""Finding the columns that `pd.get_dummies` made of one category."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

SEPARATOR = re.compile(r"[\W_]")
FEWEST_ROWS = 20  # in fewer, counts are 0 or 1 by chance, so only booleans are taken for dummies
GLANCE = 64  # rows, which rule out most columns before any is read whole


class Dummies(NamedTuple):
    """0/1 columns of which at most one is 1 in any training row.

    Attributes
    ----------
    name : str
        Their common prefix.
    columns : tuple of int
    seen : tuple of int
        Those that are 1 in some training row.
    has_baseline : bool
        Whether all are 0 in some training row, as after `drop_first=True`.
    """

    name: str
    columns: tuple[int, ...]
    seen: tuple[int, ...]
    has_baseline: bool

    def label(self, column: Hashable) -> Hashable:
        """The category that one of its columns stands for."""
        return (
            column[len(self.name) + 1 :]
            if isinstance(column, str) and column.startswith(self.name)
            else column
        )


def dummies_in_rows(table: pd.DataFrame, skipped: Collection[int]) -> tuple[Dummies, ...]:
    """The groups in the rows to be solved, for a belief that has no training table."""
    if len(table) < FEWEST_ROWS:
        skipped = {*skipped, *(j for j, dtype in enumerate(table.dtypes) if dtype.kind != "b")}
    found = find_dummies(table, skipped, is_training=False) if len(skipped) < table.shape[1] else ()
    return tuple(Dummies(group.name, group.columns, group.columns, has_baseline=False) for group in found)


def find_dummies(
    table: pd.DataFrame, skipped: Collection[int], *, is_training: bool = True
) -> tuple[Dummies, ...]:
    """The groups of columns that share a prefix and are exclusive, among those that are not `skipped`."""
    sharing = defaultdict(list)
    for j, name in enumerate(table.columns):
        for match in SEPARATOR.finditer(name, 1) if isinstance(name, str) else ():
            sharing[name[: match.start()]].append(j)
    named = sorted({j for columns in sharing.values() for j in columns} - set(skipped))
    flags, found = _flags(table, named, may_be_ones=not is_training), []
    # Twice, since `home_type_…` must be set aside before `home_…` can prove exclusive.
    for prefix in 2 * sorted(sharing, key=len) if flags else ():
        alone = len(sharing[prefix]) == 1
        for columns in _exclusive([j for j in sharing[prefix] if j in flags], flags, alone=alone):
            members = {j: flags.pop(j) for j in columns}
            name = max((p for p in sharing if set(columns) <= set(sharing[p])), key=len)
            seen = tuple(j for j in columns if members[j].any())
            is_none = ~np.any(list(members.values()), axis=0) & table.iloc[:, columns[0]].notna().to_numpy()
            found.append(Dummies(name, tuple(columns), seen, bool(is_none.any())))
    return tuple(sorted(found, key=lambda group: group.columns))


def _flags(table: pd.DataFrame, positions: list[int], *, may_be_ones: bool) -> dict[int, np.ndarray]:
    """The columns that hold nothing but 0, 1 and gaps, with a gap as 0."""
    if not positions:
        return {}
    glance = table.iloc[:GLANCE].to_numpy(object, na_value=np.nan)[:, positions]
    flags = {}
    for j in np.array(positions)[((glance == 0) | (glance == 1) | (glance != glance)).all(axis=0)].tolist():
        column = table.iloc[:, j]
        cells = column.to_numpy(na_value=np.nan, dtype=float if column.dtype.kind in "fiub" else object)
        ones, zeros = cells == 1, cells == 0
        if (ones | zeros | (cells != cells)).all() and (zeros.any() or (may_be_ones and ones.any())):
            flags[j] = ones.astype(np.int8)
    return flags


def _exclusive(columns: list[int], flags: dict[int, np.ndarray], *, alone: bool) -> Iterator[list[int]]:
    """All of `columns` if they are exclusive, or else each run of neighbours that is.

    A part of a run counts only if it has a 1 in every row, since rare flags are often exclusive by chance.
    One column is a group only if it is `alone` with its prefix, as two levels are after `drop_first=True`.
    """

    def is_group(some: list[int]) -> bool:
        return len(some) > (0 if alone else 1) and np.sum([flags[j] for j in some], axis=0).max() == 1

    if is_group(columns):
        yield columns
        return
    for _, neighbours in groupby(enumerate(columns), lambda pair: pair[1] - pair[0]):
        run = [j for _, j in neighbours]
        if is_group(run):
            yield run
            continue
        while len(run) > 1:
            total, count = np.zeros_like(flags[run[0]]), 0
            while count < len(run) and not (total & flags[run[count]]).any():
                total, count = total | flags[run[count]], count + 1
            if complete := count > 1 and total.all():
                yield run[:count]
            run = run[count if complete else 1 :]
