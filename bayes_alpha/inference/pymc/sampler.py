"""The PyMC model of a linear fit, in whitened coordinates, compiled once for each shape."""

from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr

from bayes_alpha._util.threads import interruptible, one_blas_thread
from bayes_alpha.inference.pymc.matvec_op import MatVec
from bayes_alpha.inference.refit.batched import suits_single
from bayes_alpha.models.losses import Loss

# The model is nearly a standard normal already, so tuning has little more than the step size to find.
# Steps are kept short, since a row far out on one feature puts up a wall that longer ones diverge on.
DEFAULTS = {"tune": 150, "target_accept": 0.9}
NUTPIE_OPTIONS = {"tune", "target_accept", "cores"}

PYTENSOR = SimpleNamespace(
    exp=pt.exp,
    softplus=lambda x: pt.log(1 + pt.exp(pt.minimum(x, 40))) + pt.maximum(x - 40, 0),
    log_ndtr=lambda x: pm.logcdf(pm.Normal.dist(), x),
    log1mexp=pt.log1mexp,
    logsumexp=pt.logsumexp,
)


def linear_model(loss: Loss, outputs: int, data: dict[str, np.ndarray]) -> pm.Model:
    """log p = −[Σ weights·loss + ½ Σ ridge·β² + Σ lasso·|β|] / σ² − ½ Σ precision·β² − count·log σ.

    β = centre + basis·white. σ is one but for a regression, where log σ = log_noise + white_noise /
    √(2·count).
    """
    with pm.Model() as model:
        given = SimpleNamespace(**{name: pytensor.shared(value, name) for name, value in data.items()})
        beta = given.centre + given.basis @ pm.Flat("white", shape=len(data["centre"]))
        if outputs == 1:
            eta = MatVec(transposed=True).make_node(given.columns, beta).out[None]
        else:
            eta = beta.astype(given.columns.dtype).reshape((outputs, -1)) @ given.columns
        fit = (given.weights * loss.value(eta, given.response, PYTENSOR)).sum(dtype="float64")
        fit += (0.5 * given.ridge * beta**2 + given.lasso * pt.abs(beta)).sum()
        if loss.is_regression:
            log_noise = given.log_noise + pm.Flat("white_noise") / pt.sqrt(2 * given.count)
            fit = fit * pt.exp(-2 * log_noise) + given.count * log_noise
        pm.Potential("density", -fit - 0.5 * (given.precision * beta**2).sum())
    return model


def _typed(loss: Loss, data: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Single precision for the rows halves the time, while it disturbs the density by far less than one."""
    single = suits_single(loss) and data["weights"].sum() < 1e6
    narrow = ("columns", "response", "weights") if single else ()
    return {
        name: np.array(value, np.float32 if name in narrow else float, order="C")
        for name, value in data.items()
    }


@lru_cache(maxsize=16)
def _compiled(loss: Loss, outputs: int, size: int, types: tuple[tuple[str, int, np.dtype], ...]) -> Any:
    """Compiled on placeholders, so that any data with this many coefficients reuse it."""
    shapes = {"columns": (size // outputs, 2), "response": (outputs, 2), "weights": (2,)}
    data: dict[str, np.ndarray] = {
        name: np.ones(shapes.get(name, (size,) * ndim), dtype) for name, ndim, dtype in types
    }
    return nutpie.compile_pymc_model(linear_model(loss, outputs, data))


def sample(
    loss: Loss,
    data: dict[str, np.ndarray],
    draws: int,
    chains: int,
    seed: int,
    progressbar: bool,
    options: dict[str, Any],
) -> xr.DataTree:
    """Run NUTS. Options that nutpie lacks go through `pm.sample`, which compiles afresh."""
    outputs, data = len(data["response"]), _typed(loss, data)
    with one_blas_thread, interruptible():  # the chains take the cores
        if options.keys() <= NUTPIE_OPTIONS:
            compiled = _compiled(
                loss, outputs, len(data["centre"]), tuple((name, a.ndim, a.dtype) for name, a in data.items())
            )
            ready = compiled.with_data(**data)
            return nutpie.sample(
                ready,
                draws=draws,
                chains=chains,
                seed=seed,
                progress_bar=progressbar,
                save_warmup=False,
                **options,
            )
        options = {
            "nuts_sampler": "nutpie",
            "compute_convergence_checks": False,
            "quiet": not progressbar,
        } | options
        model = linear_model(loss, outputs, data)
        return pm.sample(
            draws, chains=chains, random_seed=seed, progressbar=progressbar, model=model, **options
        )
