"""The noise that a defender adds by fitting its own scalers, projections, selections and encodings."""

from contextlib import suppress

import numpy as np
from scipy import linalg

from bayes_alpha._util.arrays import dense, evenly_spaced, row_scores
from bayes_alpha.inference.assemble import deciding
from bayes_alpha.inference.asymptotic.halved import Halved, refitted
from bayes_alpha.inference.normal import Normal
from bayes_alpha.inference.scatter import METRIC_ROWS, Scatter
from bayes_alpha.models.surrogate import Surrogate
from bayes_alpha.tables.asking import Refused, apply
from bayes_alpha.tables.schema import Schema

FEWEST_SPLITS, MOST_SPLITS = 2, 30  # to see whether it matters, and to measure it
NEGLIGIBLE = 0.05  # of a fit's variance, which moves an achieved rate by 0.003


def matters(halved: Halved, fit: Normal) -> bool:
    """Whether learnt preprocessing adds to the noise of our `fit`, by a few splits."""
    if not halved.sample.learns_columns or (found := relearning(halved, FEWEST_SPLITS)) is None:
        return False
    noise = fit.mapped(halved.sample.encoding.matrix).factor.T
    noise = found.centred(noise.reshape(len(noise), len(fit.mean), -1)).reshape(noise.shape)
    added = np.sum((found.gaps * found.spread) ** 2) / len(found.gaps) * halved.sample.size / halved.size
    return bool(added >= NEGLIGIBLE * np.sum((noise * found.spread) ** 2))


def relearning(halved: Halved, count: int = MOST_SPLITS) -> Scatter | None:
    """How a fit changes when the preprocessing is learnt on its own rows; None if it refuses halves.

    The changes are on the encoded columns, or on the model's own if the preprocessing is not affine.
    """
    sample, changes = halved.sample, []
    some = sample.take(evenly_spaced(len(sample.counts), METRIC_ROWS))
    for split in halved.splits(count):
        with suppress(Refused):
            own, fixed = (
                np.array([_beside(refitted(sample, half, relearn=relearn), some) for half in split.halves])
                for relearn in (True, False)
            )
            changes.append(own - fixed)
    if len(changes) < FEWEST_SPLITS:
        return None
    is_affine = sample.encoding.is_affine
    schema = sample.encoding.schema if is_affine else Schema.numeric(some.design.shape[1])
    return Scatter.of(
        np.array(changes), split.size / sample.size, schema, some.values if is_affine else some.design
    )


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
