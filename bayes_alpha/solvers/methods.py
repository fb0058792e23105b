"""The one table of methods. The first that applies to a request proposes its points."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_alpha.beliefs.structure import draws_of, gaussian_of
from bayes_alpha.solvers import cone
from bayes_alpha.solvers.candidates import Candidates, better, take
from bayes_alpha.solvers.ray import along
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.search import propose as search
from bayes_alpha.solvers.verify import verify


class Method(NamedTuple):
    """`propose` gives candidates over (row, level), with their `intensity` and with what is `proven`."""

    name: str
    applies: Callable[[Request], bool]
    propose: Callable[[Request, RowBlock], Candidates]


def _is_straight_ray(request: Request) -> bool:
    return not request.is_optimal and not request.feasible.whole.any()


def _is_gaussian(request: Request) -> bool:
    return gaussian_of(request.belief) is not None


METHODS = (
    Method("closed form", lambda r: _is_straight_ray(r) and _is_gaussian(r), along.by_closed_form),
    Method(
        "breakpoints", lambda r: _is_straight_ray(r) and draws_of(r.belief) is not None, along.by_breakpoints
    ),
    Method("scan", lambda r: not r.is_optimal, along.by_scan),
    Method("cone program", lambda r: _is_gaussian(r) and not r.feasible.is_discrete, cone.propose),
    Method("branch and bound", _is_gaussian, cone.propose),
    Method("gaussian path", search.has_gaussian_path, search.propose),
    Method("local search", lambda _: True, search.propose),
)


def method_for(request: Request) -> Method:
    return next(method for method in METHODS if method.applies(request))


def answer(method: Method, request: Request, block: RowBlock) -> Candidates:
    """The checked answers for a block of rows."""
    found, feasible = verify(request, block, method.propose(request, block)), request.feasible
    if feasible.switches and len(at := np.flatnonzero(~found.proven.all(axis=1))):
        # A search can be led astray by a switch, and more freedom must never cost more.
        without = replace(request, feasible=replace(feasible, switches=()))
        other = answer(method_for(without), without, block.take(at))._replace(proven=None)
        row, level = np.nonzero(
            better(other.attained, other.distance, found.attained[at], found.distance[at], request.alpha)
        )
        found.put((at[row], level), take(other, (row, level)))
    return found
