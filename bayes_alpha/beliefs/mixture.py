"""A distribution over specifications: equation 1 of Gubri (2018)."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.beliefs.base import Belief, Curve, Draws, Moments, Stencil, require_named_beliefs
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.margins import common_scale
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.scorer import Scorer
from bayes_alpha.beliefs.weights import ModelWeights, read_weights
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.probing import translation
from bayes_alpha.tables.schema import Schema


def mixture(beliefs: Mapping[str, Belief], weights: Any = None) -> Belief:
    """The defender follows one of several specifications.

    Parameters
    ----------
    beliefs : mapping from name to Belief
        Any beliefs over the same raw features and classes, mixtures too.
    weights : sequence, or mapping from name to weight, optional
        Equal by default; scaled to sum to one.

    Returns
    -------
    Belief
        Its results also hold `part_probability`, the probability under each part.
    """
    require_named_beliefs(beliefs, "mixture", "{'ridge': ba.gaussian(model, X, y)}")
    if isinstance(weights, Mapping):
        if weights.keys() != beliefs.keys():
            raise ValueError(
                f"weights names {list(weights)}, but the parts are {list(beliefs)}. Give each a weight."
            )
        weights = [weights[name] for name in beliefs]
    classes = next(iter(beliefs.values())).classes
    for name, belief in beliefs.items():
        if belief.classes.tolist() != classes.tolist():
            raise ValueError(
                f"The part {name!r} has the classes {belief.classes.tolist()}, "
                f"but the first has {classes.tolist()}. "
                "Fit all parts on the same labels."
            )
    schema = common_schema({name: belief.schema for name, belief in beliefs.items()})
    parts = {str(name): b.expressed_in(schema, translation(schema, b.schema)) for name, b in beliefs.items()}
    return Mixture(parts, read_weights(weights, len(parts)))


class Mixture(Belief):
    """Weighted parts that share one schema."""

    def __init__(self, parts: Mapping[str, Belief], weights: np.ndarray) -> None:
        self.components, self.weights = dict(parts), weights
        first = next(iter(parts.values()))
        self.schema, self.classes = first.schema, first.classes
        records = {name: part.record for name, part in parts.items()}
        verdicts: dict[str, Any] = {}
        for verdict in ("converged", "gaussian_sound"):
            given = [getattr(r, verdict) for r in records.values() if getattr(r, verdict) is not None]
            verdicts[verdict] = all(given) if given else None
        self.record = Diagnostics("Mixture", parts=records, **verdicts)
        references, shares = self._offering(lambda part: part.reference)
        if references:
            self.reference = blend(np.array(references), shares)

    @property
    def parts(self) -> Mapping[str, Belief]:
        return self.components

    @property
    def _present(self) -> list[tuple[float, Belief]]:
        return [(w, part) for w, part in zip(self.weights, self.components.values(), strict=True) if w > 0]

    def _offering[T](self, offer: Callable[[Belief], T | None]) -> tuple[list[T], np.ndarray]:
        """What the parts that have it offer, and their weights among themselves."""
        found = [(w, offered) for w, part in self._present if (offered := offer(part)) is not None]
        weights = np.array([w for w, _ in found])
        return [offered for _, offered in found], weights / (weights.sum() or 1)

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        probability, mcse = self.breakdown(rows, goal)[:2]
        return probability, mcse

    def breakdown(self, rows: Matrix, goal: Goal) -> np.ndarray:
        chances, errors = np.stack([part.success(rows, goal) for part in self.components.values()], axis=1)
        return np.vstack([(self.weights @ chances).round(14), np.sqrt(self.weights**2 @ errors**2), chances])

    def along(self, rows: Matrix, direction: np.ndarray, goal: Goal) -> Curve:
        curves = [(w, part.along(rows, direction, goal)) for w, part in self._present]
        return lambda at, t: np.round(sum(w * curve(at, t) for w, curve in curves), 14)

    def gradient(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> np.ndarray:
        return np.sum([w * part.gradient(rows, goal, stencil) for w, part in self._present], axis=0)

    def faces(self, goal: Goal) -> np.ndarray:
        return np.concatenate([part.faces(goal) for _, part in self._present], axis=1)

    def tangent(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> tuple[np.ndarray, np.ndarray]:
        margin, slope = np.zeros(len(rows)), np.zeros(rows.shape)
        for w, part in self._present:
            own_margin, own_slope = part.tangent(rows, goal, stencil)
            length = np.linalg.norm(own_slope[:, stencil.columns] * stencil.steps, axis=1)
            share = np.divide(
                w, length, out=np.full_like(length, 0 if len(stencil.columns) else w), where=length > 0
            )
            margin += share * own_margin
            slope += share[:, None] * own_slope
        return margin, slope

    @property
    def opaque(self) -> bool:
        return any(part.opaque for _, part in self._present)

    @property
    def normal(self) -> Moments | None:
        return self._present[0][1].normal if len(self._present) == 1 else None

    @cached_property
    def linear_draws(self) -> Draws | None:
        offers, weights = self._offering(lambda part: part.linear_draws)
        if len(offers) < len(self._present):
            return None
        if len(offers) == 1:
            return offers[0]
        votes = np.concatenate([w * offer.ballot.weights for w, offer in zip(weights, offers, strict=True)])
        return Draws(
            Scorer(np.concatenate([offer.scorer.coefficients for offer in offers])),
            ModelWeights(votes, exact=True),
        )

    @cached_property
    def moments(self) -> Moments | None:
        offers, weights = self._offering(lambda part: part.moments)
        if len(offers) <= 1:
            return offers[0] if offers else None
        scales = common_scale(np.array([mean**2 + cov.variances() for mean, cov in offers]), weights)
        means = np.array([offer.mean for offer in offers]) / scales[:, None]
        mean = weights @ means
        within = [
            offer.cov.scaled(np.sqrt(w) / s) for offer, w, s in zip(offers, weights, scales, strict=True)
        ]
        return Moments(mean, Covariance.stacked([*within, Covariance((means - mean).T * np.sqrt(weights))]))

    def coefficient_draws(self, draws: int = 1000, random_state: Any = None) -> np.ndarray:
        rng = np.random.default_rng(random_state)
        counts = rng.multinomial(draws, [w for w, _ in self._present])
        pools = [np.concatenate(part.coefficient_draws(draws, rng)) for _, part in self._present]
        chosen = [
            rng.choice(pool, count, replace=count > len(pool))
            for pool, count in zip(pools, counts, strict=True)
        ]
        return rng.permutation(np.concatenate(chosen))[None]

    def _paired(self, split: Callable[[Belief], tuple[Belief, Belief]]) -> tuple[Belief, Belief]:
        pairs = {name: split(part) for name, part in self.components.items()}
        if all(first is second for first, second in pairs.values()):
            return self, self
        one, other = (
            self.replacing(components={name: pair[i] for name, pair in pairs.items()}) for i in (0, 1)
        )
        return one, other

    @cached_property
    def sketch(self) -> Belief:
        return self.replacing(components={name: part.sketch for name, part in self.components.items()})

    def halves(self) -> tuple[Belief, Belief]:
        return self._paired(lambda part: part.halves())

    def roles(self) -> tuple[Belief, Belief]:
        return self._paired(lambda part: part.roles())

    def expressed_in(self, schema: Schema, matrix: sparse.csr_array | None) -> Self:
        moved = {name: part.expressed_in(schema, matrix) for name, part in self.components.items()}
        return super().expressed_in(schema, matrix).replacing(components=moved)


def blend(coefficients: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of coefficients (models, C, 1+k), each brought to a common scale first."""
    if len(coefficients) == 1:
        return coefficients[0]
    return np.tensordot(
        weights / common_scale(coefficients.reshape(len(weights), -1) ** 2, weights), coefficients, 1
    )


def common_schema(schemas: Mapping[Any, Schema]) -> Schema:
    """The schema of the rows that all of these accept."""
    every = list(schemas.values())
    first = next((schema for schema in every if schema.layout.names is not None), every[0])
    for name, schema in schemas.items():
        names = schema.layout.names
        if schema.size != first.size or (names is not None and set(names) != set(first.layout.names or ())):
            raise ValueError(
                f"{name!r} is over other features than the rest. Fit all of them on the same raw columns."
            )
    places = [
        schema.positions(first.layout.names, "") if schema.layout.names else range(first.size)
        for schema in every
    ]
    categories, opened, missing = {}, set(), set()
    for j in range(first.size) if any(not schema.plain for schema in every) else ():
        columns = [(schema, place[j]) for schema, place in zip(every, places, strict=True)]
        # A model that drops the column knows no category in it, and has no say unless all do.
        columns = [(schema, i) for schema, i in columns if schema.categories.get(i) != ()] or columns
        known = [(schema.categories[i], i in schema.open) for schema, i in columns if i in schema.categories]
        if known:
            seen = dict.fromkeys(value for values, _ in known for value in values)
            closed = [set(values) for values, is_open in known if not is_open]
            categories[j] = tuple(value for value in seen if all(value in values for values in closed))
            opened |= set() if closed or len(known) < len(every) else {j}
        missing |= {j} if all(i in schema.missing for schema, i in columns) else set()
    spreads = (
        schema.spread[list(place)]
        for schema, place in zip(every, places, strict=True)
        if schema.spread is not None
    )
    return Schema(
        replace(first.layout, categories=categories),
        frozenset(opened),
        frozenset(missing),
        next(spreads, None),
        first.fixed,
    )
