"""A short allowed step for any belief: problem 2 of Gubri (2018).

Some of the draws guide, and the others judge. The path of a Gaussian that resembles the guiding draws comes
first. Where there is none, or it cannot be trusted, a local search takes over, and the shorter answer wins.
"""

import numpy as np

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.structure import draws_of
from bayes_alpha.solvers.candidates import Candidates, take
from bayes_alpha.solvers.cone import optimiser_for
from bayes_alpha.solvers.judging import Judge, final_judge, guiding_and_held_out
from bayes_alpha.solvers.ray.projection import projection
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.rescale import rescale_to_level
from bayes_alpha.solvers.search.exchanges import exchange
from bayes_alpha.solvers.search.gaussian_path import follow_path, resembling_gaussian
from bayes_alpha.solvers.search.local_search import LocalSearch

A_LITTLE_LONGER = 1 + np.r_[0, 3.0 ** np.arange(-5, 4)]  # two halves of the draws differ by a few per cent
OF_MCSE = 1 / 6  # a sample's probability is not worth narrowing down to less than this share of its error


def has_gaussian_path(request: Request) -> bool:
    return resembling_gaussian(guiding_and_held_out(request.belief)[0]) is not None


def propose(request: Request, block: RowBlock) -> Candidates:
    belief, feasible, alpha = request.belief, request.feasible, request.alpha
    guiding, held_out = guiding_and_held_out(belief)
    ray = projection(guiding, block, feasible)
    projected = ray.unit[:, None] * ray.direction
    is_inside = (feasible.nearest(block.X, *feasible.box(block.X, block.missing)) == block.X).all(axis=1)
    chance = np.repeat(belief.success(block.X, block.goal)[0][:, None], len(alpha), axis=1)
    found = Candidates(np.repeat(block.X[:, None], len(alpha), axis=1), chance, np.zeros(chance.shape))

    def search(judge: Judge, wanted: np.ndarray) -> None:
        if len(at := np.flatnonzero(wanted.any(axis=1))):
            found.put(
                wanted, take(_search(request, judge, block.take(at), projected[at]), wanted[at].ravel())
            )

    moves = (chance < alpha) | ~is_inside[:, None]
    search(Judge((held_out,)), moves)
    judge = final_judge(belief, is_fitted=True)
    if held_out is not belief:
        search(judge, _satisfy_all_draws(request, judge, block, found, moves & np.isfinite(found.distance)))
    if feasible.whole.any():
        row, level = cells = np.nonzero(moves)
        shorter = take(found, cells)
        exchange(judge, block.take(row), feasible, alpha[level], shorter)
        found.put(cells, shorter)
    # All that is proven is that some rows have no allowed point, or none but their own.
    is_stuck = not (feasible.movable.any() or feasible.switches)
    return found._replace(
        proven=np.isnan(found.attained) | is_stuck, intensity=ray.multiples(found.distance, feasible)
    )


def _tolerance(belief: Belief, alpha: np.ndarray) -> float:
    """How closely a probability is worth narrowing down."""
    draws = draws_of(guiding_and_held_out(belief)[1])
    if draws is None or draws.weights.is_population:
        return 0.0
    return float(OF_MCSE * np.sqrt((alpha * (1 - alpha)).min() / draws.weights.effective_size))


def _satisfy_all_draws(
    request: Request, judge: Judge, block: RowBlock, found: Candidates, solved: np.ndarray
) -> np.ndarray:
    """Lengthen, in place, each step that is enough for the held-out draws only.

    Returns where that failed, as it does for a mere switch, or for hardly any step at all.
    """
    belief, alpha, (row, level) = request.belief, request.alpha, np.nonzero(solved)
    short = belief.success(found.points[row, level], block.goal.take(row))[0] < alpha[level]
    row, level = cells = row[short], level[short]
    if len(row):
        some, points, tolerance = block.take(row), found.points[cells], _tolerance(belief, alpha)
        found.put(
            cells,
            rescale_to_level(
                judge, some, request.feasible, alpha[level], points, A_LITTLE_LONGER, tolerance=tolerance
            ),
        )
    return solved & np.isinf(found.distance)


def _search(request: Request, judge: Judge, block: RowBlock, projected: np.ndarray) -> Candidates:
    """One candidate for each pair of a row and a level, given each row's δ₀."""
    feasible, levels, n = request.feasible, request.alpha, len(block.X)
    guiding = guiding_and_held_out(request.belief)[0]
    row, alpha = np.repeat(np.arange(n), len(levels)), np.tile(levels, n)
    pairs = block.take(row)
    low, high = feasible.box(pairs.X, pairs.missing)
    inside = feasible.nearest(pairs.X, low, high)
    spent = feasible.distance(pairs.X, inside)
    allowed = (low <= high).all(axis=1) & (spent <= feasible.budget)

    if (moments := resembling_gaussian(guiding)) is None:
        chance = judge.probability(inside[:: len(levels)], block.goal)[row]
        found = Candidates(inside.copy(), chance, np.where(chance >= alpha, spent, np.inf))
    else:
        optimiser = optimiser_for(guiding, moments, feasible)
        found = follow_path(optimiser, judge, block, levels, _tolerance(request.belief, levels))
    # One sample of linear draws is taken to have one mode, which the Gaussian has found.
    draws = draws_of(guiding)
    has_one_mode = moments is not None and draws is not None and not draws.weights.is_population
    trusted = np.isfinite(found.distance) if has_one_mode else found.distance <= spent

    if len(at := np.flatnonzero(allowed & ~trusted)):
        best = take(found, at)
        LocalSearch(guiding, judge, feasible, pairs.take(at), alpha[at], best).run(
            inside[at], projected[row[at]]
        )
        found.put(at, best)
    found.distance[~allowed], found.attained[~allowed] = np.inf, np.nan
    return found
