"""A strictly convex quadratic over a box, by an active set with an updated Cholesky factor.

The objective is uᵀ(S + ridge·I)u / 2 − linear·u + lasso·‖u‖₁. A variable is free while it is off its bounds
and, with a lasso, off zero.
"""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.compiled import add, kernel, multiply
from bayes_alpha.solvers.gaussian.separable import proximal

# A gradient below this share of its terms is rounding. Along a flat direction it would send u anywhere.
NOISE = 1e-14
LEAST_PIVOT = 1e-15  # as a share of its diagonal entry; a smaller one is rounding, and may be negative
SWEEPS = 50  # and two for each variable: only a cycle caused by rounding needs so many


class Quadratic(NamedTuple):
    """The objective, with S as `gram`, (c, c), and the box. The other arrays are (c,)."""

    gram: np.ndarray
    linear: np.ndarray
    ridge: float
    lasso: float
    low: np.ndarray
    high: np.ndarray


class Face(NamedTuple):
    """The free variables, and room to work in.

    Attributes
    ----------
    size : (1,) int array
        The number of free variables, in an array so that kernels can change it.
    free : (c,) int array
        Begins with the free variables, in the order of the factor's rows.
    side : (c,) array
        The sign of each free variable, and 0 for the others.
    factor : (c, c) array
        The lower Cholesky factor of S + ridge·I on the free variables, with reciprocals on the diagonal.
    residual, move : (c,) arrays
        The negative gradient and the Newton step, in the order of `free`.
    """

    size: np.ndarray
    free: np.ndarray
    side: np.ndarray
    factor: np.ndarray
    residual: np.ndarray
    move: np.ndarray

    @classmethod
    def empty(cls, c: int) -> "Face":
        return cls(
            np.zeros(1, np.int64), np.zeros(c, np.int64), np.zeros(c), np.zeros((c, c)), *np.zeros((2, c))
        )


@kernel
def minimise(qp: Quadratic, face: Face, afresh: bool, u: np.ndarray, product: np.ndarray) -> bool:
    """Improve u, which is in the box, to the optimum, and keep `product` = S u. Returns whether it got there.

    A sweep of coordinate descent frees many variables at once, and Newton steps then finish that face. Both
    go downhill, so no face comes twice. `afresh` forgets the face, as is needed when the ridge has changed.
    """
    if afresh:
        face.size[0] = 0
        for j in range(len(u)):
            face.side[j] = 0.0
    for sweep in range(SWEEPS + 2 * len(u)):
        sweeping = afresh or sweep > 0  # a face that is kept is finished first
        if sweeping:
            factored = face.size[0]
            if not _sweep_fixed(qp, face, u, product):
                return True
            _extend_factor(qp.gram, qp.ridge, face.free, face.factor, factored, face.size[0])
        moving = _update_residual(qp, face, u, product)
        if moving:
            _descend(qp, face, u)
        if moving or sweeping:
            multiply(qp.gram, u, product)
    return False


@kernel
def _sweep_fixed(qp: Quadratic, face: Face, u: np.ndarray, product: np.ndarray) -> bool:
    """Minimise over each fixed variable in turn, and free those that end inside. False if none changed."""
    gram, linear, ridge, lasso, low, high = qp
    changed = False
    for j in range(len(u)):
        if face.side[j] != 0:
            continue
        old, diagonal = u[j], gram[j, j]
        new = proximal(linear[j] - product[j] + diagonal * old, diagonal + ridge, lasso, low[j], high[j], 1.0)
        residual = linear[j] - product[j] - ridge * old - lasso * np.sign(old if old != 0 else new)
        if new != old and abs(residual) > NOISE * (abs(linear[j]) + abs(product[j])):
            u[j], changed = new, True
            add(product, new - old, gram[j], len(u))
        if low[j] < u[j] < high[j] and u[j] != 0:
            face.free[face.size[0]], face.side[j], changed = j, np.sign(u[j]), True
            face.size[0] += 1
    return changed


@kernel
def _update_residual(qp: Quadratic, face: Face, u: np.ndarray, product: np.ndarray) -> bool:
    """residual = linear − (S + ridge·I)u − lasso·side on the face. Returns whether it exceeds rounding."""
    significant = False
    for i in range(face.size[0]):
        j = face.free[i]
        face.residual[i] = qp.linear[j] - product[j] - qp.ridge * u[j] - qp.lasso * face.side[j]
        significant |= abs(face.residual[i]) > NOISE * (abs(qp.linear[j]) + abs(product[j]))
    return significant


@kernel
def _descend(qp: Quadratic, face: Face, u: np.ndarray) -> None:
    """Newton steps along `face.residual`, fixing each variable that meets a wall, until one is whole."""
    free, residual, move = face.free, face.residual, face.move
    while face.size[0] > 0:
        count = face.size[0]
        for i in range(count):
            move[i] = residual[i]
        substitute(face.factor, count, move)
        share, blocked, stop = 1.0, -1, 0.0
        for i in range(count):
            j = free[i]
            wall = qp.high[j] if move[i] > 0 else qp.low[j]
            if qp.lasso > 0 and wall * face.side[j] < 0:
                wall = 0.0
            if abs(wall - u[j]) < share * abs(move[i]):
                share, blocked, stop = abs((wall - u[j]) / move[i]), i, wall
        for i in range(count):
            u[free[i]] += share * move[i]
            residual[i] *= 1 - share
        if blocked < 0:
            return
        u[free[blocked]] = stop
        _fix(face, blocked)


@kernel
def substitute(factor: np.ndarray, count: int, x: np.ndarray) -> None:
    """Solve L Lᵀ y = x in place."""
    for i in range(count):
        total = x[i]
        for j in range(i):
            total -= factor[i, j] * x[j]
        x[i] = total * factor[i, i]
    for i in range(count - 1, -1, -1):
        value = x[i] * factor[i, i]
        x[i] = value
        for j in range(i):
            x[j] -= value * factor[i, j]


@kernel
def _extend_factor(
    gram: np.ndarray, ridge: float, free: np.ndarray, factor: np.ndarray, first: int, count: int
) -> None:
    """Compute the factor's rows from `first` on, by columns so that no sum waits on another."""
    for j in range(count):
        column = free[j]
        if j >= first:
            total = gram[column, column] + ridge
            floor = LEAST_PIVOT * total
            for m in range(j):
                total -= factor[j, m] * factor[j, m]
            factor[j, j] = 1 / np.sqrt(max(total, floor))
        for i in range(max(j + 1, first), count):
            total = gram[column, free[i]]
            for m in range(j):
                total -= factor[i, m] * factor[j, m]
            factor[i, j] = total * factor[j, j]


@kernel
def _fix(face: Face, place: int) -> None:
    """Fix a free variable: drop its row of the factor, and restore the triangle by Givens rotations."""
    factor, free, count = face.factor, face.free, face.size[0] - 1
    face.size[0], face.side[free[place]] = count, 0.0
    for i in range(place, count):
        free[i], face.residual[i] = free[i + 1], face.residual[i + 1]
        for j in range(i + 1):
            factor[i, j] = factor[i + 1, j]
        factor[i, i + 1] = 1 / factor[i + 1, i + 1]
    for j in range(place, count):
        inverse = 1 / np.sqrt(factor[j, j] ** 2 + factor[j, j + 1] ** 2)
        cos, sin = factor[j, j] * inverse, factor[j, j + 1] * inverse
        factor[j, j] = inverse
        for i in range(j + 1, count):
            left, right = factor[i, j], factor[i, j + 1]
            factor[i, j], factor[i, j + 1] = cos * left + sin * right, cos * right - sin * left
