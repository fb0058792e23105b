"""An estimator, and the table from which its training rows are drawn with replacement."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterSampler

from bayes_alpha._util.arguments import new_seed, read_weights
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.training_sets import stand_ins, with_every_class
from bayes_alpha.models.pipelines import estimator_type
from bayes_alpha.models.refitting import prepared_copy, require_refittable, unfitted_copy, weight_argument
from bayes_alpha.tables.polars_frames import as_given
from bayes_alpha.tables.rows import as_table, take_rows

MOST_REDRAWS = 100  # a class of one row is in two resamples of three, so only a far smaller resample fails


@dataclass(frozen=True, eq=False)
class Resampler:
    """`positions` says where each row of `table` stands in the table that the user gave."""

    estimator: Any
    table: Any
    y: np.ndarray
    threshold: float | None
    positions: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def of(
        cls, estimator: Any, X: Any, y: Any, threshold: float | None, sample_weight: Any = None
    ) -> "Resampler":
        require_refittable(estimator)
        table = as_table(X)
        n, is_unsupervised = table.shape[0], estimator_type(estimator) == "outlier_detector"
        labels = np.ones(n, dtype=int) if y is None and is_unsupervised else np.asarray(y)
        if labels.shape not in ((n,), (n, 1)):
            raise ValueError(f"y has the shape {labels.shape}, but X has {n} rows. Pass one label a row.")
        if not n:
            raise ValueError("X has no rows. Pass the training data.")
        if (absent := pd.isna(labels.ravel())).any():
            raise ValueError(f"y is missing at position {absent.argmax()}. Drop that row.")
        weights = None if sample_weight is None else read_weights(sample_weight, n, "sample_weight", "row")
        return cls(estimator, table, labels.ravel(), threshold, np.arange(n), weights)

    def take(self, rows: np.ndarray) -> "Resampler":
        table, weights = take_rows(self.table, rows), self.weights_of(rows)
        return replace(self, table=table, y=self.y[rows], positions=self.positions[rows], weights=weights)

    def copy(self) -> "Resampler":
        """One that is not affected by what the user does to the estimator or the table afterwards."""
        weights = None if self.weights is None else self.weights.copy()
        estimator = unfitted_copy(self.estimator)
        return replace(self, estimator=estimator, table=self.table.copy(), y=self.y.copy(), weights=weights)

    def weights_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]

    @property
    def size(self) -> int:
        return len(self.y)

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's class position; zero throughout for a model without classes."""
        if estimator_type(self.estimator) != "classifier":
            return np.zeros(self.size, int)
        return pd.factorize(self.y, sort=True)[0]

    def draw(
        self, count: int, rng: np.random.Generator, among: np.ndarray | None = None, beside: Any = ()
    ) -> np.ndarray:
        """Positions of `count` rows: those `beside`, and others that are drawn until all hold every class."""
        new = max(count - len(beside), 0)
        for _ in range(MOST_REDRAWS):
            rows = rng.integers(self.size, size=new) if among is None else rng.choice(among, new)
            rows = np.r_[beside, rows] if len(beside) else rows
            if len(beside) and among is not None:  # a few new rows seldom bring a class that the rest lack
                rows = with_every_class(rows, among, self.codes)
            if np.bincount(self.codes[rows], minlength=self.codes.max() + 1).all():
                return rows
        raise ValueError(
            f"{count} rows drawn at random keep missing a class. Use more rows, or merge the rare classes."
        )

    def resamples(
        self, data: DefenderData, ours: np.ndarray, number: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Training sets like the defender's, if our rows were `ours` and stood for its new ones too."""
        if data.groups is not None:
            return stand_ins(data, ours, self.codes, number, rng)
        size = max(round(data.ratio * len(ours)), self.codes.max() + 1)
        return (self.draw(size, rng, ours, data.shared(ours, rng)) for _ in range(number))

    def resized(self, rows: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        """`size` of these rows, each about as often, and every class among them."""
        rows = rng.permutation(rows)
        leading = np.unique(self.codes[rows], return_index=True)[1]
        return np.sort(np.resize(np.r_[rows[leading], np.delete(rows, leading)], max(size, len(leading))))

    def fit(self, rows: np.ndarray, parameters: Mapping[str, Any], seed: int) -> Any:
        """A copy of the estimator, fitted on these rows as a defender would fit it."""
        model = prepared_copy(self.estimator, parameters, self.positions[rows], seed)
        weights = {} if self.weights is None else {weight_argument(model): self.weights[rows]}
        try:
            model.fit(as_given(take_rows(self.table, rows)), self.y[rows], **weights)
        except MemoryError:
            raise
        except Exception as error:  # each library has exceptions of its own
            setting = f" with {dict(parameters)} from hyperprior" if parameters else ""
            call = "fit(X, y, sample_weight)" if weights else "fit(X, y)"
            raise ValueError(
                f"The estimator{setting} cannot be fitted on {len(rows):,} rows drawn from X and y "
                f"({type(error).__name__}: {error}). It must work as {call}, and need nothing else."
            ) from error
        return model

    def template(self, rng: np.random.Generator) -> Any:
        """The estimator fitted on all rows."""
        return self.fit(np.arange(self.size), {}, new_seed(rng))


def sample_parameters(hyperprior: Any, count: int, rng: np.random.Generator) -> list[dict]:
    """Independent draws, one at a time, since `ParameterSampler` takes lists without replacement."""
    if not hyperprior:
        return [{}] * count
    try:
        return [next(iter(ParameterSampler(hyperprior, 1, random_state=new_seed(rng)))) for _ in range(count)]
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"hyperprior must map parameter names to lists or SciPy distributions. {error}"
        ) from None
