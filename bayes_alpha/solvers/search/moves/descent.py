"""From any point to one that succeeds, and from there to one of which no part can be spared."""

import math

import numpy as np

from bayes_alpha._util.compiling import inner
from bayes_alpha.solvers.search.moves.jury import LAST_DIGIT, chance, slack, succeeds, weigh
from bayes_alpha.solvers.search.moves.knapsack import highest, plan
from bayes_alpha.solvers.search.moves.menu import next_dearer
from bayes_alpha.solvers.search.moves.point import cost_of, move, move_all
from bayes_alpha.solvers.search.moves.pricing import price
from bayes_alpha.solvers.search.moves.records import Aim, Search

MOST_PASSES = 12  # of one descent; most take four or five
STRIDE = 0.5  # standard deviations at first, and then that share of the way so far besides
BLURS = (
    1.0,
    4.0,
    16.0,
)  # in turn, since a move that suits one model can cost the others, which then should pull too
BEYOND = 1.05  # of the need, since gains mostly add up to less than they promise


@inner
def survey(s: Search, aim: Aim) -> tuple[float, bool]:
    """Price all moves from here. Returns the slack, and whether the point is allowed and succeeds."""
    found = chance(s.jury, s.point, aim)
    s.scratch.record[1] += 1
    cost = cost_of(s.menu, s.point.choice, s.variables.norm)
    if cost < s.scratch.record[2]:
        s.scratch.record[0] = max(s.scratch.record[0], found)
    tau = slack(s.jury, s.point, aim)
    weigh(
        s.jury,
        s.point,
        aim,
        tau,
        s.scratch.weights,
        len(s.trees.roots) > 0,
        BLURS[int(s.scratch.record[1] // 7) % len(BLURS)],
    )
    price(s)
    return tau, found >= aim.alpha - LAST_DIGIT and cost < np.inf


@inner
def advance(s: Search, need: float, floor: float, trust: float) -> bool:
    """Move as the prices advise, and return whether that is anywhere else.

    A network is priced by its tangent, so the smooth variables go at most the share `trust` of the way, and
    no further than it can be expected to hold.
    """
    menu, choice, chosen = s.menu, s.point.choice, s.scratch.plans[0]
    plan(s, need, floor, chosen)
    planned = gone = 0.0
    for v, is_smooth in enumerate(s.variables.is_smooth):
        if is_smooth and len(s.jury.layers):
            planned += ((menu.value[chosen[v]] - menu.value[choice[v]]) / s.variables.spread[v]) ** 2
            gone += ((menu.value[choice[v]] - menu.value[menu.own[v]]) / s.variables.spread[v]) ** 2
    trust, moves = min(trust, STRIDE * (1 + math.sqrt(gone)) / math.sqrt(planned + 1e-300)), False
    for v, is_smooth in enumerate(s.variables.is_smooth):
        if is_smooth and s.scratch.support[v]:
            here, way = menu.value[choice[v]], 1 if chosen[v] > choice[v] else -1
            step = trust * abs(menu.value[chosen[v]] - here)
            while chosen[v] != choice[v] and abs(menu.value[chosen[v] - way] - here) >= step:
                chosen[v] -= way
        moves |= chosen[v] != choice[v]
    move_all(s, chosen)
    return moves


@inner
def descend(s: Search, aim: Aim, limit: float) -> bool:
    """Whether it ends at a point that succeeds. It gives up on one that fails at a cost above `limit`."""
    is_met = False
    for done in range(MOST_PASSES):
        tau, is_met = survey(s, aim)
        if is_met:
            if not _trim(s, aim, tau):
                break
        elif limit < cost_of(s.menu, s.point.choice, s.variables.norm) < np.inf or not advance(
            s, max(-tau, 1e-9) * BEYOND * (1 + done / 4), 0.0, 1.0
        ):
            break
    return is_met or (succeeds(s.jury, s.point, aim) and cost_of(s.menu, s.point.choice, 1) < np.inf)


@inner
def _trim(s: Search, aim: Aim, tau: float) -> bool:
    """Spend the slack on cheaper options, the greatest saving first. Returns whether any was taken."""
    menu, choice, offers, savings, has_moved = (
        s.menu,
        s.point.choice,
        s.scratch.plans[0],
        s.scratch.keys,
        False,
    )
    for v in range(len(choice)):
        offers[v], savings[v] = _offer(s, v, tau)
    while savings[highest(savings)] > 0:
        v = highest(savings)
        old, savings[v] = choice[v], 0.0
        if menu.gain[offers[v]] < -tau:
            offers[v], savings[v] = _offer(s, v, tau)
            continue
        move(s, v, offers[v])
        if succeeds(s.jury, s.point, aim):
            tau, has_moved = slack(s.jury, s.point, aim), True
        else:
            move(s, v, old)
    return has_moved


@inner
def _offer(s: Search, v: int, tau: float) -> tuple[int, float]:
    """The cheapest option that seems to lose no more than the slack, and what it saves."""
    menu, now = s.menu, s.point.choice[v]
    option, below, above = menu.own[v], menu.own[v] - 1, menu.own[v] + 1
    while option != now and menu.gain[option] < -tau:
        option, below, above = next_dearer(menu, v, below, above)
    return option, menu.cost[now] - menu.cost[option]


@inner
def cheapest_along(s: Search, aim: Aim, v: int, limit: float, floor: float) -> bool:
    """Move one variable to its cheapest option under `limit` that succeeds, if it has one.

    Options that are priced below the `floor` are not tried.
    """
    menu, start, found = s.menu, s.point.choice[v], -1
    for way in (-1, 1):
        option = menu.own[v] + (way > 0)
        while menu.first[v] <= option <= menu.last[v] and menu.cost[option] < limit:
            if menu.gain[option] >= floor:
                move(s, v, option)
                if succeeds(s.jury, s.point, aim):
                    found, limit = option, menu.cost[option]
            option += way
    move(s, v, start if found < 0 else found)
    return found >= 0


@inner
def prune(s: Search, aim: Aim) -> None:
    """Take back every change that the point succeeds without, the dearest first, whatever the prices say."""
    menu, choice, costs = s.menu, s.point.choice, s.scratch.keys
    is_settled = False
    while not is_settled:
        is_settled = True
        for v in range(len(choice)):
            costs[v] = menu.cost[choice[v]] if choice[v] != menu.own[v] else -1.0
        while costs[highest(costs)] >= 0:
            v = highest(costs)
            old, costs[v] = choice[v], -1.0
            move(s, v, menu.own[v])
            if succeeds(s.jury, s.point, aim):
                is_settled = False
            else:
                move(s, v, old)
