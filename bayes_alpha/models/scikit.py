"""Reading scikit-learn's linear models: each spells its objective differently."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import linear_model as lm
from sklearn.exceptions import NotFittedError
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from bayes_alpha.models.encoding import (
    branches,
    column_groups,
    encode,
    flat_steps,
    schema_for,
    standardised_columns,
    training_table,
)
from bayes_alpha.models.losses import Classification, Logit, Loss, Multinomial, Squared
from bayes_alpha.models.surrogate import Penalty, Surrogate, UnsupportedModel, split_weights
from bayes_alpha.tables.labels import read_labels, read_responses


@dataclass(frozen=True)
class Steps:
    """Fitted transformers, applied in order."""

    steps: tuple

    def __call__(self, table: Any) -> Any:
        for step in self.steps:
            table = step.transform(table)
        return table

    def names(self) -> Any:
        names = None
        try:
            for step in self.steps:
                names = step.get_feature_names_out(names)
        except (AttributeError, ValueError):
            return None
        return names


def require_fitted(model: Any) -> None:
    if not hasattr(model, "predict") or isinstance(model, type):
        raise UnsupportedModel(
            f"Expected a fitted scikit-learn or statsmodels model, not {type(model).__name__}."
        )
    try:
        if hasattr(model, "__sklearn_tags__"):
            check_is_fitted(model)
    except NotFittedError:
        raise NotFittedError(
            f"This {type(model).__name__} is not fitted. Call its fit(X, y) first."
        ) from None


def read_scikit(model: Any, X: Any, y: Any, threshold: float | None, sample_weight: Any) -> Surrogate:
    require_fitted(model)
    *before, final = flat_steps(model)
    table = training_table(model, X)
    n = table.shape[0]
    counts, weights = split_weights(sample_weight, n)
    loss, penalty, tolerance = _objective(final, n, float(counts @ weights))
    cut = loss.cut(threshold)
    # A target encoder gives other columns while it is fitted than afterwards, so the minimum cannot be
    # checked.
    chains = (chain for _, chain in branches(model, np.arange(table.shape[1])))
    if any(hasattr(step, "target_mean_") for chain in chains for step in chain):
        tolerance = None

    steps = Steps(tuple(before))
    encoding, design = encode(
        schema_for(model, table), table, steps if before else None, column_groups(model, table.shape[1])
    )
    standardised = standardised_columns(model, table.shape[1], design.shape[1])
    # A scaler also centres afresh, which only a free intercept absorbs.
    if before and (not final.fit_intercept or penalty.intercept):
        standardised = None
    encoding = replace(encoding, standardised=standardised, names=steps.names())

    slopes = np.atleast_2d(final.coef_.toarray() if hasattr(final.coef_, "toarray") else final.coef_)
    coefficients = np.column_stack([np.broadcast_to(final.intercept_, len(slopes)), slopes]).astype(float)
    classes, class_weights = np.array([0, 1]), None
    if isinstance(loss, Classification):
        classes = final.classes_
        labels = read_labels(classes, n, y)
        response = loss.responses[:, labels]
        coefficients = loss.responses @ coefficients if len(classes) > 2 else coefficients
        if (totals := np.bincount(labels, counts, len(classes))).min() == 0:
            raise ValueError(
                f"y has no row of the class {classes.tolist()[totals.argmin()]!r}. "
                "Pass the model's training data."
            )
        if final.class_weight is not None:
            given = None if isinstance(final, lm.SGDClassifier) else counts * weights
            class_weights = compute_class_weight(
                final.class_weight, classes=classes, y=classes[labels], sample_weight=given
            )
            weights = weights * class_weights[labels]
    elif len(slopes) > 1:
        raise UnsupportedModel("This regressor has several outputs. Fit one for the output that decides.")
    else:
        response = read_responses(n, y)[None]

    noisy = isinstance(final, lm.SGDClassifier)
    fitted = (
        coefficients,
        design,
        response,
        counts,
        weights,
        classes,
        encoding,
        cut,
        class_weights,
        tolerance,
        noisy,
    )
    return Surrogate(loss, penalty, bool(final.fit_intercept), *fitted)


def _objective(model: Any, n_rows: int, total_weight: float) -> tuple[Loss, Penalty, float | None]:
    """The loss, the penalty on its sum, and the solver's tolerance."""
    if isinstance(model, lm.LogisticRegression | lm.LogisticRegressionCV):
        return _logistic(model)
    if isinstance(model, lm.SGDClassifier) and model.loss == "log_loss" and len(model.classes_) == 2:
        strength = 0.0 if model.penalty is None else model.alpha * n_rows
        share = {"l1": 1.0, "elasticnet": model.l1_ratio}.get(model.penalty, 0.0)
        return Logit(), Penalty(strength * (1 - share), strength * share, per_row=True), None
    if not getattr(model, "positive", False):
        if isinstance(model, lm.LinearRegression):
            return Squared(), Penalty(), 1e-6
        if isinstance(model, lm.Ridge | lm.RidgeCV):
            exact = getattr(model, "solver_", "svd") in ("svd", "cholesky")
            return Squared(), Penalty(_strength(model)), 1e-6 if exact else None
        if isinstance(model, lm.ElasticNet | lm.ElasticNetCV | lm.LassoCV):
            strength, share = (
                _strength(model) * total_weight,
                getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1.0)),
            )
            return Squared(), Penalty(strength * (1 - share), strength * share, per_row=True), None
    raise UnsupportedModel(
        f"{model!r} is not a logistic or linear regression with a known objective. "
        "Use ba.bootstrap(estimator, X, y), which takes any estimator."
    )


def _strength(model: Any) -> float:
    if hasattr(model, "alpha_"):
        return float(np.squeeze(model.alpha_))
    # A model that was given C leaves its alpha at the default.
    return float(np.squeeze(model.alpha)) if isinstance(getattr(model, "C", ""), str) else 1 / model.C


def _logistic(model: Any) -> tuple[Loss, Penalty, float | None]:
    strength, share = (
        _strength(model),
        float(np.squeeze(getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 0)))),
    )
    scaling = 1.0 if isinstance(getattr(model, "intercept_scaling", ""), str) else model.intercept_scaling
    penalty = Penalty(
        strength * (1 - share), strength * share, 1 / scaling if model.solver_ == "liblinear" else 0.0
    )
    count = len(model.classes_)
    stops_on_gradient = model.solver_ in ("lbfgs", "newton-cg", "newton-cholesky") and getattr(
        model, "refit", True
    )
    tolerance = model.tol if stops_on_gradient and np.max(model.n_iter_) < model.max_iter else None
    return Logit() if count == 2 else Multinomial(count, redundant=penalty.lasso > 0), penalty, tolerance
