"""A request's rows, block by block, as the arrays of a result."""

from typing import Any

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import BLOCK_ELEMENTS, Matrix, blocks, dense
from bayes_alpha._util.memory import require_memory
from bayes_alpha._util.progress import tracked_if_long
from bayes_alpha.beliefs.structure import likeliest, parts_of
from bayes_alpha.solvers.candidates import Candidates
from bayes_alpha.solvers.methods import method_for
from bayes_alpha.solvers.options import with_options
from bayes_alpha.solvers.request import Request, RowBlock
from bayes_alpha.solvers.result import statuses
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.rows import Rows

SPARSE_CELL = 48  # bytes for a stored value and its coordinates, while the blocks are joined
RESULT_CELL = 80  # bytes for a row's figures at one level, its status included
# The closed form is at its fastest on a block that stays in cache, unless that leaves BLAS too few rows.
IN_CACHE, FEWEST_ROWS = 2**18, 512


def point_dtype(values: Matrix) -> np.dtype:
    return np.dtype(np.float32 if values.dtype == np.float32 else float)


def require_room(rows: Rows, levels: int, direction: str, *, points: bool) -> None:
    """Refuse a result that cannot fit in memory."""
    n, p = rows.values.shape
    if sparse.issparse(rows.values):  # an optimal step may be sparse, but the projection fills every cell
        cell = SPARSE_CELL if direction == "projection" else 0
    else:
        cell = point_dtype(rows.values).itemsize
    remedy = "Pass points=False, or solve fewer rows at a time." if points else "Solve fewer rows at a time."
    size = n * (levels * RESULT_CELL + (levels + 1) * p * cell * points)
    require_memory(size, f"The result for {n:,} rows at {levels} levels", remedy)


def solve_blocks(
    request: Request,
    values: Matrix,
    goal: Goal | None,
    steps: Matrix,
    unsupported: np.ndarray,
    options: int,
    *,
    points: bool,
    progressbar: bool,
) -> dict[str, Any]:
    """The result's variables, with bounded working memory.

    `steps` is the user's own δ₀, or None. At the levels that are `unsupported` (A,), no step is offered.
    """
    (n, p), k, levels = values.shape, request.belief.schema.width, len(request.alpha) * options
    method, unsupported = method_for(request), np.repeat(unsupported, options)
    shape = (len(request.alpha), options) if options > 1 else (levels,)
    elements = BLOCK_ELEMENTS // (2 * levels)
    if method.name == "closed form":
        elements = max(IN_CACHE, min(FEWEST_ROWS * k, BLOCK_ELEMENTS))
    if method.rows:
        elements = min(elements, method.rows * k)
    every = list(blocks(n, k, elements)) or [slice(0, 0)]
    out: dict[str, Any] = {}
    stored: list[sparse.csr_array] = []
    for rows in tracked_if_long(every, len(every), "Solving", shown=progressbar):
        block = _row_block(
            request, values[rows], goal and goal.take(rows), None if steps is None else steps[rows]
        )
        found = with_options(request, block, options) if n else _nothing(request, levels)
        if unsupported.any():
            withdrawn = unsupported & (found.distance > 0)
            found.distance[withdrawn], found.proven[withdrawn] = np.inf, False
        variables = _variables(request, values[rows], block, found, points=points)
        if options > 1:
            variables = {
                name: own.reshape(len(own), *shape, *own.shape[2:]) for name, own in variables.items()
            }
        if points and sparse.issparse(values):
            flat = variables.pop("x_adv").reshape(-1, p)
            flat[np.isnan(flat[:, 0]), 1:] = 0  # one NaN marks an unreachable point
            stored.append(sparse.csr_array(flat))
            require_memory(
                SPARSE_CELL * sum(s.nnz for s in stored), "Storing these points", "Pass points=False."
            )
        if len(every) == 1:
            out = variables
            continue
        for name, part in variables.items():
            if name not in out:
                out[name] = np.empty((n, *part.shape[1:]), part.dtype)
            out[name][rows] = part
    if stored:
        from bayes_alpha.solvers.sparse_points import sparse_points  # loads Numba

        out["x_adv"] = sparse_points(stored, (n, *shape, p))
        out["x"] = sparse_points([values.astype(point_dtype(values))], (n, p))
    elif points:
        out["x"] = values.astype(point_dtype(values))
    return out


def _row_block(request: Request, values: Matrix, goal: Goal | None, steps: Matrix) -> RowBlock:
    schema = request.belief.schema
    encoded = schema.encode(values)
    if goal is None:
        decider = request.belief if request.with_required is None else request.with_required.components[1]
        goal = Goal(likeliest(decider, encoded) if values.shape[0] else np.arange(0), targeted=False)
    if steps is not None:
        steps = np.pad(dense(steps).astype(float, copy=False), [(0, 0), (0, schema.width - schema.size)])
    return RowBlock(encoded, goal, schema.missing_cells(values), steps)


def _nothing(request: Request, levels: int) -> Candidates:
    """The answers for no rows."""
    none = np.empty((0, levels))
    sizes = request.belief.schema.width, len(parts_of(request.belief))
    points, parts = (np.empty((*none.shape, size)) for size in sizes)
    return Candidates(points, none, none, none.astype(bool), none, none, parts)


def _variables(
    request: Request, values: Matrix, block: RowBlock, found: Candidates, *, points: bool
) -> dict[str, Any]:
    missed, moved = np.isinf(found.distance), found.distance > 0
    if request.feasible.switches:
        moved |= (found.points != block.X[:, None]).any(axis=2)  # a switch may be free
    found.intensity[~moved], found.intensity[missed] = 0.0, np.nan
    variables = {
        "status": statuses(found.distance, moved),
        "intensity": found.intensity,
        "distance": found.distance,
        "probability": found.attained,
        "mcse": found.mcse,
        "proven": found.proven | (found.distance == 0),
    }
    if parts_of(request.belief):
        variables["part_probability"] = np.where(missed[..., None], np.nan, found.parts)
    if points:
        variables["x_adv"] = _decoded(request, values, found.points, missed)
    return variables


def _decoded(request: Request, values: Matrix, points: np.ndarray, missed: np.ndarray) -> np.ndarray:
    """Encoded points (n, A, k) as values (n, A, p), with NaN for a level that was `missed`."""
    schema = request.belief.schema
    decoded = schema.decode(points)
    for j in schema.open:  # an unseen category keeps its own code
        np.copyto(decoded[..., j], values[:, j, None], where=decoded[..., j] == len(schema.categories[j]))
    stays = schema.is_number & ~(request.feasible.movable | request.feasible.indicators)
    if len(frozen := np.flatnonzero(stays[: schema.size])):
        decoded[..., frozen] = dense(values[:, frozen])[:, None]  # adding zero would lose the sign of −0.0
    decoded[missed] = np.nan
    return decoded.astype(point_dtype(values), copy=False)
