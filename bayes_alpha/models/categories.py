"""Which raw columns a model takes as categories, however deep inside it the encoder sits.

A row with a marker in each column is sent through a copy of the model, in which a recorder stands for each
encoder. A column is categorical if its marker arrives at one unchanged.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from joblib import parallel_config

from bayes_alpha._util.arguments import is_number
from bayes_alpha.models import boosters
from bayes_alpha.tables.asking import Refused, ask
from bayes_alpha.tables.polars_frames import ATTRIBUTE, as_given

FIRST_MARKER = 7_000_001  # whole and exact in single precision, so that it survives a cast; and in no table
DEEPEST = 16  # levels of attributes; a search over a calibrated pipeline of pipelines has about a dozen


def _encoded(step: Any) -> dict[int, list]:
    """The categories of each input column of an encoder. They are empty where it does not tell."""
    if isinstance(known := vars(step).get("categories_"), list):
        return {
            j: [v for v in np.asarray(levels, object).tolist() if pd.isna(v) is not True]
            for j, levels in enumerate(known)
        }
    return boosters.categories(step)


def _substituted(thing: Any, substitute: Callable[[Any], Any], seen: dict[int, Any], depth: int = 0) -> Any:
    """`thing` with each object in it substituted, unless for None. Only what leads to a change is copied."""
    is_object = hasattr(thing, "__dict__") and not isinstance(
        thing, type | type(np) | pd.DataFrame | pd.Series
    )
    if depth > DEEPEST or not (is_object or type(thing) in (list, tuple, dict)):
        return thing
    if id(thing) in seen:
        return seen[id(thing)]
    seen[id(thing)] = found = thing
    if is_object and (other := substitute(thing)) is not None:
        found = other
    else:
        old = vars(thing) if is_object else thing if isinstance(thing, dict) else dict(enumerate(thing))
        new = {key: _substituted(value, substitute, seen, depth + 1) for key, value in old.items()}
        if is_changed := any(new[key] is not value for key, value in old.items()):
            found = (
                copy.copy(thing)
                if is_object
                else new
                if isinstance(thing, dict)
                else type(thing)(new.values())
            )
        if is_changed and is_object:
            vars(found).update(new)
    seen[id(thing)] = found
    return found


def encoders_within(model: Any) -> list[dict[int, list]]:
    """The categories of each encoder that is part of a model."""
    return _within(model, _encoded)


def has_special_code(model: Any) -> bool:
    """Whether a step takes some number for "missing". Trial finds that only if it hits that very number."""
    return bool(_within(model, lambda step: is_number(vars(step).get("missing_values"))))


def _within[T](model: Any, read: Callable[[Any], T]) -> list[T]:
    """What `read` gives for each object in a model for which it gives anything."""
    found = []

    def note(step: Any) -> Any:
        if not (reading := read(step)):
            return None
        found.append(reading)
        return step

    _substituted(model, note, {})
    return found


class _Recorder:
    """Stands for an encoder or a booster, and notes what arrives in its categorical columns."""

    def __init__(self, step: Any, arrivals: list[tuple[Any, list]]) -> None:
        self.step, self.arrivals = step, arrivals

    def __getattr__(self, name: str) -> Any:
        return getattr(self.step, name)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def predict(self, table: Any, **_: Any) -> np.ndarray:
        row = np.asarray(table, dtype=object)[0]
        self.arrivals.extend((row[j], known) for j, known in _encoded(self.step).items())
        return np.zeros(1)

    predict_proba = decision_function = predict

    def transform(self, table: Any, **_: Any) -> Any:
        """The output for a row of known categories, so that the model goes on to its other encoders."""
        self.predict(table)
        valid = pd.DataFrame({j: levels[:1] for j, levels in enumerate(self.step.categories_)})
        valid.columns = getattr(self.step, "feature_names_in_", valid.columns)
        return self.step.transform(valid)


def traced_categories(model: Any, table: Any, predict: Callable[[Any, Any], Any]) -> dict[int, list]:
    """The categories of each column of `table` that reaches an encoder; an empty list if it does not tell."""
    arrivals: list[tuple[Any, list]] = []
    recording = _substituted(model, lambda step: _Recorder(step, arrivals) if _encoded(step) else None, {})
    if recording is model:
        return {}
    row, markers = _marked_row(table)
    with suppress(Refused), parallel_config(backend="sequential"):  # all that matters has happened by then
        ask(lambda rows: predict(recording, as_given(rows)), row)
    found: dict[int, list] = {}
    for arrived, known in arrivals:
        if (j := markers.get(arrived)) is not None:
            found[j] = [*found.get(j, ()), *known]
        elif (
            isinstance(arrived, str)
            and (j := markers.get(pd.to_numeric(arrived, errors="coerce"))) is not None
        ):
            found.setdefault(j, [])  # a code that is made into text first
    return found


def _marked_row(table: Any) -> tuple[Any, dict[Any, int]]:
    """The table's first row with a marker for each number and each text, and the position of each marker."""
    frame = table.iloc[:1] if isinstance(table, pd.DataFrame) else pd.DataFrame(table[:1])
    columns, markers = {}, {}
    for j, (_, column) in enumerate(frame.reset_index(drop=True).items()):
        columns[j], kind = column, column.dtype.kind
        if kind in "fiuO":
            # Text in mixed case and with a space, so that a step that tidies text does not pass for none.
            marker = f"Marker {j} " if isinstance(column.iloc[0], str) else FIRST_MARKER + j
            columns[j], markers[marker] = (
                pd.Series([marker], dtype={"f": float, "O": object}.get(kind, int)),
                j,
            )
    row = pd.DataFrame(columns).set_axis(frame.columns, axis=1)
    if ATTRIBUTE in frame.attrs:
        row.attrs[ATTRIBUTE] = ""
    return (row if isinstance(table, pd.DataFrame) else row.to_numpy()), markers
