"""What the user allows, by name, and the same as arrays over the encoded columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_alpha._util.arguments import is_number, read_numbers, require_count
from bayes_alpha.solvers.category_rules import switches
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.number_rules import (
    feature_mask,
    intervals,
    inward,
    require_numeric,
    steps,
    within_data,
)
from bayes_alpha.tables.rows import Rows
from bayes_alpha.tables.schema import Schema, standard_deviations

WIDE = 2**31  # the range of an integer this wide is no limit in practice, and a bound would slow the solver


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """The changes that are allowed.

    Features are given by name or by position; `True` stands for all numeric ones.

    Parameters
    ----------
    frozen : features
        These come back bit for bit.
    bounds : (low, high) or "data", or a mapping from feature to either
        One applies to every numeric feature. `None` leaves a side open. With "data" a number stays in its
        range in the training table, or no further out than it is.
    change : (least, most), or a mapping from feature to such
        Bounds on the change, so that they follow each row.
    step : float, or a mapping from feature to float
        The change is a multiple of this.
    max_changes : int
        At most this many features change.
    increasing, decreasing : features
        These may move one way only. For an ordered Categorical, `switch_cost` is then for each level passed.
    integer : features, or False
        These stay whole. For the optimal direction so do the training table's columns of an integer
        dtype, unless this is `False`.
    switch_cost : float, or a mapping from feature to float
        The price of changing a categorical or boolean feature; it counts as one more coordinate of that size
        inside the norm. A categorical feature without a price stays as it is. A group of dummies goes by
        its prefix, or by any of its columns.
    categories : mapping from feature to categories
        Those that it may switch to. By default it is any that does not mean "missing", as "?" does.
    budget : float
        The greatest distance.
    """

    frozen: Any = None
    bounds: Any = None
    change: Any = None
    step: Any = None
    max_changes: int | None = None
    increasing: Any = None
    decreasing: Any = None
    integer: Any = None
    switch_cost: Any = None
    categories: Any = None
    budget: float | None = None


def feasible_set(
    constraints: Constraints | None, schema: Schema, rows: Rows, norm: float, scale: Any, *, optimal: bool
) -> FeasibleSet:
    """Check the user's choices and lay them out over the encoded columns."""
    if not is_number(norm) or norm not in (1, 2, np.inf):
        raise ValueError(f"norm must be 1, 2 or np.inf, not {norm!r}.")
    if constraints is not None and not isinstance(constraints, Constraints):
        raise TypeError("constraints must be a ba.Constraints, such as ba.Constraints(frozen=['age']).")
    given = constraints or Constraints()
    budget = np.inf if given.budget is None else given.budget
    if not (is_number(budget) and budget >= 0):
        raise ValueError(f"budget must be a distance of zero or more, not {given.budget!r}.")

    if not optimal and (given.step is not None or given.max_changes is not None):
        raise ValueError(
            "step and max_changes shape the step, which a fixed direction cannot. Leave direction out."
        )
    if given.max_changes is not None:
        require_count(given.max_changes, "max_changes", 1)

    frozen, integer, *ways = (
        feature_mask(schema, getattr(given, name), name)
        for name in ("frozen", "integer", "increasing", "decreasing")
    )
    require_numeric(schema, np.flatnonzero(integer), "integer")
    units, constant = _scale(schema, rows, scale)
    movable, (lower, upper) = (
        schema.is_number & ~(frozen | constant),
        intervals(schema, given.bounds, "bounds"),
    )
    for dtype, columns in rows.layout.narrow_floats:
        lower[columns], upper[columns] = (
            inward(lower[columns], dtype, np.inf),
            inward(upper[columns], dtype, -np.inf),
        )
    in_range, by_dtype = within_data(schema, given.bounds), optimal and given.integer is not False
    whole, domain = _trained_on(schema, rows, movable, in_range, by_dtype=by_dtype)
    step = steps(schema, given.step, whole := whole | (integer & schema.is_number))
    allowed = switches(schema, rows.layout, given.switch_cost, given.categories, frozen, np.array(ways))
    return FeasibleSet(
        norm=float(norm),
        scale=units,
        movable=movable,
        lower=lower,
        upper=upper,
        increasing=ways[0] & schema.is_number,
        decreasing=ways[1] & schema.is_number,
        integer=whole if step is None else whole & (step == 0),
        switches=allowed if optimal else (),
        budget=float(budget),
        domain=domain,
        change=None if given.change is None else intervals(schema, given.change, "change"),
        step=step,
        max_changes=given.max_changes,
    )


def _trained_on(
    schema: Schema, rows: Rows, movable: np.ndarray, in_range: np.ndarray, *, by_dtype: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """The columns that are whole by their dtype, and the domain that dtypes, model and data leave.

    The dtypes are those of the training table, and those of the rows only for a belief that has none.
    """
    whole = np.zeros(schema.width, dtype=bool)
    limits: list[tuple[np.ndarray, Any, Any]] = []
    if schema.domain is not None:
        limits.append((np.arange(schema.size), schema.domain[0], schema.domain[1]))
    if len(in_range) and schema.extent is not None:
        limits.append((in_range, schema.extent[0, in_range], schema.extent[1, in_range]))
    for dtype, columns in (
        (schema.layout if schema.has_table else rows.layout).number_types if by_dtype else ()
    ):
        if dtype.kind != "f" and len(columns := columns[movable[columns]]):
            whole[columns] = True
            least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            if least > -WIDE:
                limits.append((columns, least, most if most < WIDE - 1 else np.inf))
    if not limits:
        return whole, None
    domain = np.array([[-np.inf], [np.inf]]) + np.zeros(schema.width)
    for columns, low, high in limits:
        domain[:, columns] = np.maximum(domain[0, columns], low), np.minimum(domain[1, columns], high)
    return whole, domain


def _scale(schema: Schema, rows: Rows, scale: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's unit, and which columns have none because they never vary."""
    units, constant = np.ones(schema.width), np.zeros(schema.width, dtype=bool)
    if scale is None:
        return units, constant
    if isinstance(scale, str):
        if scale != "std":
            raise ValueError(
                f"scale must be 'std', an array or a mapping from features to numbers, not {scale!r}."
            )
        if schema.spread is None and rows.values.shape[0] < 2:
            raise ValueError(
                "This belief has no training data, and one row has no spread. Pass scale as an array."
            )
        units[: schema.size] = standard_deviations(rows.values) if schema.spread is None else schema.spread
        constant = units == 0
        units[constant] = 1.0
    elif isinstance(scale, Mapping | pd.Series):
        named = dict(scale)
        units[schema.positions(named, "scale")] = read_numbers(list(named.values()), "scale")
    elif np.shape(scale) in ((), (schema.size,)):
        units[: schema.size] = read_numbers(scale, "scale")
    else:
        raise ValueError(
            f"scale has the shape {np.shape(scale)}. Give one number for each of the {schema.size} features."
        )
    units[~schema.is_number] = 1.0
    if (wrong := ~(np.isfinite(units) & (units > 0))).any():
        j = int(wrong.argmax())
        raise ValueError(
            f"The scale of {schema.layout.name(j)!r} is {units[j]}. Make it positive, or freeze the feature."
        )
    return units, constant
