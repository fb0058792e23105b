"""Requested against achieved, on defenders that are really retrained."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from bayes_alpha._util.arguments import generator, new_seed, require_count
from bayes_alpha._util.progress import tracked
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.weights import read_shares
from bayes_alpha.evaluation.built import Built, as_built
from bayes_alpha.evaluation.sampling import Sampling
from bayes_alpha.evaluation.summary import summarise
from bayes_alpha.evaluation.trial import Kind, Outcome, Trial
from bayes_alpha.inference.asymptotic.gaussian import gaussian
from bayes_alpha.inference.defender_data import read_groups
from bayes_alpha.inference.refit.refits import Retrainer
from bayes_alpha.inference.refit.resampler import Resampler
from bayes_alpha.models.losses import Squared
from bayes_alpha.models.pipelines import estimator_type
from bayes_alpha.solvers.levels import read_levels, require_confidence
from bayes_alpha.tables.coordinates import storable
from bayes_alpha.tables.labels import read_labels
from bayes_alpha.tables.rows import as_table, take_rows


def backtest(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    belief: Callable[..., Belief] | Mapping[str, Callable[..., Belief]] | None = None,
    defender: Any = None,
    alpha: ArrayLike = 0.9,
    n_train: int | None = None,
    n_defender: float | None = None,
    overlap: float = 0.0,
    groups: Any = None,
    n_test: int | None = None,
    repeats: int | None = None,
    defenders: int | None = None,
    threshold: float | None = None,
    sample_weight: Any = None,
    confidence: float | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    progressbar: bool = True,
    **solve_kwargs: Any,
) -> xr.Dataset:
    """Check the promise on your own data, against defenders that are retrained independently.

    `n_test` rows are held out, and the rest stand for the population. The surrogate's rows are drawn from it
    with replacement, `repeats` times, and each defender's likewise. Perturbations are crafted for the
    held-out rows that the surrogate classifies correctly, and every repeat meets every defender.

    Parameters
    ----------
    estimator : scikit-learn estimator, or function (X, y)
        The surrogate's specification; it is copied. A function builds and fits a Bayesian model, and returns
        `from_pymc` or `from_bambi` of it. A defender then decides by its posterior mean score. The function
        also gets `n_defender`, `threshold` and `random_state` if it takes them.
    X, y : table, labels
    belief : callable (fitted, X, y), or a mapping of them
        By default `gaussian`, or what the function returned.
        It also receives `n_defender`, `overlap`, `groups`, `threshold`, `sample_weight` and `random_state` if
        it takes them, by name or as `**kwargs`. A function that does not is not told of them, so prefer
        `functools.partial` to a lambda.
    defender : estimator, or a list or mapping of them, optional
        If it differs from `estimator`. An entry may be `(estimator, weight)` or `(estimator, weight,
        hyperprior)`.
    alpha : float or sequence of floats
    n_train, n_defender : int, optional
        The sizes of the training sets: the population's for the surrogate, or about half of it with `groups`,
        and the surrogate's for the defenders.
    overlap : float
        The share of the surrogate's rows that each defender has too.
    groups : labels, optional
        One for each row of X. The surrogate gets whole groups, as many as `n_train` fills and at least five,
        and each defender's new rows fill others. With either argument, each repeat fits its own defenders.
    n_test : int, optional
        300, or a quarter of a smaller table.
    repeats, defenders : int, optional
        How many surrogates, and how many defenders: 100 and 200, or for a function 10 and 20.
    threshold : float, optional
        The defenders' cut-off.
    sample_weight : array, optional
        How much each row matters, for every `fit` and for `belief`.
    confidence : float, optional
        As for `solve`. `share_reaching` then says whether it holds.
    n_jobs : int, optional
        For joblib.
    random_state : int, Generator or RandomState, optional
    progressbar : bool
    **solve_kwargs
        For `solve`. A `target` or a `direction` may have an entry for each row of X. With `options`, the
        result has the dimension `option`.

    Returns
    -------
    xarray.Dataset
        Over `alpha`, and over `belief` for a mapping: `requested`; `achieved` among the solved rows, with its
        `standard_error` and its `scatter` between surrogates; each one's own `surrogate_achieved`, over
        `repeat`, and the `share_reaching` α; `class_achieved` for each true class; `defender_achieved` for a
        set of defenders; the shares `solved`, `already` and `unreachable`; the median `distance`; and the
        number of repeats that `failed`, because no belief could be made.
    """
    rng, levels = generator(random_state), read_levels(alpha)
    require_confidence(confidence)
    is_function = callable(estimator) and not hasattr(estimator, "fit")
    if is_function:
        estimator, threshold = Built(estimator, n_defender, threshold), None
    belief = (as_built if is_function else gaussian) if belief is None else belief
    repeats = (10 if is_function else 100) if repeats is None else repeats
    defenders = (20 if is_function else 200) if defenders is None else defenders
    everything = Resampler.of(estimator, X, y, threshold, sample_weight)
    n_test = min(300, everything.size // 4) if n_test is None else n_test
    require_count(n_test, "n_test", 1)
    if n_test > everything.size - 10:
        raise ValueError(f"n_test must leave at least 10 of the {everything.size} rows; got {n_test}.")
    test, rest = np.split(rng.permutation(everything.size), [n_test])
    require_count(repeats, "repeats", 1)
    require_count(solve_kwargs.get("options", 1), "options", 1)
    require_count(defenders, "defenders", 1)
    makers = belief if isinstance(belief, Mapping) else {"": belief}
    if not makers or not all(map(callable, makers.values())):
        raise TypeError(
            "belief must be a function (fitted, X, y), such as ba.gaussian, or a mapping of them."
        )
    by_row = {
        name: np.asarray(value) if name == "target" else as_table(value)
        for name, value in solve_kwargs.items()
        if name in ("target", "direction") and np.ndim(value)
    }
    for name, value in by_row.items():
        if value.shape[0] != everything.size:
            raise ValueError(
                f"{name} has {value.shape[0]} rows, but X has {everything.size}. Give one entry a row."
            )

    def population(model: Any) -> Resampler:
        return Resampler.of(model, everything.table, everything.y, threshold, everything.weights).take(rest)

    names, specifications, weights = _read_defenders(estimator if defender is None else defender)
    codes = None if groups is None else read_groups(groups, everything.size)[rest]
    sampling, kinds, judges = Sampling.of(population(estimator), n_train, n_defender, overlap, codes), [], []
    for (model, hyperprior), weight in zip(specifications, weights, strict=True):
        source = population(model)
        if isinstance(model, Built):  # which is not worth a fit to the whole population
            retrainer = Retrainer(source, None, model.template(everything.table, everything.y))
        else:
            retrainer = Retrainer.of(source, hyperprior, sampling.n_defender, rng)
        kinds.append(Kind(retrainer, max(round(weight * defenders), min(defenders, 2))))
        if sampling.data.is_stranger:
            judges.append(kinds[-1].fit(sampling, rest[:0], rng, n_jobs=n_jobs, progressbar=progressbar))

    classes = kinds[0].retrainer.classes
    truth = everything.y[test]
    truth = truth > Squared().cut(threshold) if estimator_type(estimator) == "regressor" else truth
    trial = Trial(
        sampling,
        take_rows(everything.table, test),
        read_labels(classes, n_test, truth),
        list(makers.values()),
        kinds,
        judges,
        solve_kwargs | {"alpha": levels, "points": True, "confidence": confidence, "progressbar": False},
        {name: take_rows(value, test) for name, value in by_row.items()},
    )
    runs = Parallel(n_jobs, return_as="generator")(delayed(trial.run)(new_seed(rng)) for _ in range(repeats))
    outcomes = list(tracked(runs, repeats, "Backtesting", shown=progressbar))
    _report_failures(outcomes, sampling.n_train)
    result = summarise(trial, outcomes, weights, len(classes))
    result = result.assign_coords(
        {"belief": list(map(str, makers)), "class": storable(pd.Index(classes)), "defender": names}
    )
    result = result.assign_attrs(
        n_train=sampling.n_train,
        n_defender=sampling.n_defender,
        n_test=n_test,
        repeats=repeats,
        defenders=defenders,
    )
    result = result if len(names) > 1 else result.drop_dims("defender")
    return result if isinstance(belief, Mapping) else result.squeeze("belief", drop=True)


def _report_failures(outcomes: list[list[Outcome]], n_train: int) -> None:
    """Warn of the repeats in which no belief could be made, and refuse if that is all of them."""
    for repeats in zip(*outcomes, strict=True):
        if failures := [outcome.failure for outcome in repeats if outcome.failure is not None]:
            share = f"{len(failures)} of {len(repeats)} resamples of {n_train:,} rows"
            message = f"On {share}, no belief could be made: {failures[0]}"
            if len(failures) == len(repeats):
                raise ValueError(message)
            warnings.warn(
                f"{message} They are counted in `failed`, and left out of the rest.",
                RuntimeWarning,
                stacklevel=3,
            )


def _read_defenders(defender: Any) -> tuple[list[str], list[tuple[Any, Any]], np.ndarray]:
    """Names, (estimator, hyperprior) pairs and weights."""
    if hasattr(defender, "fit") or not isinstance(defender, Iterable):
        defender = [defender]
    if isinstance(defender, set | frozenset):
        defender = sorted(defender, key=repr)  # a set has no order that repeats
    if isinstance(defender, Mapping) and all(hasattr(key, "fit") for key in defender):
        defender = list(defender.items())
    named = defender if isinstance(defender, Mapping) else dict(enumerate(defender))
    entries = [entry if isinstance(entry, tuple | list) else (entry,) for entry in named.values()]
    if not entries or not all(hasattr(entry[0], "fit") for entry in entries):
        raise TypeError(
            "defender must be an estimator, or a list or mapping of estimators or (estimator, weight) pairs."
        )
    weights = read_shares([entry[1] if len(entry) > 1 else 1 for entry in entries], len(entries), "defender")
    return (
        list(map(str, named)),
        [(entry[0], entry[2] if len(entry) > 2 else None) for entry in entries],
        weights,
    )
