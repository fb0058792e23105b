"""The noise that a defender adds by fitting its own scalers, projections, selections and encodings."""

import numpy as np
from scipy import linalg

from bayes_alpha._util.arrays import dense, evenly_spaced, row_scores
from bayes_alpha.inference.assemble import deciding
from bayes_alpha.inference.asymptotic.halved import Halved
from bayes_alpha.inference.normal import Normal
from bayes_alpha.inference.scatter import METRIC_ROWS, Scatter
from bayes_alpha.models.surrogate import Surrogate
from bayes_alpha.tables.asking import Refused, apply
from bayes_alpha.tables.schema import Schema

FEWEST_SPLITS, MOST_SPLITS = 2, 30
NEGLIGIBLE = 0.05  # of a fit's variance, which moves an achieved rate by 0.003


def relearning(halved: Halved, fit: Normal) -> Scatter | None:
    """How a fit changes when the preprocessing is learnt on its own rows; None if by nothing that matters.

    The changes are on the encoded columns, or on the model's own if the preprocessing is not affine.
    """
    sample, encoding = halved.sample, halved.sample.encoding
    if not sample.learns_columns:
        return None
    some = sample.take(evenly_spaced(len(sample.counts), METRIC_ROWS))
    columns = (
        (encoding.schema, some.values)
        if encoding.is_affine
        else (Schema.numeric(some.design.shape[1]), some.design)
    )
    changes, noise = [], fit.mapped(encoding.matrix).factor.T
    for split in halved.splits(MOST_SPLITS):
        try:
            fits = [
                halved.fitted(half, relearn=relearn) for relearn in (True, False) for half in split.halves
            ]
            own, fixed = np.split(np.array([_beside(each, some) for each in fits]), 2)
        except Refused:
            continue
        changes.append(own - fixed)
        found = Scatter.of(np.array(changes), split.size / halved.size, *columns)
        added = np.sum((found.gaps * found.spread) ** 2) / len(changes)
        if len(changes) == FEWEST_SPLITS and added < NEGLIGIBLE * np.sum(
            (found.centred(noise.reshape(len(noise), len(fit.mean), -1)).reshape(noise.shape) * found.spread)
            ** 2
        ):
            return None
    return found if len(changes) >= FEWEST_SPLITS else None


def _beside(half: Surrogate, some: Surrogate) -> np.ndarray:
    """A half's coefficients on columns that all halves share: exactly, or by least squares on some rows."""
    coefficients, encoding = deciding(half, half.coefficients), half.encoding
    if encoding.matrix is not None:
        return coefficients @ encoding.matrix.T
    if encoding is some.encoding or encoding.transform is None:
        return coefficients
    scores = row_scores(apply(encoding.transform, encoding.schema.table(some.values)), coefficients)
    design = np.c_[np.ones(len(scores)), dense(some.design)]
    return linalg.lstsq(design, scores, cond=1e-6, lapack_driver="gelsy")[0].T
