"""Running NUTS until it has converged."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import nutpie
import xarray as xr
from nutpie.compiled_pyfunc import from_pyfunc

from bayes_alpha._util.arguments import new_seed
from bayes_alpha._util.threads import interruptible, one_blas_thread
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.inference.pymc.compile_folder import load_pytensor
from bayes_alpha.inference.pymc.convergence import convergence
from bayes_alpha.inference.refit.batched import suits_single
from bayes_alpha.models.losses import Logit, Loss

# A whitened model is nearly a standard normal already, so tuning has little more than the step size to find.
# Steps are kept short, since a row far out on one feature puts up a wall that longer ones diverge on.
WHITENED = {"tune": 150, "target_accept": 0.9}
OWN_PRIOR = {"tune": 500, "target_accept": 0.9}
NUTPIE_OPTIONS = {"tune", "target_accept", "cores"}
ATTEMPTS = 3  # each doubles the draws, and a sampler that fails at four times needs the user
SHARED_CELLS = 400_000  # with fewer, chains on two threads spend more time on Python's lock than they save


class Run(NamedTuple):
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    record: Diagnostics


def is_single(loss: Loss, data: dict[str, np.ndarray]) -> bool:
    """Single precision for the rows halves the time, while it disturbs the density by far less than one."""
    return suits_single(loss) and data["weights"].sum() < 1e6


def whitened_sampler(
    loss: Loss, data: dict[str, np.ndarray], options: dict[str, Any]
) -> Callable[..., xr.DataTree]:
    """Options that nutpie lacks go through `pm.sample`, which compiles afresh."""
    if options.keys() <= NUTPIE_OPTIONS and isinstance(loss, Logit) and is_single(loss, data):
        from bayes_alpha.inference.pymc.logit_density import logit_density

        density, size = logit_density(data), len(data["centre"])
        ready = from_pyfunc(
            size,
            lambda: density,
            lambda *_: lambda white: {"white": white.copy()},
            [np.dtype(float)],
            [(size,)],
            ["white"],
            make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
        )
        return partial(_by_nutpie, ready, cores=1 if data["columns"].size < SHARED_CELLS else None)
    load_pytensor()
    from bayes_alpha.inference.pymc.model import compiled_model, linear_model

    if options.keys() <= NUTPIE_OPTIONS:
        return partial(_by_nutpie, compiled_model(loss, data, is_single=is_single(loss, data)))
    return partial(_by_pymc, linear_model(loss, data, is_single=is_single(loss, data)))


def own_sampler(model: Any, options: dict[str, Any]) -> Callable[..., xr.DataTree]:
    is_plain = options.keys() <= NUTPIE_OPTIONS and not model.discrete_value_vars
    return partial(_by_nutpie, nutpie.compile_pymc_model(model)) if is_plain else partial(_by_pymc, model)


def _by_nutpie(
    ready: Any, draws: int, chains: int, seed: int, progressbar: bool, **options: Any
) -> xr.DataTree:
    with one_blas_thread, interruptible():  # the chains take the cores
        return nutpie.sample(
            ready,
            draws=draws,
            chains=chains,
            seed=seed,
            progress_bar=progressbar,
            save_warmup=False,
            **options,
        )


def _by_pymc(
    model: Any, draws: int, chains: int, seed: int, progressbar: bool, **options: Any
) -> xr.DataTree:
    import pymc as pm

    sampler = "pymc" if model.discrete_value_vars else "nutpie"
    options = {
        "nuts_sampler": sampler,
        "compute_convergence_checks": False,
        "quiet": not progressbar,
    } | options
    with one_blas_thread, interruptible():
        return pm.sample(
            draws, chains=chains, random_seed=seed, progressbar=progressbar, model=model, **options
        )


def converged(
    sample: Callable[..., xr.DataTree],
    judged: Callable[[xr.Dataset], np.ndarray],
    draws: int,
    chains: int,
    rng: np.random.Generator,
    progressbar: bool,
    options: dict[str, Any],
) -> Run:
    """`judged` gives the quantities (chain, draw, any) that must converge."""
    run, more = None, draws
    for _ in range(ATTEMPTS):
        fresh = sample(more, chains, new_seed(rng), progressbar, **options)
        latest = [fresh[group].to_dataset().drop_vars("draw") for group in ("posterior", "sample_stats")]
        run = latest if run is None else [xr.concat(both, "draw") for both in zip(run, latest, strict=True)]
        posterior, sample_stats = run
        record = convergence("Posterior by PyMC", judged(posterior), sample_stats)
        if record.converged:
            break
        more = posterior.sizes["draw"]
        if record["divergences"]:  # these draws may be biased, so they are replaced and not added to
            accept = 1 - (1 - options["target_accept"]) / 4
            options, run = options | {"tune": 2 * options["tune"], "target_accept": accept}, None
    else:
        warnings.warn(
            f"The sampler has not converged. {' '.join(record.notes)}", RuntimeWarning, stacklevel=4
        )
    return Run(posterior, sample_stats, record)
