"""Models that are not linear, given decisions: the mean margin becomes another combination of theirs."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_alpha._util.arrays import Matrix, blocks
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.margins import contrast
from bayes_alpha.beliefs.pooling import Pooling
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.inference.updating.errors import require_decided
from bayes_alpha.inference.updating.propagation import Margins, Posterior, propagate
from bayes_alpha.inference.updating.span import nearest, spanned_share
from bayes_alpha.tables.labels import Goal

MOST_POOLED = 128  # of models that voted; a sweep's time grows with the square


def pooled_given(
    belief: Any, rows: Matrix, labels: np.ndarray, error_rate: float | None
) -> tuple[Any, Posterior]:
    """Models that voted are pooled from now on."""
    if len(belief.model_weights) > MOST_POOLED and belief.model_weights.pooling is None:
        quantiles = (np.arange(MOST_POOLED) + 0.5) / MOST_POOLED
        belief = belief.take(np.searchsorted(belief.model_weights.shares.cumsum(), quantiles))
    count = len(belief.model_weights)
    scores = np.concatenate(
        [
            belief.model_scores(rows[some], np.arange(count))
            for some in blocks(len(labels), rows.shape[1] + count)
        ]
    )
    require_decided(np.isfinite(scores).all(axis=(1, 2)))
    pooling = belief.model_weights.pooling or Pooling.of(scores, 1.0, 1.0)
    margins = np.vecdot(contrast(scores, Goal(labels, targeted=True)), scores) / pooling.sizes
    mean, _, variance = pooling.moments(margins)

    # The deviations get the size that makes them a `share` of the variance near the boundary.
    deviations = margins - margins.mean(axis=1, keepdims=True)
    near = nearest(seen := Margins(mean, deviations, variance, labels))
    share = spanned_share(seen, count)
    size = np.sqrt(share * variance[near].sum() / (np.sum(deviations[near] ** 2) + 1e-300))
    # What they do not span is taken as each row's own, though neighbours share it.
    repetition = 1 + np.sum(mean**2 < variance) * share * (1 - share) / count
    found = propagate(
        [seen._replace(factor=size * deviations, own=(1 - share) * variance)], error_rate, float(repetition)
    )

    left = np.sum(found.narrowed(deviations[near], share) ** 2) / (np.sum(deviations[near] ** 2) + 1e-300)
    tilt = size * (found.shift - found.shift.mean()) + (0 if pooling.tilt is None else pooling.tilt)
    pooling = Pooling(
        pooling.sizes, float(left * pooling.local), float(left * pooling.usual + found.misfit), tilt
    )
    weights = replace(
        ModelWeights.of_sample(count), are_fitted=belief.model_weights.are_fitted, pooling=pooling
    )
    return replaced(belief, model_weights=weights), found
