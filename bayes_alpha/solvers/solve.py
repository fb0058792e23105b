"""The one solver: check the request, take the rows block by block, and label the answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.solvers.confirm import confirm
from bayes_alpha.solvers.constraints import Constraints, allowed_space
from bayes_alpha.solvers.optimal import Space
from bayes_alpha.solvers.projection import Ray, projection
from bayes_alpha.solvers.rays import solve_ray
from bayes_alpha.solvers.result import dataset, sparse_points, statuses
from bayes_alpha.solvers.shortest import Shortest
from bayes_alpha.solvers.task import Task
from bayes_alpha.tables.arrays import Matrix, blocks, dense, require_memory
from bayes_alpha.tables.labels import Goal, read_goal
from bayes_alpha.tables.rows import Rows, as_table, numbers


def solve(
    belief: Belief,
    X: Any,
    y: Any = None,
    *,
    alpha: ArrayLike = 0.9,
    direction: str | ArrayLike = "optimal",
    norm: float = 2,
    scale: Any = None,
    constraints: Constraints | None = None,
    target: Any = None,
    points: bool = True,
) -> xr.Dataset:
    """Find how far each row must move for the defender to decide differently with probability α.

    Parameters
    ----------
    belief : Belief
        What is known of the defender.
    X : array, DataFrame, sparse matrix, or Dask array or DataFrame
        The rows, in raw units. A Dask table gives a lazy result.
    y : label, or one label a row, optional
        The decision to move away from. Without `y` or `target`, it is each row's most probable decision.
    alpha : float or sequence of floats, in (0, 1)
    direction : "optimal", "projection", or an array shaped like X
        The shortest step in any direction; the paper's δ₀; or your own δ₀. For the last two the answer is λ*·δ₀.
    norm : 1, 2 or np.inf
        Of δ / `scale`.
    scale : array, mapping or "std", optional
        The unit of each feature. "std" is its standard deviation in the belief's training data, or in X for a
        belief that has none; a feature that is constant there does not move.
    constraints : Constraints, optional
    target : label, or one label a row, optional
        The decision to reach, in place of one to leave.
    points : bool
        Whether to return the points, `x_adv`.

    Returns
    -------
    xarray.Dataset
        `status`, `intensity`, `distance`, `probability` and `mcse` over (row, alpha), and `x_adv` over (row,
        alpha, feature). A mixture adds `part_probability` over (row, alpha, part).
    """
    if not isinstance(belief, Belief):
        raise TypeError(
            f"solve takes a belief, not {type(belief).__name__}. Make one with ba.gaussian(model, X, y)."
        )
    levels = read_levels(alpha)
    if isinstance(direction, str) and direction not in ("optimal", "projection"):
        raise ValueError(
            f"direction must be 'optimal', 'projection' or an array shaped like X, not {direction!r}."
        )
    if type(X).__module__.startswith("dask"):
        from bayes_alpha.solvers.lazy import solve_lazily

        options = {
            "alpha": levels,
            "norm": norm,
            "scale": scale,
            "constraints": constraints,
            "points": points,
        }
        return solve_lazily(solve, belief, X, {"y": y, "target": target, "direction": direction}, options)

    rows = belief.schema.read(X)
    n, p = rows.values.shape
    if (
        belief.opaque and belief.schema.spread is None and n > 1
    ):  # a local fit needs some idea of what is local
        belief = belief.replacing(schema=belief.schema.with_spread(rows.values))
    kind = direction if isinstance(direction, str) else "given"
    job = Job(
        belief,
        rows,
        read_goal(belief.classes, n, y, target),
        levels,
        allowed_space(constraints, belief.schema, rows, norm, scale, optimal=kind == "optimal"),
        direction if isinstance(direction, str) else _read_direction(belief, rows, direction),
        points,
    )
    # An optimal or rounded step may be sparse, but a ray through a dense direction fills every cell.
    is_sparse = sparse.issparse(rows.values)
    cell = (
        0 if not points or (is_sparse and kind != "projection") else 48 if is_sparse else job.dtype.itemsize
    )
    remedy = "Pass points=False, or solve fewer rows at a time." if points else "Solve fewer rows at a time."
    require_memory(
        n * len(levels) * (p * cell + 80), f"The result for {n:,} rows at {len(levels)} levels", remedy
    )
    return dataset(
        job.run(),
        rows.index,
        levels,
        rows.layout,
        list(belief.parts),
        {"direction": kind, "norm": float(norm)},
    )


def read_levels(alpha: ArrayLike) -> np.ndarray:
    try:
        levels = np.array(alpha, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        levels = np.array([np.nan])
    if levels.ndim != 1 or not len(levels) or not all(0 < level < 1 for level in levels.tolist()):
        raise ValueError(
            f"alpha must be a probability strictly between 0 and 1, or a list of them; got {alpha!r}."
        )
    if len(set(levels.tolist())) < len(levels):
        raise ValueError(f"alpha repeats a level: {alpha!r}. Give each once.")
    return levels


def _read_direction(belief: Belief, rows: Rows, direction: Any) -> Matrix:
    schema, table = belief.schema, as_table(direction)
    if isinstance(table, pd.DataFrame) and set(table.columns) == set(schema.layout.names or ()):
        table = table[list(schema.layout.names or ())]
    if table.shape != rows.values.shape:
        raise ValueError(
            f"direction has the shape {table.shape}, but X has {rows.values.shape}. Give one δ₀ a row."
        )
    steps = numbers(table)
    if schema.missing:
        steps = np.where(np.isnan(rows.values), 0.0, steps)
    if not np.isfinite(totals := abs(steps).sum(axis=1)).all():
        raise ValueError(
            f"direction has a NaN or infinite value in row {rows.label(np.isfinite(totals).argmin())!r}. Replace it."
        )
    for j in schema.categories:
        if dense(steps[:, [j]]).any():
            raise ValueError(
                f"direction moves the categorical column {schema.layout.name(j)!r}. Set it to zero there."
            )
    return steps


@dataclass(eq=False)
class Job:
    """A checked request."""

    belief: Belief
    rows: Rows
    goal: Goal | None
    alpha: np.ndarray
    space: Space
    direction: str | Matrix
    points: bool

    @property
    def optimal(self) -> bool:
        return isinstance(self.direction, str) and self.direction == "optimal"

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.rows.values.dtype == np.float32 else float)

    @cached_property
    def shortest(self) -> Shortest:
        return Shortest(self.belief, self.space, self.alpha)

    def run(self) -> dict[str, Any]:
        """The result's variables, from blocks of bounded size."""
        (n, p), k, levels = self.rows.values.shape, self.belief.schema.width, len(self.alpha)
        # The closed form is at its fastest in cache. Other methods pay for each call, and like more rows in one.
        elements = (
            2**21 // levels if self.optimal or self.belief.normal is None else max(2**18, min(512 * k, 2**22))
        )
        every, out, stored = list(blocks(n, k, elements)), {}, []
        for block in every or [slice(0, 0)]:
            variables = self._block(block) if n else self._nothing()
            if self.points and sparse.issparse(self.rows.values):
                flat = variables.pop("x_adv").reshape(-1, p)
                flat[np.isnan(flat[:, 0]), 1:] = 0  # one NaN marks an unreachable point
                stored.append(sparse.csr_array(flat))
                require_memory(
                    48 * sum(part.nnz for part in stored), "Storing these points", "Pass points=False."
                )
            if len(every) <= 1:
                out = variables
                continue
            for name, values in variables.items():
                if name not in out:
                    out[name] = np.empty((n, *values.shape[1:]), values.dtype)
                out[name][block] = values
        return out | ({"x_adv": sparse_points(stored, (n, levels, p))} if stored else {})

    def _nothing(self) -> dict[str, np.ndarray]:
        empty = np.empty((0, len(self.alpha)))
        variables = {"status": statuses(empty, empty > 0)} | dict.fromkeys(
            ("intensity", "distance", "probability", "mcse"), empty
        )
        if self.belief.parts:
            variables["part_probability"] = np.empty((*empty.shape, len(self.belief.parts)))
        return variables | (
            {"x_adv": np.empty((*empty.shape, self.rows.layout.size), self.dtype)} if self.points else {}
        )

    def _block(self, block: slice) -> dict[str, np.ndarray]:
        belief, schema, space = self.belief, self.belief.schema, self.space
        values = self.rows.values[block]
        encoded = schema.encode(values)
        goal = Goal(belief.likeliest(encoded), targeted=False) if self.goal is None else self.goal.take(block)
        task = Task(encoded, goal, schema.held(values))

        narrow = [(dtype, columns) for dtype, columns in self.rows.layout.number_types if dtype.kind == "f"]
        if narrow and (normal := belief.normal) is not None and normal.cov.factor.dtype == np.float32:
            narrow = []  # such a belief is itself evaluated in single precision, and the solvers leave room for that
        doubtful = bool(narrow or belief.parts)
        judges = [belief]
        if self.optimal:
            answers = self.shortest.solve(task)
            judges += [] if self.shortest.judge is belief else [self.shortest.judge]
        else:
            ray = projection(belief, task, space) if isinstance(self.direction, str) else self._given(block)
            answers = solve_ray(belief, task, space, ray, self.alpha, points=self.points or doubtful)
        parts = None
        if doubtful or answers.mcse is None:
            answers, parts = confirm(judges, task, space, self.alpha, answers, narrow)

        intensity, distance, probability, mcse, points = answers
        missed, moved = np.isinf(distance), distance > 0
        if space.switches and points is not None:
            moved |= (points != task.X[:, None]).any(axis=2)  # a switch may be free
        intensity[~moved], intensity[missed] = 0.0, np.nan
        variables = {"status": statuses(distance, moved), "intensity": intensity, "distance": distance}
        variables |= {"probability": probability, "mcse": mcse}  # type: ignore[dict-item]
        if belief.parts and parts is not None:
            parts[missed] = np.nan
            variables["part_probability"] = parts
        if self.points and points is not None:
            decoded = schema.decode(points)
            for j in schema.open:  # an unseen category keeps its own code
                np.copyto(
                    decoded[..., j], values[:, j, None], where=decoded[..., j] == len(schema.categories[j])
                )
            decoded[missed] = np.nan
            variables["x_adv"] = decoded.astype(self.dtype, copy=False)
        return variables

    def _given(self, block: slice) -> Ray:
        steps = dense(self.direction[block]).astype(float, copy=False)
        return Ray(
            np.pad(steps, [(0, 0), (0, self.belief.schema.width - steps.shape[1])]), np.ones(len(steps))
        )
