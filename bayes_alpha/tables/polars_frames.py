"""Polars tables as pandas ones that remember what they were, and back."""

import base64
from typing import Any

import pandas as pd

ATTRIBUTE = "bayes_alpha_polars"


def from_polars(table: Any) -> pd.DataFrame:
    """The Polars dtypes ride along in `attrs`, as an empty table in Arrow's format."""
    table = table.lazy().collect()
    gaps = {c.name: str(c.dtype) for c in table.iter_columns() if c.dtype.is_integer() and c.null_count()}
    frame = table.to_pandas()
    for name, dtype in gaps.items():
        frame[name] = pd.array(table[name].to_list(), dtype)
    frame.attrs[ATTRIBUTE] = base64.b64encode(table.clear().write_ipc_stream(None).getvalue()).decode()
    return frame


def as_given(table: Any) -> Any:
    """A table that came from Polars as a Polars table again, and any other as it is."""
    if not isinstance(table, pd.DataFrame) or ATTRIBUTE not in table.attrs:
        return table
    import polars as pl

    frame = pl.from_pandas(table)
    if not table.attrs[ATTRIBUTE]:
        return frame
    dtypes = pl.read_ipc_stream(base64.b64decode(table.attrs[ATTRIBUTE])).schema
    # Whole numbers that have been moved to fractions stay floats.
    kept = [name for name, dtype in frame.schema.items() if not dtype.is_float() or dtypes[name].is_decimal()]
    for name in kept:
        if isinstance(own := dtypes[name], pl.Enum):  # a switch may lead to a category that these rows lack
            dtypes[name] = pl.Enum(list(dict.fromkeys([*own.categories, *frame[name].drop_nulls()])))
    return frame.cast({name: dtypes[name] for name in kept})
