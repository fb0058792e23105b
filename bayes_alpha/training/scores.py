"""A fitted linear model, or a linear belief, as the scores and slopes that an attack needs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_array, check_is_fitted

from bayes_alpha.beliefs import Belief
from bayes_alpha.tables.labels import read_labels
from bayes_alpha.training.losses import AttackedLoss, LogisticLoss, SquaredLoss
from bayes_alpha.training.norms import Array


class Scores(NamedTuple):
    """Linear functions `coefficients` (..., 1+k), intercept first, with the `rows` (n, k) they are judged on.

    `movable` (k,) marks the columns that an attack may change. `classes` is None for a regression.
    """

    coefficients: Array
    rows: Any
    movable: np.ndarray
    classes: np.ndarray | None

    def loss(self, y: ArrayLike, weight: Array) -> AttackedLoss:
        """The loss on the labels or targets `y` (n,)."""
        n = self.rows.shape[0]
        if self.classes is not None:
            return LogisticLoss(2.0 * read_labels(self.classes, n, y) - 1, weight)
        if np.shape(y) not in ((n,), (n, 1)):
            raise ValueError(f"y has the shape {np.shape(y)}, but X has {n} rows. Pass one target a row.")
        return SquaredLoss(check_array(y, dtype=np.float64, ensure_2d=False, input_name="y").ravel(), weight)


def model_scores(model: Any, X: Any) -> Scores:
    """Read a fitted scikit-learn regressor with one output, or classifier with two classes."""
    if hasattr(model, "fit"):
        check_is_fitted(model)
    if not hasattr(model, "coef_"):
        raise TypeError(
            f"{type(model).__name__} has no coef_. Pass a fitted linear model; for a Pipeline, pass its last "
            "step and the transformed rows, since the radius is in their units."
        )
    coef = np.atleast_2d(np.asarray(model.coef_, dtype=float))
    classes = np.asarray(model.classes_) if is_classifier(model) else None
    if len(coef) != 1 or (classes is not None and len(classes) != 2):
        raise ValueError("The model has several scores. Pass one with two classes, or with one output.")
    # The model's own method checks the columns' number, names and order.
    score = np.ravel(model.predict(X) if classes is None else model.decision_function(X))
    rows = check_array(X, dtype=np.float64, accept_sparse="csr")
    intercept = float(np.ravel(getattr(model, "intercept_", 0.0))[0])
    size = abs(rows) @ np.abs(coef[0]) + abs(intercept)
    if (np.abs(rows @ coef[0] + intercept - score) > 1e-4 * size).any():
        raise TypeError(
            f"{type(model).__name__} does not predict X·coef_ + intercept_, so the dual formula does not "
            "hold. Pass a model without a link function."
        )
    return Scores(np.append(intercept, coef), rows, np.ones(rows.shape[1], dtype=bool), classes)


def belief_scores(belief: Belief, X: Any, y: ArrayLike, draws: int, random_state: Any) -> Scores:
    """Read a linear belief. Numeric `y` with values other than its classes makes it a regression's."""
    coefficients = belief.coefficient_draws(draws=draws, random_state=random_state)
    rows = belief.schema.encode(belief.schema.read(X).values)
    labels = np.asarray(y)
    regression = labels.dtype.kind in "iuf" and not set(np.unique(labels).tolist()) <= set(
        belief.classes.tolist()
    )
    return Scores(coefficients, rows, belief.schema.is_number, None if regression else belief.classes)
