"""How much of the defender a few draws can explain."""

import numpy as np

from bayes_alpha.inference.group_effects import luck
from bayes_alpha.inference.updating.propagation import Margins

JUDGED_ROWS = 200


def nearest(margins: Margins) -> np.ndarray:
    """The positions of those nearest the boundary: a quarter of them, within limits."""
    return np.argsort(np.abs(margins.mean))[: np.clip(len(margins.mean) // 4, JUDGED_ROWS // 10, JUDGED_ROWS)]


def spanned_share(margins: Margins, draws: float) -> float:
    """Of the margins' variance, the share that they truly have in common, if their factor is that of draws.

    Few draws show correlations by chance. Taken for real, these would let a few decisions settle all others.
    """
    factor = margins.factor[nearest(margins)]
    factor = factor / (np.linalg.norm(factor, axis=1, keepdims=True) + 1e-300)
    return 1 - luck(factor @ factor.T, np.eye(len(factor)), draws - 1)
