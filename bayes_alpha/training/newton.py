"""Newton's direction for the smooth form of the problem.

Every absolute value |x| becomes an envelope e ≥ ±x: u ≥ ±b for the coefficients and, for the squared loss,
a ≥ ±(y − score) for the residuals. The constraints are then linear, and the objective is smooth inside them
because N = ‖u‖_q has u > 0. Envelopes are stacked, the residuals' first, and each is eliminated from the
Newton system in closed form. What remains are the unknowns (b, b₀, N, ν), where ν is the change in the
multiplier of dN = ∇N'du. For q = ∞ all of u is the one scalar N, and ν is not needed.
"""

from typing import NamedTuple

import numpy as np

from bayes_alpha.training.linear_systems import Arrow, Gram, TallSystem, WideSystem
from bayes_alpha.training.norms import Array, lp_norm
from bayes_alpha.training.problem import TrainingProblem

SIDES = np.array([[-1.0], [1.0]])


class Point(NamedTuple):
    """A strictly feasible primal point. `slack` (2, envelopes) holds e − x and e + x."""

    coef: Array
    offset: float
    score: Array
    slack: Array
    u: Array
    norm: float
    attacked: Array
    value: float

    @classmethod
    def at(cls, problem: TrainingProblem, coef: Array, offset: float, score: Array, slack: Array) -> "Point":
        """Evaluate the smooth objective."""
        envelope = 0.5 * (slack[0] + slack[1])
        u = envelope[-len(coef) :]
        norm = lp_norm(u, problem.q)
        error = envelope[: -len(coef)] if problem.loss.kinked else problem.loss.error(score)
        attacked = error + problem.radius * norm
        value = problem.loss.value(attacked) + problem.toll * norm
        return cls(coef, offset, score, slack, u, norm, attacked, value)

    def moved(self, problem: TrainingProblem, step: "Direction", length: float) -> "Point":
        """The point `length` along `step`. Slacks are updated, not recomputed, to keep small ones exact."""
        coef, offset = self.coef + length * step.coef, self.offset + length * step.offset
        return self.at(
            problem, coef, offset, self.score + length * step.score, self.slack + length * step.slack
        )


class Direction(NamedTuple):
    """The change in each variable, and `rise`, the objective's derivative along it."""

    coef: Array
    offset: float
    score: Array
    slack: Array
    multiplier: Array
    rise: float


class Newton:
    """Factorises the system at a point, then gives directions for any complementarity target.

    Let an envelope e ≥ ±x have the multiplier-to-slack ratios d₁ and d₂, and let the objective have the
    curvature c in e. Stationarity in e gives

        de = inverse·push + lean·dx − give·β,   inverse = 1/(c + d₁ + d₂),   lean = (d₁ − d₂)·inverse,

    where push is the barrier's force less the gradient, and β is δ·dN for a residual and ν for a
    coefficient. That leaves x with the curvature (c(d₁ + d₂) + 4d₁d₂)·inverse and the force `pull`.
    """

    def __init__(self, problem: TrainingProblem) -> None:
        self.problem = problem
        n, m = problem.X.shape
        self.m, self.rows = m, n * problem.loss.kinked
        self.at_norm = m + problem.intercept
        self.width = 1 if problem.q == np.inf else 2
        self.wide = self.at_norm > n
        self.A = np.zeros((n, self.at_norm + self.width), order="F" if m < 64 or self.wide else "C")
        self.A[:, :m] = problem.X
        self.A[:, m : self.at_norm] = 1
        self.gram = Gram(self.A, self.at_norm, problem.loss.weight if self.rows else None)
        # Per envelope: the objective's gradient and curvature, and its coupling to the border.
        self.gradient, self.curvature, self.coupling = np.zeros((3, self.rows + m))

    def factorise(self, point: Point, multiplier: Array) -> None:
        """Eliminate the envelopes at `point`, and factorise what is left."""
        problem, rows, m, at_norm = self.problem, self.rows, self.m, self.at_norm
        q, radius, curvature = problem.q, problem.radius, self.curvature
        self.point, self.multiplier = point, multiplier
        self.slope, bend = problem.loss.derivatives(point.attacked)
        self.price = price = radius * float(self.slope.sum()) + problem.toll
        if rows:
            self.gradient[:rows], curvature[:rows], self.coupling[:rows] = self.slope, bend, bend
        if q < np.inf:
            self.coupling[rows:] = g = 1.0 if q == 1 else (point.u / point.norm) ** (q - 1)
            self.gradient[rows:] = price * g
            if q > 1:
                curvature[rows:] = price * (q - 1) * g / point.u

        self.ratio = ratio = multiplier / point.slack
        total, self.skew, product = ratio[0] + ratio[1], ratio[0] - ratio[1], 4 * ratio[0] * ratio[1]
        self.inverse = inverse = 1 / (curvature + total)
        stiffness = curvature * total + product
        reduced = stiffness * inverse

        diagonal, border = np.zeros(at_norm + self.width), np.zeros((at_norm + self.width, self.width))
        if q == np.inf:
            inverse[rows:] = 0
            diagonal[:m], diagonal[at_norm] = total[rows:], total[rows:].sum()
            border[:m, 0] = -self.skew[rows:]
        self.lean, self.give = self.skew * inverse, self.coupling * inverse
        if q < np.inf:
            diagonal[:m], diagonal[at_norm] = reduced[rows:], -price * (q - 1) / point.norm
            diagonal[-1] = -(self.give[rows:] @ self.coupling[rows:])
            border[:m, 1], border[at_norm, 1] = self.lean[rows:] * g, -1

        # N acts on the loss as one more column of the design.
        if rows:
            self.W, share = reduced[:rows], bend / stiffness[:rows]
            self.A[:, at_norm] = -radius * share * self.skew[:rows]
            diagonal[at_norm] += radius**2 * (share @ product[:rows])
        else:
            self.W = bend
            self.A[:, at_norm] = -radius * problem.loss.y
        parts = self.gram, self.W, Arrow(diagonal, border)
        self.system = WideSystem(*parts, m, 1e-6 * price / point.norm) if self.wide else TallSystem(*parts)
        if self.wide:
            # The wide system's scores are not exactly X·b; the next step takes the difference back.
            score = problem.loss.y - 0.5 * np.diff(point.slack[:, :rows], axis=0)[0] if rows else point.score
            self.drift = problem.X @ point.coef + point.offset - score

    def direction(self, target: Array | float | None) -> Direction:
        """The step towards slack·multiplier = `target`. None is the predictor's target, zero."""
        problem, rows, m, at_norm = self.problem, self.rows, self.m, self.at_norm
        if target is None:
            push, pull = -self.gradient, self.lean * self.gradient
        else:
            barrier = target / self.point.slack
            push = barrier[0] + barrier[1] - self.gradient
            pull = barrier[0] - barrier[1] - self.lean * push

        theta = pull[:rows] if rows else self.slope * problem.loss.y
        column = self.A[:, at_norm]
        rho = np.zeros(at_norm + self.width)
        rho[:m] = -pull[rows:]
        rho[at_norm] = -(column @ theta)
        if rows:
            rho[at_norm] -= problem.radius * (self.give[:rows] @ push[:rows])
        if problem.q == np.inf:
            rho[at_norm] += push[rows:].sum() - self.price
        else:
            rho[-1] = -(self.give[rows:] @ push[rows:])

        if self.wide:
            step, moved = self.system.solve(theta - self.W * self.drift, rho, refine=target is not None)
            moved += self.drift
        else:
            step, moved = self.system.solve(theta, rho, refine=False)
        d_norm = step[at_norm]
        d_score = moved - d_norm * column

        inner = np.concatenate([-d_score, step[:m]]) if rows else step[:m]
        envelope = self.inverse * push + self.lean * inner
        if problem.q == np.inf:
            envelope[rows:] = d_norm
        else:
            envelope[rows:] -= step[-1] * self.give[rows:]
        if rows:
            envelope[:rows] -= problem.radius * d_norm * self.give[:rows]
        slack = envelope + SIDES * inner
        multiplier = -self.multiplier - self.ratio * slack
        if target is not None:
            multiplier += barrier
        rise = self.price * d_norm + (self.slope @ envelope[:rows] if rows else -(theta @ d_score))
        return Direction(step[:m], step[m:at_norm].sum(), d_score, slack, multiplier, rise)
