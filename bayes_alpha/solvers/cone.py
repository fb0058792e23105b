"""The optimal step for a Gaussian belief, which `gaussian/` finds on arrays."""

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.frozen import memo
from bayes_alpha.beliefs.protocols import Moments
from bayes_alpha.beliefs.structure import gaussian_of
from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.gaussian import Optimiser
from bayes_alpha.solvers.ray.projection import projection
from bayes_alpha.solvers.request import Request, RowBlock

ROUND_TRIP = 1e-14  # Φ(Φ⁻¹(α)) may be below α by rounding


def optimiser_for(belief: Belief, moments: Moments, feasible: FeasibleSet) -> Optimiser:
    """A belief keeps its last, with and without switches, so that a loop over rows factorises once."""
    kept, slot = memo(belief), (Optimiser, bool(feasible.switches))
    key, optimiser = kept.get(slot, (None, None))
    if optimiser is None or key != feasible.key:
        _, optimiser = kept[slot] = feasible.key, Optimiser(*moments, feasible)
    return optimiser


def propose(request: Request, block: RowBlock) -> Candidates:
    belief, feasible = request.belief, request.feasible
    moments = gaussian_of(belief)
    assert moments is not None
    z = np.tile(ndtri(request.alpha) + ROUND_TRIP, (len(block.X), 1))
    found = optimiser_for(belief, moments, feasible).shortest(block.X, block.goal.sign, z, block.missing)
    intensity = projection(belief, block, feasible).multiples(found.distance, feasible)
    return found._replace(attained=ndtr(found.attained), intensity=intensity, mcse=np.zeros(z.shape))
