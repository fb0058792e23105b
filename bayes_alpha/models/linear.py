"""A model's linear structure, believed only once its own decisions change where the structure says."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from bayes_alpha._util.arrays import BLOCK_ELEMENTS, SCORE_ROUNDING, Matrix, dense, evenly_spaced, row_scores
from bayes_alpha.models.categories import has_special_code
from bayes_alpha.models.classifiers import Classifier
from bayes_alpha.models.columns import declared_columns
from bayes_alpha.models.fitted import FittedModel, UnsupportedModel, decide
from bayes_alpha.models.pipelines import decides_as_documented
from bayes_alpha.tables.affine import affine_map
from bayes_alpha.tables.probes import check_rows
from bayes_alpha.tables.schema import Schema

BOUNDARY_ROWS = 16  # are moved onto the boundary; a wrong cut-off shows in each, and a bend in most
SHUFFLED_ROWS = 2000  # recombined rows stand in for those where no number can move the score
SCAN = np.linspace(0, 1, 65)  # a prediction costs about the same for 65 rows as for one


def own_coefficients(model: Any) -> np.ndarray:
    """`intercept_` and `coef_` as (C, 1+p)."""
    slopes = np.atleast_2d(dense(model.coef_))
    intercept = np.broadcast_to(np.ravel(getattr(model, "intercept_", 0)), len(slopes))
    return np.column_stack([intercept, slopes]).astype(float)


def linear_coefficients(fitted: FittedModel, schema: Schema, values: Matrix) -> np.ndarray | None:
    """(C, 1+k) on the encoded columns, if the model decides by affine scores, with its cut-off taken in."""
    model, names = fitted.model, declared_columns(fitted.model)[0]
    has_slopes = (
        hasattr(model, "coef_") and schema.plain and (names is None or tuple(names) == schema.layout.names)
    )
    if has_slopes:  # probing takes a prediction for each feature, which a wide model cannot afford
        coefficients = own_coefficients(model)
        if isinstance(fitted, Classifier) and fitted.threshold is None and decides_as_documented(model):
            return coefficients  # its `predict` is scikit-learn's own comparison of these very scores
    elif (
        not has_special_code(model)
        and (matrix := affine_map(schema, lambda rows: fitted.linear_score(fitted.prepared(rows)), values))
        is not None
    ):
        coefficients = matrix.toarray().T
    else:
        return None
    if coefficients.shape != (fitted.outputs, 1 + schema.width):
        return None
    coefficients[:, 0] -= fitted.expected_cut
    if not (coefficients[:, 1:].any() or decides_as_documented(model)):  # flat where tried, as a tree may be
        return None
    if agrees(coefficients, fitted, schema, values):
        return coefficients
    if len(coefficients) > 1 or (cut := _own_cut(coefficients, fitted, schema, values)) is None:
        return None
    coefficients[:, 0] -= cut
    return coefficients if agrees(coefficients, fitted, schema, values) else None


def agrees(coefficients: np.ndarray, fitted: FittedModel, schema: Schema, values: Matrix) -> bool:
    """Whether the scores decide as the model does on some rows, and just either side of each boundary."""
    rows = dense(check_rows(schema, values))
    points = _either_side(coefficients, schema, rows[evenly_spaced(len(rows), BOUNDARY_ROWS)])
    if not len(points):
        rng = np.random.default_rng(0)  # a fixed design
        count = min(SHUFFLED_ROWS, BLOCK_ELEMENTS // schema.width)
        points = np.take_along_axis(rows, rng.integers(len(rows), size=(count, schema.size)), axis=0)
    points = np.vstack([rows, points])
    encoded = schema.encode(points)
    scores = row_scores(encoded, coefficients)
    lead = np.abs(scores[:, 0]) if len(coefficients) == 1 else np.diff(np.sort(scores))[:, -1]
    is_clear = lead >= SCORE_ROUNDING / 2 * _terms(coefficients, encoded)
    return bool((decide(scores) == _decisions(fitted, schema, points, values))[is_clear].all())


def _decisions(fitted: FittedModel, schema: Schema, points: np.ndarray, like: Matrix) -> np.ndarray:
    return fitted.decisions(schema.table(sparse.csr_array(points) if sparse.issparse(like) else points))


def _terms(coefficients: np.ndarray, encoded: np.ndarray) -> np.ndarray:
    """|b| + Σ|wⱼxⱼ|, (n,), for the class where it is largest."""
    return row_scores(np.abs(encoded), np.abs(coefficients)).max(axis=1)


def _unit_steps(slopes: np.ndarray, schema: Schema, rows: np.ndarray) -> np.ndarray:
    """Steps (n, p) in the numeric features that raise each row's score by one; NaN where none does."""
    spread = 1.0 if schema.spread is None else np.where(schema.spread > 0, schema.spread, 1.0)
    slopes = (slopes * schema.is_number)[:, : schema.size] * ~np.isnan(rows)
    steps = slopes * spread**2
    gain = np.vecdot(steps, slopes)
    return steps / np.where(gain > 0, gain, np.nan)[:, None]


def _either_side(coefficients: np.ndarray, schema: Schema, rows: np.ndarray) -> np.ndarray:
    """Each row moved to just before and just past a boundary: with several classes, that of its own class."""
    encoded, leads = schema.encode(rows), coefficients
    if (count := len(coefficients)) > 1:
        own = decide(row_scores(encoded, coefficients))
        leads = coefficients[own] - coefficients[(own + 1 + np.arange(len(rows)) % (count - 1)) % count]
    steps = _unit_steps(leads[:, 1:], schema, rows)
    moves = np.isfinite(steps).all(axis=1)
    on = (rows - (leads[:, 0] + np.vecdot(encoded, leads[:, 1:]))[:, None] * steps)[moves]
    beside = SCORE_ROUNDING * _terms(coefficients, schema.encode(on))[:, None] * steps[moves]
    return np.vstack([on - beside, on + beside])


def _own_cut(coefficients: np.ndarray, fitted: FittedModel, schema: Schema, values: Matrix) -> float | None:
    """The score at which the decision changes on a line through one row, as under a tuned threshold."""
    row = dense(values[:1]).astype(float)
    step, encoded = _unit_steps(coefficients[:, 1:], schema, row), schema.encode(row)
    if np.isnan(step).any():
        return None
    score, size = row_scores(encoded, coefficients).item(), _terms(coefficients, encoded).item() or 1.0
    outward = size * 2.0 ** np.arange(-20, 20)
    tried = np.r_[-outward[::-1], outward]
    while True:
        first = int((_decisions(fitted, schema, row + (tried - score)[:, None] * step, values) == 1).argmax())
        if not first:
            return None
        low, high = tried[first - 1 : first + 1]
        if high - low < SCORE_ROUNDING / len(SCAN) * (size + abs(high)):
            return float(high)
        tried = low + SCAN * (high - low)


def bare_linear(fitted: FittedModel, X: Any) -> tuple[np.ndarray, Matrix]:
    """The coefficients (1+p,) of a model with one score and no preprocessing, and X as floats."""
    model, name = fitted.model, type(fitted.model).__name__
    if not hasattr(model, "coef_"):
        raise UnsupportedModel(
            f"{name} has no coef_. Pass a fitted linear model; for a Pipeline, pass its last "
            "step and the transformed rows, since the radius is in their units."
        )
    if len(coefficients := own_coefficients(model)) > 1:
        raise ValueError("The model has several scores. Pass one with two classes, or with one output.")
    scores = fitted.linear_score(X)  # the model's own method checks the columns' number, names and order
    rows = check_array(X, dtype=np.float64, accept_sparse="csr")
    error, schema = np.abs(row_scores(rows, coefficients) - scores)[:, 0], Schema.numeric(rows.shape[1])
    holds = (error <= 1e-4 * _terms(coefficients, rows)).all()
    if holds and isinstance(fitted, Classifier) and not decides_as_documented(model):
        holds = agrees(coefficients, fitted, schema, rows)
    if not holds:
        raise UnsupportedModel(
            f"{name} does not predict X·coef_ + intercept_, so the dual formula does not "
            "hold. Pass a model without a link function or a cut-off of its own."
        )
    return coefficients[0], rows
