"""Ways out of a local optimum. Each leaves a point from which another descent starts."""

import numpy as np

from bayes_alpha._util.compiling import inner
from bayes_alpha.solvers.search.moves.descent import advance, survey
from bayes_alpha.solvers.search.moves.menu import look_within
from bayes_alpha.solvers.search.moves.point import has_level, move, move_all
from bayes_alpha.solvers.search.moves.pricing import worth
from bayes_alpha.solvers.search.moves.records import Aim, Search

LEAVES_TRIED = 16
SQUEEZE = 0.25  # of the distance, at most


@inner
def uniform(s: Search) -> float:
    """A linear congruential generator, which starts alike for every row, so that answers repeat."""
    seed = s.scratch.seed
    seed[0] = seed[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (seed[0] >> np.uint64(11)) / 2.0**53


@inner
def kick(s: Search, aim: Aim, turn: int, cost: float) -> None:
    has_trees = len(s.trees.roots) > 0
    if s.variables.norm == np.inf and cost < np.inf and turn % 3 == 0:
        _squeeze(s, cost)
    elif turn % 4 == 3 or (turn % 4 == 1 and has_trees):
        _do_without(s, aim, turn % 4 == 3)
    elif turn % 8 == 6 and has_trees:
        _leap(s)
    elif turn % 4 == 2:
        _scatter(s, aim)
    else:
        _exchange(s, aim)


@inner
def _squeeze(s: Search, cost: float) -> None:
    """In ℓ∞ no single variable can shorten a step, so all must make do with a smaller box."""
    look_within(s.menu, cost * (1 - SQUEEZE * uniform(s)))
    for v, option in enumerate(s.point.choice):
        move(s, v, min(max(option, s.menu.first[v]), s.menu.last[v]))


@inner
def _scatter(s: Search, aim: Aim) -> None:
    """Plan afresh by the prices at a random point, since the models can face another way there."""
    menu, share = s.menu, uniform(s)
    for v, own in enumerate(menu.own):
        option = menu.first[v] + int(uniform(s) * (1 + menu.last[v] - menu.first[v]))
        move(s, v, option if uniform(s) < share else own)
    advance(s, -survey(s, aim)[0] + 1e-9, -np.inf, 1.0)


@inner
def _exchange(s: Search, aim: Aim) -> None:
    """Plan afresh by the prices here, with a limit on what any variable gives back."""
    tau, most = survey(s, aim)[0], 0.0
    for own in s.menu.own:
        most = min(most, s.menu.gain[own])
    advance(s, -tau + 1e-9, most * uniform(s) ** 2 if len(s.trees.roots) else -np.inf, uniform(s))


@inner
def _do_without(s: Search, aim: Aim, is_afresh: bool) -> None:
    """Take back one change, or all, and make up for it without that variable."""
    menu, choice, v, changed = s.menu, s.point.choice, -1, 0.0
    for other, own in enumerate(menu.own):
        weight = (menu.cost[choice[other]] ** 0.5 + 1e-9) * (choice[other] != own)
        changed += weight
        v = other if uniform(s) * changed < weight else v
    if v < 0:
        return
    move(s, v, menu.own[v])
    if is_afresh:
        move_all(s, menu.own)
    first, last = menu.first[v], menu.last[v]
    menu.first[v] = menu.last[v] = menu.own[v]
    advance(s, -survey(s, aim)[0] + 1e-9, 0.0, 1.0)
    menu.first[v], menu.last[v] = first, last


@inner
def _leap(s: Search) -> None:
    """Into a better leaf of some tree, however many variables must move for it."""
    trees, menu, weights = s.trees, s.menu, s.scratch.weights
    wanted, best = s.scratch.plans[0], 0.0
    chosen = s.scratch.plans[1]
    if uniform(s) < 0.5:
        move_all(s, menu.own)
    for _ in range(LEAVES_TRIED):
        for v, option in enumerate(s.point.choice):
            wanted[v] = option
        tree = int(uniform(s) * len(trees.roots))
        node = trees.roots[tree]
        while trees.test[node] >= 0:
            q = trees.test[node]
            v, is_right = s.tests.variable[q], s.point.side[q]
            if v >= 0 and wanted[v] != s.point.choice[v]:
                is_right = _is_right(s, v, q, wanted[v])
            elif v >= 0 and uniform(s) < 0.5:
                wanted[v] = _across(s, v, q)
                is_right = _is_right(s, v, q, wanted[v])
            node = trees.right[node] if is_right else node + 1
        gain = worth(trees, weights, tree, node) - worth(trees, weights, tree, s.point.leaf[tree])
        if gain > best:
            best = gain
            for v, option in enumerate(wanted):
                chosen[v] = option
    if best > 0:
        move_all(s, chosen)


@inner
def _is_right(s: Search, v: int, q: int, option: int) -> bool:
    cell = s.menu.cell[option]
    return has_level(s.tests.bits, q, cell) if s.variables.levels[v] else cell > q


@inner
def _across(s: Search, v: int, q: int) -> int:
    """The cheapest option in sight on the other side of a test, or else the present one."""
    menu, found = s.menu, -1
    for option in range(menu.first[v], menu.last[v] + 1):
        if _is_right(s, v, q, option) != s.point.side[q] and (
            found < 0 or menu.cost[option] < menu.cost[found]
        ):
            found = option
    return found if found >= 0 else s.point.choice[v]
