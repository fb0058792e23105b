"""Expectation propagation for margins that were seen to be positive.

Margin i is meanᵢ + fᵢᵀz + eᵢ, with z ~ N(0, I) and eᵢ ~ N(0, ownᵢ + σ²). It is seen with the wrong sign with
probability ε. If the belief is right, σ is zero.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import ndtr, ndtri

from bayes_alpha._util.memory import require_memory
from bayes_alpha.inference.updating.errors import estimated_rate, log_chance

FOREGONE = 7  # standard deviations; a margin that is expected beyond them says nothing new
MISFITS = np.r_[2.0 ** np.arange(3, -4, -1), 0]  # the values of σ, in units of a usual margin's spread
NEAR = 3  # standard deviations, as they were beforehand
SURPRISE = 0.01  # the chance below which a decision is one
DOUBT = 5.0  # the log of the prior odds against a belief's being wrong
DAMPING, SWEEPS = 0.6, 100
ROUGH, FINE = 0.3, 0.02  # the change in a sweep, in standard deviations, that ends one σ and the last


class Margins(NamedTuple):
    """`factor` is (m, r), and the rest (m,). A decision's least margin has its `label`, and any other −1."""

    mean: np.ndarray
    factor: np.ndarray
    own: np.ndarray
    label: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        return np.vecdot(self.factor, self.factor) + self.own


class Posterior(NamedTuple):
    """z ~ N(`shift`, I), but for the `variances` (q,) along the orthonormal `directions` (r, q).

    `misfit` is σ². So many decisions are expected to be `wrong`, and so many were `surprises` beforehand.
    `log_evidence` is that of the belief as it was, with σ = 0. `near` holds the labels of the
    decisions that lie near the new boundary.
    """

    shift: np.ndarray
    directions: np.ndarray
    variances: np.ndarray
    misfit: float
    wrong: float
    surprises: int
    near: np.ndarray
    repetition: float
    log_evidence: float

    def narrowed(self, factor: np.ndarray, share: float = 1.0) -> np.ndarray:
        """A factor (..., r) afterwards, if this `share` of its variance was that of z."""
        lost = 1 - np.sqrt(share * self.variances + 1 - share)
        return factor - (factor @ self.directions * lost) @ self.directions.T


class _Sites(NamedTuple):
    """Each margin's likelihood is stood for by exp(pull·u − ½·precision·u²), with u = fᵀz."""

    precision: np.ndarray
    pull: np.ndarray
    wrong: np.ndarray  # the chance of each
    lead: np.ndarray  # of each margin without its own site, in standard deviations
    log_evidence: float = -np.inf


def propagate(blocks: Iterable[Margins], error_rate: float | None, repetition: float = 1.0) -> Posterior:
    """The posterior at the σ with the most evidence, of which each piece is seen `repetition` times."""
    margins, total, unit = _informative(blocks)
    basis = None
    if margins.factor.shape[1] > len(margins.mean):
        basis, upper = linalg.qr(margins.factor.T, mode="economic", check_finite=False)
        margins = margins._replace(factor=upper.T)
    every = Margins(*(each[margins.label >= 0] for each in margins))
    spread = np.sqrt(every.variance)
    # From a wide σ down, since hard limits that contradict each other have many local optima.
    sites, runs = _Sites(*np.zeros((4, len(margins.mean)))), []
    for misfit in (unit * MISFITS) ** 2:
        kept = sites.lead < FOREGONE
        margins, sites = (
            Margins(*(each[kept] for each in margins)),
            _Sites._make([*(a[kept] for a in sites[:4]), 0]),
        )
        sites = _converged(margins, misfit, sites, total, error_rate, ROUGH)
        runs.append((sites.log_evidence - DOUBT * repetition * (misfit > 0), misfit, margins, sites))
    evidence, (_, misfit, margins, sites) = sites.log_evidence, max(runs, key=lambda run: run[0])
    sites = _converged(margins, misfit, sites, total, error_rate, FINE)
    precisions, directions = np.linalg.eigh(_precision(margins.factor, sites))
    shift = directions @ (sites.pull @ margins.factor @ directions / precisions)
    near = every.label[np.abs(every.mean + every.factor @ shift) < NEAR * spread]
    if basis is not None:
        shift, directions = basis @ shift, basis @ directions
    wrong, evidence = float(sites.wrong @ (margins.label >= 0)), evidence if misfit else sites.log_evidence
    surprises = int(np.sum(every.mean < ndtri(SURPRISE) * spread))
    return Posterior(
        shift, directions, 1 / precisions, float(misfit), wrong, surprises, near, repetition, float(evidence)
    )


def _informative(blocks: Iterable[Margins]) -> tuple[Margins, int, float]:
    """Those that are not foregone, the number of all, and the usual spread."""
    kept, sizes, spreads = [], [], []
    for block in blocks:
        sizes.append(np.abs(block.mean))
        spreads.append(np.sqrt(block.variance))
        least = np.median(sizes[-1]) / 20  # a belief without variance can be wrong too
        kept.append(
            Margins(*(each[block.mean <= FOREGONE * np.maximum(spreads[-1], least)] for each in block))
        )
        held = (3 + len(MISFITS)) * sum(each.factor.nbytes for each in kept)
        require_memory(held, "Updating with these decisions", "Update with some of them at a time.")
    margins = Margins(*map(np.concatenate, zip(*kept, strict=True)))
    size, spread = np.concatenate(sizes), np.concatenate(spreads)
    unit = max(np.median(spread[size <= np.median(size)]), np.median(size) / 20) + 1e-100
    return margins._replace(own=margins.own + (1e-6 * unit) ** 2), len(size), float(unit)


def _precision(factor: np.ndarray, sites: _Sites) -> np.ndarray:
    scaled = factor * np.sqrt(sites.precision)[:, None]
    return np.eye(factor.shape[1]) + scaled.T @ scaled


def _converged(
    margins: Margins, misfit: float, sites: _Sites, total: int, error_rate: float | None, enough: float
) -> _Sites:
    """Damped sweeps, in which all sites move at once."""
    margins = margins._replace(own=margins.own + misfit)
    before, last_change, damping = None, np.inf, DAMPING
    for _ in range(SWEEPS):
        lower = np.linalg.cholesky(_precision(margins.factor, sites))
        white = margins.factor @ np.linalg.inv(lower).T
        pulled = sites.pull @ white
        mean, variance = white @ pulled, np.vecdot(white, white) + 1e-300
        matched = _matched(margins, sites, mean, variance, total, error_rate)
        evidence = matched.log_evidence + pulled @ pulled / 2 - np.log(np.diag(lower)).sum()
        if before is not None:
            moved = np.abs(mean - before[0]) / np.sqrt(variance) + np.abs(np.log(variance / before[1]))
            change = np.sqrt(np.sum(moved**2) / max(len(moved), 1)) / damping
            if change < enough:
                break
            damping, last_change = max(damping * (0.7 if change > last_change else 1), 0.1), change
        before = mean, variance
        precision, pull = (
            old + damping * (new - old) for old, new in zip(sites[:2], matched[:2], strict=True)
        )
        sites = matched._replace(precision=precision, pull=pull)
    return _Sites(*sites[:2], matched.wrong, matched.lead, evidence)


def _matched(
    margins: Margins,
    sites: _Sites,
    mean: np.ndarray,
    variance: np.ndarray,
    total: int,
    error_rate: float | None,
) -> _Sites:
    """The sites that give each u the moments that it has under its true likelihood, ε + (1 − 2ε)·Φ(t).

    A precision is kept from being negative, and such a site matches only the mean.
    """
    left = np.maximum(1 - sites.precision * variance, 1e-9)
    mean, variance = (mean - variance * sites.pull) / left, variance / left  # without the site itself
    spread, rate = np.sqrt(variance + margins.own), estimated_rate(sites.wrong.sum(), total, error_rate)
    t = (margins.mean + mean) / spread
    right = ndtr(t)
    chance = rate + (1 - 2 * rate) * right
    slope = (1 - 2 * rate) * np.exp(-(t**2) / 2) / np.sqrt(2 * np.pi) / chance / spread
    curvature = np.maximum(slope * (slope + t / spread), 0)
    kept = np.maximum(1 - curvature * variance, 1e-9)

    wrong = rate * (1 - right) / chance
    normaliser = (sites.pull**2 * variance + 2 * mean * sites.pull - sites.precision * mean**2) * left
    evidence = np.sum(np.log(chance) - (np.log(left) + normaliser) / 2) + (total - len(t)) * np.log1p(-rate)
    evidence += log_chance(wrong.sum(), total, error_rate) - log_chance(wrong.sum(), total, rate)
    return _Sites(curvature / kept, (slope + curvature * mean) / kept, wrong, t, float(evidence))
