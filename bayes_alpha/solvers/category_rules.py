"""The user's rules for categorical features, as the switches that they leave."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_alpha._util.arguments import is_number, listing
from bayes_alpha.solvers.feasible import Switch
from bayes_alpha.tables.layout import Layout
from bayes_alpha.tables.schema import Schema

# What people write for a missing cell. "None" is left out, since it is as often an answer.
MISSING = re.compile(
    r"n ?a|nan|nat|null|xna|unk|unknown( or .*)?|undefined|unspecified|missing( values?| data)?|don ?t know"
    r"|no (data|answer|response)|not (known|available|specified|reported|stated|recorded|given|provided)"
)


class Category(NamedTuple):
    """A feature that can switch: its `owned` indicators, with the `labels` of those that it may switch to."""

    name: Any
    owned: np.ndarray
    labels: dict[Any, int]
    columns: list[int]


def categories_of(schema: Schema) -> dict[int, Category]:
    """By the position of the first raw column. For dummies, "none of them" has the label None."""
    found = {
        j: Category(
            schema.layout.name(j),
            own := schema.indicators[j],
            dict(zip(known, own.tolist(), strict=False)),
            [j],
        )
        for j, known in schema.categories.items()
    }
    for group in schema.dummies:
        labels: dict[Any, int] = {group.label(schema.layout.name(j)): j for j in group.seen}
        baseline = [schema.baselines[group.columns]] if group.has_baseline else []
        labels |= dict.fromkeys([None] * len(baseline), *baseline)
        found[group.columns[0]] = Category(
            group.name, np.array([*group.columns, *baseline]), labels, list(group.columns)
        )
    return found


def switches(
    schema: Schema, rows: Layout, cost: Any, destinations: Any, frozen: np.ndarray, ways: np.ndarray
) -> tuple[Switch, ...]:
    """`ways` (2, k) marks the features that are to be increasing, and decreasing."""
    if cost is None and destinations is None and not ways[:, ~schema.is_number].any():
        return ()
    categories = categories_of(schema)
    first = {j: key for key, each in categories.items() for j in each.columns}

    def by_feature(given: Any, argument: str, remedy: str) -> dict[int, Any]:
        positions = schema.positions(dict(given), argument)
        if numeric := [schema.layout.name(j) for j in positions if j not in first]:
            raise ValueError(f"{argument} names {numeric[0]!r}, which is numeric. {remedy}")
        return dict(zip(map(first.__getitem__, positions), dict(given).values(), strict=True))

    prices = dict.fromkeys(categories if cost is not None else (), cost)
    if isinstance(cost, Mapping | pd.Series):
        prices = by_feature(cost, "switch_cost", "Use scale to price it.")
    if not isinstance(destinations, Mapping | None):
        raise TypeError(
            "categories must map features to those that they may switch to, such as {'job': ['fixed']}."
        )
    allowed = by_feature(destinations or {}, "categories", "Use bounds or step for it.")
    if unpriced := [categories[j].name for j in allowed if j not in prices]:
        raise ValueError(
            f"categories names {listing(unpriced)}, which cannot switch without a price. "
            "Give it a switch_cost."
        )

    found = []
    for j in dict.fromkeys([*prices, *categories]):
        own, price, (up, down) = (
            categories[j],
            prices.get(j, np.inf),
            ways[:, categories[j].columns].any(axis=1),
        )
        if not (is_number(price) and price >= 0):
            raise ValueError(f"The switch_cost of {own.name!r} is {price!r}. Make it a number, zero or more.")
        ranks = (
            (1 if up else -1) * _ranks(schema, rows, j, own, "increasing" if up else "decreasing")
            if up or down
            else None
        )
        columns = _destinations(schema, own, allowed.get(j))
        if len(columns) and np.isfinite(price) and not (frozen[own.columns].any() or (up and down)):
            found.append(Switch(columns, own.owned, float(price), ranks))
    return tuple(found)


def _destinations(schema: Schema, category: Category, wanted: Any) -> np.ndarray:
    labels = category.labels
    if wanted is None:
        return np.array([column for label, column in labels.items() if not _means_missing(label)], int)
    wanted = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
    labels = labels | {schema.layout.name(j): j for j in labels.values() if j in schema.dummy_columns}
    if unknown := [label for label in wanted if label not in labels]:
        raise ValueError(
            f"categories gives {category.name!r} the category {listing(unknown)}, which no training row has. "
            f"Use {listing(category.labels)}."
        )
    return np.unique([labels[label] for label in wanted]).astype(int)


def _means_missing(label: Any) -> bool:
    """Words count whatever their case and punctuation. A lone sign, such as "+", may be a real category."""
    if not isinstance(label, str):
        return False
    words = " ".join(re.findall(r"[^\W_]+", label.lower()))
    return label.strip(" ?-._") in ("", "\\N") or bool(MISSING.fullmatch(words))


def _ranks(schema: Schema, rows: Layout, j: int, category: Category, argument: str) -> np.ndarray:
    """The place of each indicator in the order of the training table's column, or else of the rows'."""
    orders = [own.levels[j][0] for own in (schema.layout, rows) if j in own.levels and own.levels[j][1]]
    if set(category.labels) == {False, True}:
        orders.append((False, True))
    if not orders or j not in schema.categories:
        raise ValueError(
            f"{argument} applies to numbers and ordered categories, but {category.name!r} is categorical "
            "without an order. Make it a pd.Categorical(..., categories=[lowest, ..., highest], "
            "ordered=True), or use categories."
        )
    place = {label: i for i, label in enumerate(label for label in orders[0] if not _means_missing(label))}
    ranks = [place.get(label, np.nan) for label in category.labels]
    return np.pad(np.array(ranks, float), (0, len(category.owned) - len(ranks)), constant_values=np.nan)
