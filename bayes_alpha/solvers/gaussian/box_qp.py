"""A strictly convex quadratic over a box, by an active set with an updated Cholesky factor.

The objective is uᵀ(S + ridge·I)u / 2 − pull·u + lasso·‖u‖₁. A variable is free while it is off its bounds
and, with a lasso, off zero.
"""

from typing import NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.compiled import add, kernel, respond

# A gradient below this share of its terms is rounding. Along a flat direction it would send u anywhere.
NOISE = 1e-14


class Face(NamedTuple):
    """The free variables, and room to work in.

    Attributes
    ----------
    free : (c,) int array
        Its first `used[0]` entries are the free variables, in the order of the factor's rows.
    side : (c,) array
        The sign of each free variable, and 0 for the others.
    factor : (c, c) array
        The lower Cholesky factor of S + ridge·I on the free variables, with reciprocals on the diagonal.
    """

    used: np.ndarray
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
def _extend(
    gram: np.ndarray, ridge: float, free: np.ndarray, factor: np.ndarray, first: int, count: int
) -> None:
    """Compute the factor's rows from `first` on, by columns so that no sum waits on another."""
    for j in range(count):
        column = free[j]
        if j >= first:
            total = gram[column, column] + ridge
            floor = 1e-15 * total
            for m in range(j):
                total -= factor[j, m] * factor[j, m]
            factor[j, j] = 1 / np.sqrt(max(total, floor))
        for i in range(max(j + 1, first), count):
            total = gram[column, free[i]]
            for m in range(j):
                total -= factor[i, m] * factor[j, m]
            factor[i, j] = total * factor[j, j]


@kernel
def _remove(face: Face, place: int) -> None:
    """Drop one row of the factor, and rotate what is left back into a triangle."""
    factor, free, count = face.factor, face.free, face.used[0] - 1
    face.used[0], face.side[free[place]] = count, 0.0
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


@kernel
def _descend(face: Face, lasso: float, low: np.ndarray, high: np.ndarray, u: np.ndarray) -> None:
    """Newton steps against `face.residual`, fixing each variable that meets a wall, until one is whole."""
    free, residual, move = face.free, face.residual, face.move
    while face.used[0] > 0:
        count = face.used[0]
        for i in range(count):
            move[i] = residual[i]
        substitute(face.factor, count, move)
        share, blocked, stop = 1.0, -1, 0.0
        for i in range(count):
            j = free[i]
            wall = high[j] if move[i] > 0 else low[j]
            if lasso > 0 and wall * face.side[j] < 0:
                wall = 0.0
            if abs(wall - u[j]) < share * abs(move[i]):
                share, blocked, stop = abs((wall - u[j]) / move[i]), i, wall
        for i in range(count):
            u[free[i]] += share * move[i]
            residual[i] *= 1 - share
        if blocked < 0:
            return
        u[free[blocked]] = stop
        _remove(face, blocked)


@kernel
def minimise(
    gram: np.ndarray,
    pull: np.ndarray,
    ridge: float,
    lasso: float,
    low: np.ndarray,
    high: np.ndarray,
    face: Face,
    afresh: bool,
    u: np.ndarray,
    product: np.ndarray,
) -> None:
    """Improve u, which is in the box, to the optimum, and keep `product` = S u.

    A sweep of coordinate descent frees many variables at once, and Newton steps then finish that face. Both
    go downhill, so no face comes twice. `afresh` forgets the face, which is needed when the ridge has
    changed.
    """
    c, free, side = len(u), face.free, face.side
    if afresh:
        face.used[0] = 0
        for j in range(c):
            side[j] = 0.0
    for sweep in range(50 + 2 * c):
        if afresh or sweep > 0:
            first, changed = face.used[0], False
            for j in range(c):
                if side[j] != 0:
                    continue
                old = u[j]
                new = respond(
                    pull[j] - product[j] + gram[j, j] * old, gram[j, j] + ridge, lasso, low[j], high[j], 1.0
                )
                drive = pull[j] - product[j] - ridge * old - lasso * np.sign(old if old != 0 else new)
                if new != old and abs(drive) > NOISE * (abs(pull[j]) + abs(product[j])):
                    u[j], changed = new, True
                    add(product, new - old, gram[j], c)
                if low[j] < u[j] < high[j] and u[j] != 0:
                    free[face.used[0]], side[j] = j, np.sign(u[j])
                    face.used[0] += 1
            if not changed and first == face.used[0]:
                return
            _extend(gram, ridge, free, face.factor, first, face.used[0])
        moving = False
        for i in range(face.used[0]):
            j = free[i]
            face.residual[i] = pull[j] - product[j] - ridge * u[j] - lasso * side[j]
            moving |= abs(face.residual[i]) > NOISE * (abs(pull[j]) + abs(product[j]))
        if moving:
            _descend(face, lasso, low, high, u)
        if moving or afresh or sweep > 0:
            multiply(gram, u, product)
