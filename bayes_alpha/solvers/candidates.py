"""The one record in which every method proposes points, and the one rule for choosing between them."""

from typing import Any, NamedTuple

import numpy as np


class Candidates(NamedTuple):
    """A point for each of some problems. The fields share their leading shape, (m,) or (rows, levels).

    Attributes
    ----------
    points : (..., k) array, or None if nobody needs them
    attained : array
        The probability of success of the point. Inside `gaussian/` it is that probability's z-score.
    distance : array
        What the point costs. What a method proposes has an infinite one wherever it misses its level.
    proven : bool array, optional
        Where no allowed point is nearer, or none reaches the level at all.
    intensity : array, optional
        The step as a multiple of δ₀.
    mcse : array, optional
        The Monte Carlo error of `attained`. A method gives it only if `attained` is final for these very
        points, and the final check then need not evaluate them again.
    parts : (..., parts) array, optional
        The probability under each part of a mixture.
    """

    points: Any
    attained: np.ndarray
    distance: np.ndarray
    proven: Any = None
    intensity: Any = None
    mcse: Any = None
    parts: Any = None

    def put(self, at: Any, other: "Candidates") -> None:
        """Overwrite the entries `at` with `other`, in the fields that both have."""
        for mine, theirs in zip(self, other, strict=True):
            if mine is not None and theirs is not None:
                mine[at] = theirs

    def keep_better(self, at: np.ndarray, other: "Candidates", wanted: np.ndarray) -> None:
        """Overwrite those of the entries `at` (m,) that `other` beats, each at its own level `wanted`."""
        gained = better(other.attained, other.distance, self.attained[at], self.distance[at], wanted)
        self.put(at[gained], take(other, gained))


def better(
    attained: np.ndarray,
    distance: np.ndarray,
    old_attained: np.ndarray,
    old_distance: np.ndarray,
    wanted: Any,
) -> np.ndarray:
    """Whether a point beats an older one: by what it attains up to `wanted`, and then by its distance."""
    attained, old_attained = np.minimum(attained, wanted), np.minimum(old_attained, wanted)
    return (attained > old_attained) | ((attained == old_attained) & (distance < old_distance))


def take[Record: tuple[Any, ...]](record: Record, at: Any) -> Record:
    """The same named tuple of arrays, for some of its entries."""
    kind: Any = type(record)
    return kind._make(None if field is None else field[at] for field in record)
