"""The values worth trying for one row: just past each threshold, and along a ladder for a curve."""

import numpy as np

from bayes_alpha._util.compiling import inner
from bayes_alpha.solvers.search.moves.records import Menu, Search

# A smooth variable's steps: at first from 2⁻¹² to 2¹² of its spread, and then up to the distance that was
# found.
RUNGS = 41
CROWDING = 1.5  # the power that puts more of these near the row, as a step over many features needs


@inner
def _rung(i: int, spread: float, reach: float) -> float:
    if i >= RUNGS:
        return np.inf
    return (
        spread * 2.0 ** (24 * (i / (RUNGS - 1) - 0.5))
        if reach == np.inf
        else reach * ((i + 1) / RUNGS) ** CROWDING
    )


@inner
def _put(s: Search, option: int, v: int, value: float, cell: int, x: float) -> None:
    step = abs(value - x) / s.variables.scale[v]
    s.menu.value[option], s.menu.cell[option] = value, cell
    s.menu.cost[option] = step * step if s.variables.norm == 2 else step


@inner
def _beyond(value: float, origin: float, unit: float, is_strictly: bool) -> float:
    """The first multiple of the unit from the origin that is not below a value."""
    count = np.ceil((value - origin) / unit - 1e-9)
    first = origin + count * unit
    return first if first > value or (first == value and not is_strictly) else origin + (count + 1) * unit


@inner
def _outward(
    s: Search,
    option: int,
    v: int,
    x: float,
    own: float,
    cell: int,
    bound: float,
    way: int,
    reach: float,
    kept: float,
) -> int:
    """Write a number's options from `own` towards its `bound`, and return the place after them.

    Times `way`, which is ±1, the values rise.
    """
    variables, threshold = s.variables, s.tests.threshold
    last = s.tests.starts[v + 1] if way > 0 else s.tests.starts[v]
    at, rung, end = way * own, 0 if variables.is_smooth[v] else RUNGS, way * bound
    ahead = -(way < 0)  # from a cell to the next test that way
    while at < end:
        edge = way * threshold[cell + ahead] if cell != last else np.inf
        past = edge + variables.gap[v] + variables.rounding[v] * abs(edge)
        step = way * own + _rung(rung, variables.spread[v], reach * variables.scale[v])
        if variables.unit[v]:
            origin, unit = 0.0 if variables.is_whole[v] else way * x, variables.unit[v]
            past, step = _beyond(edge, origin, unit, way > 0), _beyond(step, origin, unit, False)
        past = min(past, way * kept) if at < way * kept else past
        if min(past, step) == np.inf:
            break
        rung += step <= past
        before, at = at, max(at, min(past, step, end))
        while cell != last and (way * at > threshold[cell + ahead]) == (way > 0):
            cell += way
        is_narrow = (
            cell != last and not variables.unit[v] and way * threshold[cell + ahead] - at < variables.gap[v]
        )
        if at > before and not (is_narrow and at < end and at != way * kept):
            _put(s, option, v, way * at, cell, x)
            option += 1
    return option


@inner
def write_menu(s: Search, row: np.ndarray, reach: float, kept: np.ndarray) -> None:
    """For a `row` (4, variables) of the values as they are, the nearest allowed, the least and the greatest.

    The values `kept` are among the options.
    """
    menu, variables, option = s.menu, s.variables, 0
    for v in range(len(menu.own)):
        x, own, low, high = row[0, v], row[1, v], row[2, v], row[3, v]
        menu.starts[v], menu.forced[v] = option, own != x
        if variables.levels[v]:
            menu.own[v], menu.value[option], menu.cell[option], menu.cost[option] = option, own, own, 0.0
            option += 1
            ranks = variables.ranks[v]
            for level in variables.destinations[v]:
                passed = ranks[level] - ranks[int(own)] if ranks[-1] else 1.0
                if low < high and level >= 0 and level != own and passed > 0:
                    menu.value[option], menu.cell[option] = level, level
                    menu.cost[option] = (passed * variables.scale[v]) ** (2 if variables.norm == 2 else 1)
                    option += 1
            continue
        cell = s.tests.starts[v]
        while cell < s.tests.starts[v + 1] and own > s.tests.threshold[cell]:
            cell += 1
        option = _outward(s, option, v, x, own, cell, low, -1, reach, kept[v])
        for i in range((option - menu.starts[v]) // 2):
            one, other = menu.starts[v] + i, option - 1 - i
            value, its_cell = menu.value[one], menu.cell[one]
            _put(s, one, v, menu.value[other], menu.cell[other], x)
            _put(s, other, v, value, its_cell, x)
        menu.own[v] = option
        _put(s, option, v, own, cell, x)
        option = _outward(s, option + 1, v, x, own, cell, high, 1, reach, kept[v])
    menu.starts[len(menu.own)] = option


@inner
def look_within(menu: Menu, cost: float) -> None:
    """Narrow the menu to the options that cost no more than this."""
    for v, own in enumerate(menu.own):
        first = last = own
        while first > menu.starts[v] and menu.cost[first - 1] <= cost:
            first -= 1
        while last + 1 < menu.starts[v + 1] and menu.cost[last + 1] <= cost:
            last += 1
        menu.first[v], menu.last[v] = first, last


@inner
def next_dearer(menu: Menu, v: int, below: int, above: int) -> tuple[int, int, int]:
    """Of a variable's options in order of cost: the next, or −1, and the two that wait on either side."""
    if below >= menu.first[v] and (above > menu.last[v] or menu.cost[below] <= menu.cost[above]):
        return below, below - 1, above
    return (above if above <= menu.last[v] else -1), below, above + 1
