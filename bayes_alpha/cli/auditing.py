"""The audit itself, in calls to the public API: fit, believe, solve, backtest."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import bayes_alpha as ba
from bayes_alpha._util.progress import tracked
from bayes_alpha.cli.console import interactive, say
from bayes_alpha.cli.settings import CLOSED_FORM, PYMC, Settings
from bayes_alpha.cli.table import Table, named_columns

ROWS, ROWS_OF_MANY_CLASSES = 200, 40
ROWS_A_STEP = 50  # of the progress bar
DEFENDERS = 100
FEW_REPEATS, MANY_REPEATS = 10, 100
PYMC_CELLS = 10_000  # up to here, sampling a few more times costs seconds
BACKTEST_CELLS = 30_000_000  # the default number of repeats fits about this many cells in all


@dataclass(frozen=True, eq=False)
class Audit:
    """The surrogate, its `decisions` on the held-out rows `X`, and each path's answers by the path's name."""

    table: Table
    settings: Settings
    constraints: ba.Constraints
    model: Pipeline
    X: pd.DataFrame
    decisions: pd.Series
    beliefs: dict[str, ba.Belief]
    results: dict[str, xr.Dataset]
    backtests: dict[str, xr.Dataset]
    warnings: list[str]


def run_audit(table: Table, settings: Settings) -> Audit:
    """Find how far each held-out row must move to leave the decision that the surrogate gives it."""
    constraints, seed, shown = _constraints(table, settings), settings.seed, interactive()
    options: dict[str, Any] = {
        "alpha": settings.alpha,
        "norm": float(settings.norm),
        "scale": "std",
        "constraints": constraints,
    }
    order = np.random.default_rng(seed).permutation(table.X.index)
    held, train = map(np.sort, np.split(order, [_held_out(table, settings)]))
    X, training = table.X.loc[held], (table.X.loc[train], table.y.loc[train])
    makers: dict[str, Any] = {CLOSED_FORM: ba.gaussian, PYMC: partial(ba.posterior, progressbar=shown)}
    beliefs, results, backtests = {}, {}, {}

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        for category in (RuntimeWarning, UserWarning):  # a fit or a sampler that did not converge
            warnings.simplefilter("default", category)
        model = clone(specification := _specification(table, settings.penalty)).fit(*training)
        decisions = pd.Series(model.predict(X), X.index)
        for name in settings.paths.names:
            if name == PYMC:
                say("Sampling with PyMC. The first run compiles the model, which takes a while.")
            beliefs[name] = makers[name](model, *training, random_state=seed)
            steps = np.array_split(held, -(-len(held) // ROWS_A_STEP))
            parts = [
                ba.solve(beliefs[name], X.loc[step], decisions.loc[step], **options)
                for step in tracked(steps, len(steps), f"Solving ({name})", shown=shown)
            ]
            results[name] = xr.concat(parts, "row", data_vars="minimal")
            if repeats := _repeats(name, table, settings):
                backtests[name] = ba.backtest(
                    specification,
                    table.X,
                    table.y,
                    belief=ba.gaussian if name == CLOSED_FORM else ba.posterior,
                    n_test=len(held),
                    repeats=repeats,
                    defenders=DEFENDERS,
                    random_state=seed,
                    progressbar=shown,
                    **options,
                )
    messages = list(dict.fromkeys(str(warning.message).strip().partition("\n")[0] for warning in caught))
    return Audit(table, settings, constraints, model, X, decisions, beliefs, results, backtests, messages)


def _specification(table: Table, penalty: float) -> Pipeline:
    """Ridge logistic regression on standardised numbers and one-hot categories."""
    # Only where needed: without an imputer, the backtest refits all its defenders in one batch.
    imputer = [SimpleImputer(strategy="median")] if table.X[table.numeric].isna().any(axis=None) else []
    encoder = make_column_transformer(
        (make_pipeline(*imputer, StandardScaler()), table.numeric),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), table.categorical),
    )
    return make_pipeline(encoder, LogisticRegression(alpha=penalty, solver="newton-cholesky"))


def _held_out(table: Table, settings: Settings) -> int:
    if settings.rows is None:
        return min(ROWS if table.y.nunique() == 2 else ROWS_OF_MANY_CLASSES, len(table.y) // 4)
    if settings.rows > len(table.y) // 2:
        raise ValueError(f"--rows may be at most {len(table.y) // 2:,}, which is half of the table.")
    return settings.rows


def _repeats(name: str, table: Table, settings: Settings) -> int:
    """As asked, or else as many as take a short while. It depends on sizes alone, so that a run repeats."""
    asked = settings.repeats if name == CLOSED_FORM else settings.pymc_repeats
    if asked is not None:
        return asked
    cells = table.coefficients * len(table.y)
    if name == PYMC:
        return FEW_REPEATS if cells <= PYMC_CELLS or CLOSED_FORM not in settings.paths.names else 0
    if table.y.nunique() > 2:
        return FEW_REPEATS
    return int(np.clip(BACKTEST_CELLS // cells, FEW_REPEATS, MANY_REPEATS))


def _constraints(table: Table, settings: Settings) -> ba.Constraints:
    numbers = partial(named_columns, names=table.numeric)
    frozen = named_columns(settings.frozen, table.X, "--frozen")
    if set(table.X if settings.switch_cost else table.numeric) <= set(frozen):
        remedy = "Let categories change with --switch-cost." if table.categorical else "Freeze fewer columns."
        raise ValueError(f"The table has no numeric features that may move. {remedy}")
    bounds: dict[str, tuple[float | None, float | None]] = {}
    if settings.within_range:
        bounds = {name: (table.X[name].min(), table.X[name].max()) for name in table.numeric}
    bounds |= dict(zip(numbers(settings.bounds, option="--bounds"), settings.bounds.values(), strict=True))
    return ba.Constraints(
        frozen=frozen,
        increasing=numbers(settings.increasing, option="--increasing"),
        decreasing=numbers(settings.decreasing, option="--decreasing"),
        integer=numbers(settings.integer, option="--integer"),
        bounds=bounds,
        switch_cost=settings.switch_cost,
        budget=settings.budget,
    )
