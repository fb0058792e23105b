"""ℓp norms and their duals."""

from numbers import Real

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]


def dual_exponent(norm: float) -> float:
    """The q with 1/p + 1/q = 1, after checking that p = `norm` defines a norm."""
    if isinstance(norm, bool) or not isinstance(norm, Real) or not norm >= 1:
        raise ValueError(f"norm must be a number from 1 to np.inf, such as 1, 2 or np.inf; got {norm!r}.")
    if norm == 1:
        return np.inf
    return 1.0 if norm == np.inf else float(norm / (norm - 1))


def lp_norm(vector: Array, p: float) -> float:
    """‖vector‖_p, without the overflow that a large p causes in the textbook formula."""
    if p == 2:
        return float(vector @ vector) ** 0.5
    size = np.abs(vector)
    if p == 1:
        return float(size.sum())
    largest = float(size.max())
    if p == np.inf or largest == 0:
        return largest
    return largest * float(((size / largest) ** p).sum()) ** (1 / p)


def steepest_direction(coef: Array, q: float) -> Array:
    """The v of unit ℓp norm with v'b = ‖b‖_q: sign(b)·(|b| / ‖b‖_q)^(q−1). Zero where b is."""
    if not coef.any():
        return np.zeros_like(coef)
    if q == np.inf:
        return np.sign(coef) * (np.arange(len(coef)) == np.abs(coef).argmax())
    return np.sign(coef) * (np.abs(coef) / lp_norm(coef, q)) ** (q - 1)
