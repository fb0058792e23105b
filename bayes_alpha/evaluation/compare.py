"""Crafting under each belief and judging under every other."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.base import require_named_beliefs
from bayes_alpha.beliefs.structure import halves, likeliest
from bayes_alpha.evaluation.judging import chosen_points, ratio
from bayes_alpha.solvers.judging import require_enough_draws
from bayes_alpha.solvers.levels import read_levels
from bayes_alpha.solvers.solve import solve
from bayes_alpha.tables.common import reencoded
from bayes_alpha.tables.labels import read_goal


def compare(
    beliefs: Mapping[str, Belief],
    X: Any,
    y: Any = None,
    *,
    alpha: ArrayLike = 0.9,
    confidence: float | None = None,
    **solve_kwargs: Any,
) -> xr.Dataset:
    """Craft for each belief and judge under each: a second opinion, or a transfer matrix.

    A sampled belief crafts with half of its draws, and judges its own points with the other half.

    Parameters
    ----------
    beliefs : mapping from name to Belief
    X, y, alpha, confidence, **solve_kwargs
        As for `solve`. Without `y` or `target`, rows leave the first belief's most probable decision.

    Returns
    -------
    xarray.Dataset
        `success_rate` and its `standard_error` over (crafted_for, judged_by, alpha), and the median
        `distance` over (crafted_for, alpha), all on the `n_rows` that every belief solved; and each belief's
        share of `unreachable` rows among all.
    """
    require_named_beliefs(beliefs, "compare", "{'closed form': fast, 'sampled': slow}")
    solve_kwargs["points"] = True
    target = solve_kwargs.get("target")
    if y is None and target is None:
        first = next(iter(beliefs.values()))
        y = first.classes[likeliest(first, reencoded(first.schema, X))]
    split = [halves(belief) for belief in beliefs.values()]
    for belief, (crafter, _) in zip(beliefs.values(), split, strict=True):
        require_enough_draws(crafter, read_levels(alpha).max(), used=1 if crafter is belief else 0.5)
    results = [
        solve(crafter, X, y, alpha=alpha, confidence=confidence, **solve_kwargs) for crafter, _ in split
    ]
    common = np.logical_and.reduce([result["status"].values == "solved" for result in results])
    count, level = common.sum(axis=0), np.nonzero(common)[1]

    def mean(values: np.ndarray) -> np.ndarray:
        return ratio(np.bincount(level, values, len(count)), count)

    rate, error = np.empty((2, len(beliefs), len(beliefs), len(count)))
    for j, belief in enumerate(beliefs.values()):
        goal = read_goal(belief.classes, len(common), y, target)
        assert goal is not None
        for i, result in enumerate(results):
            judge = split[j][1] if i == j else belief
            chance, mcse = judge.success(*chosen_points(judge, result, common, goal))
            rate[i, j] = mean(chance)
            # All rows meet the same draws, so their Monte Carlo errors are not assumed to average out.
            error[i, j] = np.sqrt(ratio(mean((chance - rate[i, j, level]) ** 2), count - 1) + mean(mcse) ** 2)

    distance = [
        [
            np.median(d[used]) if used.any() else np.nan
            for d, used in zip(r["distance"].values.T, common.T, strict=True)
        ]
        for r in results
    ]
    names, matrix = [str(name) for name in beliefs], ("crafted_for", "judged_by", "alpha")
    variables = {
        "success_rate": (matrix, rate),
        "standard_error": (matrix, error),
        "distance": (("crafted_for", "alpha"), distance),
        "unreachable": (
            ("crafted_for", "alpha"),
            [(r["status"].values == "unreachable").mean(axis=0) for r in results],
        ),
        "n_rows": ("alpha", count),
    }
    return xr.Dataset(variables, {"crafted_for": names, "judged_by": names, "alpha": results[0]["alpha"]})
