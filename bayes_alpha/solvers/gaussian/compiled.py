"""What the compiled methods share: how they are compiled, and the cheapest step for a linear gain."""

import numpy as np

from bayes_alpha._util.compiling import compiled

# Sums may be reordered so that they vectorise. Infinities and NaN keep their meaning.
kernel = compiled(error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


@kernel
def dot(a: np.ndarray, b: np.ndarray, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += a[j] * b[j]
    return total


@kernel
def add(target: np.ndarray, weight: float, source: np.ndarray, count: int) -> None:
    for j in range(count):
        target[j] += weight * source[j]


@kernel
def assign(target: np.ndarray, source: np.ndarray) -> None:
    """`target[:] = source`, which takes seconds to compile when written so."""
    for j in range(len(source)):
        target[j] = source[j]


@kernel
def size(u: np.ndarray, norm: float) -> float:
    """‖u‖."""
    if norm == 2:
        return np.sqrt(dot(u, u, len(u)))
    total = 0.0
    for j in range(len(u)):
        total = total + abs(u[j]) if norm == 1 else max(total, abs(u[j]))
    return total


@kernel
def respond(pull: float, curvature: float, price: float, low: float, high: float, norm: float) -> float:
    """The u in [low, high] that maximises pull·u − curvature·u²/2 − penalty(u).

    The penalty is price·u²/2 in ℓ2 and price·|u| in ℓ1. In ℓ∞ it is the wall |u| ≤ 1/price.
    """
    if norm == 2:
        u = pull / (curvature + price + 1e-200)
    elif norm == 1:
        u = (pull - min(max(pull, -price), price)) / (curvature + 1e-200)
    else:
        u = min(max(pull / (curvature + 1e-200), -1 / price), 1 / price)
    return min(max(u, low), high)


@kernel
def cheapest(
    gap: float,
    gradient: np.ndarray,
    curvature: np.ndarray,
    centre: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    budget: float,
    norm: float,
    u: np.ndarray,
) -> float:
    """Set u to the shortest step in the box with gradient·d − curvature·d²/2 ≥ gap, where d = u − centre.

    If no step within the budget gains that much, u gains the most. Returns the price at which `respond` gives
    u.
    """
    near, far = 120.0, -120.0  # logarithms of prices, too high and low enough
    for _ in range(36):
        middle = (near + far) / 2
        gain = _gain(np.exp(middle), gradient, curvature, centre, low, high, norm, u)
        if gain >= gap or (budget < np.inf and size(u, norm) > budget):
            far = middle
        else:
            near = middle
    # The response can jump. Between its two sides the gain is concave and the cost convex, so a blend is
    # safe.
    other = np.empty(len(u))
    short = _gain(np.exp(near), gradient, curvature, centre, low, high, norm, u)
    long = _gain(np.exp(far), gradient, curvature, centre, low, high, norm, other)
    share = min(max((gap - short) / (long - short), 0.0), 1.0) if long > short else 0.0
    cost, other_cost = size(u, norm), size(other, norm)
    if other_cost > max(budget, cost):
        share = min(share, max(budget - cost, 0.0) / (other_cost - cost))
    for j in range(len(u)):
        u[j] += share * (other[j] - u[j])
    return np.exp(far)


@kernel
def _gain(
    price: float,
    gradient: np.ndarray,
    curvature: np.ndarray,
    centre: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    norm: float,
    u: np.ndarray,
) -> float:
    total = 0.0
    for j in range(len(u)):
        u[j] = respond(gradient[j] + curvature[j] * centre[j], curvature[j], price, low[j], high[j], norm)
        move = u[j] - centre[j]
        total += move * (gradient[j] - curvature[j] * move / 2)
    return total
