"""The worst ℓp perturbation of each row, and the risk under it."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayes_alpha.beliefs import Belief
from bayes_alpha.training.fitting import check_weights
from bayes_alpha.training.losses import AttackedLoss
from bayes_alpha.training.norms import Array, dual_exponent, lp_norm, steepest_direction
from bayes_alpha.training.radii import check_radii
from bayes_alpha.training.scores import belief_scores, model_scores


def worst_case(model: Any, X: Any, y: ArrayLike, radius: float, norm: float = np.inf) -> Array | pd.DataFrame:
    """The perturbation Δx with ‖Δx‖_p ≤ δ that maximises each row's loss.

    Δx = ∓δ·sign(b)·(|b| / ‖b‖_q)^(q−1), which moves the score by δ‖b‖_q away from the row's target or label.

    Parameters
    ----------
    model : fitted scikit-learn linear model
        A regressor with one output, or a classifier with two classes.
    X : array or DataFrame of shape (n, p)
    y : array of shape (n,)
    radius : float
        δ.
    norm : float
        The attack's p, from 1 to `np.inf`.

    Returns
    -------
    ndarray of shape (n, p), or a DataFrame labelled like `X`
        The perturbations: the attacked rows are `X` plus these.
    """
    q = dual_exponent(norm)
    if np.ndim(radius):
        raise ValueError(f"worst_case takes one radius; got {radius!r}. The result is proportional to it.")
    if isinstance(model, Belief):
        raise TypeError("Each draw of a belief has its own worst case. Use solve to attack a belief.")
    scores = model_scores(model, X)
    intercept, coef = scores.coefficients[0], scores.coefficients[1:]
    loss = scores.loss(y, np.ones(scores.rows.shape[0]))
    away = np.where(scores.rows @ coef + intercept >= loss.y, 1.0, -1.0) if loss.kinked else -loss.y
    change = np.outer(check_radii(radius) * away, steepest_direction(coef, q))
    if not hasattr(X, "columns"):
        return change
    return (
        pd.DataFrame(change, X.index, X.columns)
        if isinstance(X, pd.DataFrame)
        else type(X)(dict(zip(X.columns, change.T, strict=True)))
    )


def adversarial_risk(
    model: Any,
    X: Any,
    y: ArrayLike,
    radius: ArrayLike,
    norm: float = np.inf,
    *,
    sample_weight: ArrayLike | None = None,
    draws: int = 1000,
    random_state: Any = None,
) -> xr.Dataset:
    """The mean loss when every row suffers its worst perturbation with ‖Δx‖_p ≤ δ.

    With t = δ‖b‖_q, a regression's risk is mean (|error| + t)². It lies between R + t² and (√R + t)², where R
    is the mean squared error. A classifier's is mean log(1 + exp(t − margin)).

    Parameters
    ----------
    model : fitted scikit-learn linear model, or linear Belief
        A belief is judged draw by draw, and its categorical features are not attacked. If `y` holds numbers
        other than its classes, its draws are taken for a regression's coefficients.
    X : array or DataFrame of shape (n, p)
    y : array of shape (n,)
    radius : float or array
        δ, in the units of `X`.
    norm : float
        The attack's p, from 1 to `np.inf`.
    sample_weight : array of shape (n,), optional
    draws, random_state
        How many coefficients to draw from a belief that has no draws of its own, and their seed.

    Returns
    -------
    xarray.Dataset
        Over `radius`, or for a belief over (`chain`, `draw`, `radius`), which `arviz.summary` takes. `risk`;
        for a regression `lower` and `upper`; for a classifier `robust_accuracy`, the share of rows that no
        perturbation misclassifies.
    """
    q, radii = dual_exponent(norm), check_radii(radius)
    is_belief = isinstance(model, Belief)
    scores = belief_scores(model, X, y, draws, random_state) if is_belief else model_scores(model, X)
    weight = check_weights(sample_weight, scores.rows.shape[0])
    loss = scores.loss(y, weight / weight.sum())

    *shape, width = scores.coefficients.shape
    names = ["risk", "lower", "upper"] if loss.kinked else ["risk", "robust_accuracy"]
    # One draw at a time, so that memory does not grow with draws × rows.
    table = np.array(
        [
            _risks(loss, scores.rows @ b[1:] + b[0], radii * lp_norm(b[1:] * scores.movable, q))
            for b in scores.coefficients.reshape(-1, width)
        ]
    )
    coords = {name: np.arange(size) for name, size in zip(("chain", "draw"), shape, strict=False)}
    dims = [*coords, "radius"]
    variables = {name: (dims, table[:, k].reshape(*shape, -1)) for k, name in enumerate(names)}
    return xr.Dataset(variables, {**coords, "radius": radii}, {"norm": float(norm)})


def _risks(loss: AttackedLoss, score: Array, shifts: Array) -> list[Array]:
    """The risk and its companions for each shift t = δ‖b‖_q, under weights that sum to 1."""
    error = loss.error(score)
    if loss.kinked:
        clean = loss.weight @ error**2
        lower = clean + shifts**2
        return [lower + 2 * shifts * (loss.weight @ error), lower, (np.sqrt(clean) + shifts) ** 2]
    # A score of exactly 0 is the first class, as in `predict`.
    accuracy = [loss.weight @ np.where(loss.y > 0, error < -t, error <= -t) for t in shifts]
    return [np.array([loss.value(error + t) for t in shifts]), np.minimum(accuracy, 1)]
