"""Reading scikit-learn's linear models: each spells its objective differently."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model as lm
from sklearn.utils.class_weight import compute_class_weight

from bayes_alpha._util.arrays import Matrix
from bayes_alpha._util.threads import quiet
from bayes_alpha.models.categories import has_special_code
from bayes_alpha.models.classifiers import Classifier
from bayes_alpha.models.columns import schema_for, training_table
from bayes_alpha.models.encoding import Encoding, encode
from bayes_alpha.models.fitted import UnsupportedModel
from bayes_alpha.models.linear import agrees, own_coefficients
from bayes_alpha.models.losses import Classification, Logit, Loss, Multinomial, Squared
from bayes_alpha.models.pipelines import (
    Preprocessing,
    branches,
    column_groups,
    decides_as_documented,
    flat_steps,
    is_sampler,
    standardised_columns,
)
from bayes_alpha.models.predictors import read_regressor
from bayes_alpha.models.refitting import preprocessing_of, unfitted_copy
from bayes_alpha.models.surrogate import Penalty, Surrogate, split_weights
from bayes_alpha.tables.labels import read_labels, read_responses

ANY_ESTIMATOR = "Use ba.bootstrap(estimator, X, y), which takes any estimator."


def read_scikit(
    model: Any, X: Any, y: Any, threshold: float | None, sample_weight: Any, freq_weights: Any
) -> Surrogate:
    *before, final = flat_steps(model)
    if samplers := [type(step).__name__ for step in before if is_sampler(step)]:
        raise UnsupportedModel(
            f"The step {samplers[0]} changes the training rows, so the objective is unknown. {ANY_ESTIMATOR}"
        )
    table = training_table(model, X)
    n = table.shape[0]
    counts, weights, unit = split_weights(sample_weight, freq_weights, n)
    if counts.sum() < np.count_nonzero(counts):
        raise ValueError(
            f"freq_weights are counts of observations, but sum to {counts.sum():.3g} over {n:,} rows. "
            "If they say how much each row matters, pass them as sample_weight."
        )
    loss, penalty, tolerance = _objective(final, n, unit * counts.sum())
    penalty = replace(penalty, ridge=penalty.ridge / unit, lasso=penalty.lasso / unit)
    cut = loss.cut(threshold)
    # A target encoder gives other columns while it is fitted than afterwards, which hides the minimum.
    chains = (chain for _, chain in branches(model, np.arange(table.shape[1])))
    if any(hasattr(step, "target_mean_") for chain in chains for step in chain):
        tolerance = None
    encoding, design, values = _encoding(
        model, table, has_free_intercept=final.fit_intercept and not penalty.intercept
    )

    classes, class_weights, given = np.array([0, 1]), None, counts * weights
    if isinstance(loss, Classification):
        classes = final.classes_
        labels = _labels(classes, y, counts)
        response, target = loss.responses[:, labels], classes[labels]
        if final.class_weight is not None:
            counted = None if isinstance(final, lm.SGDClassifier) else given
            class_weights = compute_class_weight(
                final.class_weight, classes=classes, y=target, sample_weight=counted
            )
            weights = weights * class_weights[labels]
    else:
        read_regressor(final, threshold)
        response = read_responses(n, y)[None]
    if not decides_as_documented(model):
        _require_linear_decisions(model, table, threshold, encoding, cut)
    return Surrogate(
        loss=loss,
        penalty=penalty,
        fit_intercept=bool(final.fit_intercept),
        coefficients=_coefficients(final, loss),
        design=design,
        values=values,
        response=response,
        counts=counts,
        weights=weights,
        classes=classes,
        encoding=encoding,
        cut=cut,
        class_weights=class_weights,
        tolerance=tolerance,
        refit=partial(_refit, unfitted_copy(final), unit),
        preprocessing=preprocessing_of(before),
        noisy=isinstance(final, lm.SGDClassifier),
    )


def is_one_fit(model: Any) -> bool:
    """Whether fitting a model's last step does nothing but minimise a known, smooth objective."""
    *before, final = flat_steps(model)
    return (
        type(final) in (lm.LogisticRegression, lm.Ridge, lm.LinearRegression)
        and not getattr(final, "positive", False)
        and not any(name.split("__")[-1] == "cv" for name in model.get_params())
        and not any(map(is_sampler, before))
        and decides_as_documented(model)
    )


def balances_classes(model: Any) -> bool:
    """Whether each fit weights its own classes equally."""
    return getattr(flat_steps(model)[-1], "class_weight", None) == "balanced"


def _encoding(model: Any, table: Any, *, has_free_intercept: bool) -> tuple[Encoding, Matrix, Matrix]:
    steps, size = Preprocessing(tuple(flat_steps(model)[:-1])), table.shape[1]
    schema = schema_for(model, table)
    transform, groups = steps if steps.steps else None, column_groups(model, size)
    encoding, design, values = encode(
        schema, table, transform, groups, may_be_affine=not has_special_code(model)
    )
    standardised = standardised_columns(model, size, design.shape[1])
    if not steps.steps:
        return replace(encoding, standardised=standardised), design, values
    # A scaler also centres afresh, which only a free intercept absorbs.
    return (
        replace(encoding, standardised=standardised if has_free_intercept else None, names=steps.names()),
        design,
        values,
    )


def _labels(classes: np.ndarray, y: Any, counts: np.ndarray) -> np.ndarray:
    labels = read_labels(classes, len(counts), y)
    if (totals := np.bincount(labels, counts, len(classes))).min() == 0:
        raise ValueError(
            f"y has no row of the class {classes.tolist()[totals.argmin()]!r}. "
            "Pass the model's training data."
        )
    return labels


def _coefficients(final: Any, loss: Loss) -> np.ndarray:
    coefficients = own_coefficients(final)
    return loss.responses @ coefficients if isinstance(loss, Multinomial) else coefficients


def _refit(final: Any, unit: float, surrogate: Surrogate) -> np.ndarray:
    """`unit` is the weight that the surrogate calls one. Its weights hold the class weights."""
    model, weights = unfitted_copy(final), unit * surrogate.counts * surrogate.weights
    if hasattr(model, "class_weight"):
        model.set_params(class_weight=None)
    if getattr(model, "random_state", 0) is None:
        model.set_params(random_state=0)
    with quiet():
        return _coefficients(
            model.fit(surrogate.design, surrogate.target, sample_weight=weights), surrogate.loss
        )


def _require_linear_decisions(
    model: Any, table: Any, threshold: float | None, encoding: Encoding, cut: float
) -> None:
    """Refuse a model with a `predict` of its own, unless that follows its coefficients."""
    final = flat_steps(model)[-1]
    fitted = (
        Classifier.of(model, threshold) if hasattr(final, "classes_") else read_regressor(model, threshold)
    )
    coefficients = own_coefficients(final)
    coefficients[:, 0] -= cut
    schema, values = encoding.schema, encoding.schema.read(table).values
    coefficients = coefficients if encoding.matrix is None else coefficients @ encoding.matrix.T
    if not encoding.is_affine or not agrees(coefficients, fitted, schema, values):
        raise UnsupportedModel(
            f"This {type(model).__name__} has a predict of its own, which cannot be shown to follow its "
            f"coefficients. {ANY_ESTIMATOR}"
        )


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
        f"{model!r} is not a logistic or linear regression with a known objective. {ANY_ESTIMATOR}"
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
