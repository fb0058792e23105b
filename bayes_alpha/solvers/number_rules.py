"""The user's rules for numeric features, as arrays over the encoded columns."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_alpha._util.arguments import is_number, listing
from bayes_alpha.tables.schema import Schema

DATA = "data"


def feature_mask(schema: Schema, features: Any, argument: str) -> np.ndarray:
    if features is True:
        return schema.is_number.copy()
    if isinstance(features, Mapping):
        raise TypeError(
            f"{argument} takes features, such as {argument}={list(features)[:2]!r}, and not a mapping. "
            "For amounts in hundreds use step={'amount': 100}, and for limits, bounds or change."
        )
    mask = np.zeros(schema.width, dtype=bool)
    if features is not None and features is not False:
        mask[schema.positions(features, argument)] = True
    return mask


def require_numeric(schema: Schema, positions: Any, argument: str, refused: Collection[int] = ()) -> None:
    if wrong := [schema.layout.name(j) for j in positions if j in schema.categories or j in refused]:
        raise ValueError(
            f"{argument} applies to numbers, but {listing(wrong)} is categorical. "
            "Use switch_cost, categories or frozen."
        )


def _entries(
    schema: Schema, given: Any, argument: str, refused: Collection[int] = ()
) -> Iterator[tuple[Any, Any]]:
    """The place and the value of each entry of a mapping; anything else is for all features."""
    if not isinstance(given, Mapping | pd.Series):
        return iter([] if given is None else [(slice(schema.size), given)])
    positions = schema.positions(dict(given), argument)
    require_numeric(schema, positions, argument, refused)
    return zip(positions, dict(given).values(), strict=True)


def intervals(schema: Schema, given: Any, argument: str) -> np.ndarray:
    """(2, k), from `bounds` or `change`, leaving out what is to stay within the data."""
    ends = np.array([[-np.inf], [np.inf]]) + np.zeros(schema.width)
    for place, pair in _entries(schema, given, argument):
        if isinstance(pair, str) and (argument, pair) == ("bounds", DATA):
            continue
        try:
            low, high = [pair] if isinstance(pair, str) else pair
            ends[0, place], ends[1, place] = -np.inf if low is None else low, np.inf if high is None else high
        except (TypeError, ValueError):
            forms = "(low, high) or 'data'" if argument == "bounds" else "(least, most)"
            raise ValueError(
                f"{argument} must be {forms}, or a mapping from features to such, as in "
                f"{argument}={{'age': (0, 5)}}; got {pair!r}."
            ) from None
    if isinstance(given, Mapping | pd.Series):  # a dummy is 0 or 1, and a rule may only repeat that
        least = 0 if argument == "bounds" else -1
        narrow = [j for j in schema.dummy_columns if ends[0, j] > least or ends[1, j] < 1]
        require_numeric(schema, narrow, argument, schema.dummy_columns)
    ends[:, ~schema.is_number] = [[-np.inf], [np.inf]]
    if (wrong := ~(ends[0] <= ends[1]) | (ends[0] == np.inf) | (ends[1] == -np.inf)).any():
        j = int(wrong.argmax())
        raise ValueError(
            f"The {argument} of {schema.layout.name(j)!r}, ({ends[0, j]}, {ends[1, j]}), hold no value. "
            "Give (low, high)."
        )
    return ends


def within_data(schema: Schema, bounds: Any) -> np.ndarray:
    """The positions of the numbers that are to stay in their range in the training table."""
    mask = np.zeros(schema.width, dtype=bool)
    for place, pair in _entries(schema, bounds, "bounds"):
        mask[place] = isinstance(pair, str)
    if mask.any() and schema.extent is None:
        raise ValueError(
            "bounds='data' needs the range of a training table, which this belief lacks. Make it afresh from "
            "one, or give the bounds as (low, high)."
        )
    return np.flatnonzero(mask & schema.is_number)


def steps(schema: Schema, given: Any, whole: np.ndarray) -> np.ndarray | None:
    """(k,), with zero where a change may have any size."""
    sizes = np.zeros(schema.width)
    for place, size in _entries(schema, given, "step", schema.dummy_columns):
        if not (is_number(size) and 0 < size < np.inf):
            raise ValueError(
                f"step must map features to positive numbers, such as step={{'amount': 100}}; got {size!r}."
            )
        sizes[place] = size
    sizes[~schema.is_number] = 0
    if (wrong := whole & (sizes % 1 > 0)).any():
        j = int(wrong.argmax())
        raise ValueError(
            f"{schema.layout.name(j)!r} is a whole number, and cannot move by {sizes[j]:g}. Give it "
            "a whole step, or pass integer=False."
        )
    return sizes if sizes.any() else None


def inward(bounds: np.ndarray, dtype: np.dtype, inside: float) -> np.ndarray:
    """The nearest bounds that a narrow float can hold, so that casting a point keeps it within them."""
    with np.errstate(over="ignore"):
        cast = bounds.astype(dtype)
    outside = cast < bounds if inside > 0 else cast > bounds
    return np.where(outside, np.nextafter(cast, dtype.type(inside)), cast)
