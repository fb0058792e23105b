"""Many scalar roots at once.

`scipy.optimize.elementwise` (`bracket_root`, then `find_root`) finds the same roots, but is 5 times slower on
1,000 of them and 58 times slower on one, which would dominate the time to solve a single row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

type Residual = Callable[..., tuple[np.ndarray, np.ndarray]]

ITERATIONS = 200  # enough to walk to a distant bracket and then halve it to the last digit
LONGEST_STEP = 5.0  # the unknowns are logarithms, and a secant is not to be trusted beyond a factor of e⁵
CONTRACTION = 0.7  # a secant step that leaves more of the residual than this is followed by a bisection
RESOLUTION = 1e-15  # a bracket of this relative width has hardly a float inside it
DROP_SHARE = 1 / 3  # dropping the finished problems copies the data, which pays once this share is finished


def rising_root(residual: Residual, x: np.ndarray, *data: np.ndarray) -> np.ndarray:
    """Where each of n functions crosses zero from below, by secant steps kept inside a bracket.

    Parameters
    ----------
    residual : callable
        `residual(x, *data)` gives the values, +inf beyond the domain, and which are close enough to zero.
        Its slope should be of the order of one. A single problem comes without the leading axis.
    x : (n,) array
        The first guess.
    *data : arrays with n rows

    Returns
    -------
    (n,) array
        The roots. Where a function jumps over zero, the last point before the jump.
    """
    roots, rows = x.copy(), np.arange(len(x))
    if len(x) == 1:  # arithmetic on scalars is several times faster than on arrays of one number
        x, data = x[0], tuple(part[0] for part in data)
    low, high = x - np.inf, x + np.inf
    value, done = residual(x, *data)
    slope, contracting = 1.0 + 0 * x, ~done
    for _ in range(ITERATIONS):
        if (finished := np.count_nonzero(done)) == len(rows):
            break
        if finished > DROP_SHARE * len(rows):
            roots[rows] = x
            left = np.flatnonzero(~done)
            rows, x, value, done, low, high, slope, contracting = (
                part[left] for part in (rows, x, value, done, low, high, slope, contracting)
            )
            data = tuple(part[left] for part in data)
        below = value < 0
        low, high = _choose(below, x, low), _choose(below, high, x)
        step = abs(value) / slope
        step = _choose((step > 0) & (step < LONGEST_STEP), step, LONGEST_STEP)
        guess = x + _choose(below, step, -step)
        width = high - low
        trusted = (width == np.inf) | (contracting & (low < guess) & (guess < high))
        guess = _choose(trusted, guess, (low + high) / 2)
        closed = width < RESOLUTION * (1 + abs(x))
        guess = _choose(done, x, _choose(closed, low, guess))
        new, close = residual(guess, *data)
        slope, contracting = (new - value) / (guess - x), ~trusted | (abs(new) < CONTRACTION * abs(value))
        x, value, done = guess, new, done | close | closed
    roots[rows] = x
    return roots


def _choose(condition: np.ndarray, yes: Any, no: Any) -> Any:
    """`np.where` that leaves scalars as scalars."""
    return np.where(condition, yes, no) if condition.ndim else (yes if condition else no)
