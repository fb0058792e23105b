"""What a model says of the columns that it takes, and how it is called on them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_alpha.models import boosters
from bayes_alpha.models.categories import encoders_within, traced_categories
from bayes_alpha.models.pipelines import dropped_columns
from bayes_alpha.tables.rows import as_table
from bayes_alpha.tables.schema import Schema


def predict(model: Any, table: Any) -> Any:
    """The model's own output, whether it is an estimator, a native booster or a function."""
    return boosters.predict(model, table) if hasattr(model, "predict") else model(table)


def declared_columns(model: Any) -> tuple[list | None, int | None]:
    """The names and the number of a model's input columns, as far as it tells them."""
    if (told := boosters.columns(model)) is not None:
        return told
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else list(names), getattr(model, "n_features_in_", None)


def training_table(model: Any, X: Any) -> Any:
    """X as the fitted model expects it: with its names, in its order."""
    table, (names, count) = as_table(X), declared_columns(model)
    if not table.shape[0]:
        raise ValueError("X has no rows. Pass the data that the model was fitted on.")
    if names is not None and isinstance(table, pd.DataFrame):
        return Schema.numeric(len(names), names).select(table)
    if count is not None and table.shape[1] != count:
        raise ValueError(
            f"X has {table.shape[1]} columns, but the model was fitted on {count}. Pass its training data."
        )
    return (
        table
        if names is None or hasattr(table, "tocsr")
        else pd.DataFrame(table, columns=names).infer_objects()
    )


def schema_for(model: Any, table: Any) -> Schema:
    """The table's schema, with the columns that the model takes as categories, and those that it drops."""
    dropped = dropped_columns(model, table.shape[1])
    schema = Schema.of(table, None, dropped)
    words = {word for known in schema.categories.values() for word in known if _is_word(word)}
    encoded = [known for encoder in encoders_within(model) for known in encoder.values()]
    # Tracing costs a prediction, and tells nothing new if all that is encoded is the table's own text.
    if hasattr(table, "tocsr") or all(known and words.issuperset(known) for known in encoded):
        return schema
    return Schema.of(table, traced_categories(model, table, predict), dropped)


def untold_categories(model: Any, schema: Schema) -> list[int]:
    """The categorical features for which no encoder in the model says which categories it knows."""
    told = [set(known) for encoder in encoders_within(model) for known in encoder.values() if known]
    return [j for j, found in schema.categories.items() if not any(known.issubset(found) for known in told)]


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and not value.lstrip("-").replace(".", "").isdigit()


def declared_schema(model: Any) -> Schema:
    """The schema of a model for which there is no table."""
    names, size = declared_columns(model)
    remedy = "Pass some of its rows as X."
    if size is None:
        raise ValueError(f"This {type(model).__name__} does not say how many columns it takes. {remedy}")
    layout = Schema.numeric(size, names).layout
    row = np.zeros((1, size), object)
    row = row if names is None else pd.DataFrame(row, columns=names, dtype=object)
    categories = {j: tuple(known) for j, known in traced_categories(model, row, predict).items()}
    if unknown := [layout.name(j) for j, known in categories.items() if not known]:
        raise ValueError(f"This model does not say which categories the columns {unknown} have. {remedy}")
    if not (categories := categories | dict.fromkeys(dropped_columns(model, size), ())):
        return Schema(layout)
    dtypes = tuple("object" if j in categories else "float64" for j in range(size))
    return Schema(replace(layout, categories=categories, dtypes=dtypes))
