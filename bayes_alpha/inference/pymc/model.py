"""The PyMC model of a linear fit: in whitened coordinates, or under the user's own prior."""

from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr

from bayes_alpha._util.arguments import new_seed
from bayes_alpha._util.threads import quiet
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.pymc.graphs import lengths
from bayes_alpha.inference.pymc.matvec_op import MatVec
from bayes_alpha.inference.pymc.priors import COEFFICIENTS, LEVEL, NOISE, wide_prior
from bayes_alpha.models.losses import Classification, Loss

PYTENSOR = SimpleNamespace(
    exp=pt.exp,
    softplus=lambda x: pt.log(1 + pt.exp(pt.minimum(x, 40))) + pt.maximum(x - 40, 0),
    log_ndtr=lambda x: pm.logcdf(pm.Normal.dist(), x),
    log1mexp=pt.log1mexp,
    logsumexp=pt.logsumexp,
)


def _summed_loss(loss: Loss, given: SimpleNamespace, beta: Any, outputs: int) -> Any:
    if outputs == 1:
        eta = MatVec(transposed=True).make_node(given.columns, beta).out[None]
    else:
        eta = beta.astype(given.columns.dtype).reshape((outputs, -1)) @ given.columns
    return (given.weights * loss.value(eta, given.response, PYTENSOR)).sum(dtype="float64")


def linear_model(loss: Loss, data: dict[str, np.ndarray], *, is_single: bool) -> pm.Model:
    """log p = −[Σ weights·loss + ½ Σ ridge·β² + Σ lasso·|β|] / σ² − ½ Σ precision·β² − count·log σ.

    β = centre + basis·white. σ is one but for a regression, where log σ = log_noise + white_noise /
    √(2·count).
    """
    with pm.Model() as model:
        given = _shared(data, is_single=is_single)
        beta = given.centre + given.basis @ pm.Flat("white", shape=len(data["centre"]))
        fit = _summed_loss(loss, given, beta, len(data["response"]))
        fit += (0.5 * given.ridge * beta**2 + given.lasso * pt.abs(beta)).sum()
        if loss.is_regression:
            log_noise = given.log_noise + pm.Flat("white_noise") / pt.sqrt(2 * given.count)
            fit = fit * pt.exp(-2 * log_noise) + given.count * log_noise
        pm.Potential("density", -fit - 0.5 * (given.precision * beta**2).sum())
    return model


def _typed(data: dict[str, np.ndarray], *, is_single: bool) -> dict[str, np.ndarray]:
    narrow = ("columns", "response", "weights") if is_single else ()
    return {
        name: np.array(value, np.float32 if name in narrow else float, order="C")
        for name, value in data.items()
    }


def _shared(data: dict[str, np.ndarray], *, is_single: bool) -> SimpleNamespace:
    typed = _typed(data, is_single=is_single)
    return SimpleNamespace(**{name: pytensor.shared(value, name) for name, value in typed.items()})


def compiled_model(loss: Loss, data: dict[str, np.ndarray], *, is_single: bool) -> Any:
    """`linear_model` for nutpie."""
    ranks = tuple((name, np.ndim(value)) for name, value in data.items())
    compiled = _compiled(loss, len(data["response"]), len(data["centre"]), ranks, is_single)
    return compiled.with_data(**_typed(data, is_single=is_single))


@lru_cache(maxsize=16)
def _compiled(
    loss: Loss, outputs: int, size: int, ranks: tuple[tuple[str, int], ...], is_single: bool
) -> Any:
    """On placeholders, so that any data with this many coefficients reuse it."""
    shapes = {"columns": (size // outputs, 2), "response": (outputs, 2), "weights": (2,)}
    data = {name: np.ones(shapes.get(name, (size,) * ndim)) for name, ndim in ranks}
    return nutpie.compile_pymc_model(linear_model(loss, data, is_single=is_single))


class OwnPrior(NamedTuple):
    """A model whose slopes come from the user's function. The intercept and any noise get wide priors."""

    model: pm.Model

    @classmethod
    def of(cls, problem: FitProblem, function: Callable, weight: float, variance: float) -> "OwnPrior":
        """Each observation counts as one, with the `weight` taken out."""
        surrogate, loss = problem.surrogate, problem.loss
        names = [surrogate.encoding.column(j) for j in range(len(problem.unit))]
        data = {
            "columns": problem.rows.T,
            "response": surrogate.response,
            "weights": problem.weights / weight,
        }
        with pm.Model(coords={"feature": names}) as model:
            if isinstance(loss, Classification) and problem.outputs > 1:
                each = [
                    _slopes(function, names, problem.unit, f"class_{i}")
                    for i in range(len(surrogate.classes))
                ]
                beta = loss.responses @ pt.stack(each)
            else:
                beta = _slopes(function, names, problem.unit, "")[None]
            if problem.lead:
                beta = pt.concatenate(
                    [pm.Normal(LEVEL, *wide_prior(problem), shape=problem.outputs)[:, None], beta], axis=1
                )
            beta = pm.Deterministic(COEFFICIENTS, beta.ravel())
            fit = _summed_loss(loss, _shared(data, is_single=False), beta, problem.outputs)
            if loss.is_regression:
                noise = pm.HalfNormal(NOISE, wide_prior(problem)[1], initval=np.sqrt(variance / weight))
                fit = fit / noise**2 + surrogate.size * pt.log(noise)
            pm.Potential("likelihood", -fit)
        return cls(model)

    def draws(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, xr.Dataset]:
        with quiet():  # of the potential, which is no part of the prior
            drawn = pm.sample_prior_predictive(count, model=self.model, random_seed=new_seed(rng))
        return drawn["prior"][COEFFICIENTS].values[0], drawn["prior"].to_dataset()

    def log_density(self, coefficients: np.ndarray, own: xr.Dataset) -> xr.Dataset:
        tree = xr.DataTree.from_dict({"posterior": own.assign_coords(draw=np.arange(own.sizes["draw"]))})
        for rv in self.model.free_RVs:  # PyMC copies the model for this, and cannot copy starting values
            self.model.set_initval(rv, None)
        return pm.stats.compute_log_prior(
            tree, model=self.model, extend_inferencedata=False, progressbar=False
        )


def _slopes(function: Callable, names: list, scales: np.ndarray, prefix: str) -> Any:
    """For one standard deviation of each column."""
    with pm.Model(prefix):
        slopes = function(list(names), scales.copy())
    example = "such as pm.Normal('slopes', 0, 1 / scales)"
    if not isinstance(slopes, pt.TensorVariable) or not pm.modelcontext(None).free_RVs:
        raise TypeError(f"prior(names, scales) must return the slopes as a PyMC variable, {example}.")
    if (shape := tuple(lengths([*slopes.shape]))) != scales.shape:
        raise ValueError(
            f"prior gives the shape {shape}. Return one slope for each of the {len(names)} names, {example}."
        )
    return slopes * scales
