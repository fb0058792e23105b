"""Refitting on rows drawn with replacement: as one batch where that is exact, and else one by one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from bayes_alpha._util.arguments import new_seed
from bayes_alpha._util.arrays import Matrix
from bayes_alpha._util.progress import tracked
from bayes_alpha._util.threads import quiet
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.inference.assemble import black_boxes, deciding, linear_models, sampled
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.newton import newton, own_objective
from bayes_alpha.inference.refit.batched import Refitter, batches, resampled_batch
from bayes_alpha.inference.refit.resampler import Resampler, sample_parameters
from bayes_alpha.models.fitted import FittedModel
from bayes_alpha.models.linear import linear_coefficients
from bayes_alpha.models.reading import read_model, read_surrogate
from bayes_alpha.models.scikit import balances_classes, is_one_fit
from bayes_alpha.models.surrogate import NO_PENALTY, reaches_minimum
from bayes_alpha.tables.schema import Schema
from bayes_alpha.tables.tolerances import with_domain

SETTLING_ROWS = 10  # a parameter; without a penalty fewer leave the minimum open, to each solver's own taste

type Plan = tuple[np.ndarray, dict, int]
"""The rows, the hyperparameters and the seed of one refit."""


def batchable(source: Resampler, template: Any, size: int) -> FitProblem | None:
    """The template's objective, if minimising it on `size` other rows is all that a refit does."""
    if not is_one_fit(template) or (source.weights is not None and balances_classes(template)):
        return None
    surrogate = read_surrogate(
        template, source.table, source.y, threshold=source.threshold, sample_weight=source.weights
    )
    problem = FitProblem(surrogate)
    exact = surrogate.encoding.standardised is not None and not surrogate.penalty.lasso
    settled = surrogate.penalty.ridge >= NO_PENALTY or size >= SETTLING_ROWS * problem.width
    return problem if exact and settled and problem.is_dense else None


def batch_refits(
    source: Resampler, problem: FitProblem, sets: Iterator[np.ndarray], count: int, size: int
) -> np.ndarray:
    """Working coefficients (count, D) of fits to the next `sets`, of about `size` of the source's rows."""
    ratio, surrogate = size / source.size, problem.surrogate
    typical = own_objective(problem, ratio)
    centre = newton(typical, problem.estimate)[0]
    refitter, fitted = Refitter(typical, centre), np.empty((count, problem.size))
    for block in batches(problem, count):
        copies = np.array(
            [np.bincount(next(sets), minlength=source.size) for _ in fitted[block]], dtype=float
        )
        weights = surrogate.weights
        if balances_classes(source.estimator):
            totals = copies @ np.eye(len(surrogate.classes))[source.codes]
            weights = (totals.mean(axis=1, keepdims=True) / totals)[:, source.codes]
        fitted[block] = refitter.fit(
            resampled_batch(problem, copies, surrogate.response, weights, ratio), centre
        )
    return fitted


class Template(NamedTuple):
    """The estimator fitted on all rows: its schema, the rows as values, and any coefficients."""

    classes: np.ndarray
    schema: Schema
    values: Matrix
    coefficients: np.ndarray | None

    @classmethod
    def of(cls, source: Resampler, model: Any) -> "Template":
        fitted = read_model(model, source.threshold, source.table)
        schema, values = fitted.describe(source.table, is_whole=True)
        if (coefficients := linear_coefficients(fitted, schema, values)) is None:
            schema = with_domain(schema, fitted.strict_scores, values)
        return cls(fitted.classes, schema, values, coefficients)


@dataclass(frozen=True, eq=False)
class Refits:
    """Fitted models, with their `coefficients` (models, C, 1+k) if all proved linear."""

    fitted: Sequence[FittedModel]
    coefficients: np.ndarray | None
    schema: Schema

    def belief(self, part: slice = slice(None)) -> Belief:
        fitted = self.fitted[part]
        weights = ModelWeights.of_sample(len(fitted))
        if self.coefficients is None:
            return black_boxes(fitted, weights, self.schema, None)
        return linear_models(self.coefficients[part], weights, self.schema, fitted[0].classes)


def separate_refits(
    source: Resampler,
    template: Template,
    plans: Iterable[Plan],
    count: int,
    *,
    linear: bool,
    linear_only: bool = False,
    n_jobs: int | None,
    progressbar: bool,
) -> Refits:
    """Run `count` plans through joblib. With `linear`, each refit's coefficients are sought.

    With `linear_only`, no more are started once one has none.
    """
    done: list[tuple[FittedModel, np.ndarray | None]] = []
    wanted = takewhile(lambda _: not (linear_only and any(found is None for _, found in done)), plans)
    jobs = (delayed(_refit)(source, template, plan, linear=linear) for plan in wanted)
    for each in tracked(Parallel(n_jobs, return_as="generator")(jobs), count, "Refitting", shown=progressbar):
        done.append(each)
    fitted, coefficients = zip(*done, strict=True)
    return Refits(
        fitted, None if any(c is None for c in coefficients) else np.array(coefficients), template.schema
    )


def _refit(
    source: Resampler, template: Template, plan: Plan, *, linear: bool
) -> tuple[FittedModel, np.ndarray | None]:
    with quiet():  # the template's fit has given each warning once
        fitted = read_model(source.fit(*plan), source.threshold, source.table, template.classes)
        return fitted, linear_coefficients(fitted, template.schema, template.values) if linear else None


@dataclass(frozen=True, eq=False)
class Retrainer:
    """Fits defenders as they would fit themselves: in one batch if `way` is a problem, else one by one."""

    source: Resampler
    hyperprior: Any
    way: FitProblem | Template

    @classmethod
    def of(cls, source: Resampler, hyperprior: Any, size: int, rng: np.random.Generator) -> "Retrainer":
        model = source.template(rng)
        problem = None if hyperprior else batchable(source, model, size)
        # A solver that stops short of the minimum is part of the defender, and only running it shows where.
        if problem is not None and reaches_minimum(problem.surrogate):
            return cls(source, hyperprior, problem)
        return cls(source, hyperprior, Template.of(source, model))

    @property
    def classes(self) -> np.ndarray:
        return self.way.classes if isinstance(self.way, Template) else self.way.surrogate.classes

    def fit(
        self, sets: Iterator[np.ndarray], count: int, size: int, rng: np.random.Generator, **options: Any
    ) -> Callable[[slice], Belief]:
        """On the next `count` sets, of about `size` rows. Gives the belief in any slice of them."""
        source, way = self.source, self.way
        if isinstance(way, FitProblem):
            scores = deciding(way.surrogate, way.to_model(batch_refits(source, way, sets, count, size)))
            return lambda part: sampled(way.surrogate, scores[None, part])
        plans = ((next(sets), each, new_seed(rng)) for each in sample_parameters(self.hyperprior, count, rng))
        return separate_refits(
            source, way, plans, count, linear=way.coefficients is not None, **options
        ).belief
