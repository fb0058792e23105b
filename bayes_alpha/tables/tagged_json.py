"""JSON for the values that name columns and categories: tuples, dates and the intervals of `pd.cut` too."""

import datetime
import json
from typing import Any

import numpy as np
import pandas as pd

_READERS: dict[str, Any] = {
    "$interval": lambda saved: pd.Interval(*saved),
    "$timestamp": pd.Timestamp,
    "$timedelta": pd.Timedelta,
    "$date": datetime.date.fromisoformat,
}


def dumps(value: Any) -> str:
    """A value of any other type is written as its text."""
    return json.dumps(value, default=_tagged)


def loads(text: str) -> Any:
    """The inverse of `dumps`. Every sequence comes back as a tuple, which can name a column."""
    return _untagged(json.loads(text))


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
        case np.generic() | np.ndarray():
            return value.tolist()
    return str(value)


def _untagged(saved: Any) -> Any:
    if isinstance(saved, list):
        return tuple(map(_untagged, saved))
    if not isinstance(saved, dict):
        return saved
    entries = {key: _untagged(value) for key, value in saved.items()}
    tag = next(iter(entries), None)
    return _READERS[tag](entries[tag]) if tag in _READERS else entries
