"""Refitting on rows drawn with replacement: as one batch where that is exact, else one by one."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn import linear_model as lm
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterSampler

from bayes_alpha._util.arrays import Matrix
from bayes_alpha._util.progress import tracked
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.inference.assemble import sampled
from bayes_alpha.inference.asymptotic.gaussian import fits_dense
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.members import Member, belief_of
from bayes_alpha.inference.refit.batched import Refitter, newton, own_objective, resampled_batch
from bayes_alpha.inference.refit.simulation import batches
from bayes_alpha.models import UnsupportedModel
from bayes_alpha.models.encoding import flat_steps
from bayes_alpha.models.scikit import read_scikit
from bayes_alpha.models.surrogate import NO_PENALTY
from bayes_alpha.tables.rows import as_table, take_rows
from bayes_alpha.tables.schema import Schema

MOST_REDRAWS = 100
LENIENT: dict[str, dict[str, Any]] = {
    "OneHotEncoder": {"handle_unknown": "ignore"},
    "OrdinalEncoder": {"handle_unknown": "use_encoded_value", "unknown_value": -1},
}


@dataclass(frozen=True, eq=False)
class Resampler:
    """An estimator, and the table that its training rows are drawn from."""

    estimator: Any
    table: Any
    y: np.ndarray
    threshold: float | None

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, threshold: float | None) -> "Resampler":
        if not hasattr(estimator, "get_params") or isinstance(estimator, type):
            raise UnsupportedModel(
                f"Refitting takes a scikit-learn estimator, not {type(estimator).__name__}."
            )
        if type(getattr(estimator, "steps", [(0, estimator)])[-1][1]).__name__ == "FrozenEstimator":
            raise UnsupportedModel(
                "A FrozenEstimator cannot be refitted. Pass its estimator, or use ba.from_models."
            )
        table, labels = as_table(X), np.asarray(y)
        if labels.shape not in ((table.shape[0],), (table.shape[0], 1)):
            raise ValueError(
                f"y has the shape {labels.shape}, but X has {table.shape[0]} rows. Pass one label a row."
            )
        return cls(estimator, table, labels.ravel(), threshold)

    @property
    def size(self) -> int:
        return len(self.y)

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's class position; zero throughout for a regression."""
        return (
            np.unique(self.y, return_inverse=True)[1]
            if is_classifier(self.estimator)
            else np.zeros(self.size, int)
        )

    def draw(self, count: int, rng: np.random.Generator, among: np.ndarray | None = None) -> np.ndarray:
        """Positions of `count` rows, drawn again until they hold every class."""
        for _ in range(MOST_REDRAWS):
            rows = rng.integers(self.size, size=count) if among is None else rng.choice(among, count)
            if np.bincount(self.codes[rows], minlength=self.codes.max() + 1).all():
                return rows
        raise ValueError(
            f"{count} rows drawn at random keep missing a class. Use more rows, or merge the rare classes."
        )

    def fit(self, rows: np.ndarray, parameters: Mapping[str, Any], seed: int) -> Any:
        """A copy of the estimator, fitted on these rows as a defender would fit it."""
        model = clone(self.estimator).set_params(
            **{name: clone(value, safe=False) for name, value in parameters.items()}
        )
        given = model.get_params()
        changes: dict[str, Any] = {
            name: seed for name in _named(given, "random_state") if given[name] is None
        }
        # A rare category may be absent from these rows, and must not make the model refuse the others.
        for name, value in given.items():
            if getattr(value, "handle_unknown", None) == "error":
                changes |= {
                    f"{name}__{key}": each for key, each in LENIENT.get(type(value).__name__, {}).items()
                }
        tuners = _named(given, "cv")
        if tuners and len(np.unique(rows)) < len(rows):
            outermost = min(tuners, key=lambda name: name.count("__"))
            changes[outermost] = self._folds(given[outermost], rows, seed)
        return model.set_params(**changes).fit(take_rows(self.table, rows), self.y[rows])

    def _folds(self, cv: Any, rows: np.ndarray, seed: int) -> list:
        """Stratified folds that keep the copies of a row together, lest tuning reward memorising it."""
        count = cv if isinstance(cv, int) else getattr(cv, "n_splits", 5)
        distinct, copies = np.unique(rows, return_inverse=True)
        order = np.lexsort((np.random.default_rng(seed).random(len(distinct)), self.codes[distinct]))
        fold = (np.argsort(order) % max(count, 2))[copies]
        return [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(max(count, 2))]

    def template(self, rng: np.random.Generator) -> Any:
        """The estimator fitted on all rows."""
        return self.fit(np.arange(self.size), {}, new_seed(rng))

    def batchable(self, template: Any, size: int) -> FitProblem | None:
        """The template's objective, if minimising it on `size` other rows is all that a refit does."""
        final = flat_steps(template)[-1]
        searched = _named(template.get_params(), "cv")
        if (
            searched
            or type(final) not in (lm.LogisticRegression, lm.Ridge, lm.LinearRegression)
            or getattr(final, "positive", False)
        ):
            return None
        surrogate = read_scikit(template, self.table, self.y, self.threshold, None)
        problem = FitProblem(surrogate)
        exact = surrogate.encoding.standardised is not None and not surrogate.penalty.lasso
        # Without a penalty, few rows leave the minimum open, and each solver settles that in its own way.
        settled = surrogate.penalty.ridge >= NO_PENALTY or size >= 10 * problem.width
        return problem if exact and settled and fits_dense(problem) else None


def _named(parameters: Mapping[str, Any], last: str) -> list[str]:
    """The parameters that are called `last`, in an estimator or in any nested in it."""
    return [name for name in parameters if name.split("__")[-1] == last]


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def batch_refits(
    source: Resampler, problem: FitProblem, count: int, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Working coefficients (count, D) of fits to `size` rows drawn from the source."""
    ratio, surrogate = size / source.size, problem.surrogate
    typical = own_objective(problem, ratio)
    centre = newton(typical, problem.estimate)[0]
    refitter, fitted = Refitter(typical, centre), np.empty((count, problem.size))
    balanced = getattr(flat_steps(source.estimator)[-1], "class_weight", None) == "balanced"
    for block in batches(problem, count):
        copies = np.array(
            [np.bincount(source.draw(size, rng), minlength=source.size) for _ in fitted[block]], dtype=float
        )
        weights = surrogate.weights
        if balanced:
            totals = copies @ np.eye(len(surrogate.classes))[source.codes]
            weights = (size / len(surrogate.classes) / totals)[:, source.codes]
        fitted[block] = refitter.fit(
            resampled_batch(problem, copies, surrogate.response, weights, ratio), centre
        )
    return fitted


def sample_parameters(hyperprior: Any, count: int, rng: np.random.Generator) -> list[dict]:
    """Independent draws, one at a time, since `ParameterSampler` takes lists without replacement."""
    if not hyperprior:
        return [{}] * count
    return [next(iter(ParameterSampler(hyperprior, 1, random_state=new_seed(rng)))) for _ in range(count)]


@dataclass(frozen=True, eq=False)
class Refits:
    """Fitted models, with their `coefficients` (models, C, 1+k) if all proved linear."""

    members: Sequence[Member]
    coefficients: np.ndarray | None
    schema: Schema

    def belief(self, part: slice = slice(None)) -> Belief:
        members = self.members[part]
        coefficients = None if self.coefficients is None else self.coefficients[part]
        return belief_of(members, coefficients, ModelWeights.of_sample(len(members)), self.schema)


def separate_refits(
    source: Resampler,
    described: tuple[Schema, Matrix],
    plans: Iterator[tuple[np.ndarray, dict, int]],
    count: int,
    *,
    linear: bool,
    n_jobs: int | None,
    progressbar: bool,
) -> Refits:
    """Run `count` plans of (rows, parameters, seed) through joblib."""
    jobs = (delayed(_refit)(source, described if linear else None, *plan) for plan in plans)
    done = list(tracked(Parallel(n_jobs, return_as="generator")(jobs), count, "Refitting", shown=progressbar))
    members, coefficients = zip(*done, strict=True)
    return Refits(
        members, None if any(c is None for c in coefficients) else np.array(coefficients), described[0]
    )


def _refit(
    source: Resampler, described: tuple[Schema, Matrix] | None, *plan: Any
) -> tuple[Member, np.ndarray | None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the template's fit has given each of them once
        member = Member.of(source.fit(*plan), source.threshold)
        return member, None if described is None else member.coefficients(*described)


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
    template = source.template(rng)
    problem = None if hyperprior else source.batchable(template, size)
    # A solver that stops short of the minimum is part of the defender, and only running it shows where it
    # stops.
    if problem is not None and problem.surrogate.tolerance is not None:
        coefficients = problem.to_model(batch_refits(source, problem, count, size, rng))
        return lambda part: sampled(problem.surrogate, coefficients[None, part])
    member = Member.of(template, source.threshold)
    described = member.schema_of(source.table)
    plans = (
        (source.draw(size, rng), chosen, new_seed(rng))
        for chosen in sample_parameters(hyperprior, count, rng)
    )
    linear = member.coefficients(*described) is not None
    return separate_refits(
        source, described, plans, count, linear=linear, n_jobs=n_jobs, progressbar=progressbar
    ).belief
