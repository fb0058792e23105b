"""A matrix times a vector for PyTensor, whose own `dot` hands that to the far slower matrix product."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key


class MatVec(Op):
    """matrix @ vector, or with `transposed`, vector @ matrix. The matrix is data, and has no gradient."""

    __props__ = ("transposed",)

    def __init__(self, transposed: bool) -> None:
        self.transposed = transposed

    def make_node(self, *inputs: Any) -> Apply:
        matrix, vector = inputs
        return Apply(self, [matrix, vector.astype(matrix.dtype)], [pt.vector(dtype=matrix.dtype)])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list) -> None:
        matrix, vector = inputs
        output_storage[0][0] = vector @ matrix if self.transposed else matrix @ vector

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Sequence[Any]) -> list:
        matrix = inputs[0]
        return [grad_not_implemented(self, 0, matrix), MatVec(not self.transposed)(matrix, cotangents[0])]


@register_funcify_default_op_cache_key(MatVec)
def _compile(op: MatVec, **_: Any) -> Callable:
    transposed = op.transposed

    @numba_njit
    def product(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
        matrix, vector = np.ascontiguousarray(matrix), np.ascontiguousarray(vector)
        return vector @ matrix if transposed else matrix @ vector

    return product
