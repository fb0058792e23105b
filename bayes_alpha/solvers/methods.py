"""The one table of methods. The first that applies to a request proposes its points."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from bayes_alpha.beliefs.protocols import Conditional
from bayes_alpha.beliefs.structure import draws_of, gaussian_of
from bayes_alpha.solvers.candidates import Candidates, better, take
from bayes_alpha.solvers.guides import guide_for
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.search.moves.parts import uses_moves
from bayes_alpha.solvers.verify import verify


class Method(NamedTuple):
    """`propose` gives candidates over (row, level), with their `intensity` and with what is `proven`.

    A slow method takes at most so many `rows` at a time, so that its progress can be shown, and stopped.
    """

    name: str
    applies: Callable[[Request], bool]
    propose: Callable[[Request, RowBlock], Candidates]
    rows: int | None = None


def _is_straight_ray(request: Request) -> bool:
    return not request.is_optimal and not request.feasible.whole.any()


def _is_gaussian(request: Request) -> bool:
    return gaussian_of(request.belief) is not None


def _is_draws(request: Request) -> bool:
    return draws_of(request.belief) is not None


def _in(module: str, function: str) -> Callable[..., Any]:
    """A function of a module in this folder, which is imported only if a request comes to need it."""
    return lambda *arguments: getattr(import_module(f"bayes_alpha.solvers.{module}"), function)(*arguments)


METHODS = (
    Method("by category", lambda r: isinstance(r.belief, Conditional), _in("by_category", "propose")),
    Method(
        "closed form", lambda r: _is_straight_ray(r) and _is_gaussian(r), _in("ray.along", "by_closed_form")
    ),
    Method("breakpoints", lambda r: _is_straight_ray(r) and _is_draws(r), _in("ray.along", "by_breakpoints")),
    Method("scan", lambda r: not r.is_optimal, _in("ray.scan", "propose")),
    Method(
        "move search", lambda r: uses_moves(r.belief, r.feasible), _in("search.moves.propose", "propose"), 128
    ),
    Method("grid search", lambda r: r.feasible.has_form, _in("search.grid", "propose"), 16),
    Method("cone program", lambda r: _is_gaussian(r) and not r.feasible.is_discrete, _in("cone", "propose")),
    Method("branch and bound", _is_gaussian, _in("cone", "propose")),
    Method("newton", _in("search.newton", "applies"), _in("search.newton", "propose")),
    Method("gaussian path", _in("search.propose", "has_gaussian_path"), _in("search.propose", "propose")),
    Method("local search", lambda r: guide_for(r.belief).is_opaque, _in("search.propose", "propose"), 32),
    Method("local search", lambda _: True, _in("search.propose", "propose")),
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
