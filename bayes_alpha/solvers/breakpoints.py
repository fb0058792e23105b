"""The intensity for linear draws, exactly: the vote changes only where a draw's decision does."""

import numpy as np
from numba import njit

from bayes_alpha.beliefs.base import Draws
from bayes_alpha.beliefs.sampled import linear_scores
from bayes_alpha.solvers.task import Crossing, Task
from bayes_alpha.tables.arrays import blocks

# A draw that is parallel to the ray gets the slope FLAT, which puts its breakpoint beyond NEVER. TIE makes a score
# of exactly zero class 0.
FLAT, NEVER, TIE = 1e-150, 1e100, 1e-30


def breakpoints(
    draws: Draws, task: Task, direction: np.ndarray, alpha: np.ndarray, limits: np.ndarray | None
) -> Crossing:
    """The t of least magnitude at which a share α of the draws succeeds at x + t·direction."""
    coefficients, ballot = draws
    n, (count, classes, _) = task.rows.shape[0], coefficients.shape
    limits = np.clip(
        np.array([[-np.inf], [np.inf]]) + np.zeros(n) if limits is None else limits, -NEVER, NEVER
    )
    shares = np.add.reduceat(ballot.weights, ballot.edges[:-1])
    t, best, sums = np.empty((n, len(alpha))), np.empty(n), np.empty((n, len(alpha), len(shares)))
    if classes == 1:
        coefficients = coefficients.copy()
        coefficients[..., 0] -= TIE
        sign, edges = task.goal.sign, ballot.edges
    else:
        sign, edges = np.full(n, 1.0 if task.goal.targeted else -1.0), 2 * ballot.edges
        jumps, start = np.outer(ballot.weights, [1.0, -1.0]).reshape(1, -1), np.zeros((1, len(shares)))
    # Each event's position rides in the last bits of its time, which makes a plain sort do for an argsort.
    mask = (1 << int(edges[-1] - 1).bit_length()) - 1
    shared = direction.ndim == 1

    for block in blocks(n, count * classes, 2**17):
        heading = direction[None] if shared else direction[block]
        if not shared or block.start == 0:
            slopes = linear_scores(coefficients, heading, lead=0.0)
            # The rounding of a score grows with its terms, of which the intercept is a fair measure.
            with np.errstate(all="ignore"):
                slack = 1e-13 * np.abs(coefficients[..., 0]).mean() / np.abs(slopes).mean(axis=(1, 2))
            slack = np.nan_to_num(slack, posinf=0.0) + 1e-20
            if classes == 1:
                slopes = np.where(slopes == 0, FLAT, slopes)
                jumps = np.sign(slopes[..., 0]) * ballot.weights
                start = np.add.reduceat(np.maximum(-jumps, 0), edges[:-1], axis=1)
                timed = coefficients / -slopes[0, :, :, None] if shared else coefficients
        if classes > 1:
            times = _intervals(
                linear_scores(coefficients, task.rows[block]), slopes, task.goal.label[block].astype(np.int64)
            )
        else:
            times = linear_scores(timed, task.rows[block])[..., 0]
            times = times if shared else times / -slopes[..., 0]
        keys = _numbered(times.view(np.int64), mask).view(float)
        keys.sort(axis=1)
        bounds = np.ascontiguousarray(limits[:, block])
        _sweep(keys, mask, jumps, start.sum(axis=1), sign[block], alpha, bounds, slack, t[block], best[block])
        _batch_sums(times, jumps, edges, t[block], sums[block])
        sums[block] += start[:, None]

    probability, mcse = ballot.summarise(np.where(sign[:, None, None] > 0, sums, shares - sums))
    return Crossing(t, np.where(np.isnan(t), best.round(12)[:, None], probability), mcse)


@njit(cache=True, nogil=True)
def _numbered(bits: np.ndarray, mask: int) -> np.ndarray:
    keys = np.empty_like(bits)
    for i in range(bits.shape[0]):
        for e in range(bits.shape[1]):
            keys[i, e] = (bits[i, e] & ~mask) | e
    return keys


@njit(cache=True, nogil=True, error_model="numpy")
def _intervals(scores: np.ndarray, slopes: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Where each draw starts and stops giving the row's class, (n, 2·draws)."""
    n, count, classes = scores.shape
    times = np.empty((n, 2 * count))
    for i in range(n):
        row, own = min(i, len(slopes) - 1), label[i]
        for s in range(count):
            low, high = -10 * NEVER, 10 * NEVER
            for c in range(classes):
                lead, gain = scores[i, s, own] - scores[i, s, c], slopes[row, s, own] - slopes[row, s, c]
                if gain > 0:
                    low = max(low, -lead / gain)
                elif gain < 0:
                    high = min(high, -lead / gain)
                elif lead < 0 or (lead == 0 and c < own):
                    low = 10 * NEVER
            times[i, 2 * s] = low if low < high else 10 * NEVER
            times[i, 2 * s + 1] = high if low < high else 10 * NEVER
    return times


@njit(cache=True, nogil=True)
def _sweep(
    keys: np.ndarray,
    mask: int,
    jumps: np.ndarray,
    start: np.ndarray,
    sign: np.ndarray,
    alpha: np.ndarray,
    limits: np.ndarray,
    slack: np.ndarray,
    t: np.ndarray,
    best: np.ndarray,
) -> None:
    """Walk the sorted events outward on both sides, and stop just past the first that lifts the vote to each α.

    The vote for the class is `start` far to the left, and changes by an event's jump as t passes it. `sign` says
    whether success is that vote or its complement.
    """
    events, bits, highest = keys.shape[1], keys.view(np.int64), alpha.max()
    blur = 4.0 * (mask + 256) * 2.0**-52
    for i in range(len(keys)):
        row = min(i, len(jumps) - 1)
        origin = min(max(0.0, limits[0, i]), limits[1, i])
        vote, passed = start[row], 0
        while passed < events and keys[i, passed] < origin:
            vote += jumps[row, bits[i, passed] & mask]
            passed += 1
        first = (vote if sign[i] > 0 else 1 - vote) + 1e-13
        best[i] = first
        for a in range(len(alpha)):
            t[i, a] = origin if first >= alpha[a] else np.nan
        for side in (1, -1):
            vote, top, e = first, first, passed if side > 0 else passed - 1
            reach = limits[1, i] if side > 0 else -limits[0, i]
            while 0 <= e < events and top < highest:
                vote += side * sign[i] * jumps[row, bits[i, e] & mask]
                e += side
                if vote <= top:
                    continue
                far = side * keys[i, e - side]
                far += blur * abs(far) + slack[min(i, len(slack) - 1)]
                if far > reach:
                    break
                if 0 <= e < events and side * keys[i, e] <= far + blur * abs(far):
                    continue  # tied with the next event, so no point lies between them
                for a in range(len(alpha)):
                    if top < alpha[a] <= vote and not abs(t[i, a]) <= abs(far):
                        t[i, a] = side * far
                top = vote
            best[i] = max(best[i], top)


@njit(cache=True, nogil=True, fastmath={"reassoc", "nsz"})
def _batch_sums(
    times: np.ndarray, jumps: np.ndarray, edges: np.ndarray, t: np.ndarray, out: np.ndarray
) -> None:
    """The jumps that lie before each t, summed in each batch."""
    for i in range(len(times)):
        for b in range(len(edges) - 1):
            own, steps = (
                times[i, edges[b] : edges[b + 1]],
                jumps[min(i, len(jumps) - 1), edges[b] : edges[b + 1]],
            )
            for a in range(t.shape[1]):
                total, limit = 0.0, t[i, a]
                for e in range(len(own)):
                    total += steps[e] * (own[e] < limit)
                out[i, a, b] = total
