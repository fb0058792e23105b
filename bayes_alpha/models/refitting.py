"""A copy of the user's estimator that can be fitted on a resample, as a defender fits its own rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.multiclass import type_of_target

from bayes_alpha._util.arrays import Matrix, dense
from bayes_alpha.models.encoding import Encoding
from bayes_alpha.models.fitted import UnsupportedModel
from bayes_alpha.models.pipelines import Preprocessing, estimator_type, flat_steps
from bayes_alpha.models.surrogate import Surrogate
from bayes_alpha.tables.affine import affine_map, with_intercept
from bayes_alpha.tables.asking import Refused, apply
from bayes_alpha.tables.polars_frames import as_given
from bayes_alpha.tables.rows import as_table

# A rare category may be absent from a resample, and must not make the model refuse the others.
LENIENT: dict[str, dict[str, Any]] = {
    "OneHotEncoder": {"handle_unknown": "ignore"},
    "OrdinalEncoder": {"handle_unknown": "use_encoded_value", "unknown_value": -1},
}
DEFAULT_FOLDS = 5  # scikit-learn's


def require_refittable(estimator: Any) -> None:
    instead = "Use ba.from_models for models that are fitted already."
    if not hasattr(estimator, "get_params") or isinstance(estimator, type):
        raise UnsupportedModel(
            f"Refitting takes a scikit-learn estimator, not {type(estimator).__name__}. {instead}"
        )
    if type(getattr(estimator, "steps", [(0, estimator)])[-1][1]).__name__ == "FrozenEstimator":
        raise UnsupportedModel(
            "A FrozenEstimator cannot be refitted. Pass its estimator, or use ba.from_models."
        )
    if estimator_type(estimator) in ("clusterer", "density_estimator"):
        raise UnsupportedModel(f"Each fit numbers its clusters anew, so refits cannot be compared. {instead}")


def unfitted_copy(thing: Any) -> Any:
    """`clone`, also for an estimator whose constructor copies its arguments, as CatBoost's does."""
    if type(thing) in (list, tuple):
        return type(thing)(map(unfitted_copy, thing))
    try:
        return clone(thing, safe=False)
    except RuntimeError:
        return type(thing)(
            **{name: unfitted_copy(value) for name, value in thing.get_params(deep=False).items()}
        )


def prepared_copy(estimator: Any, parameters: Mapping[str, Any], rows: np.ndarray, seed: int) -> Any:
    """With these `parameters`, seeded, and ready for these `rows` of the user's table, which may repeat."""
    model = unfitted_copy(estimator)
    try:
        model.set_params(**{name: unfitted_copy(value) for name, value in parameters.items()})
    except ValueError as error:
        raise ValueError(f"hyperprior must name parameters of the estimator. {error}") from None
    given, changes = model.get_params(), {}
    for name, value in given.items():
        owner, _, last = name.rpartition("__")
        if last == "random_state" and value is None:
            changes[name] = seed
        elif last == "cv" and (folds := _folds(given.get(owner, model), value, rows, seed)) is not None:
            changes[name] = folds
        elif getattr(value, "handle_unknown", None) == "error":
            changes |= {f"{name}__{key}": each for key, each in LENIENT.get(type(value).__name__, {}).items()}
    return model.set_params(**changes) if changes else model


def _folds(owner: Any, cv: Any, rows: np.ndarray, seed: int) -> Any:
    """What stands for `cv` on these rows; None to leave it."""
    if isinstance(cv, model_selection.PredefinedSplit | list | tuple):
        listed = cv.split() if isinstance(cv, model_selection.PredefinedSplit) else cv
        return [tuple(np.flatnonzero(np.isin(rows, side)) for side in sides) for sides in listed]
    is_closed_form = cv is None and hasattr(owner, "store_cv_results")  # a ridge's leave-one-out has no folds
    is_unseeded = isinstance(cv, int) and type(owner).__name__ == "TargetEncoder"  # it shuffles its folds
    if is_closed_form or isinstance(cv, str) or (len(np.unique(rows)) == len(rows) and not is_unseeded):
        return None
    return CopiesTogether(cv, rows, seed)


@dataclass(frozen=True, eq=False)
class CopiesTogether:
    """Splits the distinct rows as `cv` would, and keeps the copies of each on one side.

    Otherwise tuning would reward memorising a row. `rows` holds the position of each in the user's table.
    """

    cv: Any
    rows: np.ndarray
    seed: int

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        table, source = as_table(X), self.rows
        if table.shape[0] != len(
            source
        ):  # a step in between has chosen rows, so copies are known by their cells
            source = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(dense(table)), index=False))[0]
        _, first, copy_of = np.unique(source, return_index=True, return_inverse=True)
        labels = None if y is None else np.asarray(y)[first]
        for sides in self._splitter(labels).split(first[:, None], labels):
            train, test = (np.flatnonzero(np.isin(copy_of, side)) for side in sides)
            yield train, test

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self._splitter(None).get_n_splits() if X is None else sum(1 for _ in self.split(X, y))

    def _splitter(self, labels: np.ndarray | None) -> Any:
        if hasattr(self.cv, "split"):
            return self.cv
        if isinstance(self.cv, float):
            return model_selection.StratifiedShuffleSplit(1, test_size=self.cv, random_state=self.seed)
        count = self.cv or DEFAULT_FOLDS
        has_classes = labels is not None and type_of_target(labels) in ("binary", "multiclass")
        is_stratified = has_classes and np.unique(np.asarray(labels), return_counts=True)[1].max() >= count
        kind = model_selection.StratifiedKFold if is_stratified else model_selection.KFold
        return kind(count, shuffle=True, random_state=self.seed)


def preprocessing_of(steps: list) -> Callable[[Surrogate], tuple[Encoding, Matrix]] | None:
    """`Surrogate.preprocessing` for these fitted steps."""
    return partial(_relearnt, unfitted_copy(steps)) if steps else None


def _relearnt(steps: list, surrogate: Surrogate) -> tuple[Encoding, Matrix]:
    schema, values = surrogate.encoding.schema, surrogate.values
    pipeline = prepared_copy(make_pipeline(*steps), {}, np.arange(values.shape[0]), 0)
    design = apply(
        lambda rows: pipeline.fit_transform(as_given(rows), surrogate.target), schema.table(values)
    )
    if not design.shape[1]:
        raise Refused("on these rows the steps keep no column")
    transform = Preprocessing(tuple(flat_steps(pipeline)))
    if not surrogate.encoding.is_affine:
        return Encoding(schema, transform), design
    if (matrix := affine_map(schema, transform, values)) is None:
        raise Refused("on these rows the steps are not affine")
    return Encoding(schema, transform, with_intercept(matrix)), design


def weight_argument(model: Any) -> str:
    """The name under which `fit` hands `sample_weight` to the last step."""
    if isinstance(getattr(model, "steps", None), list):
        return f"{model.steps[-1][0]}__{weight_argument(model.steps[-1][1])}"
    return (
        weight_argument(model.estimator)
        if hasattr(model, "refit") and hasattr(model, "estimator")
        else "sample_weight"
    )
