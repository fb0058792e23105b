"""Checking a sampler's output, which nutpie does not do."""

import warnings

import numpy as np
import xarray as xr

from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.record import Diagnostics

MOST_R_HAT, FEWEST_EFFECTIVE_DRAWS = 1.01, 400  # as ArviZ advises


def convergence(method: str, draws: np.ndarray, sample_stats: xr.Dataset | xr.DataTree | None) -> Diagnostics:
    """R-hat, effective sample sizes and divergences, for draws (chain, draw, quantities)."""
    from arviz_stats.base import array_stats

    draws = draws[..., np.ptp(draws, axis=(0, 1)) > 0]
    if len(draws) == 1:  # R-hat compares chains, so the halves of the one stand in
        draws = draws[0, : draws.shape[1] // 2 * 2].reshape(2, draws.shape[1] // 2, -1)
    axes = {"chain_axis": 0, "draw_axis": 1}
    diverging = None if sample_stats is None else sample_stats.get("diverging")
    measures = {
        "r_hat": float(np.max(array_stats.rhat(draws, **axes), initial=1.0)),
        "ess_bulk": float(np.min(array_stats.ess(draws, method="bulk", **axes), initial=np.inf)),
        "ess_tail": float(np.min(array_stats.ess(draws, method="tail", prob=0.05, **axes), initial=np.inf)),
        "divergences": 0.0 if diverging is None else float(np.count_nonzero(np.asarray(diverging))),
    }
    notes = []
    if not measures["r_hat"] <= MOST_R_HAT:
        notes.append(
            f"R-hat is {measures['r_hat']:.3f}, over {MOST_R_HAT}: the chains disagree. Raise draws or tune."
        )
    if not (fewest := min(measures["ess_bulk"], measures["ess_tail"])) >= FEWEST_EFFECTIVE_DRAWS:
        notes.append(
            f"The effective sample size is {fewest:.0f}, under {FEWEST_EFFECTIVE_DRAWS}. Raise draws."
        )
    if measures["divergences"]:
        notes.append(
            f"{measures['divergences']:.0f} transitions diverged. Raise target_accept, "
            "or use a tighter prior."
        )
    return Diagnostics(method, measures, converged=not notes, notes=tuple(notes))


def recorded(belief: Belief, method: str, scores: np.ndarray, trace: xr.DataTree, ratio: float) -> Belief:
    """With the user's own trace, and its record from draws (chain, draw, quantities) of some rows' scores."""
    method += ", taken as it is" if ratio == np.inf else ", for a defender with other rows"
    record = convergence(method, scores, trace.children.get("sample_stats"))
    if not record.converged:
        warnings.warn(f"This trace has not converged. {' '.join(record.notes)}", RuntimeWarning, stacklevel=3)
    return replaced(belief, record=record, trace=trace)
