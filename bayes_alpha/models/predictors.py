"""Models that give numbers: regressors, native boosters and bare functions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_alpha.models.classifiers import Classifier
from bayes_alpha.models.columns import declared_schema, predict, training_table
from bayes_alpha.models.encoding import on_own_rows
from bayes_alpha.models.fitted import NO_DECISION, FittedModel, UnsupportedModel
from bayes_alpha.models.losses import Logit, Squared
from bayes_alpha.tables.polars_frames import as_given
from bayes_alpha.tables.probes import check_rows

MOST_CLASSES = 100  # a model that gives more distinct numbers than this is taken to predict a quantity


@dataclass(frozen=True, eq=False)
class Predictor(FittedModel):
    """It gives one number, and the second class above `cut`; or one number a class, and the highest wins."""

    cut: float

    def numbers(self, table: Any) -> Any:
        return predict(self.model, table)

    def score(self, table: Any) -> np.ndarray:
        numbers = np.asarray(self.numbers(table), dtype=float).reshape(table.shape[0], -1)
        if numbers.shape[1] not in (self.outputs, len(self.classes)):
            raise UnsupportedModel("This model has several outputs. Fit one for the output that decides.")
        if len(self.classes) > 2:
            return numbers
        # Of two probabilities the second exceeds the cut where half their difference exceeds cut − ½.
        return numbers - self.cut if numbers.shape[1] == 1 else np.diff(numbers) / 2 - (self.cut - 0.5)


@dataclass(frozen=True)
class _Labelling:
    """A function that gives labels, as a classifier."""

    function: Any

    def predict(self, table: Any) -> Any:
        return predict(self.function, table)


@dataclass(frozen=True, eq=False)
class Labelled(FittedModel):
    """Another `FittedModel`, with scores that say no more than its decisions."""

    def score(self, table: Any) -> np.ndarray:
        decisions = self.decisions(table)[:, None]
        scores = decisions - 0.5 if self.outputs == 1 else decisions == np.arange(self.outputs)
        return np.where(decisions == NO_DECISION, np.nan, scores)

    def decisions(self, table: Any) -> np.ndarray:
        return self.model.decisions(table)

    def prepared(self, table: Any) -> Any:
        return table


def read_regressor(model: Any, threshold: float | None) -> Predictor:
    if np.shape(getattr(model, "coef_", ()))[:-1] > (1,) or getattr(model, "n_outputs_", 1) > 1:
        raise UnsupportedModel("This regressor has several outputs. Fit one for the output that decides.")
    return Predictor(model, np.array([0, 1]), Squared().cut(threshold))


def read_predictor(model: Any, threshold: float | None, X: Any, classes: np.ndarray | None) -> FittedModel:
    """Tell from its output on some rows whether a model gives labels, probabilities or a quantity."""
    if X is None:
        schema = declared_schema(model)
        X = schema.table(check_rows(schema, np.zeros((1, schema.size))))
    table = training_table(model, X)
    output = np.asarray(on_own_rows(lambda rows: predict(model, as_given(rows)), table))
    if output.ndim not in (1, 2) or len(output) != table.shape[0]:
        raise UnsupportedModel(
            f"This model gives the shape {output.shape} for {table.shape[0]} rows. "
            "Make it give one label, one number, or one probability a class for each row."
        )
    output = output.reshape(len(output), -1)
    count, is_numeric = max(output.shape[1], 2), output.dtype.kind in "fiu"
    numbered = classes if classes is not None and len(classes) == count else np.arange(count)
    if output.shape[1] > 1:
        if threshold is not None and (count > 2 or not np.allclose(output.sum(axis=1), 1, atol=1e-3)):
            raise ValueError("threshold needs the probabilities of two classes, or one number. Leave it out.")
        Logit().cut(threshold)
        return Predictor(model, numbered, threshold or 0.5)
    if is_numeric and threshold is not None:
        return Predictor(model, numbered, Squared().cut(threshold))
    if output.dtype.kind == "f" and ((output >= 0) & (output <= 1)).all():
        return Predictor(model, numbered, 0.5)

    labels = np.unique(output)
    if is_numeric and (len(labels) > MOST_CLASSES or (labels != np.rint(labels)).any()):
        raise ValueError(
            "This model gives numbers that are neither labels nor probabilities. "
            "Pass threshold, the value above which it gives class 1."
        )
    if threshold is not None:
        raise ValueError("This model gives labels, so it needs no threshold. Leave it out.")
    if classes is None:
        classes = labels if len(labels) > 1 else numbered
        if labels.tolist()[0] not in classes.tolist():
            raise ValueError(
                f"This model gives only {labels.tolist()[0]!r}. Pass an X with rows of every class."
            )
    return Classifier(model if hasattr(model, "fit") else _Labelling(model), classes)
