"""From the level that the user asks for to the one at which the belief is asked."""

import warnings
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_alpha._util.arguments import is_number
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.protocols import Mixed
from bayes_alpha.beliefs.structure import weighted_parts
from bayes_alpha.solvers.judging import highest_level
from bayes_alpha.solvers.replay import Settings, replayed_score


def read_levels(alpha: Any) -> np.ndarray:
    try:
        levels = np.array(alpha, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        levels = np.array([np.nan])
    if levels.ndim != 1 or not len(levels) or not all(0 < level < 1 for level in levels.tolist()):
        raise ValueError(
            f"alpha must be a probability strictly between 0 and 1, or a list of them; got {alpha!r}."
        )
    if len(set(levels.tolist())) < len(levels):
        raise ValueError(f"alpha repeats a level: {alpha!r}. Give each once.")
    return levels


def require_confidence(confidence: Any) -> None:
    if confidence is not None and not (is_number(confidence) and 0.5 <= confidence < 1):
        raise ValueError(
            f"confidence must be a probability from 0.5 up to 1, such as 0.9; got {confidence!r}."
        )


def nominal_levels(
    belief: Belief, alpha: np.ndarray, settings: Settings | None, confidence: float | None
) -> np.ndarray:
    """At least `alpha`, and 1 where the data cannot support that. Without `settings` there is no replay."""
    nominal = np.array([_nominal(belief, level, settings, confidence) for level in alpha.tolist()])
    if (beyond := (nominal > np.maximum(highest := highest_level(belief), alpha)) & (nominal < 1)).any():
        warnings.warn(
            f"To achieve alpha={alpha[beyond].max():.12g}, this belief must be asked for "
            f"{nominal[beyond].max():.5f}, and its draws vouch only for {highest:.5f}. "
            "Make it with more draws.",
            RuntimeWarning,
            stacklevel=3,
        )
        nominal[beyond] = np.maximum(highest, alpha[beyond])
    return nominal


def _nominal(belief: Belief, alpha: float, settings: Settings | None, confidence: float | None) -> float:
    if belief.replay is None and isinstance(belief, Mixed):  # each part makes up for its own shortfall
        more = sum(
            w * (_nominal(part, alpha, settings, confidence) - alpha) for w, part in weighted_parts(belief)
        )
        return min(alpha + more, 1.0)
    if confidence is None and (settings is None or belief.replay is None):
        return alpha
    asked = score = float(ndtri(alpha))
    if settings is not None and belief.replay is not None:
        score = replayed_score(belief.replay, settings, alpha)
    if confidence is not None and asked < np.inf:
        score += _confident(asked, float(ndtri(confidence))) - asked
    return max(float(ndtr(score)), alpha) if score > asked else alpha


def _confident(z: float, z_confidence: float) -> float:
    """The margin, in standard deviations, that covers the defender's noise and our own error separately.

    With a the share of a score's variance that is our error, it is z·√(1 − a) + z_γ·√a. That share differs
    from row to row, and this is the most that it can come to.
    """
    return float(np.hypot(max(z, 0), z_confidence))
