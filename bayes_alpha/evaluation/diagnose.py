"""Presenting a belief's record."""

from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.base import require_belief
from bayes_alpha.beliefs.record import Diagnostics


def diagnose(belief: Belief) -> Diagnostics:
    """Whether sampling converged and the Gaussian approximation is sound, from the belief's record.

    Returns
    -------
    Diagnostics
        Print it, or read `converged`, `gaussian_sound`, `measures` and `notes`.
    """
    require_belief(belief, "diagnose")
    return belief.record
