"""A belief from a few refits of a model that is not linear: their margins' mean and spread, point by point."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from bayes_alpha._util.arguments import new_seed
from bayes_alpha._util.arrays import evenly_spaced
from bayes_alpha._util.progress import tracked
from bayes_alpha._util.threads import quiet
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.pooling import Pooling
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.replay import Pair, Replay
from bayes_alpha.beliefs.structured import StructuredBelief
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.inference.assemble import black_boxes
from bayes_alpha.inference.halves import FEWER_SPLITS, blends, pairs, splits
from bayes_alpha.inference.refit.refits import Plan, Template
from bayes_alpha.inference.refit.resampler import Resampler, sample_parameters
from bayes_alpha.models.fitted import FittedModel, decide
from bayes_alpha.models.predictors import Labelled
from bayes_alpha.models.reading import read_model
from bayes_alpha.models.refitting import unfitted_copy
from bayes_alpha.models.structure.reading import Reader
from bayes_alpha.tables.probes import CHECKED_ROWS
from bayes_alpha.tables.rows import take_rows

DRAWS, LOCAL_SHARE = 16, 0.2  # three times the refits shorten a step by about 1%
# Where a score takes few values, as a single tree's does, its variance is all a matter of place.
COARSE_DRAWS, COARSE_SHARE = 100, 1.0
FEW_VALUES = 0.25  # of the rows


def nonlinear_refits(
    source: Resampler,
    template: Template,
    model: Any,
    hyperprior: Any,
    draws: int | None,
    size: int,
    rng: np.random.Generator,
    *,
    n_jobs: int | None,
    progressbar: bool,
) -> Belief:
    """`model` is the estimator fitted on all rows, and each refit has `size` rows."""
    fitted, reader = (
        read_model(model, source.threshold, source.table),
        Reader(template.schema, template.values),
    )
    some = take_rows(source.table, evenly_spaced(source.size, CHECKED_ROWS))
    scores, is_read = fitted.scores(some), reader.structure(fitted) is not None
    by_labels = not is_read and bool((decide(scores) != fitted.decisions(some)).any())
    is_coarse = by_labels or len(np.unique(scores, axis=0)) < FEW_VALUES * len(scores)
    usual_draws, local_share = (COARSE_DRAWS, COARSE_SHARE) if is_coarse else (DRAWS, LOCAL_SHARE)
    draws = draws or usual_draws
    # The replay is built on first need, from what the user gave now.
    kept = replace(
        source, estimator=unfitted_copy(source.estimator), table=source.table.copy(), y=source.y.copy()
    )
    refitter = Refitter(
        kept,
        replace(reader, values=reader.values.copy()),
        template.classes,
        copy.deepcopy(hyperprior),
        is_read,
        by_labels,
        local_share,
        n_jobs,
    )
    plans = refitter.resamples(np.arange(source.size), size, draws, rng)
    if (refits := refitter.run(plans, progressbar=progressbar)) is None:
        refits = (refitter := replace(refitter, reads=False)).run(plans, progressbar=progressbar)
    assert refits is not None
    kind = "refits, by their structure" if refitter.reads else "black boxes"
    halved = partial(
        _pairs, refitter, size / source.size, max(min(draws, usual_draws) // 2, 2), new_seed(rng)
    )
    return replaced(
        refitter.belief(refits, np.arange(source.size), rng),
        record=Diagnostics(f"Bootstrap of {draws} {kind}"),
        replay=Replay(halved, 2 * FEWER_SPLITS, carries_over=True, is_dear=True),
    )


@dataclass(frozen=True, eq=False)
class Refitter:
    """Fits the source's estimator, and keeps each fit's structure if it `reads`, or else the fit itself.

    With `by_labels`, the model's scores do not tell its decisions, and its labels stand for them.
    """

    source: Resampler
    reader: Reader
    classes: np.ndarray
    hyperprior: Any
    reads: bool
    by_labels: bool
    local_share: float
    n_jobs: int | None

    def resamples(self, rows: np.ndarray, size: int, count: int, rng: np.random.Generator) -> list[Plan]:
        chosen = sample_parameters(self.hyperprior, count, rng)
        return [(self.source.draw(size, rng, rows), each, new_seed(rng)) for each in chosen]

    def run(self, plans: Sequence[Plan], *, progressbar: bool = False) -> list | None:
        """None if the structure of some refit cannot be read."""
        jobs = Parallel(self.n_jobs, return_as="generator")(map(delayed(self._refit), plans))
        refits = list(tracked(jobs, len(plans), "Refitting", shown=progressbar))
        return None if any(each is None for each in refits) else refits

    def _refit(self, plan: Plan) -> Any:
        source = self.source
        with quiet():  # the template's fit has given each warning once
            fitted: FittedModel = read_model(source.fit(*plan), source.threshold, source.table, self.classes)
            if self.reads:
                return self.reader.structure(fitted, is_refit=not self.hyperprior)
        return Labelled(fitted, fitted.classes) if self.by_labels else fitted

    def belief(self, refits: Sequence[Any], rows: np.ndarray, rng: np.random.Generator) -> Belief:
        """Of refits to resamples of these rows. A single one is certain."""
        schema, values = self.reader.schema, self.reader.values
        weights = ModelWeights(np.full(len(refits), 1 / len(refits)), is_population=len(refits) == 1)
        if self.reads:
            belief: Any = StructuredBelief(refits, weights, schema, self.classes)
        else:
            belief = black_boxes(refits, weights, schema, values[rows] if len(refits) > 1 else None)
        if len(refits) == 1:
            return belief
        # A fit is too sure of its own rows, and points between two classes are more like the answers.
        one, other = rng.choice(rows, (2, 20 * CHECKED_ROWS))
        at = np.argsort(self.source.codes[one] == self.source.codes[other], kind="stable")[:CHECKED_ROWS]
        probes = schema.encode(blends(schema, values, one[at], other[at], 0.5))
        pooling = Pooling.of(belief.model_scores(probes, np.arange(len(refits))), self.local_share)
        return replaced(belief, model_weights=replace(weights, pooling=pooling))


def _pairs(refitter: Refitter, ratio: float, draws: int, seed: int) -> Iterator[Pair]:
    rng, source = np.random.default_rng(seed), refitter.source
    for split in splits(source.codes, FEWER_SPLITS, rng):
        beliefs, fits = [], []
        for half in split.halves:
            size = max(round(ratio * len(half)), len(refitter.classes))
            own = source.resized(half, size, rng), *refitter.resamples(half, size, 1, rng)[0][1:]
            if (refits := refitter.run([own, *refitter.resamples(half, size, draws, rng)])) is None:
                break
            fits.append(refitter.belief(refits[:1], half, rng))
            beliefs.append(refitter.belief(refits[1:], half, rng))
        else:
            yield from pairs(split, beliefs, fits, refitter.reader.values, source.codes, keeps_cells=True)
