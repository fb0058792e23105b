"""A result as a list of changes, in the user's own terms."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from bayes_alpha._util.arrays import dense
from bayes_alpha.solvers.category_rules import categories_of
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.result import at_level, require_points
from bayes_alpha.tables.coordinates import row_index
from bayes_alpha.tables.layout import Layout
from bayes_alpha.tables.rows import point_values
from bayes_alpha.tables.schema import Schema

COLUMNS = ["row", "option", "feature", "old", "new", "cost", "share"]


def switch_notes(schema: Schema, feasible: FeasibleSet) -> str:
    """What `changes` needs to know of the switches, as JSON for a result to carry."""
    notes, categories = [], {each.owned[0]: each for each in categories_of(schema).values()}
    for switch in feasible.switches:
        own = categories[switch.owned[0]]
        note = {"columns": own.columns, "price": switch.cost}
        if switch.ranks is not None:
            note["ranks"] = [None if np.isnan(rank) else rank for rank in switch.ranks.tolist()]
        if group := next((each for each in schema.dummies if list(each.columns) == own.columns), None):
            note |= {"name": group.name, "labels": [group.label(schema.layout.name(j)) for j in own.columns]}
        notes.append(note)
    return json.dumps(notes)


def changes(result: xr.Dataset, alpha: float | None = None) -> pd.DataFrame:
    """A line for each cell that an answer changes.

    Parameters
    ----------
    result : xarray.Dataset
        From `solve`, with its points.
    alpha : float, optional
        One of its levels; needed if it has several.

    Returns
    -------
    pandas.DataFrame
        `row`, `option`, `feature`, its `old` and `new` value, its `cost` in the units of `distance`, and its
        `share` of the answer's: of the sum of the costs, or in ℓ2 of their squares. The dearest change of an
        answer comes first. A group of dummies is one feature.
    """
    require_points(result, "changes")
    if "x" not in result:
        raise ValueError("This result does not hold the rows that it started from. Solve them again.")
    level = at_level(result, alpha)
    level = level.expand_dims([dim for dim in ("row", "option") if dim not in level.dims])
    layout, notes = (
        Layout.from_json(result["x_adv"].attrs["schema"]),
        json.loads(result["x"].attrs["switches"]),
    )
    if result.sizes.get("feature") != layout.size:
        raise ValueError("changes needs all of a result's features. Select from the table that it returns.")
    start, scale = point_values(result["x"]), result["scale"].values.reshape(-1, layout.size)[0]
    lines = []
    for i, option in enumerate(level["option"].values.tolist()):
        own = level.isel(option=i)
        solved = np.flatnonzero(own["status"].values == "solved")
        old, new = start[solved], point_values(own["x_adv"])[solved]
        for at, *rest in _changed(layout, notes, scale, old, new):
            lines.append(pd.DataFrame(dict(zip(COLUMNS, [solved[at], option, *rest], strict=False))))
    if not lines:
        return pd.DataFrame(columns=COLUMNS)
    table = pd.concat(lines).sort_values(
        ["row", "option", "cost"], ascending=[True, True, False], ignore_index=True
    )
    weights = table["cost"] ** (2 if result.attrs["norm"] == 2 else 1) + 1e-300
    table["share"] = weights / weights.groupby([table["row"], table["option"]]).transform("sum")
    return table.assign(row=row_index(level).to_flat_index()[table["row"]])


def _changed(layout: Layout, notes: list[dict], scale: np.ndarray, old: Any, new: Any) -> Any:
    """For each feature: the rows in which it changes, its name, both values, and the costs."""
    differs = abs(new - old) > 0
    columns = np.flatnonzero(differs.sum(axis=0)).tolist()
    old, new, differs = (each.tocsc() if sparse.issparse(each) else each for each in (old, new, differs))
    switched = {j: note for note in notes for j in note["columns"]}
    for j in dict.fromkeys(switched[j]["columns"][0] if j in switched else j for j in columns):
        note = switched.get(j, {"columns": [j]})
        at = np.flatnonzero(dense(differs[:, note["columns"]]).any(axis=1))
        both = [dense(each[:, note["columns"]])[at].astype(float) for each in (old, new)]
        cost = (
            np.abs(both[1] - both[0])[:, 0] / scale[j]
            if j not in switched
            else np.full(len(at), note["price"])
        )
        if "ranks" in note:
            ranks = np.array(note["ranks"], float)
            cost *= ranks[both[1][:, 0].astype(int)] - ranks[both[0][:, 0].astype(int)]
        if "labels" in note:
            labels = np.array([*note["labels"], None], object)
            values = [labels[np.c_[each, np.full(len(at), 0.5)].argmax(axis=1)] for each in both]
        else:
            values = [np.array(pd.Series(layout.column(each[:, 0], j)).tolist(), object) for each in both]
        names = np.fromiter([note.get("name", layout.name(j))] * len(at), object)
        yield at, *(pd.Series(each, dtype=object) for each in (names, *values)), cost
