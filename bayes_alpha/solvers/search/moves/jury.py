"""From the models' sums to the probability of success, and back to what each sum is worth.

The search climbs the *slack*: the amount τ by which all margins, each in its own unit, could fall before the
probability drops below α. Unlike the probability, it has a slope far from the boundary and for a vote.
"""

import math

import numpy as np

from bayes_alpha._util.compiling import inner
from bayes_alpha.solvers.search.moves.records import GAUSSIAN, LOGISTIC, POOLED, RELU, TANH, Aim, Jury, Point

LAST_DIGIT = 1e-13  # so that shares that sum to α on paper do so in floats
BISECTIONS = 24
FARTHEST = 4.0  # standard deviations; a component beyond them pulls as if it were there
# A component pulls if its margin is near the slack, within these shares of the slack and of the margins'
# spread.
OF_SLACK, OF_SPREAD = 0.3, 0.25


@inner
def _activated(x: float, kind: int) -> float:
    if kind == RELU:
        return max(x, 0.0)
    if kind in (TANH, LOGISTIC):
        return math.tanh(x) if kind == TANH else 1 / (1 + math.exp(-x))
    return x


@inner
def _slope(x: float, kind: int) -> float:
    y = _activated(x, kind)
    if kind in (TANH, LOGISTIC):
        return 1 - y * y if kind == TANH else y * (1 - y)
    return 0.0 if kind == RELU and x <= 0 else 1.0


@inner
def _forward(jury: Jury, state: np.ndarray) -> None:
    for layer in jury.layers:
        source, size, target, kind = layer[0], layer[1], layer[2], layer[4]
        given = state[source : source + size]
        for o in range(layer[3]):
            row = jury.matrices[layer[5] + o * (1 + size) :]
            total = row[0]
            if kind == RELU:  # a loop of its own is vectorised
                for i in range(size):
                    total += max(given[i], 0.0) * row[1 + i]
            else:
                for i in range(size):
                    total += _activated(given[i], kind) * row[1 + i]
            state[target + o] = total


@inner
def _backward(jury: Jury, state: np.ndarray, weights: np.ndarray) -> None:
    for back in range(len(jury.layers) - 1, -1, -1):
        layer = jury.layers[back]
        source, size, target = layer[0], layer[1], layer[2]
        for o in range(layer[3]):
            row = jury.matrices[layer[5] + o * (1 + size) :]
            for i in range(size):
                weights[source + i] += weights[target + o] * row[1 + i]
        for i in range(source, source + size):
            weights[i] *= _slope(state[i], layer[4])


@inner
def _measure(jury: Jury, point: Point, aim: Aim) -> None:
    """Each model's margin, and each component's moments."""
    state, margins = point.state, point.margins
    _forward(jury, state)
    for m, at in enumerate(jury.places):
        if jury.outputs == 1:
            margins[m] = aim.sign * state[at] / jury.sizes[m]
            continue
        rival = int(aim.label == 0)
        for c in range(jury.outputs):
            rival = c if c != aim.label and state[at + c] > state[at + rival] else rival
        margins[m], point.rivals[m] = (
            aim.sign * (state[at + aim.label] - state[at + rival]) / jury.sizes[m],
            rival,
        )
    for c, member in enumerate(jury.members):
        kind, first, stop = member[0], member[1], member[2]
        mean, squares = margins[first], 0.0
        if kind == POOLED:
            for m in range(first + 1, stop):
                mean += margins[m]
            mean /= stop - first
            for m in range(first, stop):
                squares += (margins[m] - mean) ** 2 / max(stop - first - 1, 1)
            for m in range(first, stop):
                mean += jury.tilts[m] * margins[m]
        elif kind == GAUSSIAN:
            for m in range(first + 1, stop):
                squares += margins[m] ** 2
        point.moments[c, 0] = mean
        point.moments[c, 1] = math.sqrt(jury.variances[c, 0] * squares + jury.variances[c, 1])


@inner
def _chance_above(shares: np.ndarray, moments: np.ndarray, level: float) -> float:
    """The least, over the judges, of P[margin > level]."""
    least = 1.0
    for judge in range(1, len(shares)):
        total = 0.0
        for c in range(len(moments)):
            lead, spread = moments[c, 0] - level, moments[c, 1]
            total += shares[judge, c] * (
                math.erfc(-lead / spread / math.sqrt(2)) / 2 if spread else 1.0 * (lead > 0)
            )
        least = min(least, total)
    return least


@inner
def chance(jury: Jury, point: Point, aim: Aim) -> float:
    _measure(jury, point, aim)
    return _chance_above(jury.shares, point.moments, 0.0)


@inner
def succeeds(jury: Jury, point: Point, aim: Aim) -> bool:
    return chance(jury, point, aim) >= aim.alpha - LAST_DIGIT


@inner
def slack(jury: Jury, point: Point, aim: Aim) -> float:
    """Of the point that was last measured. It lies between the components' own."""
    low, high = np.inf, -np.inf
    for moments in point.moments:
        own = moments[0] - aim.z * moments[1]
        low, high = min(low, own), max(high, own)
    for _ in range(BISECTIONS if low < high else 0):
        middle = (low + high) / 2
        is_enough = _chance_above(jury.shares, point.moments, middle) >= aim.alpha - LAST_DIGIT
        low, high = (middle, high) if is_enough else (low, middle)
    return low


@inner
def weigh(
    jury: Jury, point: Point, aim: Aim, tau: float, weights: np.ndarray, has_trees: bool, blur: float
) -> None:
    """Set `weights` to the slope of a smoothed slack in the state, at the point that was last measured.

    `blur` widens the band in which components pull. The spread of a few refits' trees has no slope worth
    following, and doing so leaves rows unreachable.
    """
    shares, moments = jury.shares[0], point.moments
    centre = squares = total = 0.0
    for c in range(len(shares)):
        centre, squares = centre + shares[c] * moments[c, 0], squares + shares[c] * moments[c, 0] ** 2
    width = OF_SLACK * abs(tau) + OF_SPREAD * math.sqrt(max(squares - centre**2, 0.0)) + 1e-12
    width *= blur
    weights[:] = 0.0
    for c, member in enumerate(jury.members):
        kind, first, stop = member[0], member[1], member[2]
        lead, spread = moments[c, 0] - tau, moments[c, 1]
        blurred = math.hypot(spread, width)
        pull = shares[c] * math.exp(-min((lead / blurred) ** 2, 100.0) / 2) / blurred
        total += pull
        # The slope of mean − z·sd, for the z at which the slack stands in this component.
        z_over_sd = (
            min(max(lead / spread, -FARTHEST), FARTHEST) * jury.variances[c, 0] / spread if spread else 0.0
        )
        plain = moments[c, 0]
        for m in range(first, stop):
            plain -= jury.tilts[m] * point.margins[m]
        for m in range(first, stop):
            own = 1.0 if m == first else -z_over_sd * point.margins[m]
            if kind == POOLED:
                own = 1 / (stop - first) + jury.tilts[m]
            if kind == POOLED and not has_trees:
                own -= z_over_sd * (point.margins[m] - plain) / max(stop - first - 1, 1)
            own *= pull * aim.sign / jury.sizes[m]
            weights[jury.places[m] + aim.label] += own
            if jury.outputs > 1:
                weights[jury.places[m] + point.rivals[m]] -= own
    _backward(jury, point.state, weights)
    for h in range(len(weights)):
        weights[h] /= total
