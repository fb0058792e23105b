"""What a PyTensor graph does with its data, and a score's graph as a function of a table's values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile import Mode, SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import ancestors, vectorize_graph
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayes_alpha.inference.pymc.aligning import aligned
from bayes_alpha.inference.pymc.compiled_score import CompiledScore

# NumPy runs these graphs, which are a few large products: nothing is compiled, and every index is checked.
NUMPY = Mode(linker="py", optimizer="fast_compile")


class Source(NamedTuple):
    """Where the `places` of a pm.Data's second axis come from: `features` · scale + shift, or a `lookup`.

    A lookup has a row for each category of the one feature.
    """

    places: list[int]
    features: list[int]
    scale: np.ndarray | None = None
    shift: np.ndarray | None = None
    lookup: np.ndarray | None = None


def needs(model: Any, output: Any) -> list:
    return list(ancestors([output], blockers=model.basic_RVs))


def evaluate(outputs: Any, data: Mapping[Any, np.ndarray]) -> Any:
    """With these values in place of some pm.Data."""
    inputs = [variable.type() for variable in data]
    function = pytensor.function(
        inputs, outputs, givens=dict(zip(data, inputs, strict=True)), mode=NUMPY, on_unused_input="ignore"
    )
    return function(*(np.asarray(value, variable.dtype) for variable, value in data.items()))


def indices(model: Any, output: Any, data: Sequence) -> list[tuple[Any, Any]]:
    """Each index that these data determine, with the length of the axis that it is for."""
    found = []
    for variable in needs(model, output):
        if variable.owner is None or not isinstance(variable.owner.op, AdvancedSubtensor):
            continue
        indexed, *given = variable.owner.inputs
        for axis, entry in enumerate(variable.owner.op.idx_list):
            if isinstance(entry, slice) or given[entry].dtype == "bool":
                continue
            used = needs(model, given[entry])
            if any(each in used for each in data) and not any(rv in used for rv in model.basic_RVs):
                found.append((given[entry], indexed.shape[axis]))
    return found


def lengths(shapes: Sequence) -> list[int]:
    """Of axes, without drawing from any distribution."""
    return [int(each) for each in pytensor.function([], list(shapes), mode=NUMPY.including("ShapeOpt"))()]


@dataclass(frozen=True, eq=False)
class Graph:
    """A model, its posterior, and the `sources` of each of its pm.Data that has a value for each row."""

    model: Any
    posterior: xr.Dataset
    sources: Mapping[Any, Sequence[Source]]

    def compiled(self, output: Any, *, with_slopes: bool = False) -> CompiledScore:
        used = needs(self.model, output)
        random = [rv for rv in self.model.basic_RVs if rv in used]
        if absent := [rv.name for rv in random if rv.name not in self.posterior]:
            raise ValueError(
                f"score depends on {absent}, which the trace's posterior lacks. Pass this model's trace."
            )
        parameters = [aligned(self.model, rv.name, self.posterior[rv.name]).astype(rv.dtype) for rv in random]
        for rv, draws, shape in zip(random, parameters, self._shapes(random), strict=True):
            if draws.shape[2:] != shape:
                raise ValueError(
                    f"The trace has {rv.name!r} in the shape {draws.shape[2:]}, but the model in {shape}. "
                    "Pass this model's whole trace."
                )

        values, one = pt.matrix("values"), [rv.type() for rv in random]
        inputs = {each: pt.constant(each.get_value()) for each in used if isinstance(each, SharedVariable)}
        inputs |= {data: _built(data, own, values) for data, own in self.sources.items() if data in used}
        output = vectorize_graph(output, inputs | dict(zip(random, one, strict=True)))

        def over_draws(result: Any, *more: Any) -> Callable[..., np.ndarray]:
            many = {
                each: pt.tensor(dtype=each.dtype, shape=(None, *each.type.shape)) for each in (*more, *one)
            }
            outputs = vectorize_graph(result, many)
            return pytensor.function([values, *many.values()], outputs, mode=NUMPY, on_unused_input="ignore")

        score = CompiledScore(over_draws(output), parameters)
        if not with_slopes:
            return score
        weights = pt.tensor(shape=(None,) * output.ndim)
        try:
            return replace(score, gradient=over_draws(pt.grad((weights * output).sum(), values), weights))
        except (NullTypeGradError, NotImplementedError):
            return score

    def _shapes(self, random: list) -> list[tuple[int, ...]]:
        sizes = iter(lengths([length for rv in random for length in rv.shape]))
        return [tuple(next(sizes) for _ in range(rv.ndim)) for rv in random]


def _built(data: Any, sources: Sequence[Source], values: Any) -> Any:
    """A pm.Data, from the values (n, p) of some rows. It is whole only if no number goes into it."""
    pieces = [
        values[:, own.features] * own.scale + own.shift
        if own.lookup is None
        else pt.constant(own.lookup)[values[:, own.features[0]].astype("int64")]
        for own in sources
    ]
    order = np.argsort(np.concatenate([own.places for own in sources]))
    matrix = pt.concatenate(pieces, axis=1)[:, order]
    matrix = matrix.astype(data.dtype) if all(own.lookup is not None for own in sources) else matrix
    return matrix if data.ndim == 2 else matrix[:, 0]
