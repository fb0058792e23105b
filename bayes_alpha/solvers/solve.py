"""The one solver: check the request, and label the answers."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse

from bayes_alpha._util.arguments import require_count
from bayes_alpha._util.arrays import Matrix, dense
from bayes_alpha._util.threads import threads_for
from bayes_alpha.beliefs.base import Belief, require_belief
from bayes_alpha.beliefs.ensemble import for_sparse_rows
from bayes_alpha.beliefs.frozen import remembered, replaced
from bayes_alpha.beliefs.structure import gaussian_of, parts_of, rebuilt, samples
from bayes_alpha.solvers.blockwise import require_room, solve_blocks
from bayes_alpha.solvers.constraints import Constraints, feasible_set
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.guides import guide_for
from bayes_alpha.solvers.judging import require_enough_draws
from bayes_alpha.solvers.levels import nominal_levels, read_levels, require_confidence
from bayes_alpha.solvers.listing import switch_notes
from bayes_alpha.solvers.methods import method_for
from bayes_alpha.solvers.replay import Settings
from bayes_alpha.solvers.request import Request
from bayes_alpha.solvers.required import with_required
from bayes_alpha.solvers.result import dataset
from bayes_alpha.tables.labels import read_goal
from bayes_alpha.tables.rows import Rows, as_table, checked_finite, numbers
from bayes_alpha.tables.schema import Schema

RAY_PASSES, SEARCH_PASSES = 4, 100  # about how often a method multiplies each row with the belief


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
    require: Any = None,
    options: int = 1,
    points: bool = True,
    calibrate: bool = True,
    confidence: float | None = None,
    progressbar: bool = True,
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
        The shortest step in any direction; the paper's δ₀; or your own δ₀. For the last two the answer is
        λ*·δ₀.
    norm : 1, 2 or np.inf
        Of δ / `scale`.
    scale : array, mapping or "std", optional
        The unit of each feature. "std" is its standard deviation in the belief's training data, or in X for a
        belief that has none; a feature that is constant there does not move.
    constraints : Constraints, optional
    target : label, or one label a row, optional
        The decision to reach, in place of one to leave.
    require : fitted model, optional
        Such as today's. Every answer must also get the wanted decision from it, and without `y` or `target`
        it is this model's decision that rows leave. For a threshold, pass `from_models` of it.
    options : int
        Up to this many answers a row, cheapest first. Each leaves out a changed feature of every earlier one.
    points : bool
        Whether to return the points, `x_adv`.
    calibrate : bool
        Whether to check the level on halves of the belief's training rows, and raise it where it falls short.
        That runs once for a belief and these settings. `False` takes the belief at its word.
    confidence : float, optional
        With 0.9, nine training sets in ten give at least α. Without it, α is their average.
    progressbar : bool
        Whether to show progress if that check or the search is long.

    Returns
    -------
    xarray.Dataset
        `status`, `intensity`, `distance`, `probability`, `mcse` and `proven` over (row, alpha), and `x_adv`
        over (row, alpha, feature). With several `options` each also has the dimension `option`, after
        alpha. `x` holds the rows as they were. A mixture adds `part_probability` over (row, alpha, part).
        `nominal_alpha` is the level at which the belief was asked, and the attribute `method` says how the
        answers were found.
    """
    require_belief(belief, "solve")
    levels = read_levels(alpha)
    require_confidence(confidence)
    require_count(options, "options", 1)
    require_enough_draws(belief, max(levels.tolist()))
    if direction not in ("optimal", "projection") if np.isscalar(direction) else direction is None:
        raise ValueError(
            f"direction must be 'optimal', 'projection' or an array shaped like X, not {direction!r}."
        )
    if options > 1 and not (isinstance(direction, str) and direction == "optimal"):
        raise ValueError("A fixed direction has one answer. Leave direction out, or options.")
    if type(X).__module__.startswith("dask"):
        from bayes_alpha.solvers.lazy import solve_lazily

        shared = {
            "require": require,
            "options": options,
            "alpha": levels,
            "norm": norm,
            "scale": scale,
            "constraints": constraints,
            "points": points,
            "calibrate": calibrate,
            "confidence": confidence,
            "progressbar": progressbar,
        }
        return solve_lazily(solve, belief, X, {"y": y, "target": target, "direction": direction}, shared)

    rows = belief.schema.read(table := as_table(X), check=False)
    n, kind = rows.values.shape[0], direction if isinstance(direction, str) else "given"
    require_room(rows, len(levels) * options, kind, points=points)
    with threads_for(_multiplications(belief, n, is_optimal=kind == "optimal")):
        checked_finite(rows, belief.schema.missing)
        goal = read_goal(belief.classes, n, y, target)

        def allowed(schema: Schema, rows: Rows) -> FeasibleSet:
            return feasible_set(constraints, schema, rows, norm, scale, optimal=kind == "optimal")

        feasible = allowed(schema := belief.schema.with_dummies_of(table), rows)
        if not belief.schema.has_table and sparse.issparse(rows.values):
            belief = rebuilt(belief, for_sparse_rows)
        if not belief.schema.has_table and n > 1 and guide_for(belief).is_opaque:
            # A finite difference needs some idea of what is local.
            belief = replaced(belief, schema=belief.schema.with_spread(rows.values))
        replayed = (
            Settings(feasible, kind, target is not None, progressbar, options)
            if calibrate and kind != "given"
            else None
        )
        nominal, both = nominal_levels(belief, levels, replayed, confidence), None
        if require is not None:  # from here on, rows are those that the required model accepts too
            belief = (both := with_required(belief, require)).components[0]
            rows = belief.schema.read(table)
            feasible = allowed(schema := belief.schema.with_dummies_of(table), rows)
        asked = np.where(nominal < 1, nominal, levels)
        request = Request(
            belief,
            feasible,
            asked,
            kind,
            rows.layout,
            points or options > 1 or both is not None,
            with_required=both,
        )
        steps = _read_direction(belief, rows, direction) if kind == "given" else None
        variables = solve_blocks(
            request, rows.values, goal, steps, nominal == 1, options, points=points, progressbar=progressbar
        )
    if feasible.is_rigid and np.isinf(variables["distance"]).any():
        _warn_of_no_freedom(schema)
    attrs = {"direction": kind, "norm": float(norm), "method": method_for(request).name}
    variables |= {"nominal_alpha": nominal} | ({"scale": feasible.scale[: schema.size]} if points else {})
    notes = switch_notes(schema, feasible) if feasible.switches else "[]"
    return dataset(variables, rows, levels, list(parts_of(belief)), attrs, notes)


def _warn_of_no_freedom(schema: Schema) -> None:
    causes = ["Every column is a category"]
    if schema.is_number.any():
        causes = ["Every number is frozen, constant, or left no room by change and step"]
    if not schema.is_number[: schema.size].all():
        causes += ["no category has a price and is free to switch. Give some a switch_cost"]
    warnings.warn(f"Rows are unreachable because nothing may move. {', and '.join(causes)}.", stacklevel=3)


def _multiplications(belief: Belief, n_rows: int, *, is_optimal: bool) -> float:
    """Roughly, in a solve's products with the belief."""
    k, passes = (
        belief.schema.width,
        SEARCH_PASSES if is_optimal and gaussian_of(belief) is None else RAY_PASSES,
    )
    return k * (k * k + passes * n_rows * max(k, _models(belief)))


@remembered
def _models(belief: Belief) -> int:
    return sum(len(weights) for _, weights in samples(belief)) * (len(belief.classes) - 1)


def _read_direction(belief: Belief, rows: Rows, direction: Any) -> Matrix:
    schema, table = belief.schema, as_table(direction, "direction")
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
            f"direction has a NaN or infinite value in row {rows.label(np.isfinite(totals).argmin())!r}. "
            "Replace it."
        )
    for j in [*schema.categories, *schema.dummy_columns]:
        if dense(steps[:, [j]]).any():
            raise ValueError(
                f"direction moves the categorical column {schema.layout.name(j)!r}. Set it to zero there."
            )
    return steps
