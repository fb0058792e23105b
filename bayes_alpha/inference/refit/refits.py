"""Refitting on rows drawn with replacement: as one batch where that is exact, and else one by one."""

from collections.abc import Callable, Iterable, Sequence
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
    source: Resampler, problem: FitProblem, count: int, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Working coefficients (count, D) of fits to `size` rows drawn from the source."""
    ratio, surrogate = size / source.size, problem.surrogate
    typical = own_objective(problem, ratio)
    centre = newton(typical, problem.estimate)[0]
    refitter, fitted = Refitter(typical, centre), np.empty((count, problem.size))
    for block in batches(problem, count):
        copies = np.array(
            [np.bincount(source.draw(size, rng), minlength=source.size) for _ in fitted[block]], dtype=float
        )
        weights = surrogate.weights
        if balances_classes(source.estimator):
            totals = copies @ np.eye(len(surrogate.classes))[source.codes]
            weights = (size / len(surrogate.classes) / totals)[:, source.codes]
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


def retrained(
    source: Resampler,
    hyperprior: Any,
    count: int,
    size: int,
    rng: np.random.Generator,
    n_jobs: int | None,
    *,
    progressbar: bool,
) -> Callable[[slice], Belief]:
    """Fit `count` defenders on `size` rows each. Returns a function from a slice of them to a belief."""
    model = source.template(rng)
    problem = None if hyperprior else batchable(source, model, size)
    # A solver that stops short of the minimum is part of the defender, and only running it shows where.
    if problem is not None and reaches_minimum(problem.surrogate):
        coefficients = deciding(
            problem.surrogate, problem.to_model(batch_refits(source, problem, count, size, rng))
        )
        return lambda part: sampled(problem.surrogate, coefficients[None, part])
    template, chosen = Template.of(source, model), sample_parameters(hyperprior, count, rng)
    plans = ((source.draw(size, rng), each, new_seed(rng)) for each in chosen)
    linear = template.coefficients is not None
    return separate_refits(
        source, template, plans, count, linear=linear, n_jobs=n_jobs, progressbar=progressbar
    ).belief
