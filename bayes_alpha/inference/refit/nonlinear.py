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
from bayes_alpha.inference.halves import FEWER_SPLITS, PROBES, blends, pairs, splits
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
    size: int,
    rng: np.random.Generator,
    *,
    n_jobs: int | None,
    progressbar: bool,
) -> Belief:
    """`model` is the estimator fitted on all rows, and each refit has `size` rows."""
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
        reader,
        template.classes,
        copy.deepcopy(hyperprior),
        structure is not None,
        by_labels,
        recipe,
        n_jobs,
    )
    draws, everything = draws or recipe.draws, np.arange(source.size)
    plans = refitter.resamples(everything, size, draws, rng)
    while (refits := refitter.run(plans, progressbar=progressbar)) is None:
        refitter = replace(refitter, reads=False)
    halved = partial(_pairs, refitter, size / source.size, min(draws, recipe.draws_of_a_half), new_seed(rng))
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
    reader: Reader
    classes: np.ndarray
    hyperprior: Any
    reads: bool
    by_labels: bool
    recipe: Recipe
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

    def belief(self, refits: Sequence[Any], rows: np.ndarray, rng: np.random.Generator) -> Any:
        """Of refits to resamples of these rows. A single one is certain."""
        schema, values = self.reader.schema, self.reader.values
        weights = ModelWeights(np.full(len(refits), 1 / len(refits)), is_population=len(refits) == 1)
        if self.reads:
            belief: Any = StructuredBelief(refits, weights, schema, self.classes)
        else:
            belief = black_boxes(refits, weights, schema, values[rows])
        if len(refits) == 1:
            return belief
        # A fit is too sure of its own rows, and points between two classes are more like the answers.
        one, other = rng.choice(rows, (2, 20 * CHECKED_ROWS))
        at = np.argsort(self.source.codes[one] == self.source.codes[other], kind="stable")[:CHECKED_ROWS]
        probes = schema.encode(blends(schema, values, one[at], other[at], 0.5))
        pooling = Pooling.of(belief.model_scores(probes, np.arange(len(refits))), self.recipe.local_share)
        return replaced(belief, model_weights=replace(weights, pooling=pooling))


def _pairs(refitter: Refitter, ratio: float, draws: int, seed: int) -> Iterator[Pair]:
    """A split is left out if some refit of it cannot be read."""
    rng, source, values = np.random.default_rng(seed), refitter.source, refitter.reader.values
    for split in splits(source.codes, FEWER_SPLITS, rng):
        beliefs, fits = [], []
        for half in split.halves:
            size = max(round(ratio * len(half)), len(refitter.classes))
            (_, parameters, own), *plans = refitter.resamples(half, size, 1 + draws, rng)
            if (refits := refitter.run([(source.resized(half, size, rng), parameters, own), *plans])) is None:
                break
            fits.append(refitter.belief(refits[:1], half, rng))
            beliefs.append(refitter.belief(refits[1:], half, rng))
        else:
            most = PROBES if refitter.reads else PROBES // 2  # a black box's walk is a hundred times dearer
            is_stepwise = refitter.reads and fits[0].structures()[0].is_stepwise
            for pair in pairs(split, beliefs, fits, values, source.codes, keeps_cells=is_stepwise):
                yield pair._replace(probes=pair.probes[:most], labels=pair.labels[:most])
