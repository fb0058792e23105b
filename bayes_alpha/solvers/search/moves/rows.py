"""The search for one row at one level, and the loop over rows."""

import os
from typing import NamedTuple

import numpy as np

from bayes_alpha._util.compiling import compiled, inner
from bayes_alpha._util.references import by_address
from bayes_alpha.solvers.search.moves.descent import cheapest_along, descend, prune, survey
from bayes_alpha.solvers.search.moves.exhaustive import exhaust
from bayes_alpha.solvers.search.moves.jury import chance, succeeds
from bayes_alpha.solvers.search.moves.kicks import kick
from bayes_alpha.solvers.search.moves.menu import distance_of, look_within, write_menu
from bayes_alpha.solvers.search.moves.point import copy, cost_of, move_all, place, slide
from bayes_alpha.solvers.search.moves.records import Aim, Search

PERSISTENCE = 4  # times the passes, for a row that has no answer yet
GIVE_UP = float(os.environ.get("GIVE", 1.3))  # times the best cost
PROMISING = 0.25  # of the need, which a move must seem to gain for it to be tried alone
BISECTIONS = 16


class Effort(NamedTuple):
    """For a row: passes over all prices, and nodes that the exhaustive search may visit."""

    passes: int
    nodes: float


@inner
def _improve(
    s: Search, aim: Aim, best: np.ndarray, cost: float, passes: int, is_first: bool, is_found: bool
) -> tuple[float, bool]:
    """Descend from here and from kicks, to a point that costs at most `cost`. It is written to `best`."""
    record, turn = s.scratch.record, 0
    record[1] = 0
    look_within(s.menu, cost)
    while True:
        is_met = descend(s, aim, GIVE_UP * cost)
        own = cost_of(s.menu, s.point.choice, s.variables.norm)
        if is_met and own <= cost:
            copy(s.point.choice, best)
            cost, is_found = own, True
            look_within(s.menu, cost)
        if (is_found and is_first) or record[1] >= passes * (1 if is_found else PERSISTENCE):
            return cost, is_found
        if is_found:
            move_all(s, best)
        kick(s, aim, turn)
        turn += 1


@inner
def _single_moves(s: Search, aim: Aim, best: np.ndarray, cost: float) -> tuple[float, bool]:
    """Improve `best` by a move of one variable alone."""
    move_all(s, s.menu.own)
    look_within(s.menu, cost)
    need, is_found, base = -survey(s, aim)[0], False, cost_of(s.menu, s.menu.own, s.variables.norm)
    for v, own in enumerate(s.menu.own):
        limit = cost if s.variables.norm == np.inf else cost - base + s.menu.cost[own]
        if cheapest_along(s, aim, v, limit, PROMISING * need):
            copy(s.point.choice, best)
            cost, is_found = cost_of(s.menu, best, s.variables.norm), True
            move_all(s, s.menu.own)
    return cost, is_found


@inner
def _shrink(s: Search, aim: Aim, values: np.ndarray) -> None:
    """Write the point's `values`, with the smooth steps as short as they can be together, each in its cell."""
    menu, variables, choice = s.menu, s.variables, s.point.choice
    short, enough, radius = 0.0, 1.0, cost_of(menu, choice, np.inf)
    for v, option in enumerate(choice):
        values[v] = menu.value[option]
    for done in range(BISECTIONS + 1 if len(s.curves.knots) else 0):
        share = (short + enough) / 2 if done < BISECTIONS else enough
        for v, option in enumerate(choice):
            own = menu.own[v]
            if variables.is_smooth[v] and not variables.is_whole[v] and option != own:
                way, edge = 1 if option > own else -1, option
                while edge != own and menu.cell[edge - way] == menu.cell[option]:
                    edge -= way
                step = abs(menu.value[option] - menu.value[own])
                step = (
                    min(step, share * radius * variables.scale[v])
                    if variables.norm == np.inf
                    else share * step
                )
                new = menu.value[own] + way * max(step, abs(menu.value[edge] - menu.value[own]))
                slide(s.curves, s.point.state, v, values[v], new)
                values[v] = new
        short, enough = (short, share) if succeeds(s.jury, s.point, aim) else (share, enough)


@inner
def _search(
    s: Search, aim: Aim, row: np.ndarray, cost: float, effort: Effort, values: np.ndarray
) -> tuple[bool, bool]:
    """From the row's nearest allowed point, at no more than `cost`. Returns: is one found, and is that proven?"""
    menu, best, is_smooth = s.menu, s.scratch.counters[4], False
    for each in s.variables.is_smooth:
        is_smooth |= each
    write_menu(s, row, np.inf, values)
    copy(menu.own, s.point.choice)
    cost, is_found = _improve(s, aim, best, cost, effort.passes, is_smooth, False)
    if is_found and is_smooth:  # now that the distance is known, look closer
        for v, option in enumerate(best):
            values[v] = menu.value[option]
        move_all(s, menu.own)
        write_menu(s, row, distance_of(cost, s.variables.norm), values)
        copy(menu.own, s.point.choice)
        for v, value in enumerate(values):
            for option in range(menu.starts[v], menu.starts[v + 1]):
                best[v] = option if menu.value[option] == value else best[v]
        cost = _improve(s, aim, best, cost, effort.passes, False, True)[0]
    cost, is_single = _single_moves(s, aim, best, cost)
    is_found, is_proven = is_found or is_single, False
    if not is_smooth:
        look_within(menu, cost)
        least, is_proven = exhaust(s, aim, best, cost if is_found else cost * (1 + 1e-12), effort.nodes)
        is_found |= least < cost
    if is_found:
        move_all(s, best)
        prune(s, aim)
        _shrink(s, aim, values)
    return is_found, is_proven


@compiled()
def search_rows(
    s: Search,
    effort: Effort,
    values: np.ndarray,
    sums: np.ndarray,
    rows: np.ndarray,
    goals: np.ndarray,
    levels: np.ndarray,
    found: np.ndarray,
    verdicts: np.ndarray,
) -> None:
    """Fill `found` (n, A, variables), and `verdicts` (n, A, 3): is it found, is it proven, and the best chance.

    A row has its sources' `values`, its smooth `sums`, its entry of `rows` for the menu, and as `goals` its
    label, sign and greatest cost. `levels` (A, 2) holds α and its z-score.
    """
    _rows(by_address(s), effort, values, sums, rows, goals, levels, found, verdicts)


@inner
def _rows(s, effort, values, sums, rows, goals, levels, found, verdicts):
    for i in range(len(rows)):
        for a in range(len(levels)):
            aim = Aim(int(goals[i, 0]), goals[i, 1], levels[a, 0], levels[a, 1])
            place(s.tests, s.trees, s.point, values[i], sums[i])
            s.scratch.seed[0], s.scratch.record[0] = 0, chance(s.jury, s.point, aim)
            is_found, is_proven = succeeds(s.jury, s.point, aim), True
            copy(rows[i, 1], found[i, a])
            if not is_found and rows.shape[2]:
                is_found, is_proven = _search(s, aim, rows[i], goals[i, 2], effort, found[i, a])
            verdicts[i, a, 0], verdicts[i, a, 1], verdicts[i, a, 2] = is_found, is_proven, s.scratch.record[0]
