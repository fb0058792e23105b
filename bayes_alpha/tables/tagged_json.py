"""JSON for the values that name columns and categories: tuples, dates and the intervals of `pd.cut` too."""

import datetime
import json
import sys
import uuid
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

_READERS: dict[str, Any] = {
    "$interval": lambda saved: pd.Interval(*saved),
    "$timestamp": pd.Timestamp,
    "$timedelta": pd.Timedelta,
    "$date": datetime.date.fromisoformat,
    "$time": datetime.time.fromisoformat,
    "$period": lambda saved: pd.Period(ordinal=saved[0], freq=saved[1]),
    "$decimal": Decimal,
    "$fraction": Fraction,
    "$bytes": bytes.fromhex,
    "$uuid": uuid.UUID,
    "$enum": lambda saved: _member(*saved),
}


def dumps(value: Any) -> str:
    """A value of any other type is written as its text."""
    return json.dumps(value, default=_tagged)


def loads(text: str) -> Any:
    """The inverse of `dumps`. Every sequence comes back as a tuple, which can name a column."""
    return _untagged(json.loads(text))


def survives(value: Any) -> bool:
    """Whether `loads` gives back what `dumps` was given."""
    try:
        return bool(loads(dumps(value)) == value)
    except ValueError:
        return False


def _tagged(value: Any) -> Any:
    match value:
        case pd.Interval():
            return {"$interval": [value.left, value.right, value.closed]}
        case datetime.datetime() | np.datetime64():
            return {"$timestamp": pd.Timestamp(value).isoformat()}
        case datetime.timedelta() | np.timedelta64():
            return {"$timedelta": str(pd.Timedelta(value))}
        case datetime.date():
            return {"$date": value.isoformat()}
        case datetime.time():
            return {"$time": value.isoformat()}
        case pd.Period():
            return {"$period": [value.ordinal, value.freqstr]}
        case Decimal() | Fraction() | uuid.UUID():
            return {f"${type(value).__name__.lower()}": str(value)}
        case bytes():
            return {"$bytes": value.hex()}
        case Enum():
            return {"$enum": [type(value).__module__, type(value).__qualname__, value.name]}
        case np.generic() | np.ndarray():
            return value.tolist()
    return str(value)


def _member(module: str, kind: str, name: str) -> Any:
    """An enumeration's member. Nothing is imported, since reading a file must run no code."""
    try:
        found = attrgetter(kind)(sys.modules[module])
        return found[name] if issubclass(found, Enum) else name
    except (AttributeError, KeyError, TypeError):
        raise ValueError(
            f"A category is a member of {module}.{kind}. Import that at the top level first."
        ) from None


def _untagged(saved: Any) -> Any:
    if isinstance(saved, list):
        return tuple(map(_untagged, saved))
    if not isinstance(saved, dict):
        return saved
    entries = {key: _untagged(value) for key, value in saved.items()}
    tag = next(iter(entries), None)
    return _READERS[tag](entries[tag]) if tag in _READERS else entries
