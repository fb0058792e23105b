"""One fitted model of any kind, asked for its decisions, its scores, and its coefficients if it has any."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logit

from bayes_alpha._util.arrays import Matrix, dense, row_scores
from bayes_alpha.beliefs import Belief, SampledBelief
from bayes_alpha.beliefs.blackbox import BlackBoxBelief
from bayes_alpha.beliefs.margins import decide
from bayes_alpha.beliefs.mixture import blend
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.inference.assemble import sampled
from bayes_alpha.models.encoding import (
    column_groups,
    column_uses,
    describe,
    flat_steps,
    schema_for,
    training_table,
)
from bayes_alpha.models.losses import Logit, Squared
from bayes_alpha.models.scikit import Steps, require_fitted
from bayes_alpha.models.stats import read_statsmodels
from bayes_alpha.tables.labels import read_labels
from bayes_alpha.tables.probing import affine_map, apply, check_rows, translation, with_tolerances
from bayes_alpha.tables.schema import Schema


def belief_of(
    members: "Sequence[Member]", coefficients: np.ndarray | None, ballot: ModelWeights, schema: Schema
) -> Belief:
    """Linear draws from `coefficients` (models, C, 1+k), or without them the members as black boxes."""
    classes = members[0].classes
    if coefficients is None:
        return BlackBoxBelief(Members(members), ballot, schema, classes)
    belief = SampledBelief(coefficients if len(classes) > 2 else coefficients[:, 0], classes=classes)
    return belief.replacing(schema=schema, ballot=ballot, reference=blend(coefficients, ballot.weights))


@dataclass(frozen=True, eq=False)
class Member:
    """One fitted model and its cut-off."""

    model: Any
    classes: np.ndarray
    threshold: float | None

    @classmethod
    def of(cls, model: Any, threshold: float | None) -> "Member":
        require_fitted(model)
        tags = model.__sklearn_tags__() if hasattr(model, "__sklearn_tags__") else None
        only_predicts = not hasattr(model, "classes_") and not hasattr(model, "predict_proba")
        if (tags is not None and tags.estimator_type == "regressor") or (
            only_predicts and threshold is not None
        ):
            return cls(model, np.array([0, 1]), Squared().cut(threshold))
        classes = np.asarray(getattr(model, "classes_", (0, 1)))
        if threshold is not None:
            Logit().cut(threshold)
            if len(classes) > 2 or not hasattr(model, "predict_proba"):
                raise ValueError("threshold needs two classes and a model with predict_proba. Leave it out.")
        return cls(model, classes, threshold)

    def own_schema(self) -> Schema:
        names, size = (
            getattr(self.model, "feature_names_in_", None),
            getattr(self.model, "n_features_in_", None),
        )
        if size is None:
            raise ValueError(
                f"{type(self.model).__name__} has no n_features_in_. Pass some of its rows as X."
            )
        categories, unused = column_uses(self.model, size)
        known = {
            j: tuple(v for v in np.array(levels, object).tolist() if v is not None and v == v)
            for j, levels in categories.items()
        }
        layout = replace(Schema.numeric(size, names).layout, categories=known | dict.fromkeys(unused, ()))
        if layout.categories:
            layout = replace(
                layout, dtypes=tuple("object" if j in layout.categories else "float64" for j in range(size))
            )
        return with_tolerances(Schema(layout), self._strict_scores, np.zeros((1, size)))

    def schema_of(self, X: Any) -> tuple[Schema, Matrix]:
        table = training_table(self.model, X)
        return describe(
            schema_for(self.model, table),
            table,
            self._strict_scores,
            column_groups(self.model, table.shape[1]),
        )

    def decisions(self, table: Any) -> np.ndarray:
        """Class positions (n,); −1 for a row outside the domain of the model's preprocessing."""
        return self._ask(self._decisions, table, -1)

    def scores(self, table: Any) -> np.ndarray:
        """(n, C); NaN for a row outside that domain."""
        return self._ask(self._scores, table, np.nan)

    def coefficients(self, schema: Schema, values: Matrix) -> np.ndarray | None:
        """(C, 1+k) if the scores are affine in the encoded columns, and decide as `predict` does."""
        model, rows = self.model, check_rows(schema, values)
        if (
            hasattr(model, "coef_")
            and schema.plain
            and self.threshold is None
            and not _named_otherwise(model, schema)
        ):
            # Probing takes a prediction for each feature, which a wide model cannot afford.
            slopes = np.atleast_2d(dense(model.coef_))
            coefficients = np.column_stack(
                [np.broadcast_to(getattr(model, "intercept_", 0), len(slopes)), slopes]
            )
        elif (matrix := affine_map(schema, self._strict_scores, values)) is not None:
            coefficients = matrix.toarray().T
        else:
            return None
        if coefficients.shape != (len(self.classes) if len(self.classes) > 2 else 1, 1 + schema.width):
            return None
        scores = row_scores(schema.encode(rows), coefficients)
        agrees = coefficients[:, 1:].any() or hasattr(flat_steps(self.model)[-1], "coef_")
        return (
            coefficients if agrees and (decide(scores) == self.decisions(schema.table(rows))).all() else None
        )

    def _strict_scores(self, table: Any) -> np.ndarray:
        return self._scores(self.model, self._named(table))

    def _named(self, table: Any) -> Any:
        names = getattr(self.model, "feature_names_in_", None)
        return (
            table
            if names is None or not hasattr(table, "columns") or (table.columns == names).all()
            else table[names]
        )

    def _ask(self, question: Any, table: Any, nothing: float) -> np.ndarray:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # about the names and the range of rows that are ours
            *before, final = flat_steps(self.model)
            if not before:
                return question(self.model, self._named(table))
            try:
                return question(self.model, self._named(table.copy()))
            except ValueError:
                features = dense(apply(Steps(tuple(before)), self._named(table.copy())))
            inside = np.isfinite(features).all(axis=1)
            answers = question(final, np.where(inside[:, None], features, 0.0))
            answers[~inside] = nothing
            return answers

    def _decisions(self, model: Any, table: Any) -> np.ndarray:
        if self.threshold is not None:
            return decide(self._scores(model, table)).astype(np.int16)
        return read_labels(self.classes, table.shape[0], model.predict(table), "The model's prediction")

    def _scores(self, model: Any, table: Any) -> np.ndarray:
        if self.threshold is not None and not hasattr(model, "predict_proba"):
            return np.reshape(model.predict(table), (-1, 1)) - self.threshold
        final = flat_steps(model)[-1]
        is_logit = (
            type(final).__name__.startswith("LogisticRegression")
            or getattr(final, "loss", None) == "log_loss"
        )
        pairwise = len(self.classes) > 2 and getattr(final, "decision_function_shape", None) == "ovo"
        cut = logit(self.threshold or 0.5)
        if hasattr(model, "decision_function") and (is_logit or not cut) and not pairwise:
            return np.reshape(model.decision_function(table), (table.shape[0], -1)) - cut
        if hasattr(model, "predict_proba"):
            chances = model.predict_proba(table)
        else:
            chances = 1.0 * (self._decisions(model, table)[:, None] == np.arange(len(self.classes)))
        # Bounded rather than logarithmic, since forests give probabilities of exactly zero.
        return chances if len(self.classes) > 2 else chances[:, 1:] - (self.threshold or 0.5)


@dataclass(frozen=True, eq=False)
class Members:
    """Fitted models as a black box's committee."""

    members: Sequence[Member]

    def decisions(self, table: Any, members: np.ndarray) -> np.ndarray:
        return np.stack([self.members[i].decisions(table) for i in members], axis=1)

    def scores(self, table: Any, members: np.ndarray) -> np.ndarray:
        return np.stack([self.members[i].scores(table) for i in members], axis=1)


@dataclass(frozen=True, eq=False)
class LinearMember(Member):
    """A member whose `model` is a linear belief with one draw."""

    def own_schema(self) -> Schema:
        return self.model.schema

    def schema_of(self, X: Any) -> tuple[Schema, Matrix]:
        return self.model.schema, self.model.schema.read(X).values

    def scores(self, table: Any) -> np.ndarray:
        schema, reference = self.model.schema, self.model.reference
        return row_scores(schema.encode(schema.read(table).values), reference)

    def decisions(self, table: Any) -> np.ndarray:
        return decide(self.scores(table)).astype(np.int16)

    def coefficients(self, schema: Schema, values: Matrix) -> np.ndarray:
        return self.model.expressed_in(schema, translation(schema, self.model.schema)).reference


def _named_otherwise(model: Any, schema: Schema) -> bool:
    return hasattr(model, "feature_names_in_") and tuple(model.feature_names_in_) != schema.layout.names


def statsmodels_member(results: Any, threshold: float | None) -> Member:
    surrogate = read_statsmodels(results, None, None, threshold)
    if not surrogate.encoding.is_affine:
        raise ValueError(
            "from_models takes a statsmodels formula only if it is linear in its columns. Use ba.gaussian."
        )
    return LinearMember(sampled(surrogate, surrogate.coefficients[None, None]), surrogate.classes, None)
