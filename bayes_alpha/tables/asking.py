"""Calling a user's function on a table, which it may refuse."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_alpha._util.arrays import Matrix
from bayes_alpha._util.threads import quiet
from bayes_alpha.tables.rows import take_rows

type Transform = Callable[[Any], Any]


class Refused(ValueError):
    """A user's model or transformer raised an error on a table."""


def ask(function: Transform, table: Any) -> Any:
    """A user's function of a table of our own making, without warnings about its names and its range."""
    try:
        with quiet(), np.errstate(all="ignore"):
            return function(table)
    except MemoryError:
        raise
    except Exception as error:  # each library has exceptions of its own
        raise Refused(f"{type(error).__name__}: {error}") from error


def apply(transform: Transform, table: Any) -> Matrix:
    """`ask`, as an array. It may hold NaN outside the transformation's domain."""
    output = ask(lambda rows: as_matrix(transform(rows)), table)
    if output.shape[:1] != table.shape[:1]:
        raise Refused(f"it gives the shape {output.shape} for {table.shape[0]} rows")
    return output


def where_accepted(function: Transform, table: Any) -> tuple[np.ndarray, list]:
    """Which rows `function` accepts, and its outputs for them, in pieces.

    One row outside its domain makes it refuse a whole table, so that is halved until such rows stand alone.
    """
    n = table.shape[0]
    try:
        return np.ones(n, dtype=bool), [ask(function, table.copy())]
    except Refused:
        if n <= 1:
            return np.zeros(n, dtype=bool), []
    first, second = (
        where_accepted(function, take_rows(table, half)) for half in np.array_split(np.arange(n), 2)
    )
    return np.r_[first[0], second[0]], first[1] + second[1]


def as_matrix(output: Any) -> Matrix:
    """A transformer's output as a dense or CSR array of numbers."""
    if sparse.issparse(output):
        return sparse.csr_array(output)
    array = np.asarray(
        output.to_numpy(dtype=float, na_value=np.nan) if isinstance(output, pd.DataFrame) else output
    )
    return array if array.dtype.kind in "fiu" else array.astype(float)
