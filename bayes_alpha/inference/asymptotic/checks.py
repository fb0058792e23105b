"""Whether a fit can be used at all, and whether its asymptotics can be trusted."""

import numpy as np
from scipy import linalg, stats

from bayes_alpha._util.arguments import listing
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.inference.asymptotic.sandwich import Sandwich
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.newton import newton, own_objective
from bayes_alpha.models.surrogate import NO_PENALTY, Surrogate, reaches_minimum, solver_does_better

# The limits of a sound closed form, which docs/diagnostics.md explains.
MOST_SCORE_ERROR = 0.8
FEWEST_ROWS_PER_PARAMETER = 5
MOST_COEFFICIENT_ERROR = 5
CHANCE = 3  # standard errors, or multiples of a χ²'s mean, that chance hardly ever reaches


def require_own_data(surrogate: Surrogate, eta: np.ndarray, shortfall: float) -> None:
    """Refuse data on which the model is evidently not at a minimum, though its solver would be.

    `shortfall` is about the number of parameters, or more, for another sample. A solver that may stop
    anywhere on these data is held only to have learnt something of these labels.
    """
    if shortfall <= 1 or reaches_minimum(surrogate):
        return
    is_foreign = solver_does_better(surrogate)
    is_far = shortfall > CHANCE * (surrogate.coefficients.size + CHANCE**2)
    if is_foreign or (is_far and _agreement(eta, surrogate.response) < CHANCE):
        stopped = "" if is_foreign else " If its solver stopped early, scale the columns, or raise max_iter."
        raise ValueError(
            "The model was evidently not fitted on these data: its objective is far from a minimum on them. "
            f"Pass the X, y and sample_weight that were given to its fit.{stopped}"
        )


def _agreement(eta: np.ndarray, response: np.ndarray) -> float:
    """How many standard errors the rank correlation of scores and responses lies above zero."""
    ranks, centred = (a - a.mean(axis=1, keepdims=True) for a in (stats.rankdata(eta, axis=1), response))
    return float(np.sum(ranks * centred) / (np.sqrt(np.vecdot(ranks, ranks) @ centred.var(axis=1)) + 1e-300))


def require_fitted_here(sandwich: Sandwich) -> None:
    require_own_data(sandwich.problem.surrogate, sandwich.eta, sandwich.shortfall)


def require_identified(problem: FitProblem, remedy: str) -> None:
    """Refuse a fit without a penalty whose coefficients are not unique, or not finite."""
    if problem.surrogate.penalty.ridge >= NO_PENALTY or problem.surrogate.penalty.lasso:
        return
    moments = problem.gram(problem.weights[None, None]) + np.diag(problem.ridge[: problem.width])
    sizes = np.sqrt(np.diag(moments)) + 1e-150
    values, vectors = linalg.eigh(moments / sizes / sizes[:, None])
    if (null := values < 1e-11).any():
        columns = problem.column_names(
            np.tile(np.linalg.norm(vectors[:, null], axis=1), problem.outputs), 0.02
        )
        raise ValueError(
            f"The columns {listing(columns, 12)} are constant or collinear, "
            "so a fit without a penalty has no "
            f"covariance. Drop one of each dependent set, {remedy}"
        )
    if problem.loss.is_regression:
        return
    # Where classes are separated, Newton's method keeps pushing the scores of those rows out by whole steps.
    fitted, step = newton(own_objective(problem), problem.estimate, gap=1e-7)
    pushed = np.abs(problem.scores(step)).max(axis=0) * (problem.weights > 0) > 0.05
    information = np.einsum("ccn->n", problem.loss.information(problem.scores(fitted)))
    informative = (
        problem.gram((problem.weights * (information > 1e-7) * ~pushed)[None, None]) / sizes / sizes[:, None]
    )
    values, vectors = linalg.eigh(informative)
    if (null := values < 1e-13).any() or (problem.outputs > 1 and pushed.any()):
        loose = np.tile(np.linalg.norm(vectors[:, null], axis=1), problem.outputs)
        columns = problem.column_names(loose * fitted if null.any() else step)
        raise ValueError(
            f"The classes are separated, or nearly, along the columns {listing(columns)}, "
            "so a fit without a penalty "
            f"has no finite coefficients. Drop those columns, {remedy}"
        )


def soundness(
    method: str,
    problem: FitProblem,
    effective_dof: float,
    information: np.ndarray,
    errors: np.ndarray | None,
    ratio: float,
) -> Diagnostics:
    """A closed form's record, from the rows' `information` (n,) and the coefficients' `errors` (D,).

    The approximation treats the loss as quadratic. It is, as long as a typical row's score is uncertain by
    less than the width of the link's bend, which is about one. A defender with fewer rows than ours, by
    `ratio`, is the one that counts.
    """
    surrogate, share = problem.surrogate, min(ratio, 1)
    measures = {
        "effective_parameters": effective_dof,
        "rows_per_parameter": share * surrogate.size / problem.size,
    }
    notes = []
    if measures["rows_per_parameter"] < FEWEST_ROWS_PER_PARAMETER:
        notes.append(
            f"{share * surrogate.size:,.0f} rows for {problem.size:,} parameters is far from asymptotic."
        )
    if not problem.loss.is_regression:
        measures["score_error"] = error = float(
            np.sqrt(effective_dof / (share * surrogate.counts @ information))
        )
        if error > MOST_SCORE_ERROR:
            notes.append(
                f"Few rows lie near the boundary: a score there is uncertain by {error:.2f}, "
                f"over {MOST_SCORE_ERROR}."
            )
        if errors is not None:
            measures["coefficient_error"] = largest = float(errors[problem.is_slope].max())
            if largest > MOST_COEFFICIENT_ERROR:
                columns = problem.column_names(errors, MOST_COEFFICIENT_ERROR / largest)
                notes.append(
                    f"The classes are nearly separated along {listing(columns)}, whose variance is huge."
                )
    sound = not notes
    if not sound:
        other = "" if errors is None else "ba.posterior, or "
        notes.append(f"Prefer {other}a stronger penalty, and check the level with ba.backtest.")
    return Diagnostics(method, measures, gaussian_sound=sound, notes=tuple(notes))


def dense_soundness(method: str, sandwich: Sandwich, ratio: float) -> Diagnostics:
    errors = np.linalg.norm(sandwich.plug_in(), axis=1) * np.sqrt(sandwich.problem.surrogate.weights.mean())
    return soundness(
        method,
        sandwich.problem,
        sandwich.effective_dof,
        np.einsum("ccn->n", sandwich.information),
        errors,
        ratio,
    )
