"""What XGBoost, LightGBM and CatBoost say of their columns, without importing any of them."""

import sys
from typing import Any


def library(model: Any) -> str | None:
    """The booster library that a model comes from, also by way of a subclass."""
    found = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return next(iter(found & {"xgboost", "lightgbm", "catboost"}), None)


def _is_native_xgboost(model: Any) -> bool:
    return library(model) == "xgboost" and hasattr(model, "inplace_predict")


def is_native_catboost(model: Any) -> bool:
    """Its `predict` gives raw scores, although it may have `classes_`."""
    return library(model) == "catboost" and not hasattr(model, "score")


def predict(model: Any, table: Any) -> Any:
    """A model's `predict`, which for a native booster of classes gives their probabilities."""
    if _is_native_xgboost(model):
        return model.predict(sys.modules["xgboost"].DMatrix(table, enable_categorical=True))
    if is_native_catboost(model) and len(model.classes_):
        return model.predict(table, prediction_type="Probability")
    return model.predict(table)


def needs_pandas(model: Any) -> bool:
    """CatBoost ends the process on a Polars table with a missing category, where pandas gets an error."""
    return library(model) == "catboost"


def columns(model: Any) -> tuple[list | None, int] | None:
    """The names and the number of a booster's columns. The names that it makes up for an array are none."""
    match library(model):
        case "lightgbm":
            names, made_up = getattr(model, "booster_", model).feature_name(), "Column_{}"
        case "catboost":
            names, made_up = model.feature_names_, "{}"
        case "xgboost" if _is_native_xgboost(model):
            return model.feature_names, model.num_features()
        case _:
            return None
    return (None if names == [made_up.format(j) for j in range(len(names))] else names), len(names)


def categories(model: Any) -> dict[int, list]:
    """The categories of each categorical column of a fitted booster, if it tells. Other objects have none."""
    positions = _categorical_columns(model)
    told: list[list] = []
    if positions and library(model) == "lightgbm":
        told = getattr(model, "booster_", model).pandas_categorical or []
    if positions and library(model) == "xgboost":
        names = (model if _is_native_xgboost(model) else model.get_booster()).get_categories(
            export_to_arrow=True
        )
        told = [] if names.empty() else [own.to_pylist() for _, own in names.to_arrow() if own is not None]
    return {j: told[i] if len(told) == len(positions) else [] for i, j in enumerate(sorted(positions))}


def _categorical_columns(model: Any) -> list[int]:
    try:
        match library(model):
            case "lightgbm":
                parameters = getattr(model, "booster_", model).params
                return list(
                    parameters.get("categorical_column") or parameters.get("categorical_feature") or ()
                )
            case "catboost":
                return list(model.get_cat_feature_indices())
            case "xgboost":
                types = (model if _is_native_xgboost(model) else model.get_booster()).feature_types
                return [j for j, kind in enumerate(types or ()) if kind == "c"]
    except Exception:  # wrappers keep an unfitted copy, of which each library complains in its own way
        pass
    return []
