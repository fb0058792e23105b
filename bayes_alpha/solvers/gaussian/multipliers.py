"""Where the active set tries next: Newton steps on κ and the price, and brackets for those that go astray."""

from typing import Any, NamedTuple

import numpy as np

from bayes_alpha.solvers.gaussian.box_qp import Face
from bayes_alpha.solvers.gaussian.compiled import assign, cost_of, kernel, multiply, record
from bayes_alpha.solvers.gaussian.lagrangian import NO_FACTOR, Iterate, JitteredProblem, Minimum, Multipliers
from bayes_alpha.solvers.gaussian.sensitivity import Derivatives, Sensitivity, balance_on_line, extrapolate

UNGUARDED_STEPS = 12  # Newton steps on both multipliers, before each must start from a balanced point
BISECT_EVERY = 3  # after those, one try in so many narrows the price's bracket, which ensures progress
INSIDE_BUDGET = 1 - 1e-8  # a step aims at this share of the budget, so that rounding does not exceed it
# The most by which a Newton step may multiply κ. Beyond that it has left the face on which it was derived.
GROWTH_IF_BALANCED, GROWTH_IF_NOT = 1e4, 100.0
FIRST_FACTOR = 4.0  # by which κ moves while its bracket is open; the factor doubles at each try
KAPPA_RESOLUTION = 1e-13  # a smaller relative step is lost in κ's rounding, though in ℓ1 it still moves u
# The factor also counts the tries: after about 80, unresolved steps stop, and soon κ counts as balanced.
UNRESOLVED_FACTOR, STALLED_FACTOR = 1e24, 1e25
FALLS_BEFORE_ZERO = 3  # the price falls so many times before price zero shows whether any reaches z
UNKNOWN = -1.0  # the low end of the price's bracket before any is known, since zero is a price

type Brackets = Any
BRACKETS = record(
    price_low=float,  # a price at which z is reached or the budget is exceeded
    price_high=float,  # one at which neither is
    price_tries=int,
    kappa_low=float,  # at this price, a κ with κm < σ²
    kappa_high=float,
    kappa_factor=float,
    kappa_stalled=bool,  # κ cannot be balanced any better at this price
    unguarded_steps=int,  # how many are left
)


class BracketSteps(NamedTuple):
    """The steps u, (c,), at the two ends of κ's bracket."""

    low: np.ndarray
    high: np.ndarray


@kernel
def open_brackets(brackets: Brackets, norm: float, least_cost: float) -> None:
    """Start a row's search. In ℓ∞ a lower bound on the cost is an upper bound on the price."""
    brackets.price_low, brackets.price_high = UNKNOWN, 1 / least_cost if norm == np.inf else np.inf
    brackets.price_tries, brackets.unguarded_steps = 0, UNGUARDED_STEPS
    _open_kappa(brackets)


@kernel
def _open_kappa(brackets: Brackets) -> None:
    brackets.kappa_low, brackets.kappa_high = 0.0, np.inf
    brackets.kappa_factor, brackets.kappa_stalled = FIRST_FACTOR, False


@kernel
def step_both(
    p: JitteredProblem,
    at: Multipliers,
    brackets: Brackets,
    point: Minimum,
    s: Sensitivity,
    balanced: bool,
    attempt: int,
) -> tuple[float, float]:
    """Change both multipliers, to where this face balances and reaches z or else spends the budget.

    A balanced point has the z-score z where m = κz². Returns (Δκ, Δτ), or zeros if no such step is safe.
    """
    if brackets.unguarded_steps <= 0 and not (balanced and attempt % BISECT_EVERY > 0):
        return 0.0, 0.0
    kappa, tau = at.kappa, 1 / at.price if p.norm == np.inf else at.price
    reach_z = s.score_by_kappa - p.z * p.z, s.score_by_tau, kappa * p.z * p.z - point.score
    d_kappa, d_tau = balance_on_line(s, point.imbalance, kappa, tau, reach_z)
    if not point.cost + s.cost_by_kappa * d_kappa + s.cost_by_tau * d_tau <= p.budget:
        spend_budget = s.cost_by_kappa, s.cost_by_tau, p.budget * INSIDE_BUDGET - point.cost
        d_kappa, d_tau = balance_on_line(s, point.imbalance, kappa, tau, spend_budget)
    price = 1 / (tau + d_tau) if p.norm == np.inf else tau + d_tau
    growth = GROWTH_IF_BALANCED if balanced else GROWTH_IF_NOT
    safe = brackets.price_low <= price <= brackets.price_high and d_kappa < growth * kappa
    if not safe or (d_kappa == 0 and d_tau == 0):
        return 0.0, 0.0
    at.kappa, at.price = kappa + d_kappa, price
    brackets.unguarded_steps -= 1
    _open_kappa(brackets)
    return d_kappa, d_tau


@kernel
def step_kappa(
    p: JitteredProblem,
    at: Multipliers,
    brackets: Brackets,
    imbalance: float,
    s: Sensitivity,
    face: Face,
    iterate: Iterate,
    d: Derivatives,
    ends: BracketSteps,
) -> None:
    """Move κ towards balance at this price: to the root of the face's quadratic, or else by bisection."""
    if imbalance < 0:
        brackets.kappa_low = at.kappa
    else:
        brackets.kappa_high = at.kappa
    assign(ends.low if imbalance < 0 else ends.high, iterate.u)
    low, high, factor = brackets.kappa_low, brackets.kappa_high, brackets.kappa_factor
    brackets.kappa_factor *= 2

    d_kappa = -2 * imbalance / (s.by_kappa + np.sqrt(s.by_kappa**2 - 4 * s.by_kappa2 * imbalance))
    unresolved = abs(d_kappa) < KAPPA_RESOLUTION * at.kappa and factor < UNRESOLVED_FACTOR
    if low < at.kappa + d_kappa < high or unresolved:
        if p.norm == 1:
            extrapolate(p, d_kappa, 0.0, face, iterate, d)
        at.kappa += d_kappa
        return
    at.kappa, brackets.kappa_stalled = _bisect(low, high, factor), factor > STALLED_FACTOR
    if p.norm == 1 and low > 0 and high < np.inf:
        # Along a flat direction u jumps from wall to wall, so it is bisected as well.
        for j in range(len(iterate.u)):
            iterate.u[j] = (ends.low[j] + ends.high[j]) / 2
        multiply(p.gram, iterate.u, iterate.product)
        at.factored_ridge = NO_FACTOR


@kernel
def step_price(p: JitteredProblem, at: Multipliers, brackets: Brackets, cost: float) -> None:
    """Bisect the price, from a balanced point of this cost whose face does not lead to z."""
    brackets.price_tries += 1
    low, high = brackets.price_low, brackets.price_high
    if low == 0 and high == np.inf:  # no scale is known, so the penalty's slope is matched to that of κm
        at.price = (
            1 / cost
            if p.norm == np.inf
            else at.kappa * cost_of(p.slope, 2.0) / (cost if p.norm == 2 else 1.0)
        )
    elif low == UNKNOWN and brackets.price_tries > FALLS_BEFORE_ZERO:
        at.price = 0.0
    else:
        at.price = _bisect(low, high, 2.0**brackets.price_tries)
    _open_kappa(brackets)


@kernel
def _bisect(low: float, high: float, factor: float) -> float:
    """√(low·high), or a factor beyond the bracket's one known end."""
    if low <= 0:
        return high / factor
    return low * factor if high == np.inf else np.sqrt(low * high)
