"""One fitted model of any kind, asked for its decisions and its scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from bayes_alpha._util.arguments import is_number
from bayes_alpha._util.arrays import Matrix
from bayes_alpha.models.boosters import needs_pandas
from bayes_alpha.models.columns import (
    declared_columns,
    declared_schema,
    schema_for,
    training_table,
    untold_categories,
)
from bayes_alpha.models.encoding import describe, on_own_rows
from bayes_alpha.models.pipelines import column_groups
from bayes_alpha.tables.asking import where_accepted
from bayes_alpha.tables.polars_frames import as_given
from bayes_alpha.tables.probes import CHECKED_ROWS
from bayes_alpha.tables.rows import take_rows
from bayes_alpha.tables.schema import Schema
from bayes_alpha.tables.tolerances import with_tolerances

NO_DECISION = -1


class UnsupportedModel(TypeError):
    """This function cannot serve this model."""


def decide(scores: np.ndarray) -> np.ndarray:
    """Class positions from scores (..., C), where C = 1 stands for two classes."""
    return scores[..., 0] > 0 if scores.shape[-1] == 1 else scores.argmax(axis=-1)


@dataclass(frozen=True, eq=False)
class FittedModel(ABC):
    """The user's `model`, which is never changed, and the labels that it can give."""

    model: Any
    classes: np.ndarray

    @abstractmethod
    def score(self, table: Any) -> np.ndarray:
        """Scores (n, C) for a table that is `prepared`, as smooth as the model allows. It may raise."""

    def linear_score(self, table: Any) -> np.ndarray:
        """The scores that are affine in the features if any are, up to a cut-off."""
        return self.score(table)

    @property
    def expected_cut(self) -> float:
        """Where `linear_score` is thought to decide. Only the model's decisions are believed."""
        return 0.0

    @property
    def outputs(self) -> int:
        """C: one score for two classes, and one a class for more."""
        return len(self.classes) if len(self.classes) > 2 else 1

    def strict_scores(self, table: Any) -> np.ndarray:
        """`score` for any table of its features."""
        return self.score(self.prepared(table))

    def scores(self, table: Any) -> np.ndarray:
        """(n, C), with NaN for a row that the model refuses."""
        accepted, pieces = where_accepted(self.strict_scores, table)
        scores = np.full((len(accepted), self.outputs), np.nan)
        if pieces:
            scores[accepted] = np.concatenate(pieces)
        return scores

    def decisions(self, table: Any) -> np.ndarray:
        """Class positions (n,), with `NO_DECISION` for a row that the model refuses."""
        scores = self.scores(table)
        return np.where(np.isnan(scores).any(axis=1), NO_DECISION, decide(scores)).astype(np.int16)

    def prepared(self, table: Any) -> Any:
        """A table with its columns in this model's order, and of the kind that the user gave."""
        if isinstance(table, pd.DataFrame) and self._columns is not None:
            table = self._columns.select(table)
        return table if needs_pandas(self.model) else as_given(table)

    @cached_property
    def _columns(self) -> Schema | None:
        names, _ = declared_columns(self.model)
        return None if names is None else Schema.numeric(len(names), names)

    def describe(self, X: Any = None, *, is_whole: bool = False) -> tuple[Schema, Matrix]:
        """The schema of the rows that the model takes, and some as values. Without `X`, one is made up.

        `is_whole` says that X holds every row that the model has seen.
        """
        if X is not None:
            table = training_table(self.model, X)
            schema, groups = schema_for(self.model, table), column_groups(self.model, table.shape[1])
            closed = () if is_whole else untold_categories(self.model, schema)
            described = describe(schema, table, self.strict_scores, groups, closed)
            on_own_rows(self.strict_scores, take_rows(table, np.arange(min(table.shape[0], CHECKED_ROWS))))
            return described
        schema = declared_schema(self.model)
        # Ones, which more transformations accept than zeros; and each feature's first category.
        values = 1.0 * schema.is_number[None, : schema.size]
        groups = column_groups(self.model, schema.size)
        groups[list(schema.categories)] = -1 - np.arange(len(schema.categories))  # each has its own levels
        tolerant = with_tolerances(schema, self.strict_scores, values, groups)
        if self.decisions(tolerant.table(values))[0] == NO_DECISION:
            raise ValueError(
                f"This {type(self.model).__name__} refuses a row that was made up from what it says of its "
                "columns. Pass some of its rows as X."
            )
        return tolerant, values


def is_statsmodels(model: Any) -> bool:
    return type(model).__module__.startswith("statsmodels")


def checked_model(model: Any, threshold: Any) -> Any:
    """The model, once it is seen to be fitted. A model's own `predict_proba` stands for the model."""
    if threshold is not None and not is_number(threshold):
        raise ValueError(f"threshold must be one number, not {threshold!r}.")
    if getattr(model, "__name__", "") in ("predict", "predict_proba"):
        model = getattr(model, "__self__", model)
    name = type(model).__name__
    if isinstance(model, type) or not (hasattr(model, "predict") or callable(model)):
        raise UnsupportedModel(
            f"Expected a fitted scikit-learn or statsmodels model, or another with predict, not {name}."
        )
    if is_statsmodels(model) and not hasattr(model, "params"):
        raise ValueError(f"This {name} is not fitted. Pass the result of its fit().")
    if is_statsmodels(model) and getattr(model.model, "endog", ()) is None:
        raise UnsupportedModel(
            "These results have lost their data to remove_data(). Fit the model again, or pass "
            "`lambda rows: results.predict(rows)` to from_models, with X."
        )
    try:
        if hasattr(model, "__sklearn_tags__") and hasattr(model, "fit"):
            check_is_fitted(model)
    except NotFittedError:
        raise NotFittedError(f"This {name} is not fitted. Call its fit(X, y) first.") from None
    return model
