"""Crafting under each belief and judging under every other."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.base import require_named_beliefs
from bayes_alpha.beliefs.structure import halves, likeliest
from bayes_alpha.evaluation.judging import GAP_ERRORS, chosen_points, ratio
from bayes_alpha.solvers.judging import highest_level, require_enough_draws
from bayes_alpha.solvers.levels import read_levels
from bayes_alpha.solvers.result import EXACT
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

        Row by row: `row_distance`; the `probability` of each point under each belief; its `gap` from that
        under the belief that it was crafted for, and the Monte Carlo error of that, `gap_mcse`; and whether
        it `differs`, by more than three such errors. `share_differing` is their share of the solved rows.
    """
    require_named_beliefs(beliefs, "compare", "{'closed form': fast, 'sampled': slow}")
    if solve_kwargs.get("options", 1) != 1:
        raise ValueError("compare takes one answer a row. Leave options out.")
    solve_kwargs["points"] = True
    target = solve_kwargs.get("target")
    if y is None and target is None:
        first = next(iter(beliefs.values()))
        y = first.classes[likeliest(first, reencoded(first.schema, X))]
    levels, split = read_levels(alpha), [halves(belief) for belief in beliefs.values()]
    for belief, (crafter, _) in zip(beliefs.values(), split, strict=True):
        require_enough_draws(crafter, levels.max(), used=1 if crafter is belief else 0.5)
    results = [
        solve(crafter, X, y, alpha=alpha, confidence=confidence, **solve_kwargs) for crafter, _ in split
    ]
    common = np.logical_and.reduce([result["status"].values == "solved" for result in results])
    count, level = common.sum(axis=0), np.nonzero(common)[1]

    def mean(values: np.ndarray) -> np.ndarray:
        return ratio(np.bincount(level, values, len(count)), count)

    rate, error = np.empty((2, len(beliefs), len(beliefs), len(count)))
    probability, noise = np.full((2, len(beliefs), len(beliefs), *common.shape), np.nan)
    for j, belief in enumerate(beliefs.values()):
        goal = read_goal(belief.classes, len(common), y, target)
        assert goal is not None
        for i, result in enumerate(results):
            judge = split[j][1] if i == j else belief
            chance, mcse = judge.success(*chosen_points(judge, result, common, goal))
            rate[i, j], probability[i, j, common] = mean(chance), chance
            # Draws that all agree show no error, though another set might not.
            least = levels[level] * (1 - levels[level]) * (1 - highest_level(judge))
            noise[i, j, common] = np.maximum(mcse**2, least)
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
    own, cells = np.arange(len(names)), ("crafted_for", "judged_by", "row", "alpha")
    gap, gap_mcse = probability - probability[own, own, None], np.sqrt(noise + noise[own, own, None])
    differs = np.abs(gap) > GAP_ERRORS * gap_mcse + 1e-9
    variables = {
        "success_rate": (matrix, rate),
        "standard_error": (matrix, error),
        "distance": (("crafted_for", "alpha"), distance),
        "unreachable": (
            ("crafted_for", "alpha"),
            [(r["status"].values == "unreachable").mean(axis=0) for r in results],
        ),
        "n_rows": ("alpha", count),
        "row_distance": (("crafted_for", "row", "alpha"), [r["distance"].values for r in results]),
        "probability": (cells, probability),
        "gap": (cells, gap),
        "gap_mcse": (cells, gap_mcse),
        "differs": (cells, differs),
        "share_differing": (matrix, ratio(differs.sum(axis=2), count)),
    }
    coords = {
        name: each for name, each in results[0]["distance"].coords.items() if not str(name).startswith(EXACT)
    }
    return xr.Dataset(variables, coords | {"crafted_for": names, "judged_by": names})
