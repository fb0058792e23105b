"""The intensity for linear draws, exactly: the vote changes only where a draw's decision does."""

import numpy as np

from bayes_alpha._util.compiling import compiled
from bayes_alpha.beliefs.protocols import Draws
from bayes_alpha.beliefs.weights import DIGITS
from bayes_alpha.solvers.crossing import Crossing
from bayes_alpha.solvers.request import RowBlock

# A draw that is parallel to the ray gets the slope FLAT, which puts its breakpoint beyond NEVER. TIE makes a
# score of exactly zero class 0.
FLAT, NEVER, TIE = 1e-150, 1e100, 1e-30
ROUNDING = 1e-13  # of a sum of a few thousand terms, in double precision


def breakpoints(
    draws: Draws, block: RowBlock, direction: np.ndarray, alpha: np.ndarray, limits: np.ndarray | None
) -> Crossing:
    """The t of least magnitude at which a share α of the draws succeeds at x + t·direction."""
    scorer, weights = draws
    n, binary, shared = block.rows.shape[0], scorer.outputs == 1, direction.ndim == 1
    limits = np.clip(
        np.array([[-np.inf], [np.inf]]) + np.zeros(n) if limits is None else limits, -NEVER, NEVER
    )
    shares = np.add.reduceat(weights.shares, weights.edges[:-1])
    t, best, sums = np.empty((n, len(alpha))), np.empty(n), np.empty((n, len(alpha), len(shares)))
    if binary:
        sign, edges = block.goal.sign, weights.edges
    else:  # two events a draw: it starts to give the class, and stops
        sign, edges = np.full(n, 1.0 if block.goal.targeted else -1.0), 2 * weights.edges
        jumps, start = np.outer(weights.shares, [1.0, -1.0]).reshape(1, -1), np.zeros((1, len(shares)))
    # Each event's position rides in the last bits of its time, which makes a plain sort do for an argsort.
    mask = (1 << int(edges[-1] - 1).bit_length()) - 1
    # The rounding of a score grows with its terms, of which the intercept is a fair measure.
    rounding = ROUNDING * np.abs(scorer.matrix[0]).mean()

    for chunk in scorer.blocks(n):
        if not shared or chunk.start == 0:
            slopes = scorer.scores(direction[None] if shared else direction[chunk], lead=0.0)
            steepness = np.abs(slopes).mean(axis=(1, 2))
            slack = rounding / np.where(steepness > 0, steepness, np.inf) + 1e-20
            if binary:
                slopes[slopes == 0] = FLAT
                jumps = np.sign(slopes[:, 0]) * weights.shares
                start = np.add.reduceat(np.maximum(-jumps, 0), edges[:-1], axis=1)
        scores = scorer.scores(block.rows[chunk])
        times = (
            _roots(scores, slopes)
            if binary
            else _intervals(scores, slopes, block.goal.label[chunk].astype(np.int64))
        )
        keys = _numbered(times.view(np.int64), mask).view(float)
        keys.sort(axis=1)
        bounds = np.ascontiguousarray(limits[:, chunk])
        _sweep(keys, mask, jumps, start.sum(axis=1), sign[chunk], alpha, bounds, slack, t[chunk], best[chunk])
        _batch_sums(times, jumps, edges, t[chunk], sums[chunk])
        sums[chunk] += start[:, None]

    probability, mcse = weights.summarise(np.where(sign[:, None, None] > 0, sums, shares - sums))
    return Crossing(t, np.where(np.isnan(t), best.round(DIGITS)[:, None], probability), mcse)


@compiled()
def _numbered(bits: np.ndarray, mask: int) -> np.ndarray:
    keys = np.empty_like(bits)
    for i in range(bits.shape[0]):
        for e in range(bits.shape[1]):
            keys[i, e] = (bits[i, e] & ~mask) | e
    return keys


@compiled(error_model="numpy")
def _roots(scores: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Where each draw's one score changes sign, (n, draws), written over the scores."""
    n, _, count = scores.shape
    for i in range(n):
        score, slope = scores[i, 0], slopes[min(i, len(slopes) - 1), 0]
        for s in range(count):
            score[s] = (TIE - score[s]) / slope[s]
    return scores.reshape(n, count)


@compiled(error_model="numpy")
def _intervals(scores: np.ndarray, slopes: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Where each draw starts and stops giving the row's class, (n, 2·draws)."""
    n, classes, count = scores.shape
    times, low, high, beyond = np.empty((n, 2 * count)), np.empty(count), np.empty(count), 10 * NEVER
    for i in range(n):
        score, slope, own = scores[i], slopes[min(i, len(slopes) - 1)], label[i]
        low.fill(-beyond)
        high.fill(beyond)
        for c in range(classes):
            tie = TIE if c < own else 0.0  # of equal scores the first wins
            for s in range(count):
                lead, gain = score[own, s] - score[c, s] - tie, slope[own, s] - slope[c, s]
                root = -lead / gain
                opens = root if gain > 0 else beyond if (gain == 0) & (lead < 0) else -beyond
                low[s] = max(low[s], opens)
                high[s] = min(high[s], root if gain < 0 else beyond)
        for s in range(count):
            times[i, 2 * s] = low[s] if low[s] < high[s] else beyond
            times[i, 2 * s + 1] = high[s] if low[s] < high[s] else beyond
    return times


@compiled()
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
    """Walk the sorted events outward both ways, and stop just past the first that lifts the vote to α.

    The vote for the class is `start` far to the left, and changes by an event's jump as t passes it. `sign`
    says whether success is that vote or its complement.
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
        first = (vote if sign[i] > 0 else 1 - vote) + ROUNDING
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


@compiled(fastmath={"reassoc", "nsz"})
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
