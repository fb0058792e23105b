"""A fitted linear model, or a linear belief, as the scores and slopes that an attack needs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from bayes_alpha.beliefs import Belief
from bayes_alpha.models.classifiers import Classifier, known_classes
from bayes_alpha.models.fitted import checked_model
from bayes_alpha.models.linear import bare_linear
from bayes_alpha.models.predictors import read_regressor
from bayes_alpha.tables.common import reencoded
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
    model = checked_model(model, None)
    is_classifier = known_classes(model) is not None
    fitted = Classifier.of(model, None) if is_classifier else read_regressor(model, 0.0)
    coefficients, rows = bare_linear(fitted, X)
    return Scores(
        coefficients, rows, np.ones(rows.shape[1], dtype=bool), fitted.classes if is_classifier else None
    )


def belief_scores(belief: Belief, X: Any, y: ArrayLike, draws: int, random_state: Any) -> Scores:
    """Read a linear belief. Numeric `y` with values other than its classes makes it a regression's."""
    coefficients = belief.coefficient_draws(draws=draws, random_state=random_state)
    rows = reencoded(belief.schema, X)
    labels = np.asarray(y)
    regression = labels.dtype.kind in "iuf" and not set(np.unique(labels).tolist()) <= set(
        belief.classes.tolist()
    )
    return Scores(coefficients, rows, belief.schema.is_number, None if regression else belief.classes)
