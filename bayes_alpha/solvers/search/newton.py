"""The shortest Euclidean step for a mixture of Gaussians, by Newton's method on its optimality conditions.

It minimises ½‖u‖² subject to Φ⁻¹(Σ wᵢ Φ(zᵢ(u))) = z. Where every part's zᵢ is positive the probability has
one peak. Rows that end anywhere else, or outside the constraints, are left to the general search.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_alpha._util.arrays import blocks
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.frozen import memo, remembered
from bayes_alpha.beliefs.protocols import Gaussian, Mixed
from bayes_alpha.beliefs.structure import leaves
from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.ray.projection import projection
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.search import propose as general

MOST_CELLS = 2**22  # in all parts' covariances
ROUNDS = 12  # most rows take four or five
# A row is done once its z-score is within this of twice this above the level, and its step moves by under 1%.
CLOSE, SETTLED = 1e-5, 0.01


class Parts(NamedTuple):
    """K Gaussians over k columns, and the steps u in an orthonormal `basis` (m, k) of the scaled free ones.

    `cov` (1+k, K·(1+k)) and `curved` (m, K·m) hold their covariances side by side. The second is nearly
    diagonal, with the diagonals `variances` (K, m).
    """

    weights: np.ndarray
    means: np.ndarray
    cov: np.ndarray
    basis: np.ndarray
    slopes: np.ndarray
    curved: np.ndarray
    variances: np.ndarray


def applies(request: Request) -> bool:
    return (
        request.feasible.norm == 2
        and not request.feasible.is_discrete
        and _is_gaussian_mixture(request.belief)
    )


@remembered
def _is_gaussian_mixture(belief: Belief) -> bool:
    parts = [part for _, part in leaves(belief)]
    is_small = len(parts) * belief.schema.width**2 <= MOST_CELLS
    return isinstance(belief, Mixed) and is_small and all(isinstance(part, Gaussian) for part in parts)


def propose(request: Request, block: RowBlock) -> Candidates:
    feasible, alpha, (n, k) = request.feasible, request.alpha, block.X.shape
    parts, row = _parts(request.belief, feasible), np.repeat(np.arange(n), len(alpha))
    z, points, chance = np.tile(ndtri(alpha), n), block.X[row], np.empty(len(row))
    for some in blocks(len(row), parts.cov.shape[1], 2**16):
        steps, chance[some] = _shortest(parts, points[some], block.goal.sign[row[some]], z[some])
        np.add(points[some], steps @ parts.basis, out=points[some], where=feasible.movable)
    distance = feasible.distance(block.X[row], points)
    is_done = np.isfinite(chance) & (distance <= feasible.budget)
    if feasible.limited or block.missing is not None:
        low, high = feasible.box(block.X, block.missing)
        is_done &= ((low[row] <= points) & (points <= high[row])).all(axis=1)
    distance = distance.reshape(n, -1)
    intensity = projection(request.belief, block, feasible).multiples(distance, feasible)
    found = Candidates(points.reshape(n, -1, k), chance.reshape(n, -1), distance, distance == 0, intensity)
    if len(rest := np.flatnonzero(~is_done.reshape(n, -1).all(axis=1))):
        found.put(rest, general.propose(request, block.take(rest)))
    return found


def _parts(belief: Belief, feasible: FeasibleSet) -> Parts:
    key, parts = memo(belief).get(Parts, (None, None))
    if key == feasible.key:
        return parts
    weights, moments = zip(*((w, part.moments()) for w, part in leaves(belief)), strict=True)
    means, covs = (
        np.array([mean for mean, _ in moments]),
        np.array([cov.dense() for _, cov in moments], float),
    )
    free = (np.eye(len(feasible.scale)) * feasible.scale)[feasible.movable]
    within = free @ covs[:, 1:, 1:] @ free.T
    sizes = np.trace(within, axis1=1, axis2=2) + 1e-300
    axes = np.linalg.eigh(np.tensordot(weights / sizes, within, 1))[1]
    basis, curved = axes.T @ free, axes.T @ within @ axes
    variances = np.maximum(np.diagonal(curved, axis1=1, axis2=2), 0)
    parts = Parts(
        np.array(weights),
        means,
        np.hstack(list(covs)),
        basis,
        means[:, 1:] @ basis.T,
        np.hstack(list(curved)),
        variances,
    )
    memo(belief)[Parts] = feasible.key, parts
    return parts


@np.errstate(all="ignore")
def _shortest(
    parts: Parts, X: np.ndarray, sign: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The steps u (n, m) and their probabilities, which are NaN where the method fails."""
    (n, k), (count, m) = X.shape, parts.slopes.shape
    rows = np.column_stack([np.ones(n), X])
    products = (rows @ parts.cov).reshape(n, count, -1)
    margin, variance = sign[:, None] * (rows @ parts.means.T), np.vecdot(products, rows[:, None])
    steps, chance = np.zeros((n, m)), ndtr(margin / np.sqrt(variance)) @ parts.weights
    at = np.flatnonzero(~(chance >= ndtr(wanted)))
    chance[at] = np.nan
    margin, variance, sign, wanted = margin[at], variance[at], sign[at, None], wanted[at] + 2 * CLOSE
    cross = (products[at, :, 1:].reshape(-1, k) @ parts.basis.T).reshape(len(at), count, m)

    # From the boundary of the parts' mean, each at a unit slope.
    shares = parts.weights / np.linalg.norm(parts.slopes, axis=1)
    heading = shares @ parts.slopes
    u, change = -sign * (margin @ shares)[:, None] * heading / (heading @ heading), np.full(len(at), np.inf)
    multiplier = np.zeros(len(at))
    for _ in range(ROUNDS if m else 0):
        pulls = (u @ parts.curved).reshape(-1, count, m) + cross
        spread = np.sqrt(variance + np.vecdot(pulls + cross, u[:, None]))
        z = (margin + sign * (u @ parts.slopes.T)) / spread
        level = ndtri(probability := ndtr(z) @ parts.weights)
        is_done = (np.abs(level - wanted) < CLOSE) & (change < SETTLED**2 * np.vecdot(u, u))
        is_kept = is_done & (z > 0).all(axis=1)
        steps[at[is_kept]], chance[at[is_kept]] = u[is_kept], probability[is_kept]
        if not (going := ~is_done & np.isfinite(level)).all():
            if not going.any():
                break
            state = at, margin, variance, sign, wanted, cross, u, multiplier, pulls, spread, z, level
            at, margin, variance, sign, wanted, cross, u, multiplier, pulls, spread, z, level = (
                each[going] for each in state
            )
        pulls *= (-z / spread**2)[..., None]
        pulls += (sign / spread)[..., None] * parts.slopes  # ∇zᵢ
        shares = parts.weights * np.exp((level[:, None] ** 2 - z**2) / 2)  # ∂level/∂zᵢ
        bends = multiplier[:, None] * shares * np.maximum(z, 0)
        move, multiplier = _newton_step(
            u, pulls, shares, bends, 1 + (bends / spread**2) @ parts.variances, wanted - level
        )
        u, change = u + move, np.vecdot(move, move)
    return steps, chance


def _newton_step(
    u: np.ndarray,
    G: np.ndarray,
    shares: np.ndarray,
    bends: np.ndarray,
    diagonal: np.ndarray,
    lacking: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The move d and the multiplier λ with H d = λ Gᵀs − u and sᵀG d = `lacking`.

    G (n, K, m) holds the parts' gradients, and s their `shares`. H = diag(`diagonal`) + Gᵀ B G, where B is
    the curvature in the parts' z-scores, is inverted by Woodbury's identity.
    """
    eye, scaled = np.eye(G.shape[1]), G / diagonal[:, None]
    gram, own = scaled @ G.mT, np.vecdot(scaled, u[:, None])
    contrasts = eye - shares[:, None] / shares.sum(axis=1)[:, None, None]  # what all parts gain is no bend
    B = contrasts.mT @ (bends[..., None] * contrasts)
    both = np.linalg.solve(eye + B @ gram, np.concatenate([shares[..., None], B @ own[..., None]], axis=2))
    reach = (shares[:, None] @ gram @ both)[:, 0]
    multiplier = (lacking + np.vecdot(shares, own) - reach[:, 1]) / reach[:, 0]
    mix = multiplier[:, None] * both[..., 0] + both[..., 1]
    return (mix[:, None] @ scaled)[:, 0] - u / diagonal, np.maximum(multiplier, 0)
