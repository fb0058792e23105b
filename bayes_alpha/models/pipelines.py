"""The steps of a fitted pipeline, and the wrappers round it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_alpha.tables.polars_frames import as_given

DECIDING = ("predict", "decision_function", "_decision_function", "predict_proba")


@dataclass(frozen=True)
class Preprocessing:
    """Fitted transformers, applied in order."""

    steps: tuple

    def __call__(self, table: Any) -> Any:
        table = as_given(table)
        for step in self.steps:
            table = step.transform(table)
        return table

    def names(self) -> Any:
        """Of the output columns, if every step tells."""
        names = None
        try:
            for step in self.steps:
                names = step.get_feature_names_out(names)
        except (AttributeError, ValueError):
            return None
        return names


def estimator_type(model: Any) -> str | None:
    """scikit-learn's word for a model: "classifier", "regressor", "outlier_detector" and so on."""
    try:
        return model.__sklearn_tags__().estimator_type
    except AttributeError:
        return None


def is_sampler(step: Any) -> bool:
    """Whether a step changes the training rows, as SMOTE does, and is skipped in a prediction."""
    return hasattr(step, "fit_resample") and not hasattr(step, "transform")


def decides_as_documented(model: Any) -> bool:
    """Whether `predict` is known to be that of a linear score, behind any preprocessing."""

    def comes_from(layer: Any, package: str) -> bool:
        methods = [getattr(layer, name) for name in DECIDING if hasattr(layer, name)]
        return all(str(getattr(m, "__module__", "")).startswith((package, "bayes_alpha")) for m in methods)

    final = flat_steps(model)[-1]
    return (
        hasattr(final, "coef_")
        and comes_from(final, "sklearn.linear_model")
        and (model is final or comes_from(model, "sklearn"))
    )


def dropped_columns(model: Any, size: int) -> set[int]:
    """The input columns that a model makes no use of."""
    used = branches(without_cut_off(model)[0], np.arange(size))
    return set(range(size)).difference(*(columns.tolist() for columns, _ in used))


def without_cut_off(model: Any) -> tuple[Any, float | None]:
    """The model inside a wrapper that only moves its cut-off, and that cut-off."""
    if not type(model).__name__.endswith(("ThresholdClassifier", "ThresholdClassifierCV")):
        return model, None
    cut_off = getattr(model, "best_threshold_", getattr(model, "threshold", None))
    inner = without_cut_off(getattr(model, "estimator_", model.estimator))[0]
    return inner, None if isinstance(cut_off, str) else cut_off


def column_groups(model: Any, size: int) -> np.ndarray:
    """A number for each input column, the same for those that go through the same steps."""
    groups = np.zeros(size, dtype=int)
    for columns, chain in branches(model, np.arange(size)):
        if any(hasattr(step, "transformers_") or hasattr(step, "transformer_list") for step in chain):
            return np.arange(size)  # the columns part ways further on, where they are not followed
        groups[columns] += groups.max() + 1
        groups = np.unique(groups, return_inverse=True)[1]
    return groups


def branches(model: Any, columns: np.ndarray) -> Iterator[tuple[np.ndarray, list]]:
    """Each group of input columns that a fitted model uses, with its steps, in output order."""
    steps = flat_steps(model)
    if not steps or not hasattr(steps[0], "transformers_"):
        yield columns, steps
        return
    splitter = steps[0]
    names = {name: j for j, name in enumerate(getattr(splitter, "feature_names_in_", ()))}
    for _, step, chosen in splitter.transformers_:
        if isinstance(chosen, slice):
            stop = names[chosen.stop] + 1 if isinstance(chosen.stop, str) else chosen.stop
            chosen = np.arange(len(columns))[names.get(chosen.start, chosen.start) : stop : chosen.step]
        chosen = np.array([names.get(key, key) for key in np.atleast_1d(np.asarray(chosen, dtype=object))])
        if not (isinstance(step, str) and step == "drop") and len(chosen):
            for group, chain in branches(step, columns[chosen]):
                yield group, chain + steps[1:]


def flat_steps(model: Any) -> list:
    """The steps of nested pipelines in order, without wrappers and without those that do nothing."""
    model = unwrapped(model)
    if isinstance(getattr(model, "steps", None), list):
        return [inner for _, step in model.steps for inner in flat_steps(step)]
    idle = (
        model is None
        or isinstance(model, str)
        or (type(model).__name__ == "FunctionTransformer" and model.func is None)
    )
    return [] if idle else [model]


def unwrapped(model: Any) -> Any:
    """The model inside a finished search or a `FrozenEstimator`."""
    if type(model).__name__ == "FrozenEstimator":
        return unwrapped(model.estimator)
    return unwrapped(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def standardised_columns(model: Any, size: int, width: int) -> np.ndarray | None:
    """Which of a pipeline's `width` output columns end in a `StandardScaler`.

    None unless refitting the preprocessing on other rows changes nothing else that matters: a one-hot column
    that is absent there gets a coefficient of zero either way.
    """
    masks = []
    for columns, (*chain, _) in branches(model, np.arange(size)):
        count, scaled = len(columns), False
        for step in chain:
            kind = type(step).__name__
            if kind == "StandardScaler":
                scaled |= step.with_std
            elif (
                kind == "OneHotEncoder"
                and step.drop is None
                and step.min_frequency is None
                and step.max_categories is None
            ):
                count, scaled = sum(map(len, step.categories_)), False
            else:
                return None
        masks.append(np.full(count, scaled))
    mask = np.concatenate(masks)
    return mask if len(mask) == width else None


def bin_edges(steps: list) -> list[float]:
    """Those of every discretiser among the steps, whichever column it takes."""
    edges = [edge for step in steps for own in getattr(step, "bin_edges_", ()) for edge in own]
    inner = [
        each
        for step in steps
        for _, branch, _ in getattr(step, "transformers_", ())
        for each in flat_steps(branch)
    ]
    return edges + (bin_edges(inner) if inner else [])
