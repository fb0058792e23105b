"""What the user allows, by name, and the same as arrays over the encoded columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_alpha._util.arguments import is_number, listing, read_numbers
from bayes_alpha.solvers.feasible import FeasibleSet, Switch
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
    bounds : (low, high), or a mapping from feature to (low, high)
        One pair applies to every numeric feature. `None` leaves a side open.
    increasing, decreasing : features
        These may move one way only.
    integer : features, or False
        These stay whole. For the optimal direction so do the training table's columns of an integer
        dtype, unless this is `False`.
    switch_cost : float, or a mapping from feature to float
        The price of changing a categorical or boolean feature; it counts as one more coordinate of that size
        inside the norm. A categorical feature without a price stays as it is. A group of dummies goes by
        its prefix, or by any of its columns.
    budget : float
        The greatest distance.
    """

    frozen: Any = None
    bounds: Any = None
    increasing: Any = None
    decreasing: Any = None
    integer: Any = None
    switch_cost: Any = None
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

    frozen, (units, constant) = _mask(schema, given.frozen, "frozen"), _scale(schema, rows, scale)
    movable = schema.is_number & ~(frozen | constant)
    lower, upper = _bounds(schema, given.bounds)
    for dtype, columns in rows.layout.narrow_floats:
        lower[columns], upper[columns] = (
            _inward(lower[columns], dtype, np.inf),
            _inward(upper[columns], dtype, -np.inf),
        )
    whole, domain = _trained_on(schema, rows, movable, by_dtype=optimal and given.integer is not False)
    return FeasibleSet(
        norm=float(norm),
        scale=units,
        movable=movable,
        lower=lower,
        upper=upper,
        increasing=_mask(schema, given.increasing, "increasing", schema.dummy_columns),
        decreasing=_mask(schema, given.decreasing, "decreasing", schema.dummy_columns),
        integer=whole | (_mask(schema, given.integer, "integer", ()) & schema.is_number),
        switches=_switches(schema, given.switch_cost, frozen) if optimal else (),
        budget=float(budget),
        domain=domain,
    )


def _trained_on(
    schema: Schema, rows: Rows, movable: np.ndarray, *, by_dtype: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """The columns that are whole by their dtype, and the domain that the dtypes and the model leave.

    The dtypes are those of the training table, and those of the rows only for a belief that has none.
    """
    whole = np.zeros(schema.width, dtype=bool)
    limits: list[tuple[np.ndarray, Any, Any]] = []
    if schema.domain is not None:
        limits.append((np.arange(schema.size), schema.domain[0], schema.domain[1]))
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


def _mask(schema: Schema, features: Any, argument: str, refused: Collection[int] | None = None) -> np.ndarray:
    """Unless `refused` is None, the features must be numbers, and none of those."""
    if features is True:
        return schema.is_number.copy()
    mask = np.zeros(schema.width, dtype=bool)
    if features is not None and features is not False:
        positions = schema.positions(features, argument)
        mask[positions if refused is None else _numeric(schema, positions, argument, refused)] = True
    return mask


def _numeric(schema: Schema, positions: list[int], argument: str, refused: Collection[int] = ()) -> list[int]:
    if wrong := [schema.layout.name(j) for j in positions if j in schema.categories or j in refused]:
        raise ValueError(
            f"{argument} applies to numbers, but {listing(wrong)} is categorical. Use switch_cost or frozen."
        )
    return positions


def _bounds(schema: Schema, bounds: Any) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = np.full(schema.width, -np.inf), np.full(schema.width, np.inf)
    if bounds is None:
        return lower, upper
    entries: Any = [(slice(schema.size), bounds)]
    if isinstance(bounds, Mapping | pd.Series):
        bounds = dict(bounds)
        entries = zip(
            _numeric(schema, schema.positions(bounds, "bounds"), "bounds"), bounds.values(), strict=True
        )
    for place, pair in entries:
        try:
            low, high = pair
            lower[place], upper[place] = -np.inf if low is None else low, np.inf if high is None else high
        except (TypeError, ValueError):
            raise ValueError(
                f"bounds must be (low, high), or a mapping from features to such pairs; got {pair!r}."
            ) from None
    if isinstance(bounds, dict):  # a dummy is 0 or 1, and bounds may only repeat that
        _numeric(
            schema,
            [j for j in schema.dummy_columns if lower[j] > 0 or upper[j] < 1],
            "bounds",
            schema.dummy_columns,
        )
    lower[~schema.is_number], upper[~schema.is_number] = -np.inf, np.inf
    if (wrong := ~(lower <= upper) | (lower == np.inf) | (upper == -np.inf)).any():
        j = int(wrong.argmax())
        raise ValueError(
            f"The bounds of {schema.layout.name(j)!r}, ({lower[j]}, {upper[j]}), hold no value. "
            "Give (low, high)."
        )
    return lower, upper


def _inward(bounds: np.ndarray, dtype: np.dtype, inside: float) -> np.ndarray:
    """The nearest bounds that a narrow float can hold, so that casting a point keeps it within them."""
    with np.errstate(over="ignore"):
        cast = bounds.astype(dtype)
    outside = cast < bounds if inside > 0 else cast > bounds
    return np.where(outside, np.nextafter(cast, dtype.type(inside)), cast)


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


def _switches(schema: Schema, cost: Any, frozen: np.ndarray) -> tuple[Switch, ...]:
    if cost is None:
        return ()
    # Each feature that can switch: all its indicators, those that it may switch to, and its raw columns.
    options = {
        j: (schema.indicators[j], schema.indicators[j][: len(known)], [j])
        for j, known in schema.categories.items()
    }
    first = {j: j for j in options}
    for group in schema.dummies:
        baseline = [schema.baselines[group.columns]] if group.has_baseline else []
        options[group.columns[0]] = (
            np.array([*group.columns, *baseline]),
            np.array([*group.seen, *baseline]),
            list(group.columns),
        )
        first |= dict.fromkeys(group.columns, group.columns[0])
    prices = dict.fromkeys(options, cost)
    if isinstance(cost, Mapping | pd.Series):
        cost = dict(cost)
        prices = {
            first.get(j, j): price
            for j, price in zip(schema.positions(cost, "switch_cost"), cost.values(), strict=True)
        }
    switches = []
    for j, price in prices.items():
        if j not in options:
            raise ValueError(
                f"switch_cost names {schema.layout.name(j)!r}, which is numeric. Use scale to price it."
            )
        if not (is_number(price) and price >= 0):
            raise ValueError(
                f"The switch_cost of {schema.layout.name(j)!r} is {price!r}. Make it a number, zero or more."
            )
        owned, destinations, columns = options[j]
        if len(destinations) and np.isfinite(price) and not frozen[columns].any():
            switches.append(Switch(destinations, owned, float(price)))
    return tuple(switches)
