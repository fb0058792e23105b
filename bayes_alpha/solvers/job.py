"""A checked request, solved block by block."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, blocks, dense, require_memory
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.solvers.confirm import confirm
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.ray.along import solve_ray
from bayes_alpha.solvers.ray.projection import Ray, projection
from bayes_alpha.solvers.result import statuses
from bayes_alpha.solvers.search.shortest import Shortest
from bayes_alpha.solvers.task import Answers, Task
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.rows import Rows

SPARSE_CELL = 48  # bytes for a stored value and its coordinates, while the blocks are joined


def point_dtype(rows: Rows) -> np.dtype:
    return np.dtype(np.float32 if rows.values.dtype == np.float32 else float)


@dataclass(eq=False)
class Job:
    """A checked request."""

    belief: Belief
    rows: Rows
    goal: Goal | None
    alpha: np.ndarray
    feasible: FeasibleSet
    direction: str | Matrix
    points: bool

    @property
    def optimal(self) -> bool:
        return isinstance(self.direction, str) and self.direction == "optimal"

    @cached_property
    def shortest(self) -> Shortest:
        return Shortest(self.belief, self.feasible, self.alpha)

    def run(self) -> dict[str, Any]:
        """The result's variables, from blocks of bounded size."""
        (n, p), k, levels = self.rows.values.shape, self.belief.schema.width, len(self.alpha)
        # The closed form is at its fastest in cache. Other methods pay for each call, and like more rows in
        # one.
        elements = (
            2**21 // levels if self.optimal or self.belief.normal is None else max(2**18, min(512 * k, 2**22))
        )
        every = list(blocks(n, k, elements)) or [slice(0, 0)]
        out: dict[str, Any] = {}
        stored: list[sparse.csr_array] = []
        for block in every:
            variables = self._block(block)
            if self.points and sparse.issparse(self.rows.values):
                flat = variables.pop("x_adv").reshape(-1, p)
                flat[np.isnan(flat[:, 0]), 1:] = 0  # one NaN marks an unreachable point
                stored.append(sparse.csr_array(flat))
                size = SPARSE_CELL * sum(part.nnz for part in stored)
                require_memory(size, "Storing these points", "Pass points=False.")
            for name, values in variables.items():
                if len(every) == 1:
                    out[name] = values
                    continue
                if name not in out:
                    out[name] = np.empty((n, *values.shape[1:]), values.dtype)
                out[name][block] = values
        if stored:
            from bayes_alpha.solvers.sparse_points import sparse_points  # loads Numba

            out["x_adv"] = sparse_points(stored, (n, levels, p))
        return out

    def _block(self, block: slice) -> dict[str, Any]:
        belief, schema = self.belief, self.belief.schema
        values = self.rows.values[block]
        encoded = schema.encode(values)
        if block.stop:
            goal = (
                Goal(belief.likeliest(encoded), targeted=False)
                if self.goal is None
                else self.goal.take(block)
            )
            answers = self._answers(Task(encoded, goal, schema.held(values)), block)
        else:
            none = np.empty((0, len(self.alpha)))
            points, parts = (np.empty((*none.shape, size)) for size in (schema.width, len(belief.parts)))
            answers = Answers(none, none, none, none, points, parts)

        missed, moved = np.isinf(answers.distance), answers.distance > 0
        if self.feasible.switches:
            moved |= (answers.points != encoded[:, None]).any(axis=2)  # a switch may be free
        answers.intensity[~moved], answers.intensity[missed] = 0.0, np.nan
        variables: dict[str, Any] = {"status": statuses(answers.distance, moved)}
        variables |= {
            name: getattr(answers, name) for name in ("intensity", "distance", "probability", "mcse")
        }
        if belief.parts and answers.parts is not None:
            variables["part_probability"] = np.where(missed[..., None], np.nan, answers.parts)
        if self.points and answers.points is not None:
            decoded = schema.decode(answers.points)
            for j in schema.open:  # an unseen category keeps its own code
                unseen = decoded[..., j] == len(schema.categories[j])
                np.copyto(decoded[..., j], values[:, j, None], where=unseen)
            if len(frozen := np.flatnonzero((schema.is_number & ~self.feasible.movable)[: schema.size])):
                decoded[..., frozen] = dense(values[:, frozen])[
                    :, None
                ]  # adding zero would lose the sign of −0.0
            decoded[missed] = np.nan
            variables["x_adv"] = decoded.astype(point_dtype(self.rows), copy=False)
        return variables

    def _answers(self, task: Task, block: slice) -> Answers:
        belief, feasible, normal = self.belief, self.feasible, self.belief.normal
        narrow = [(dtype, columns) for dtype, columns in self.rows.layout.number_types if dtype.kind == "f"]
        # A belief in single precision is evaluated in it, and the solvers leave room for that.
        if not self.points or (normal is not None and normal.cov.factor.dtype == np.float32):
            narrow = []
        doubtful, judge = bool(narrow or belief.parts), belief
        if self.optimal:
            answers, judge = self.shortest.solve(task), self.shortest.verdict
        else:
            ray = (
                projection(belief, task, feasible) if isinstance(self.direction, str) else self._given(block)
            )
            answers = solve_ray(belief, task, feasible, ray, self.alpha, points=self.points or doubtful)
        if doubtful or answers.mcse is None:
            return confirm(belief, judge, task, feasible, self.alpha, answers, narrow)
        return answers

    def _given(self, block: slice) -> Ray:
        steps = dense(self.direction[block]).astype(float, copy=False)
        return Ray(
            np.pad(steps, [(0, 0), (0, self.belief.schema.width - steps.shape[1])]), np.ones(len(steps))
        )
