"""A function that builds and fits a Bayesian model, as an estimator that a backtest can retrain."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from bayes_alpha._util.arguments import accepted, listing
from bayes_alpha._util.arrays import Matrix, row_scores
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.protocols import Scored, Transformed
from bayes_alpha.inference.refit.refits import Template
from bayes_alpha.models.fitted import decide
from bayes_alpha.tables.common import reencoded
from bayes_alpha.tables.schema import Schema


class Built(ClassifierMixin, BaseEstimator):
    """It decides by the model's own fit, which for a posterior is its mean score."""

    def __init__(
        self, function: Callable[..., Belief], n_defender: Any, threshold: Any, random_state: Any = None
    ) -> None:
        self.function, self.n_defender, self.threshold = function, n_defender, threshold
        self.random_state = random_state

    def fit(self, X: Any, y: np.ndarray) -> "Built":
        offered = {name: getattr(self, name) for name in ("n_defender", "threshold", "random_state")}
        taken = accepted(self.function, offered)
        if self.threshold is not None and "threshold" not in taken:
            raise TypeError("The function does not take threshold. Give it to from_pymc or from_bambi there.")
        self.belief = self.function(X, y, **taken)
        if not isinstance(self.belief, Belief):
            raise TypeError(
                f"The function returned a {type(self.belief).__name__}. Return "
                "ba.from_pymc(model, trace, ...) or ba.from_bambi(model, trace)."
            )
        if set(self.belief.classes.tolist()) != set((labels := np.unique(y)).tolist()):
            raise ValueError(
                f"The function's belief has the classes {listing(self.belief.classes)}, but y has "
                f"{listing(labels)}. Give from_pymc these as classes, or pass y as the model has it."
            )
        self.classes_ = labels
        return self

    def predict(self, X: Any) -> np.ndarray:
        scores = _own_scores(self.belief, reencoded(self.belief.schema, X))
        return self.belief.classes[decide(scores[:, None])[:, 0].astype(int)]

    def template(self, table: Any, y: np.ndarray) -> Template:
        """Its refits are asked as black boxes, with rows like these."""
        schema = Schema.of(table)
        return Template(np.unique(y), schema, schema.read(table).values, None)


def as_built(fitted: Built, X: Any, y: Any) -> Belief:
    return fitted.belief


def _own_scores(belief: Any, rows: Matrix) -> np.ndarray:
    """(n, C)."""
    if isinstance(belief, Transformed):
        return _own_scores(belief.components[0], belief.features(rows)[0])
    if isinstance(belief, Scored):
        return belief.model_scores(rows, np.arange(len(belief.model_weights))).mean(axis=1)
    if belief.reference is None:
        raise TypeError(
            f"{belief!r} has no fit of its own. Return ba.from_pymc or ba.from_bambi of one model."
        )
    return row_scores(rows, belief.reference)
