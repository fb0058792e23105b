"""One primal-dual interior-point method (Mehrotra's predictor-corrector) for both losses and every norm."""

import numpy as np

from bayes_alpha.training.losses import Certificate
from bayes_alpha.training.newton import SIDES, Direction, Newton, Point
from bayes_alpha.training.norms import Array, lp_norm
from bayes_alpha.training.problem import Solution, TrainingProblem

_TO_BOUNDARY = 0.997
#: Rounding error has won when this many certificates in a row bring no progress.
_PATIENCE = 12


def interior_point(
    problem: TrainingProblem, tol: float, max_iter: int, start: Solution | None = None
) -> Solution:
    """Iterate until a certificate proves the relative gap `tol`, or an iterate separates the classes.

    Otherwise return the best iterate, with the gap that could be proved for it.
    """
    newton, referee = Newton(problem), _Referee(problem, tol)
    point, complementarity = _starting_point(problem, start)
    multiplier = complementarity / point.slack.size / point.slack
    for iteration in range(1, max_iter + 1):
        point, multiplier = _step(newton, point, multiplier, referee.floor * point.value)
        if _separates(problem, point):
            # The infimum is 0, so the relative gap of any finite model is 1.
            return Solution(point.coef, point.offset, 1.0, iteration, separable=True)
        if referee.is_finished(point, multiplier, last=iteration == max_iter):
            break
        if referee.failures:
            newton.gram.insist_on_exact()
    return referee.verdict()._replace(iterations=iteration)


def _starting_point(problem: TrainingProblem, start: Solution | None) -> tuple[Point, float]:
    """A point well inside its constraints, and the total complementarity to centre it at."""
    loss, m = problem.loss, problem.X.shape[1]
    if start is None or not start.coef.any():
        coef, offset = np.zeros(m), loss.null_model(problem.intercept)[0]
        u = np.full(m, min(m**-0.5, 1 / (problem.radius * m ** (1 / problem.q))))
        score, share = np.full(len(loss.y), offset), 1.0
        a = loss.error(score) + 0.5
    else:
        coef, offset, share = start.coef, start.offset, 0.01
        score, norm = problem.X @ coef + offset, lp_norm(coef, problem.q)
        attacked = loss.error(score) + problem.radius * norm
        slope = loss.derivatives(attacked)[0]
        product = share * loss.value(attacked) / (2 * (m + len(score) * loss.kinked))
        # On the central path an envelope of x with the gradient γ is μ/γ + √((μ/γ)² + x²).
        room = product * m ** (1 - 1 / problem.q) / (problem.radius * slope.sum())
        u = room + np.hypot(room, np.full(m, norm) if problem.q == np.inf else coef)
        a = product / slope + np.hypot(product / slope, loss.error(score)) if loss.kinked else score
    slack = u + SIDES * coef
    if loss.kinked:
        slack = np.hstack([a + SIDES * (loss.y - score), slack])
    point = Point.at(problem, coef, offset, score, slack)
    return point, share * point.value


def _step(newton: Newton, point: Point, multiplier: Array, floor: float) -> tuple[Point, Array]:
    """One predictor-corrector step, aiming at a total complementarity no lower than `floor`."""
    problem = newton.problem
    newton.factorise(point, multiplier)
    affine = newton.direction(None)
    primal, dual = _lengths(point, multiplier, affine, 1.0)
    now = np.vdot(point.slack, multiplier)
    then = np.vdot(point.slack + primal * affine.slack, multiplier + dual * affine.multiplier)
    target = max(now * min(max((then / now) ** 3, 1e-3), 1), floor) / multiplier.size

    step = newton.direction(target - affine.slack * affine.multiplier)
    if problem.loss.kinked and problem.q in (1, np.inf):
        # A quadratic programme: Newton's model is exact, and needs no line search.
        length = min(_lengths(point, multiplier, step, _TO_BOUNDARY))
        return point.moved(problem, step, length), multiplier + length * step.multiplier

    descent = _barrier_slope(point, step, target)
    if descent >= 0:
        step = newton.direction(target)
        descent = min(_barrier_slope(point, step, target), 0)
    primal, dual = _lengths(point, multiplier, step, _TO_BOUNDARY)
    for _ in range(40):
        trial = point.moved(problem, step, primal)
        change = trial.value - point.value - target * np.log(trial.slack / point.slack).sum()
        if change <= 1e-4 * primal * descent + 1e-14 * point.value:
            break
        primal /= 2
    return trial, multiplier + dual * step.multiplier


def _lengths(point: Point, multiplier: Array, step: Direction, share: float) -> tuple[float, float]:
    """The primal and dual step lengths, at most 1, that go `share` of the way to the boundary."""
    primal, dual = (step.slack / point.slack).min(), (step.multiplier / multiplier).min()
    return share / max(-primal, share), share / max(-dual, share)


def _barrier_slope(point: Point, step: Direction, target: float) -> float:
    """The derivative of objective − target·Σ log slack along `step`."""
    return step.rise - target * float((step.slack / point.slack).sum())


def _separates(problem: TrainingProblem, point: Point) -> bool:
    """Whether every margin exceeds δ‖b‖_q, so that scaling b up drives the loss to 0."""
    if problem.loss.kinked or problem.toll:
        return False
    spare = point.norm * (1 - 1e-12) - lp_norm(point.coef, problem.q)
    return bool(point.attacked.max() < problem.radius * spare)


class _Referee:
    """Keeps the best lower bound and the best coefficients, and says when to stop."""

    def __init__(self, problem: TrainingProblem, tol: float) -> None:
        self.problem, self.tol = problem, tol
        self.certificate: Certificate | None = None
        self.anchor: Certificate | None = None
        # The best coefficients with exact zeros, and the best without.
        self.sparse = self.dense = Solution(np.zeros(problem.X.shape[1]), 0.0, gap=np.inf)
        self.final_floor, self.failures, self.stalled = 0.02 * tol, 0, 0

    @property
    def floor(self) -> float:
        """The least complementarity to aim at, relative to the objective: lower only costs accuracy."""
        # The logistic certificate needs a strictly feasible dual point, which only the interior has.
        return self.final_floor if self.problem.loss.kinked or self.anchor else max(1e-4, self.final_floor)

    def is_finished(self, point: Point, multiplier: Array, last: bool) -> bool:
        """Certify `point` if it is close enough to be worth the cost."""
        complementarity = np.vdot(point.slack, multiplier) / point.value
        if not np.isfinite(complementarity):
            return True
        close = last or complementarity <= 3 * self.tol
        if close or (not self.problem.loss.kinked and complementarity < 1e-2):
            self._raise_bound(point, multiplier)
        if not close:
            return False

        before = self.sparse.gap
        candidate = self._judge(self._without_zeros(point, multiplier), point.offset)
        self.sparse = min(self.sparse, candidate, key=lambda solution: solution.gap)
        if self.sparse.gap > self.tol and self.problem.q == 1:
            candidate = self._judge(point.coef, point.offset)
            if candidate.gap <= self.tol:
                self.dense = candidate
                self.final_floor *= 0.1
        self.failures += self.sparse.gap > 100 * self.tol
        self.stalled = 0 if self.sparse.gap < 0.9 * before else self.stalled + 1
        return self.sparse.gap <= self.tol or self.stalled >= _PATIENCE

    def verdict(self) -> Solution:
        """The best solution, with exact zeros unless only the other could be certified."""
        return self.dense if self.dense.gap <= self.tol < self.sparse.gap else self.sparse

    def _raise_bound(self, point: Point, multiplier: Array) -> None:
        loss = self.problem.loss
        if loss.kinked:
            theta = multiplier[0, : len(loss.y)] - multiplier[1, : len(loss.y)]
        else:
            theta = loss.y * loss.derivatives(point.attacked)[0]
        found = loss.certify(theta, self.problem.dual, self.anchor)
        if found is not None:
            if found.correlation < found.budget:
                self.anchor = found
            if self.certificate is None or found.bound > self.certificate.bound:
                self.certificate = found

    def _without_zeros(self, point: Point, multiplier: Array) -> Array:
        """Under ℓ∞, zero each bⱼ whose two constraints uⱼ ≥ ±bⱼ both look active."""
        if self.problem.q != 1:
            return point.coef
        pair = multiplier[:, -len(point.coef) :]
        return np.where(point.u / point.u.max() < pair.min(axis=0) / pair.sum(axis=0), 0.0, point.coef)

    def _judge(self, coef: Array, offset: float) -> Solution:
        gap = self.problem.gap(coef, offset, self.certificate)
        return Solution(coef, offset, gap, certificate=self.certificate)
