"""Requested against achieved, on defenders that are really retrained."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.ballot import read_weights
from bayes_alpha.evaluation.judging import chosen_points, ratio
from bayes_alpha.inference import gaussian
from bayes_alpha.inference.fitted import Member
from bayes_alpha.inference.resampling import Source, new_seed, retrained
from bayes_alpha.solvers import solve
from bayes_alpha.solvers.result import STATUSES
from bayes_alpha.solvers.solve import read_levels
from bayes_alpha.surrogates.losses import Squared
from bayes_alpha.tables.coordinates import storable
from bayes_alpha.tables.labels import Goal, read_labels
from bayes_alpha.tables.progress import tracked
from bayes_alpha.tables.rows import as_table, take_rows

GROUPS = 10  # of defenders, whose scatter gives their share of the standard error


def backtest(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    belief: Callable[..., Belief] | Mapping[str, Callable[..., Belief]] = gaussian,
    defender: Any = None,
    alpha: ArrayLike = 0.9,
    n_train: int | None = None,
    n_defender: int | None = None,
    n_test: int | None = None,
    repeats: int = 100,
    defenders: int = 200,
    threshold: float | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    progressbar: bool = True,
    **solve_kwargs: Any,
) -> xr.Dataset:
    """Check the promise on your own data: how often do the perturbations flip defenders retrained independently?

    `n_test` rows are held out, and the rest stand for the population. The surrogate's rows are drawn from it with
    replacement, `repeats` times, and each defender's likewise. Perturbations are crafted for the held-out rows that
    the surrogate classifies correctly, and every repeat meets every defender.

    Parameters
    ----------
    estimator : scikit-learn estimator
        The surrogate's specification; it is copied.
    X, y : table, labels
    belief : callable (fitted, X, y), or a mapping of them
        It also receives `n_defender`, `threshold` and `random_state` if it has such parameters.
    defender : estimator, or a list or mapping of them, optional
        If it differs from `estimator`. An entry may be `(estimator, weight)` or `(estimator, weight, hyperprior)`.
    alpha : float or sequence of floats
    n_train, n_defender : int, optional
        The sizes of the training sets: the population's for the surrogate, and the surrogate's for the defenders.
    n_test : int, optional
        300, or a quarter of a smaller table.
    repeats, defenders : int
        How many surrogates, and how many defenders.
    threshold : float, optional
        The defenders' cut-off.
    n_jobs : int, optional
        For joblib.
    random_state : int or Generator, optional
    progressbar : bool
    **solve_kwargs
        For `solve`. A `target` or a `direction` may have an entry for each row of X.

    Returns
    -------
    xarray.Dataset
        Over `alpha`, and over `belief` for a mapping: `requested`; `achieved` among the solved rows, with its
        `standard_error` and its `scatter` between surrogates; `class_achieved` for each true class;
        `defender_achieved` for a set of defenders; the shares `solved`, `already` and `unreachable`; and the
        median `distance`.
    """
    rng, levels = np.random.default_rng(random_state), read_levels(alpha)
    everything = Source.of(estimator, X, y, threshold)
    n_test = min(300, everything.size // 4) if n_test is None else n_test
    if not 0 < n_test <= everything.size - 10:
        raise ValueError(
            f"n_test must be positive and leave at least 10 of the {everything.size} rows; got {n_test}."
        )
    test, rest = np.split(rng.permutation(everything.size), [n_test])
    n_train = len(rest) if n_train is None else n_train
    n_defender = n_train if n_defender is None else n_defender
    for name, count in {
        "repeats": repeats,
        "defenders": defenders,
        "n_train": n_train - 1,
        "n_defender": n_defender - 1,
    }.items():
        if not 1 <= count < np.inf or count != int(count):
            raise ValueError(f"{name} is too small, or not a whole number. Pass a count.")

    def population(model: Any) -> Source:
        return Source.of(model, take_rows(everything.table, rest), everything.y[rest], threshold)

    names, kinds, weights = _read_defenders(estimator if defender is None else defender)
    judges = []
    for (model, hyperprior), weight in zip(kinds, weights, strict=True):
        count = max(round(weight * defenders), min(defenders, 2))
        among = retrained(
            population(model), hyperprior, count, int(n_defender), rng, n_jobs, progressbar=progressbar
        )
        edges = np.linspace(0, count, 1 + min(GROUPS, count)).round().astype(int)
        judges.append([(among(slice(a, b)), (b - a) / count) for a, b in pairwise(edges)])

    classes = judges[0][0][0].classes
    truth = everything.y[test] if is_classifier(estimator) else everything.y[test] > Squared().cut(threshold)
    by_row = {
        name: take_rows(np.asarray(value) if name == "target" else as_table(value), test)
        for name, value in solve_kwargs.items()
        if name in ("target", "direction") and np.ndim(value)
    }
    makers = belief if isinstance(belief, Mapping) else {"": belief}
    trial = Trial(
        population(estimator), take_rows(everything.table, test), read_labels(classes, n_test, truth), list(makers.values()),
        judges, int(n_train), int(n_defender), solve_kwargs | {"alpha": levels, "points": True}, by_row,
    )  # fmt: skip
    runs = Parallel(n_jobs, return_as="generator")(delayed(trial.run)(new_seed(rng)) for _ in range(repeats))
    result = _summarise(
        list(tracked(runs, repeats, "Backtesting", shown=progressbar)), judges, weights, levels
    )
    result = result.assign_coords(
        {"belief": list(map(str, makers)), "class": storable(pd.Index(classes)), "defender": names}
    )
    result = result.assign_attrs(
        n_train=int(n_train), n_defender=int(n_defender), n_test=n_test, repeats=repeats, defenders=defenders
    )
    result = result if len(names) > 1 else result.drop_dims("defender")
    return result if isinstance(belief, Mapping) else result.squeeze("belief", drop=True)


def _read_defenders(defender: Any) -> tuple[list[str], list[tuple[Any, Any]], np.ndarray]:
    """Names, (estimator, hyperprior) pairs and weights."""
    if hasattr(defender, "fit"):
        defender = [defender]
    if isinstance(defender, Mapping) and all(hasattr(key, "fit") for key in defender):
        defender = list(defender.items())
    named = defender if isinstance(defender, Mapping) else dict(enumerate(defender))
    entries = [(entry,) if hasattr(entry, "fit") else tuple(entry) for entry in named.values()]
    weights = read_weights([entry[1] if len(entry) > 1 else 1 for entry in entries], len(entries))
    return (
        list(map(str, named)),
        [(entry[0], entry[2] if len(entry) > 2 else None) for entry in entries],
        weights,
    )


@dataclass(frozen=True, eq=False)
class Outcome:
    """One surrogate's counts under one belief.

    `flips` is (kinds of defender, GROUPS, K, A), `solved` (K, A), `statuses` (3, A) and `distance` (rows, A).
    """

    flips: np.ndarray
    solved: np.ndarray
    statuses: np.ndarray
    distance: np.ndarray


@dataclass(frozen=True, eq=False)
class Trial:
    """All that one repeat needs."""

    population: Source
    test: Any
    labels: np.ndarray
    makers: list[Callable[..., Belief]]
    judges: list[list[tuple[Belief, float]]]
    n_train: int
    n_defender: int
    options: dict[str, Any]
    by_row: dict[str, Any]

    def run(self, seed: int) -> list[Outcome]:
        rng, source = np.random.default_rng(seed), self.population
        rows = source.draw(self.n_train, rng)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # fitting the defenders has given each of them once
            fitted = source.fit(rows, {}, new_seed(rng))
        member = Member.of(fitted, source.threshold)
        goal = Goal(self.labels, targeted=False)
        if (target := (self.options | self.by_row).get("target")) is not None:
            goal = Goal(read_labels(member.classes, len(self.labels), target, "target"), targeted=True)
        used = np.flatnonzero(
            (member.decisions(self.test) == self.labels) & ~(goal.targeted & (goal.label == self.labels))
        )
        options = self.options | {name: take_rows(value, used) for name, value in self.by_row.items()}
        offered = {
            "n_defender": self.n_defender,
            "threshold": source.threshold,
            "random_state": new_seed(rng),
            "progressbar": False,
        }
        outcomes = []
        for make in self.makers:
            made = make(fitted, take_rows(source.table, rows), source.y[rows], **_accepted(make, offered))
            result = solve(made, take_rows(self.test, used), member.classes[self.labels[used]], **options)
            outcomes.append(self._count(result, goal.take(used), self.labels[used], len(member.classes)))
        return outcomes

    def _count(self, result: xr.Dataset, goal: Goal, labels: np.ndarray, classes: int) -> Outcome:
        status = result["status"].values
        solved = status == "solved"
        row, level = np.nonzero(solved)
        cell, shape = labels[row].astype(int) * solved.shape[1] + level, (classes, solved.shape[1])
        flips = np.zeros((len(self.judges), GROUPS, *shape))
        for kind, groups in enumerate(self.judges if solved.any() else ()):
            points = chosen_points(groups[0][0], result, solved, goal)
            for group, (judge, _) in enumerate(groups):
                flips[kind, group] = np.bincount(cell, judge.success(*points)[0], np.prod(shape)).reshape(
                    shape
                )
        counts = np.bincount(cell, minlength=np.prod(shape)).reshape(shape)
        return Outcome(
            flips, counts, (status == STATUSES[:, None, None]).sum(axis=1), result["distance"].values
        )


def _accepted(make: Callable[..., Belief], offered: dict[str, Any]) -> dict[str, Any]:
    """Those of the offered arguments that `make` names, and that the user has not bound."""
    names = inspect.signature(make).parameters.keys() - (
        make.keywords.keys() if isinstance(make, partial) else set()
    )
    return {name: value for name, value in offered.items() if name in names}


def _summarise(
    runs: list[list[Outcome]],
    judges: list[list[tuple[Belief, float]]],
    weights: np.ndarray,
    levels: np.ndarray,
) -> xr.Dataset:
    """Letters: r repeat, b belief, d kind of defender, g group, c class, a level."""
    flips, solved, statuses = (
        np.array([[getattr(o, name) for o in run] for run in runs])
        for name in ("flips", "solved", "statuses")
    )
    shares = np.array([[share for _, share in groups] + [0] * (GROUPS - len(groups)) for groups in judges])
    by_class, counts = np.einsum("rbdgca,dg,d->rbca", flips, shares, weights), solved.sum(axis=2)
    total, repeats = counts.sum(axis=0), len(runs)
    achieved = ratio(by_class.sum(axis=(0, 2)), total)

    deviations = by_class.sum(axis=2) - achieved * counts
    of_surrogates = ratio((deviations**2).sum(axis=0) * repeats, (repeats - 1) * total**2.0)
    by_group = ratio(flips.sum(axis=(0, 4)), total[:, None, None])
    by_kind = np.einsum("bdga,dg->bda", by_group, shares)
    groups = np.count_nonzero(shares, axis=1)
    of_defenders = np.einsum(
        "bdga,dg,d->ba",
        (by_group - by_kind[:, :, None]) ** 2,
        shares**2,
        weights**2 * groups / np.maximum(groups - 1, 1),
    )

    distances = [np.concatenate([run[b].distance for run in runs]) for b in range(len(runs[0]))]
    dims, portions = ("belief", "alpha"), ratio(statuses.sum(axis=0), statuses.sum(axis=(0, 2))[:, None])
    variables = {
        "requested": ("alpha", levels),
        "achieved": (dims, achieved),
        "standard_error": (dims, np.sqrt(of_surrogates + of_defenders)),
        "scatter": (dims, np.sqrt(of_surrogates * repeats)),
        "class_achieved": (("belief", "class", "alpha"), ratio(by_class.sum(axis=0), solved.sum(axis=0))),
        "defender_achieved": (("belief", "defender", "alpha"), by_kind),
        **{str(name): (dims, portions[:, i]) for i, name in enumerate(STATUSES)},
        "distance": (dims, [np.median(each, axis=0) if len(each) else levels * np.nan for each in distances]),
    }
    return xr.Dataset(variables, {"alpha": levels})
