"""The one abstraction, and all that it requires."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import wraps
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, blocks
from bayes_alpha.beliefs.frozen import Frozen
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.replay import Replay
from bayes_alpha.beliefs.saving import save_belief
from bayes_alpha.tables.coordinates import row_coordinates
from bayes_alpha.tables.labels import Goal, read_classes, read_goal
from bayes_alpha.tables.rows import as_table, point_values, take_rows
from bayes_alpha.tables.schema import Schema


class Belief(Frozen, ABC):
    """A probability distribution over the defender's decision function. It never changes.

    A subclass needs only `success`.

    Parameters
    ----------
    features : int, sequence of names, or table
        The number of numeric features, or their names. A table of typical rows also tells their spread,
        and which are whole numbers or categories.
    classes : sequence of labels

    Attributes
    ----------
    classes : array
        The labels that the defender can give.
    schema : Schema
        The raw features.
    reference : (C, 1+k) array or None
        The coefficients on whose boundary `direction="projection"` projects, if the belief has any.
    record : Diagnostics
        What `diagnose` presents.
    trace : xarray.DataTree or None
        The sampler's output, for a belief made by PyMC.
    replay : Replay or None
        For a belief that was made from data: the same on halves of them, on which `solve` checks its level.
    """

    classes: np.ndarray
    schema: Schema
    reference: np.ndarray | None = None
    record = Diagnostics("Given directly")
    trace: xr.DataTree | None = None
    replay: Replay | None = None

    def __init__(self, features: Any, classes: Any = (0, 1)) -> None:
        if np.ndim(features) == 2:
            schema = Schema.of(features)
            self.schema = schema.with_spread(schema.read(features).values)
        else:
            self.schema = (
                Schema.numeric(len(features), features) if np.ndim(features) else Schema.numeric(features)
            )
        self.classes = read_classes(classes, max(np.size(classes), 2))

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "success" in vars(cls) and not cls.__module__.startswith("bayes_alpha."):
            cls.success = _guarded(vars(cls)["success"])  # type: ignore[method-assign]

    @abstractmethod
    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        """The probability that each row meets its goal, and the Monte Carlo error of that.

        Parameters
        ----------
        rows : (n, k) array
            The features in their order, followed by an indicator for each category.
        goal : Goal
            Each row is to reach (`goal.targeted`) or to leave the class at the position `goal.label`. With
            two classes, `goal.sign` is +1 where it must get the second, and −1 where it must get the first.

        Returns
        -------
        probability, mcse : (n,) arrays
        """

    def probability(self, X: Any, y: Any = None, *, target: Any = None) -> xr.DataArray:
        """P[decision ≠ y], or P[decision = target].

        Parameters
        ----------
        X : table, or a result's `x_adv`
            Unreachable points give NaN.
        y, target : label, or one label a row
            One of the two is needed.

        Returns
        -------
        xarray.DataArray
            Over `row`, and over any other dimension of `x_adv`.
        """
        if y is None and target is None:
            raise ValueError(
                "Pass y, for the probability of another decision, or target, for that of this one."
            )
        if isinstance(X, xr.DataArray) and "feature" in X.dims:
            X = X.transpose("row", ..., "feature") if "row" in X.dims else X
            others = [dim for dim in X.dims if dim != "feature"]
            coords = {name: c for name, c in X.coords.items() if "feature" not in c.dims}
            shape, n_rows = [X.sizes[dim] for dim in others], X.sizes.get("row", 1)
            values = point_values(X)
            absent = np.isnan(values.sum(axis=1)) if sparse.issparse(values) else np.isnan(values).all(axis=1)
            present = np.flatnonzero(~absent)
            table = as_table(X) if "schema" in X.attrs else values
            rows = self.schema.read(take_rows(table, present))
        else:
            rows = self.schema.read(X)
            n_rows = rows.values.shape[0]
            others, shape, present = ["row"], [n_rows], np.arange(n_rows)
            coords = row_coordinates(rows.index, n_rows)
        goal = read_goal(self.classes, n_rows, y, target)
        assert goal is not None
        flat = np.full(int(np.prod(shape)), np.nan)
        goal = goal.take(present // max(len(flat) // max(n_rows, 1), 1))
        for block in blocks(len(present), self.schema.width):
            flat[present[block]] = self.success(self.schema.encode(rows.values[block]), goal.take(block))[0]
        return xr.DataArray(flat.reshape(shape), coords, others, name="probability")

    def coefficient_draws(self, draws: int = 1000, random_state: Any = None) -> np.ndarray:
        """Coefficients (chain, draw, 1+k) of a two-class linear belief; its own draws, if it has any."""
        raise TypeError(f"{self!r} has no coefficients to draw. Use a linear belief with two classes.")

    def to_netcdf(self, path: str | os.PathLike) -> None:
        """Save the belief for `load_belief`, unless it holds black boxes."""
        save_belief(self, path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.schema.size} features, classes {self.classes.tolist()}>"


def _guarded(success: Any) -> Any:
    """A user's own `success`, which gets a copy of the rows and whose answer is checked."""

    @wraps(success)
    def guarded(self: Belief, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        answer, shape = success(self, rows.copy(), goal), rows.shape[:1]
        try:
            probability, mcse = (np.asarray(each, dtype=float) for each in answer)
            if probability.shape == shape and not ((probability < 0) | (probability > 1 + 1e-9)).any():
                return probability, np.zeros(shape) + np.nan_to_num(mcse)
        except (TypeError, ValueError):
            pass
        raise TypeError(
            f"{type(self).__name__}.success must return a probability for each of its {shape[0]} rows, and "
            "their Monte Carlo error, such as `probability, 0`."
        )

    return guarded


def require_belief(belief: Any, caller: str) -> None:
    if not isinstance(belief, Belief):
        raise TypeError(
            f"{caller} takes a belief, not {type(belief).__name__}. Make one with ba.gaussian(model, X, y)."
        )
    if not (hasattr(belief, "schema") and hasattr(belief, "classes")):
        raise TypeError(f"{type(belief).__name__} must call super().__init__(features, classes).")


def require_named_beliefs(beliefs: Any, caller: str, example: str) -> None:
    if (
        not isinstance(beliefs, Mapping)
        or not beliefs
        or not all(isinstance(b, Belief) for b in beliefs.values())
    ):
        raise TypeError(f"{caller} takes a mapping from names to beliefs, such as {example}.")
