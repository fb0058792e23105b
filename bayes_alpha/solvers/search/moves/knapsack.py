"""The cheapest choice of one option a variable whose gains add up to what is needed, if they did add up."""

import numpy as np

from bayes_alpha._util.compiling import inner
from bayes_alpha.solvers.search.moves.menu import next_dearer
from bayes_alpha.solvers.search.moves.point import cost_of
from bayes_alpha.solvers.search.moves.records import Menu, Search

COMPLETIONS = 4  # ways to finish that are compared
RATES, BISECTIONS = 64.0, 10  # the rate lies within 2 to the ±64, and is found to a tenth


@inner
def _ratio(menu: Menu, one: int, other: int) -> float:
    return (menu.gain[other] - menu.gain[one]) / (menu.cost[other] - menu.cost[one] + 1e-300)


@inner
def _frontiers(s: Search, floor: float, at: np.ndarray, ends: np.ndarray) -> None:
    """List each variable's options that gain more than all cheaper ones, from `at` to `ends`.

    Beside each stands the next corner of their concave hull.
    """
    menu, options, corner, count = s.menu, s.scratch.frontier[0], s.scratch.frontier[1], 0
    for v, own in enumerate(menu.own):
        at[v], best = count, -np.inf
        option, below, above = own, own - 1, own + 1
        if not s.scratch.support[v]:
            options[count], count, option = own, count + 1, -1
        while option >= 0:
            if menu.gain[option] > best + 1e-12 and menu.gain[option] >= floor - 1e-12:
                options[count], best, count = option, menu.gain[option], count + 1
            option, below, above = next_dearer(menu, v, below, above)
        ends[v] = count
        for i in range(count - 1, at[v] - 1, -1):
            j = i + 1
            while (
                s.variables.norm < np.inf
                and j + 1 < count
                and _ratio(menu, options[i], options[j]) <= _ratio(menu, options[j], options[corner[j]])
            ):
                j = corner[j]
            corner[i] = j


@inner
def _take_best(s: Search, rate: float) -> float:
    """Make the support those that profit most if a unit of cost is worth `rate`. Returns their gain.

    In ℓ∞, all options that cost up to 1/`rate` are free.
    """
    menu, profits, gains, total = s.menu, s.scratch.keys, s.scratch.gains, 0.0
    for v, own in enumerate(menu.own):
        profits[v], gains[v], s.scratch.support[v] = 0.0, 0.0, menu.forced[v]
        for option in range(menu.first[v], menu.last[v] + 1):
            gain, price = menu.gain[option] - menu.gain[own], rate * (menu.cost[option] - menu.cost[own])
            profit = gain * (price <= 1) if s.variables.norm == np.inf else gain - price
            if profit > profits[v]:
                profits[v], gains[v] = profit, gain
        total += menu.gain[own] + gains[v] * menu.forced[v]
        profits[v] = -1.0 if menu.forced[v] else profits[v]
    for _ in range(menu.room[0]):
        v = highest(profits)
        total += gains[v] * (profits[v] > 0)
        s.scratch.support[v], profits[v] = True, -1.0
    return total


@inner
def plan(s: Search, need: float, floor: float, chosen: np.ndarray) -> None:
    """By gain for cost. No variable gains less than `floor`, and all their most if `need` is too much.

    If that changes too many, the rate between the two is found at which the best few just meet the need.
    """
    s.scratch.support[:] = True
    _plan_in_support(s, need, floor, chosen)
    if cost_of(s.menu, chosen, s.variables.norm) == np.inf:
        enough, short = -RATES, RATES
        for _ in range(BISECTIONS):
            middle = (enough + short) / 2
            enough, short = (middle, short) if _take_best(s, 2.0**middle) >= need else (enough, middle)
        _take_best(s, 2.0**enough)
        _plan_in_support(s, need, floor, chosen)


@inner
def _plan_in_support(s: Search, need: float, floor: float, chosen: np.ndarray) -> None:
    menu, scratch, is_widest = s.menu, s.scratch, s.variables.norm == np.inf
    options, corner, at, ends, key = (
        scratch.frontier[0],
        scratch.frontier[1],
        scratch.spans[0],
        scratch.spans[1],
        scratch.keys,
    )
    _frontiers(s, floor, at, ends)
    spent, best, completions = 0.0, np.inf, 0
    for v, i in enumerate(at):
        need -= menu.gain[options[i]]
        key[v] = _appeal(s, i, ends[v])
    while need > 0 and spent < best and completions < COMPLETIONS:
        v = highest(key)
        if key[v] == -np.inf:
            break
        old, new = options[at[v]], options[corner[at[v]]]
        if is_widest or menu.gain[new] - menu.gain[old] < need:
            need, spent = need - menu.gain[new] + menu.gain[old], spent + menu.cost[new] - menu.cost[old]
            at[v] = corner[at[v]]
        else:  # it would overshoot, so finish in the cheapest way, and then look for smaller steps
            best, completions, step = _complete(s, need, spent, best, chosen), completions + 1, ends[v]
            for i in range(at[v] + 1, corner[at[v]]):
                if menu.gain[options[i]] - menu.gain[old] < need and (
                    step == ends[v] or _ratio(menu, old, options[i]) > _ratio(menu, old, options[step])
                ):
                    step = i
            corner[at[v]] = step
        key[v] = _appeal(s, at[v], ends[v])
    if best == np.inf:
        for v, i in enumerate(at):
            chosen[v] = options[i]


@inner
def _appeal(s: Search, i: int, end: int) -> float:
    options, j = s.scratch.frontier[0], s.scratch.frontier[1, i]
    if j >= end:
        return -np.inf
    return -s.menu.cost[options[j]] if s.variables.norm == np.inf else _ratio(s.menu, options[i], options[j])


@inner
def _complete(s: Search, need: float, spent: float, best: float, chosen: np.ndarray) -> float:
    """Choose the cheapest move that meets the `need`, if that beats the `best`. Returns the cost."""
    menu, options, at, ends = s.menu, s.scratch.frontier[0], s.scratch.spans[0], s.scratch.spans[1]
    which = option = -1
    for v in range(len(at)):
        old = options[at[v]]
        for new in options[at[v] + 1 : ends[v]]:
            total = spent + menu.cost[new] - menu.cost[old]
            if total >= best:
                break
            if menu.gain[new] - menu.gain[old] >= need:
                best, which, option = total, v, new
    for v in range(len(at) if which >= 0 else 0):
        chosen[v] = option if v == which else options[at[v]]
    return best


@inner
def highest(keys: np.ndarray) -> int:
    best = 0
    for i in range(len(keys)):
        best = i if keys[i] > keys[best] else best
    return best
