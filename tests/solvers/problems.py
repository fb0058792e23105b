"""Random beliefs, and their probabilities computed without the library."""

import numpy as np
from scipy.special import ndtr

import bayes_alpha as ba


def with_ones(X):
    return np.concatenate([np.ones((*np.shape(X)[:-1], 1)), X], axis=-1)


def random_moments(rng, p, noise=0.4, rank=None):
    root = noise * rng.normal(size=(1 + p, rank or 1 + p)) / np.sqrt(rank or 1 + p)
    return rng.normal(size=1 + p), root @ root.T


def gaussian_case(rng, p, noise=0.4, rank=None):
    """A belief, and its probability of each class (..., 2) at points (..., p)."""
    mean, cov = random_moments(rng, p, noise, rank)
    return ba.GaussianBelief(mean, cov), gaussian_chances(mean, cov)


def gaussian_chances(mean, cov):
    def chances(points):
        x = with_ones(points)
        level = x @ mean / np.sqrt(np.maximum(np.vecdot(x @ cov, x), 1e-300))
        return np.stack([ndtr(-level), ndtr(level)], axis=-1)

    return chances


def draws_case(rng, p, noise=0.4, count=40, classes=2):
    shape = (1 + p,) if classes == 2 else (classes, 1 + p)
    draws = rng.normal(size=shape) + noise * rng.normal(size=(count, *shape))
    return ba.SampledBelief(draws, classes=range(classes)), draws_chances(draws)


def draws_chances(draws):
    scores = draws if draws.ndim == 3 else np.stack([0 * draws, draws], axis=1)

    def chances(points):
        decisions = np.tensordot(with_ones(points), scores, (-1, -1)).argmax(axis=-1)
        return np.stack([(decisions == c).mean(axis=-1) for c in range(scores.shape[1])], axis=-1)

    return chances


def mixture_case(rng, p, noise=0.3, apart=0.5):
    """Three Gaussians whose means lie `apart`."""
    centre, weights = rng.normal(size=1 + p), rng.dirichlet([3, 3, 3])
    moments = [(centre + apart * rng.normal(size=1 + p), random_moments(rng, p, noise)[1]) for _ in weights]
    belief = ba.mixture({f"part {i}": ba.GaussianBelief(*each) for i, each in enumerate(moments)}, weights)
    parts = [gaussian_chances(*each) for each in moments]
    return belief, lambda points: sum(w * part(points) for w, part in zip(weights, parts, strict=True))


def success(chances, points, label, targeted=False):
    own = chances(points)[..., label]
    return own if targeted else 1 - own


def norms(steps, norm):
    return np.linalg.norm(steps, norm, axis=-1)
