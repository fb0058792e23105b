"""Small copies of the whole situation, on which a solver can measure what a level really achieves."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.tables.common import accepted_values
from bayes_alpha.tables.schema import Schema


class Pair(NamedTuple):
    """A belief from half of the training rows, and a model that was fitted on the other half.

    `probes` are values like those of rows that neither has seen, and `labels` their classes' positions.
    """

    surrogate: Any
    defender: Any
    probes: Matrix
    labels: np.ndarray


class Replay:
    """Pairs that are built on first need, and what has been measured on them.

    Parameters
    ----------
    build : callable
        Gives the pairs, one at a time. It owns a copy of the training rows, which it drops afterwards.
    count : int
        About how many.
    carries_over : bool
        Whether the belief falls short as far as its halves do. Otherwise they are rougher than itself.
    trusts_euclidean : bool
        Whether it is known to keep its level for Euclidean steps, which then need no replay.
    is_seldom_short : bool
        Whether a shortfall within the replay's own error is more likely to be chance.
    is_dear : bool
        Whether each level costs a search, so that few are tried.
    """

    def __init__(
        self,
        build: Callable[[], Any],
        count: int,
        *,
        carries_over: bool = False,
        trusts_euclidean: bool = False,
        is_seldom_short: bool = False,
        is_dear: bool = False,
    ) -> None:
        self._build: Callable[[], Any] | None = build
        self._pairs: Sequence[Pair] = ()
        self.count, self.carries_over, self.trusts_euclidean = count, carries_over, trusts_euclidean
        self.is_seldom_short, self.is_dear = is_seldom_short, is_dear
        self.measured: dict[Hashable, Any] = {}

    @property
    def flags(self) -> dict[str, bool]:
        names = "carries_over", "trusts_euclidean", "is_seldom_short", "is_dear"
        return {name: getattr(self, name) for name in names}

    def pairs(self, watch: Callable[[Any], Any] = iter) -> Sequence[Pair]:
        if (build := self._build) is not None:
            self._pairs, self._build = tuple(watch(build())), None
        return self._pairs

    def changed(self, change: Callable[[Pair], Pair], **flags: bool) -> "Replay":
        return Replay(lambda: map(change, self.pairs()), self.count, **self.flags | flags)

    def __getstate__(self) -> dict[str, Any]:
        self.pairs()  # so that no pickle holds the training rows
        return vars(self)


def recoded(pair: Pair, old: Schema, new: Schema) -> Pair:
    """The probes as values of another schema of the same features, without those that it refuses."""
    values, accepted = accepted_values(new, old, pair.probes)
    return pair._replace(probes=values[accepted], labels=pair.labels[accepted])
