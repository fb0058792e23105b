"""A model's structure, believed only once it decides and ranks rows as the model does."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from bayes_alpha._util.arrays import Matrix, dense, evenly_spaced, row_scores
from bayes_alpha.models.classifiers import Classifier
from bayes_alpha.models.columns import declared_columns
from bayes_alpha.models.fitted import NO_DECISION, FittedModel, decide
from bayes_alpha.models.linear import own_coefficients
from bayes_alpha.models.pipelines import Preprocessing, bin_edges, flat_steps, is_sampler, without_cut_off
from bayes_alpha.models.structure import LEAF, NO_SUBSET
from bayes_alpha.models.structure.additive import Additive, linear_structure
from bayes_alpha.models.structure.columnwise import Columnwise, knots_of
from bayes_alpha.models.structure.records import Curves, Structure
from bayes_alpha.models.structure.trees import Trees, read_trees
from bayes_alpha.tables.affine import affine_map, with_intercept
from bayes_alpha.tables.asking import Refused, Transform, apply, ask
from bayes_alpha.tables.probes import CHECKED_ROWS, MOST_CELLS, check_rows
from bayes_alpha.tables.schema import Schema

TIE = 1e-9  # is taken from each later class's score, since of equal scores the first wins
# Of the scores' size: what single precision loses in a sum of trees, and a line between a curve's knots.
ROUNDING, BENDING = 1e-5, 0.02
BESIDE = 1e-4  # standard deviations from a threshold, at which the model must be on the same side of it


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads models that take tables of this schema, such as the one whose `values` it has."""

    schema: Schema
    values: Matrix

    def structure(self, fitted: FittedModel, *, is_refit: bool = False) -> Structure | None:
        """None for a black box. A refit of a model that has passed is checked by its decisions alone."""
        model, cut_off = without_cut_off(fitted.model)
        *steps, final = [step for step in flat_steps(model) if not is_sampler(step)]
        preprocessing = Preprocessing(tuple(steps))
        cut = getattr(fitted, "threshold", getattr(fitted, "cut", None))
        cut = next(each for each in (cut, cut_off, 0.5) if each is not None)

        def transform(table: Any) -> Any:
            return preprocessing(fitted.prepared(table))

        try:
            if (trees := ask(read_trees, final)) is not None:
                names = declared_columns(final)[0]
                is_bare = not steps and (names is None or tuple(names) == self.schema.layout.names)
                found, link = self._trees(trees, transform, is_bare=is_bare), trees.link
            elif hasattr(final, "out_activation_"):
                found, link = self._network(final, transform)
            elif hasattr(final, "coef_") and steps:
                found = self._additive(transform, bin_edges(steps)).times(ask(own_coefficients, final))
                link = logit if isinstance(fitted, Classifier) else float
            else:
                return None
            found = _deciding(found, float(ask(link, cut)) if fitted.outputs == 1 else 0.0, fitted.outputs)
        except Refused:
            return None
        return found if self._agrees(found, fitted, is_refit) else None

    def preprocessing(self, transform: Transform, coefficients: np.ndarray) -> Additive | None:
        """The transformation, if it is additive and then gives the scores of these coefficients (C, 1+m)."""
        try:
            found, rows = self._additive(transform), self._rows[:-2]
            theirs = row_scores(apply(transform, self.schema.table(rows)), coefficients)
        except Refused:
            return None
        structure = found.times(coefficients)
        ours = structure.scores(rows)
        return None if (np.abs(ours - theirs).max(axis=1) > _slack(structure, ours)).any() else found

    def _additive(self, transform: Transform, hints: Any = ()) -> Additive:
        if not self.schema.has_table:
            raise Refused("without rows it is not known where a curve bends")
        return Additive.of_columns(self._columns(transform, hints))

    @cached_property
    def _knots(self) -> list[np.ndarray]:
        return knots_of(self.schema, self.values)

    def _columns(self, transform: Transform, hints: Any = ()) -> Columnwise:
        if sparse.issparse(self.values):
            raise Refused("a sparse table has too many columns to try")
        return Columnwise.of(self.schema, transform, self.values, self._knots, np.array(hints, float))

    def _trees(self, trees: Trees, transform: Transform, *, is_bare: bool) -> Structure:
        from bayes_alpha.models.structure import raw_trees  # loads Numba

        forest = trees.forest
        if self.schema.categories or not is_bare:
            is_sparse = []

            def numbers(table: Any) -> Any:
                is_sparse.append(sparse.issparse(output := transform(table)))
                return trees.numbers(output)

            columns = self._columns(numbers)
            if trees.skips_zeros and is_sparse[0]:
                forest, columns = raw_trees.with_zeros_missing(forest, columns)
            forest = raw_trees.in_raw_features(forest, columns)
        elif (forest.subset != NO_SUBSET).any():
            raise Refused("a split is not at one value of a raw feature")
        elif trees.skips_zeros and sparse.issparse(self.values):
            forest = raw_trees.singling_out_zeros(forest, self.schema.is_number)
        return Structure(trees.intercept, raw_trees.in_order(forest), Curves.none(len(trees.intercept)))

    def _network(self, model: Any, transform: Transform) -> tuple[Structure, Callable]:
        """scikit-learn's MLP, whose first layer is additive in the raw features if its preprocessing is."""
        first, *rest = (
            np.vstack(each, dtype=float) for each in zip(model.intercepts_, model.coefs_, strict=True)
        )
        if (matrix := affine_map(self.schema, transform, self.values)) is None:
            sums = self._additive(transform).times(first.T)
        else:
            sums = linear_structure(self.schema, (with_intercept(matrix) @ first).T)
        link: Any = {"logistic": logit, "exp": np.log}.get(model.out_activation_, float)
        return sums._replace(layers=tuple(rest), activation=model.activation), link

    @cached_property
    def _rows(self) -> np.ndarray:
        """Some of the table's own, and every category."""
        rows = dense(check_rows(self.schema, self.values))
        return np.delete(rows, [-4, -1], axis=0) if self.schema.has_table else rows

    def _agrees(self, found: Structure, fitted: FittedModel, is_refit: bool) -> bool:
        schema = self.schema
        rows = schema.layout.round_floats(np.vstack([self._rows, self._beside_thresholds(found)]))
        rows = rows if schema.domain is None else np.clip(rows, *schema.domain)
        table = schema.table(sparse.csr_array(rows) if sparse.issparse(self.values) else rows)
        ours, decisions = found.scores(rows), fitted.decisions(table)
        slack = _slack(found, ours)
        lead = np.abs(ours[:, 0]) if fitted.outputs == 1 else np.diff(np.sort(ours))[:, -1]
        if (decisions == NO_DECISION).mean() > 0.5:
            return False
        if ((decide(ours) != decisions) & (decisions != NO_DECISION) & (lead > slack)).any():
            return False
        return is_refit or fitted.outputs > 1 or _ranks_alike(ours[:, 0], slack, fitted.scores(table)[:, 0])

    def _beside_thresholds(self, found: Structure) -> np.ndarray:
        """Rows in which about half of the numbers lie just beside one of their thresholds."""
        schema, forest, rng = self.schema, found.forest, np.random.default_rng(0)  # a fixed design
        count = min(CHECKED_ROWS, 1 + MOST_CELLS // schema.width)
        rows = self._rows[np.resize(evenly_spaced(len(self._rows), count), count)].astype(float)
        is_split = (forest.feature != LEAF) & schema.is_number[forest.feature] & np.isfinite(forest.threshold)
        if is_split.any():
            nodes = rng.choice(np.flatnonzero(is_split), (count, 1 + min(schema.size // 2, CHECKED_ROWS)))
            feature, threshold = forest.feature[nodes], forest.threshold[nodes]
            unit = np.abs(threshold) / 100 + (1e-3 if schema.spread is None else schema.spread[feature])
            np.put_along_axis(rows, feature, threshold + BESIDE * unit * rng.choice([-1, 1], nodes.shape), 1)
        return rows


def _slack(found: Structure, scores: np.ndarray) -> np.ndarray:
    """By how much each row's scores may be off, (n,)."""
    size = np.abs(scores).max(axis=1)
    return (BENDING if found.is_approximate else ROUNDING) * (size + np.median(size))


def _deciding(found: Structure, cut: float, outputs: int) -> Structure:
    """With scores that decide at zero."""
    if (found.layers[-1].shape[1] if found.layers else len(found.intercept)) != outputs or not np.isfinite(
        cut
    ):
        raise Refused("it has not one score a class")
    less = cut + TIE if outputs == 1 else TIE * np.arange(outputs)
    if not found.layers:
        return found._replace(intercept=found.intercept - less)
    *hidden, last = found.layers
    return found._replace(layers=(*hidden, np.vstack([last[0] - less, last[1:]])))


def _ranks_alike(ours: np.ndarray, slack: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether no row scores less by the model than one that scores clearly less by us."""
    order = np.argsort(ours + slack)
    highest = np.fmax.accumulate(np.r_[-np.inf, theirs[order]])
    below = highest[np.searchsorted((ours + slack)[order], ours - slack)]
    return not (below > theirs + ROUNDING * np.abs(theirs)).any()
