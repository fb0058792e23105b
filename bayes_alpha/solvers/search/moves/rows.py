"""The search for one row at one level, and the loop over rows."""

import math

import numpy as np

from bayes_alpha._util.compiling import compiled, inner
from bayes_alpha._util.references import by_address
from bayes_alpha.solvers.search.moves.descent import cheapest_along, descend, prune, survey
from bayes_alpha.solvers.search.moves.exhaustive import exhaust
from bayes_alpha.solvers.search.moves.jury import chance, succeeds
from bayes_alpha.solvers.search.moves.kicks import kick
from bayes_alpha.solvers.search.moves.menu import look_within, write_menu
from bayes_alpha.solvers.search.moves.point import copy, cost_of, move_all, place, slide
from bayes_alpha.solvers.search.moves.records import Aim, Effort, Rows, Search

AFTER_THE_FIRST = 2.5  # times the passes that the first answer took, at least
PATIENCE = 4  # times the passes, for a row that has no answer yet
GIVE_UP = 1.3  # times the best cost
NEARLY = 1.1  # times the best cost, from which the search goes on, so that it can follow a narrow valley
PROMISING = 0.25  # of the need, which a move must seem to gain for it to be tried alone
AMPLE = 50  # passes, beside which it costs little to try every such move
BISECTIONS = 16


@inner
def _improve(s: Search, aim: Aim, cost: float, passes: int, patience: int) -> float:
    """Descend from here and from kicks, to a `best` point that costs at most `cost`. Returns its cost.

    It takes so many `passes`, and more for a row that is hard. Without any point it gives up after
    `patience`.
    """
    record, turn, has_passes = s.scratch.record, 0, passes > 1
    record[1] = 0
    look_within(s.menu, cost)
    while True:
        is_met = descend(s, aim, GIVE_UP * cost)
        own = cost_of(s.menu, s.point.choice, s.variables.norm)
        if is_met and own <= cost:
            passes = max(passes, int(AFTER_THE_FIRST * record[1]) * has_passes * (cost == np.inf))
            copy(s.point.choice, s.scratch.best)
            cost = own
        look_within(s.menu, cost)
        if record[1] >= (passes if cost < np.inf else patience):
            return cost
        if cost < np.inf and not (is_met and own <= NEARLY * cost):
            move_all(s, s.scratch.best)
        kick(s, aim, turn, cost)
        turn += 1


@inner
def _single_moves(s: Search, aim: Aim, best: np.ndarray, cost: float, tries_all: bool) -> float:
    """Improve `best` by a move of one variable alone."""
    move_all(s, s.menu.own)
    look_within(s.menu, cost)
    need, base = -survey(s, aim)[0], cost_of(s.menu, s.menu.own, s.variables.norm)
    for v, own in enumerate(s.menu.own):
        limit = cost if s.variables.norm == np.inf else cost - base + s.menu.cost[own]
        if (s.menu.room[0] or s.menu.forced[v]) and cheapest_along(
            s, aim, v, limit, -np.inf if tries_all else PROMISING * need
        ):
            copy(s.point.choice, best)
            cost = cost_of(s.menu, best, s.variables.norm)
            move_all(s, s.menu.own)
    return cost


@inner
def _shrink(s: Search, aim: Aim, values: np.ndarray) -> None:
    """Write the point's `values`, with the smooth steps shrunk together, each within its cell.

    In ℓ∞ the shorter steps may grow to the longest, which costs nothing.
    """
    short, enough, is_even = 0.0, 1.0, False
    for v, option in enumerate(s.point.choice):
        values[v] = s.menu.value[option]
    for done in range(BISECTIONS + 1 if len(s.curves.knots) else 0):
        share, is_met = (short + enough) / 2 if done < BISECTIONS else enough, False
        for turn in range(1 + (s.variables.norm == np.inf)):
            evens = is_even != (turn == 1)
            _resize(s, values, share, evens)
            if done == BISECTIONS or succeeds(s.jury, s.point, aim):
                is_met, is_even = True, evens
                break
        short, enough = (short, share) if is_met else (share, enough)


@inner
def _resize(s: Search, values: np.ndarray, share: float, is_even: bool) -> None:
    menu, variables, radius = s.menu, s.variables, cost_of(s.menu, s.point.choice, np.inf)
    for v, option in enumerate(s.point.choice):
        own = menu.own[v]
        if variables.is_smooth[v] and option != own:
            way, near, far = 1 if option > own else -1, option, option
            while near != own and menu.cell[near - way] == menu.cell[option]:
                near -= way
            while is_even and menu.starts[v] <= far + way < menu.starts[v + 1]:
                if menu.cell[far + way] != menu.cell[option] or (variables.unit[v] or menu.forced[v]):
                    break
                far += way
            step = abs(menu.value[far] - menu.value[own])
            step = (
                min(step, share * radius * variables.scale[v]) if variables.norm == np.inf else share * step
            )
            if variables.unit[v]:
                step = np.ceil(step / variables.unit[v] - 1e-9) * variables.unit[v]
            new = menu.value[own] + way * max(step, abs(menu.value[near] - menu.value[own]))
            slide(s.curves, s.point.state, v, values[v], new)
            values[v] = new


@inner
def _look_closer(s: Search, limits: np.ndarray, cost: float, values: np.ndarray) -> None:
    """Write a finer menu now that the distance is known, with the `best` point on it."""
    menu, best = s.menu, s.scratch.best
    for v, option in enumerate(best):
        values[v] = menu.value[option]
    move_all(s, menu.own)
    write_menu(s, limits, math.sqrt(cost) if s.variables.norm == 2 else cost, values)
    copy(menu.own, s.point.choice)
    for v, value in enumerate(values):
        for option in range(menu.starts[v], menu.starts[v + 1]):
            best[v] = option if menu.value[option] == value else best[v]


@inner
def _search(
    s: Search, aim: Aim, limits: np.ndarray, budget: float, effort: Effort, values: np.ndarray
) -> tuple[bool, bool]:
    """From the nearest allowed point. Returns: is one found, and is that proven?

    Only the proof heeds the `budget`, so that it never costs a row the answer that it would have without.
    """
    is_smooth, is_proven, best = False, False, s.scratch.best
    for each in s.variables.is_smooth:
        is_smooth |= each
    write_menu(s, limits, np.inf, values)
    copy(s.menu.own, s.point.choice)
    s.scratch.record[2] = budget
    cost = _improve(s, aim, np.inf, 0 if is_smooth else effort.passes, effort.passes * PATIENCE)
    if is_smooth and cost < np.inf:
        _look_closer(s, limits, cost, values)
        cost = _improve(s, aim, cost, effort.passes, 0)
    # Among several classes the prices are those of the strongest rival alone.
    cost = _single_moves(s, aim, best, cost, effort.passes >= AMPLE or s.jury.outputs > 1)
    if not is_smooth:
        look_within(s.menu, min(cost, budget))
        least, is_proven = exhaust(s, aim, best, min(cost, budget), effort.nodes)
        cost = least if least < budget else cost
    if cost < np.inf:
        move_all(s, best)
        prune(s, aim)
        _shrink(s, aim, values)
    return cost < np.inf, is_proven


@compiled()
def search_rows(search: Search, effort: Effort, rows: Rows, some: np.ndarray, levels: np.ndarray) -> None:
    """Fill in the answers of some rows. `levels` (A, 2) holds α and its z-score."""
    s = by_address(search)
    for i in some:
        for a in range(len(levels)):
            aim = Aim(int(rows.goals[i, 0]), rows.goals[i, 1], levels[a, 0], levels[a, 1])
            _answer(s, aim, effort, by_address(rows), i, a)


@inner
def _answer(s: Search, aim: Aim, effort: Effort, rows: Rows, i: int, a: int) -> None:
    place(s.tests, s.trees, s.point, rows.values[i], rows.sums[i])
    s.menu.room[0] = rows.goals[i, 3]
    s.scratch.seed[0], s.scratch.record[0] = 0, chance(s.jury, s.point, aim)
    is_found, is_proven, verdict = succeeds(s.jury, s.point, aim), True, rows.verdicts[i, a]
    if not is_found and len(s.menu.own):
        is_found, is_proven = _search(s, aim, rows.limits[i], rows.goals[i, 2], effort, rows.found[i, a])
    verdict[0], verdict[1], verdict[2] = is_found, is_proven, s.scratch.record[0]
