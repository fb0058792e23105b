"""A belief from a few refits of a model that is not linear: their margins' mean and spread."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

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
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.halves import FEWER_SPLITS, PROBES, blends, defenders_of, pairs, splits
from bayes_alpha.inference.refit.refits import Plan, Template
from bayes_alpha.inference.refit.resampler import Resampler, sample_parameters
from bayes_alpha.models.fitted import FittedModel, decide
from bayes_alpha.models.predictors import Labelled
from bayes_alpha.models.reading import read_model
from bayes_alpha.models.structure.reading import Reader
from bayes_alpha.models.structure.records import Structure
from bayes_alpha.tables.probes import CHECKED_ROWS
from bayes_alpha.tables.rows import take_rows


class Recipe(NamedTuple):
    """For a kind of model: the refits on all rows and on each half, and the local share of `Pooling`."""

    draws: int
    draws_of_a_half: int
    local_share: float


# Four times as many refits shorten a step by about 2%. A half with far fewer would overstate the shortfall.
USUAL = Recipe(12, 10, 0.2)
# A score that takes few values, as a single tree's does, has no usual variance, and few refits often all
# agree.
COARSE, FEW_VALUES = Recipe(100, 50, 1.0), 20


def nonlinear_refits(
    source: Resampler,
    template: Template,
    model: Any,
    hyperprior: Any,
    draws: int | None,
    data: DefenderData,
    rng: np.random.Generator,
    *,
    n_jobs: int | None,
    progressbar: bool,
) -> Belief:
    """`model` is the estimator fitted on all rows."""
    # The replay is built on first need, from what the user gave now.
    source, reader = source.copy(), Reader(template.schema, template.values.copy())
    fitted = read_model(model, source.threshold, source.table)
    structure, some = (
        reader.structure(fitted),
        take_rows(source.table, evenly_spaced(source.size, CHECKED_ROWS)),
    )
    scores = fitted.scores(some)
    by_labels = structure is None and bool((decide(scores) != fitted.decisions(some)).any())
    recipe = COARSE if by_labels or _is_coarse(structure, scores) else USUAL
    refitter = Refitter(
        source,
        data,
        reader,
        template.classes,
        copy.deepcopy(hyperprior),
        structure is not None,
        by_labels,
        recipe,
        n_jobs,
    )
    draws, everything = draws or recipe.draws, np.arange(source.size)
    plans = refitter.resamples(everything, draws, rng)
    while (refits := refitter.run(plans, progressbar=progressbar)) is None:
        refitter = replace(refitter, reads=False)
    halved = partial(_pairs, refitter, min(draws, recipe.draws_of_a_half), new_seed(rng))
    kind = "refits, by their structure" if refitter.reads else "black boxes"
    return replaced(
        refitter.belief(refits, everything, rng),
        record=Diagnostics(f"Bootstrap of {draws} {kind}"),
        replay=Replay(halved, 2 * FEWER_SPLITS, is_dear=True),
    )


def _is_coarse(structure: Structure | None, scores: np.ndarray) -> bool:
    is_one_tree = structure is not None and structure.is_stepwise and len(structure.forest.roots) == 1
    return is_one_tree or len(np.unique(scores, axis=0)) <= min(FEW_VALUES, len(scores) // 2)


@dataclass(frozen=True, eq=False)
class Refitter:
    """Fits the source's estimator, and keeps each fit's structure if it `reads`, or else the fit itself.

    With `by_labels`, the model's scores do not tell its decisions, and its labels stand for them.
    """

    source: Resampler
    data: DefenderData
    reader: Reader
    classes: np.ndarray
    hyperprior: Any
    reads: bool
    by_labels: bool
    recipe: Recipe
    n_jobs: int | None

    def resamples(self, rows: np.ndarray, count: int, rng: np.random.Generator) -> list[Plan]:
        chosen = sample_parameters(self.hyperprior, count, rng)
        sets = self.source.resamples(self.data, rows, count, rng)
        return [(next(sets), each, new_seed(rng)) for each in chosen]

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

    def as_fitted(self, refits: Sequence[Any], rows: np.ndarray) -> Any:
        """The defender is one of these, which were fitted to some of the `rows`."""
        weights = ModelWeights(np.full(len(refits), 1 / len(refits)), is_population=True)
        if self.reads:
            return StructuredBelief(refits, weights, self.reader.schema, self.classes)
        return black_boxes(refits, weights, self.reader.schema, self.reader.values[rows])

    def belief(self, refits: Sequence[Any], rows: np.ndarray, rng: np.random.Generator) -> Any:
        """Of refits to resamples of these rows."""
        schema, values, belief = self.reader.schema, self.reader.values, self.as_fitted(refits, rows)
        # A fit is too sure of its own rows, and points between two classes are more like the answers.
        one, other = rng.choice(rows, (2, 20 * CHECKED_ROWS))
        at = np.argsort(self.source.codes[one] == self.source.codes[other], kind="stable")[:CHECKED_ROWS]
        probes = schema.encode(blends(schema, values, one[at], other[at], 0.5))
        scores, data = belief.model_scores(probes, np.arange(len(refits))), self.data.take(rows)
        # The refits show the defender's noise. Our own error adds at most as much, through its new rows.
        fits = (1 + data.unseen * min(data.ratio, 1)) * data.widening
        pooling = Pooling.of(scores, self.recipe.local_share, fits)
        return replaced(belief, model_weights=replace(ModelWeights.of_sample(len(refits)), pooling=pooling))


def _pairs(refitter: Refitter, draws: int, seed: int) -> Iterator[Pair]:
    """A split is left out if some refit of it cannot be read."""
    rng, source, values = np.random.default_rng(seed), refitter.source, refitter.reader.values
    for split in splits(source.codes, FEWER_SPLITS, rng, refitter.data.groups):
        beliefs, fits = [], []
        for half, sets in zip(
            split.halves, defenders_of(refitter.data, split, source.codes, rng), strict=True
        ):
            chosen = sample_parameters(refitter.hyperprior, len(sets), rng)
            theirs = [(rows, each, new_seed(rng)) for rows, each in zip(sets, chosen, strict=True)]
            if (refits := refitter.run(theirs + refitter.resamples(half, draws, rng))) is None:
                break
            fits.append(refitter.as_fitted(refits[: len(sets)], half))
            beliefs.append(refitter.belief(refits[len(sets) :], half, rng))
        else:
            most = PROBES if refitter.reads else PROBES // 2  # a black box's walk is a hundred times dearer
            is_stepwise = refitter.reads and fits[0].structures()[0].is_stepwise
            for pair in pairs(split, beliefs, fits, values, source.codes, keeps_cells=is_stepwise):
                yield pair._replace(probes=pair.probes[:most], labels=pair.labels[:most])
