"""How this folder's kernels are compiled, and the vector arithmetic that they share."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from bayes_alpha._util.compiling import compiled

# Sums may be reordered so that they vectorise. Infinities and NaN keep their meaning.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}

# An entry is called from Python, and is cached together with all that it calls.
entry = compiled(**OPTIONS)
# A kernel is called from compiled code; called from Python it runs uncompiled. It gets no wrapper for Python,
# which would take longer to compile than most kernels do. It cannot allocate, and in return counts no
# references to the arrays that it is passed, which would add a quarter to the active set's time.
kernel = register_jitable(**OPTIONS, _nrt=False)


def record(**fields: type) -> np.dtype:
    """The type of a set of named scalars that kernels change in place. `blank` makes one."""
    return np.dtype(list(fields.items()), align=True)


def blank(kind: np.dtype) -> Any:
    """A record of zeros."""
    return np.zeros(1, kind)[0]


@kernel
def dot(a: np.ndarray, b: np.ndarray, count: int) -> float:
    """a·b over the first `count` entries."""
    total = 0.0
    for j in range(count):
        total += a[j] * b[j]
    return total


@kernel
def add(target: np.ndarray, weight: float, source: np.ndarray, count: int) -> None:
    """target += weight·source over the first `count` entries."""
    for j in range(count):
        target[j] += weight * source[j]


@kernel
def assign(target: np.ndarray, source: np.ndarray) -> None:
    """`target[:] = source`, which takes seconds to compile when written so."""
    for j in range(len(source)):
        target[j] = source[j]


@kernel
def multiply(gram: np.ndarray, u: np.ndarray, product: np.ndarray) -> None:
    """product = S u, skipping the zeros of u."""
    c = len(u)
    for j in range(c):
        product[j] = 0.0
    for j in range(c):
        weight = u[j]
        if weight != 0:
            for i in range(c):
                product[i] += weight * gram[j, i]


@kernel
def cost_of(u: np.ndarray, norm: float) -> float:
    """‖u‖."""
    if norm == 2:
        return np.sqrt(dot(u, u, len(u)))
    total = 0.0
    for j in range(len(u)):
        total = total + abs(u[j]) if norm == 1 else max(total, abs(u[j]))
    return total
