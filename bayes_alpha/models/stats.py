"""Reading statsmodels results, without importing statsmodels."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_alpha.models.encoding import Encoding, encode
from bayes_alpha.models.losses import (
    Classification,
    ComplementaryLogLog,
    Logit,
    Loss,
    Multinomial,
    Probit,
    Squared,
)
from bayes_alpha.models.surrogate import Penalty, Surrogate, UnsupportedModel, split_weights
from bayes_alpha.tables.rows import as_table, take_rows
from bayes_alpha.tables.schema import Schema

LOSSES: dict[str, Loss] = {
    **dict.fromkeys(("Logit", "Binomial Logit"), Logit()),
    **dict.fromkeys(("Probit", "Binomial Probit"), Probit()),
    **dict.fromkeys(("OLS", "WLS", "Gaussian Identity"), Squared()),
    "Binomial CLogLog": ComplementaryLogLog(),
}


def is_statsmodels(model: Any) -> bool:
    return type(model).__module__.startswith("statsmodels")


@dataclass(frozen=True)
class Columns:
    """The design's columns but its constant, from a table that is the design or from a formula's."""

    kept: np.ndarray
    spec: Any = None

    def __call__(self, table: Any) -> np.ndarray:
        if self.spec is None:
            return np.asarray(table, dtype=float)[:, self.kept]
        try:
            if hasattr(self.spec, "get_model_matrix"):
                return np.asarray(self.spec.get_model_matrix(table, na_action="raise"), dtype=float)[
                    :, self.kept
                ]
            import patsy

            return np.asarray(
                patsy.build_design_matrices([self.spec], table, patsy.NAAction(NA_types=[]))[0]
            )[:, self.kept]
        except Exception as error:  # each formula engine has exceptions of its own
            raise ValueError(f"The model's formula cannot take these rows: {error}") from error


def read_statsmodels(results: Any, X: Any, y: Any, threshold: float | None) -> Surrogate:
    """With X and y as None, the model's own data are taken."""
    if not hasattr(results, "params"):
        raise ValueError(f"This {type(results).__name__} is not fitted. Pass the result of its fit().")
    model = results.model
    loss = _loss(results)
    exog = np.asarray(model.exog, dtype=float)
    constant = np.flatnonzero((np.ptp(exog, axis=0) == 0) & (exog[0] != 0))[:1]
    kept = np.setdiff1d(np.arange(exog.shape[1]), constant)
    X, y = (_without_dropped_rows(model, given) for given in (X, y))
    encoding, design = _encoding(model, X, kept)
    if design.shape != (len(exog), len(kept)) or not np.allclose(design, exog[:, kept], rtol=1e-6, atol=1e-9):
        raise ValueError(
            f"X is not the data that this model was fitted on ({len(exog)} rows). "
            "Pass the same rows, in the same order."
        )

    # `to_coefficients` takes the flattened parameters to (C, 1+m): the constant first, and contrasts for
    # classes.
    order = np.zeros((1 + len(kept), exog.shape[1]))
    order[0, constant], order[1 + np.arange(len(kept)), kept] = exog[0, constant], 1
    contrasts = loss.responses[:, 1:] if isinstance(loss, Multinomial) else np.ones((1, 1))
    to_coefficients = np.kron(contrasts, order)
    parameters = np.asarray(results.params, dtype=float).ravel("F")
    if not np.isfinite(parameters).all():
        raise ValueError(
            "This model's parameters are not finite, as when classes are separated. Fit it with a penalty."
        )
    try:
        covariance = to_coefficients @ np.asarray(results.cov_params()) @ to_coefficients.T
    except ValueError:  # statsmodels has none when its Hessian is singular; `gaussian` then names the columns
        covariance = None

    endog = np.asarray(model.endog, dtype=float)
    counts, weights = split_weights(getattr(model, "freq_weights", None), len(exog))
    trials = getattr(model, "var_weights", getattr(model, "weights", 1.0)) * getattr(model, "n_trials", 1.0)
    classes = np.array([0, 1])
    if not isinstance(loss, Classification):
        if y is not None and (np.size(y) != len(endog) or not np.allclose(np.ravel(y), endog)):
            raise ValueError("y is not the response that this model was fitted on. Pass that one.")
        response, weights = endog[None], weights * trials
    else:
        more, heavier = split_weights(trials, len(exog))
        counts, weights = counts * more, weights * heavier
        if (endog == np.rint(endog)).all() and (more == 1).all():
            classes = _classes(model, endog.astype(int), y)
        else:  # grouped counts become a row of successes and a row of failures
            design, weights = np.vstack([design, design]), np.tile(weights, 2)
            counts, endog = (
                np.r_[counts * endog, counts * (1 - endog)].round(9),
                np.repeat([1, 0], len(endog)),
            )
        response = loss.responses[:, endog.astype(int)]
    coefficients = (to_coefficients @ parameters).reshape(len(contrasts), -1)
    fitted = (coefficients, design, response, counts, weights, classes, encoding, loss.cut(threshold))
    return Surrogate(loss, Penalty(), bool(len(constant)), *fitted, own_covariance=covariance)


def _without_dropped_rows(model: Any, given: Any) -> Any:
    """X or y without the rows that statsmodels left out for a missing cell, if it still has them."""
    dropped = getattr(model.data, "missing_row_idx", [])
    if given is None or not len(dropped) or len(given) != len(model.exog) + len(dropped):
        return given
    given = given if isinstance(given, pd.DataFrame) else np.asarray(given)
    return take_rows(given, np.setdiff1d(np.arange(len(given)), dropped))


def _loss(results: Any) -> Loss:
    model = results.model
    kind = type(model).__name__
    if kind == "GLM":
        kind = f"{type(model.family).__name__} {type(model.family.link).__name__}"
    if "Regularized" in type(results).__name__ or type(results).__name__.startswith("L1"):
        raise UnsupportedModel(
            "statsmodels' fit_regularized is not supported. Use scikit-learn's LogisticRegression."
        )
    if any(np.any(getattr(model, name, None)) for name in ("offset", "exposure")):
        raise UnsupportedModel(
            "A model with an offset decides on more than its features. Make the offset a feature."
        )
    if kind == "MNLogit":
        return Multinomial(int(model.J)) if model.J > 2 else Logit()
    if kind not in LOSSES:
        raise UnsupportedModel(
            f"statsmodels' {kind} is not supported. Use one of: MNLogit, {', '.join(LOSSES)}."
        )
    return LOSSES[kind]


def _classes(model: Any, codes: np.ndarray, y: Any) -> np.ndarray:
    """The user's label for each of the model's codes."""
    if y is None or np.shape(y) == (len(codes), 2):
        return np.arange(max(codes.max(), 1) + 1)
    labels = np.ravel(y)
    first = np.unique(codes, return_index=True)[1]
    if len(labels) != len(codes) or len(set(labels[first])) < 2 or (labels[first][codes] != labels).any():
        raise ValueError(
            "y is not the response that this model was fitted on. Pass that one, in the same order."
        )
    return labels[first]


def _encoding(model: Any, X: Any, kept: np.ndarray) -> tuple[Encoding, np.ndarray]:
    spec = getattr(model.data, "model_spec", None)
    names = [model.exog_names[j] for j in kept]
    if spec is None:
        table = as_table(model.data.orig_exog if X is None else X)
        if isinstance(table, pd.DataFrame) and set(model.exog_names) <= set(table.columns):
            table = table[model.exog_names]
        if table.shape[1] != model.exog.shape[1] or len(kept) == table.shape[1]:
            return encode(Schema.numeric(table.shape[1], getattr(table, "columns", None)), table, None)
        fixed = frozenset(set(range(table.shape[1])) - set(kept.tolist()))
        encoding, design = encode(replace(Schema.of(table), fixed=fixed), table, Columns(kept))
        return replace(encoding, names=[str(encoding.schema.layout.name(j)) for j in kept]), design

    frame = _without_dropped_rows(model, model.data.frame) if X is None else X
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(
            "A formula reads columns by name. Pass X as the DataFrame that the model was fitted on."
        )
    terms = _terms(spec)
    used = [name for name in frame.columns if any(_mentions(term, name) for term in terms)]
    categories = {
        j: list(levels)
        for term, levels in terms.items()
        for j, name in enumerate(used)
        if levels is not None and _mentions(term, name) and frame[name].isin(levels).all()
    }
    encoding, design = encode(Schema.of(frame[used], categories), frame[used], Columns(kept, spec))
    return replace(encoding, names=names), design


def _terms(spec: Any) -> dict[str, Any]:
    """The code of each factor of a formula, with its levels if it is categorical."""
    if hasattr(spec, "factor_infos"):
        return {factor.name(): info.categories for factor, info in spec.factor_infos.items()}
    return {
        str(factor): getattr(spec.factor_contrasts.get(factor), "levels", None) for factor in spec.factors
    }


def _mentions(code: str, name: Any) -> bool:
    """Whether formula code uses a column: quoted, or as a word that is no call, attribute or keyword."""
    word = re.escape(str(name))
    bare = re.sub(r"(['\"`]).*?\1", "", code)
    return code == name or bool(
        re.search(rf"Q\(['\"]{word}['\"]\)|`{word}`", code)
        or re.search(rf"(?<![\w.]){word}(?![\w(]|=[^=])", bare)
    )
