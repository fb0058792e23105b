"""Small simulated tables for the inference and evaluation tests."""

import numpy as np
from scipy.special import expit


def logistic(n, p, seed=0, strength=2.0, correlation=0.3):
    """Correlated features, and labels from a logistic truth whose score has this standard deviation."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + np.sqrt(correlation / (1 - correlation)) * rng.normal(size=(n, 1))
    score = X @ rng.normal(size=p)
    return X, rng.binomial(1, expit(strength * score / score.std() + 0.3))


def factored(n, p, seed=0):
    """Features that share five factors, as images and gene expressions do."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5)) @ rng.normal(size=(5, p)) / 2 + rng.normal(size=(n, p))
    score = X @ rng.normal(size=p)
    return X, rng.binomial(1, expit(3 * score / score.std()))


def classes(n, p, count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, (X @ rng.normal(size=(p, count)) + rng.gumbel(size=(n, count))).argmax(axis=1)


def regression(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 50 + 10 * (X @ rng.normal(size=p) + 2 * rng.normal(size=n))
