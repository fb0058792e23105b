"""The user's labels as class positions, and what each row is meant to achieve."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_alpha._util.arguments import listing, read_numbers


class Goal(NamedTuple):
    """Each row is to reach (`targeted`) or to leave the class at position `label`, (n,)."""

    label: np.ndarray
    targeted: bool

    @property
    def sign(self) -> np.ndarray:
        """With two classes: +1 where the score must become positive, −1 where it must not be."""
        return 2.0 * self.label - 1 if self.targeted else 1 - 2.0 * self.label

    def take(self, rows: Any) -> "Goal":
        return Goal(self.label[rows], self.targeted)


def read_goal(classes: np.ndarray, n_rows: int, y: Any, target: Any) -> Goal | None:
    """The goal that `y` or `target` states. A target decides alone, so `y` may come with it."""
    if target is not None:
        return Goal(read_labels(classes, n_rows, target, "target"), targeted=True)
    return None if y is None else Goal(read_labels(classes, n_rows, y, "y"), targeted=False)


def read_labels(classes: np.ndarray, n_rows: int, labels: Any, argument: str = "y") -> np.ndarray:
    """The position in `classes` of each label, (n,). One label stands for all rows."""
    given = label_array(labels)
    if given.shape not in ((), (n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{argument} has the shape {given.shape}, but X has {n_rows} rows. Pass one label a row."
        )
    flat = given.ravel()
    if flat.dtype == object:
        flat = np.where(pd.isna(flat), np.nan, flat)  # pandas' NA cannot be compared
    positions = np.zeros(flat.shape, np.int16 if len(classes) < 2**15 else int)
    for position, label in enumerate(classes.tolist(), start=1):
        positions += (flat == label) * positions.dtype.type(position)
    if not positions.all():
        row = int(positions.argmin())
        raise ValueError(
            f"{argument} has the unknown label {listing([flat[row]])} at position {row}. "
            f"Use the model's classes: {listing(classes)}."
        )
    return positions - 1 if given.ndim else np.full(n_rows, positions[0] - 1)


def read_classes(classes: Any, count: int) -> np.ndarray:
    """The labels of a belief that is given directly."""
    labels = label_array(classes)
    if labels.shape != (count,) or len(set(labels.tolist())) != count:
        raise ValueError(f"classes must be {count} distinct labels, not {classes!r}.")
    return labels


def require_same_classes(classes: Mapping[Any, np.ndarray], each: str) -> None:
    first = next(iter(classes.values())).tolist()
    for name, own in classes.items():
        if own.tolist() != first:
            raise ValueError(
                f"The {each} {name!r} has the classes {own.tolist()}, but the first has {first}. "
                "Fit all of them on the same labels."
            )


def label_array(labels: Any) -> np.ndarray:
    """As `np.asarray`, except that numbers beside text do not become text."""
    array = np.asarray(labels)
    mixed = (
        array.dtype.kind == "U"
        and isinstance(labels, list | tuple)
        and not all(isinstance(v, str) for v in labels)
    )
    return np.asarray(labels, dtype=object) if mixed else array


def read_responses(n_rows: int, y: Any) -> np.ndarray:
    """A regression's responses, (n,)."""
    values = read_numbers(y, "y").ravel()
    if len(values) != n_rows:
        raise ValueError(f"y has {len(values)} values, but X has {n_rows} rows. Pass one value a row.")
    if not np.isfinite(values).all():
        raise ValueError(f"y is NaN or infinite at position {np.isfinite(values).argmin()}. Drop that row.")
    return values
