"""A backtest's repeats as rates and their errors."""

import numpy as np
import xarray as xr

from bayes_alpha.evaluation.judging import ratio
from bayes_alpha.evaluation.trial import BATCHES, Outcome, Trial
from bayes_alpha.solvers.result import STATUSES


def summarise(trial: Trial, runs: list[list[Outcome]], weights: np.ndarray, classes: int) -> xr.Dataset:
    """Surrogates, held-out rows and defenders are independent samples, and each adds to the error.

    Letters: r repeat, b belief, d kind of defender, g batch of defenders, n row, c class, a level.
    """
    flips, statuses = (
        np.array([[getattr(o, name) for o in run] for run in runs]) for name in ("flips", "statuses")
    )
    shares = np.array(
        [
            np.pad(np.diff(kind.edges) / kind.number, (0, BATCHES + 1 - len(kind.edges)))
            for kind in trial.kinds
        ]
    )
    flipped, solved = np.einsum("rbdgna,dg->rbna", flips, shares * weights[:, None]), statuses[:, :, 0]
    total = solved.sum(axis=(0, 2))
    achieved = ratio(flipped.sum(axis=(0, 2)), total)

    deviations = flipped - achieved[:, None] * solved
    failed = np.sum([[outcome.failure is not None for outcome in run] for run in runs], axis=0)
    repeats = (len(runs) - failed)[:, None]
    of_surrogates = ratio((deviations.sum(axis=2) ** 2).sum(axis=0) * repeats, (repeats - 1) * total**2.0)
    of_rows = ratio((deviations.sum(axis=0) ** 2).sum(axis=1), total**2.0)
    by_batch = ratio(flips.sum(axis=(0, 4), dtype=float), total[:, None, None])
    by_kind, batches = np.einsum("bdga,dg->bda", by_batch, shares), np.count_nonzero(shares, axis=1)
    parts = shares**2 * (weights**2 * batches / np.maximum(batches - 1, 1))[:, None]
    of_defenders = np.einsum("bdga,dg->ba", (by_batch - by_kind[:, :, None]) ** 2, parts)
    of_defenders *= bool(trial.judges)  # a repeat's own defenders are in its scatter already

    levels, in_class = trial.levels, np.eye(classes)[trial.labels]
    by_class = (np.einsum("rbna,nc->bca", each, in_class) for each in (flipped, solved))
    counts = statuses.sum(axis=(0, 3))
    portions = ratio(counts, counts.sum(axis=1, keepdims=True))
    distances = [np.concatenate([run[b].distance for run in runs]) for b in range(len(runs[0]))]
    dims, own = ("belief", "alpha"), ratio(flipped.sum(axis=2), solved.sum(axis=2))
    variables = {
        "requested": ("alpha", levels),
        "achieved": (dims, achieved),
        "standard_error": (dims, np.sqrt(of_surrogates + of_rows + of_defenders)),
        "scatter": (dims, np.sqrt(of_surrogates * repeats)),
        "surrogate_achieved": (("belief", "repeat", "alpha"), own.swapaxes(0, 1)),
        "share_reaching": (dims, ratio(np.sum(own >= levels, axis=0), np.isfinite(own).sum(axis=0))),
        "failed": ("belief", failed),
        "class_achieved": (("belief", "class", "alpha"), ratio(*by_class)),
        "defender_achieved": (("belief", "defender", "alpha"), by_kind),
        **{str(name): (dims, portions[:, i]) for i, name in enumerate(STATUSES)},
        "distance": (dims, [np.median(each, axis=0) if len(each) else levels * np.nan for each in distances]),
    }
    summary, options = xr.Dataset(variables), trial.options.get("options", 1)
    if options > 1:
        summary = summary.coarsen(alpha=options).construct(alpha=("level", "option")).rename(level="alpha")
        summary = summary.assign_coords(option=np.arange(options))
    return summary.assign_coords(alpha=trial.options["alpha"])
