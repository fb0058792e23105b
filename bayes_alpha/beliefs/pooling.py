"""A probability from a few refits' margins, which unlike their share of votes has no ceiling.

A dozen refits tell the variance at one point only roughly, and a search makes for the points where it looks
small. So most of it is taken from what is usual near the boundary.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from bayes_alpha.beliefs.margins import contrast
from bayes_alpha.tables.labels import Goal

NEAR = 0.25  # the share of the probes that count as near the boundary
CERTAIN = 40  # standard deviations


class Pooling(NamedTuple):
    """The defender's margin is N(m, `local`·s² + `usual`), with m and s² those of the refits' margins.

    Each margin is first divided by its model's entry of `sizes`, since a scale decides nothing. Observed
    decisions give each a `tilt`, which is added to its weight in m.
    """

    sizes: np.ndarray
    local: float
    usual: float
    tilt: np.ndarray | None = None

    @classmethod
    def of(cls, scores: np.ndarray, local_share: float, fits: float) -> "Pooling":
        """From the refits' scores (n, models, C) at points between the classes.

        The noise of so many `fits` lies between their mean and the defender.
        """
        scores = scores[np.isfinite(scores).all(axis=(1, 2))]
        if not len(scores):
            return cls(np.ones(scores.shape[1]), fits, 0.0)
        label = scores.mean(axis=1).argmax(axis=1)
        margins = np.vecdot(contrast(scores, Goal(label, True)), scores)
        sizes = np.abs(margins).mean(axis=0)
        margins /= (sizes := np.where(sizes > 0, sizes, 1.0))
        near = np.argsort(np.abs(margins.mean(axis=1)))[: 1 + int(NEAR * len(margins))]
        usual = float(np.median(margins[near].var(axis=1, ddof=min(1, len(sizes) - 1))))
        return cls(sizes, fits * local_share, fits * (1 - local_share) * usual)

    def moments(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """m, s² and the defender's variance, from margins (n, models) that are divided already."""
        own = margins.var(axis=1, ddof=min(1, len(self.sizes) - 1))
        mean = margins.mean(axis=1) + (0 if self.tilt is None else margins @ self.tilt)
        return mean, own, self.local * own + self.usual + 1e-300

    def probability(self, scores: np.ndarray, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        """And its Monte Carlo error, from scores (n, models, C); zero where a model refuses a row."""
        margins, count = np.vecdot(contrast(scores, goal), scores) / self.sizes, len(self.sizes)
        mean, own, variance = self.moments(margins)
        z = np.clip(np.nan_to_num(mean / np.sqrt(variance), nan=-CERTAIN), -CERTAIN, CERTAIN)
        error = np.sqrt(np.nan_to_num(own / variance + (z * self.local * own / variance) ** 2 / 2) / count)
        return ndtr(z), np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * error

    def take(self, models: Any) -> "Pooling":
        return self._replace(sizes=self.sizes[models])
