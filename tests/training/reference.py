"""The problems as CVXPY states them, and random instances. Nothing here uses the package."""

import warnings

import cvxpy as cp
import numpy as np

NORMS = [1, 1.5, 2, 3, 20, np.inf]


def dual(p):
    return {1: np.inf, np.inf: 1}.get(p) or p / (p - 1)


def regression(seed, n, m):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, m)) * rng.uniform(0.5, 2, m) + rng.normal(size=m)
    return X, X[:, :3].sum(axis=1) + 2 + rng.normal(size=n)


def classification(seed, n, m):
    X, y = regression(seed, n, m)
    return X, (y > np.quantile(y, 0.6)).astype(int)


def objective(model, X, y, radius, p, weight=None):
    coef = model.coef_.ravel()
    score, shift = X @ coef + model.intercept_, radius * np.linalg.norm(coef, dual(p))
    if hasattr(model, "classes_"):
        losses = np.logaddexp(0, shift - np.where(y == model.classes_[1], score, -score))
    else:
        losses = (np.abs(y - score) + shift) ** 2
    return np.average(losses, weights=weight)


def minimise(goal, constraints=()):
    problem = cp.Problem(cp.Minimize(goal), list(constraints))
    with warnings.catch_warnings(action="ignore"):
        return problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)


def minimum(X, y, radius, p, *, logistic, intercept=True, weight=None):
    coef = cp.Variable(X.shape[1])
    score = X @ coef + (cp.Variable() if intercept else 0)
    shift = radius * cp.norm(coef, dual(p))
    if logistic:
        losses = cp.logistic(shift - cp.multiply(2 * y - 1, score))
    else:
        losses = cp.square(cp.abs(y - score) + shift)
    weight = np.ones(len(y)) if weight is None else weight
    return minimise(weight @ losses / weight.sum())


def least_norm(X, y, q, intercept):
    coef = cp.Variable(X.shape[1])
    return minimise(cp.norm(coef, q), [X @ coef + (cp.Variable() if intercept else 0) == y])
