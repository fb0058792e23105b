"""Models whose `predict` gives labels: classifiers, and detectors of anomalies."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from bayes_alpha.models.fitted import NO_DECISION, FittedModel, UnsupportedModel
from bayes_alpha.models.losses import Logit
from bayes_alpha.models.pipelines import estimator_type, flat_steps
from bayes_alpha.tables.asking import where_accepted
from bayes_alpha.tables.labels import read_labels

SMALLEST_CHANCE = 1e-300


def known_classes(model: Any) -> np.ndarray | None:
    """The labels that a model says it gives."""
    if (classes := getattr(model, "classes_", None)) is None:
        return np.array([-1, 1]) if estimator_type(model) == "outlier_detector" else None
    if np.ndim(classes[0]) or getattr(model, "multilabel_", False):
        raise UnsupportedModel("This classifier has several outputs. Fit one for the output that decides.")
    if len(classes) < 2:
        raise ValueError(f"This model knows only the class {classes[0]!r}. Fit it on two classes or more.")
    return np.asarray(classes)


@dataclass(frozen=True, eq=False)
class Classifier(FittedModel):
    """It decides by its own `predict`, or with a `threshold` by the probability of the second class."""

    threshold: float | None = None

    @classmethod
    def of(cls, model: Any, threshold: float | None) -> "Classifier":
        classes = known_classes(model)
        assert classes is not None
        if threshold is not None:
            if len(classes) > 2 or not hasattr(model, "predict_proba"):
                raise ValueError("threshold needs two classes and a model with predict_proba. Leave it out.")
            Logit().cut(threshold)
        return cls(model, classes, threshold)

    @cached_property
    def _has_margins(self) -> bool:
        """Whether `decision_function` gives a score a class, and not one for each pair of classes."""
        shape = len(self.classes) > 2 and getattr(flat_steps(self.model)[-1], "decision_function_shape", None)
        return hasattr(self.model, "decision_function") and shape != "ovo"

    @property
    def expected_cut(self) -> float:
        return float(logit(self.threshold)) if self.threshold is not None and self._has_margins else 0.0

    def linear_score(self, table: Any) -> np.ndarray:
        if not self._has_margins:
            return self.score(table)
        return np.reshape(self.model.decision_function(table), (table.shape[0], -1))

    def score(self, table: Any) -> np.ndarray:
        if self._has_margins and self.threshold is None:
            return self.linear_score(table)
        if hasattr(self.model, "predict_proba"):
            chances = np.asarray(self.model.predict_proba(table), dtype=float)
        else:
            chances = 1.0 * (np.asarray(self.model.predict(table)).reshape(-1, 1) == self.classes)
        if len(self.classes) > 2:
            return chances
        if not self._has_margins:  # not the log-odds, since forests give probabilities of exactly zero
            return chances[:, 1:] - (self.threshold or 0.5)
        return np.diff(np.log(np.maximum(chances, SMALLEST_CHANCE))) - self.expected_cut

    def decisions(self, table: Any) -> np.ndarray:
        if self.threshold is not None:
            return super().decisions(table)
        accepted, pieces = where_accepted(lambda rows: self.model.predict(self.prepared(rows)), table)
        decisions = np.full(len(accepted), NO_DECISION, np.int16)
        if pieces:
            labels = np.concatenate([np.asarray(piece) for piece in pieces])
            decisions[accepted] = read_labels(self.classes, accepted.sum(), labels, "The model's prediction")
        return decisions
