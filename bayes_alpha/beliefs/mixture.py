"""A distribution over specifications: equation 1 of Gubri (2018)."""

from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayes_alpha._util.arguments import generator
from bayes_alpha._util.arrays import Matrix
from bayes_alpha.beliefs.base import Belief, require_named_beliefs
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.protocols import Translatable
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.replay import Pair, recoded
from bayes_alpha.beliefs.scales import blend
from bayes_alpha.beliefs.structure import weighted_parts
from bayes_alpha.beliefs.transformed import TransformedBelief
from bayes_alpha.beliefs.weights import read_shares
from bayes_alpha.tables.common import common_schema, reencoded, translation
from bayes_alpha.tables.labels import Goal, require_same_classes
from bayes_alpha.tables.schema import Schema

DIGITS = 14  # so that weights that sum to α on paper do so in floats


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
    require_same_classes({name: belief.classes for name, belief in beliefs.items()}, "part")
    schema = common_schema({name: belief.schema for name, belief in beliefs.items()})
    parts = {str(name): _expressed(b, schema, translation(schema, b.schema)) for name, b in beliefs.items()}
    return MixtureBelief(parts, read_shares(weights, len(parts), "part", names=beliefs))


def _expressed(belief: Belief, schema: Schema, matrix: sparse.csr_array | None) -> Belief:
    """Any belief over another encoding of its features."""

    def moved(pair: Pair) -> Pair:
        one, other = (_expressed(each, schema, matrix) for each in (pair.surrogate, pair.defender))
        return recoded(pair, belief.schema, schema)._replace(surrogate=one, defender=other)

    if isinstance(belief, Translatable):
        return replaced(
            belief.expressed_in(schema, matrix), replay=belief.replay and belief.replay.changed(moved)
        )
    if matrix is None:
        return replaced(belief, schema=schema)
    return TransformedBelief(partial(reencoded, belief.schema), belief, schema)


class MixtureBelief(Belief):
    """Weighted parts that share one schema."""

    def __init__(self, parts: Mapping[str, Belief], weights: np.ndarray) -> None:
        self.names, self.weights = tuple(parts), weights
        self.components: Sequence[Belief] = tuple(parts.values())
        self.schema, self.classes = self.components[0].schema, self.components[0].classes
        records = {name: part.record for name, part in parts.items()}
        verdicts: dict[str, Any] = {}
        for verdict in ("converged", "gaussian_sound"):
            given = [getattr(r, verdict) for r in records.values() if getattr(r, verdict) is not None]
            verdicts[verdict] = all(given) if given else None
        self.record = Diagnostics("Mixture", parts=records, **verdicts)
        if linear := [(w, part.reference) for w, part in weighted_parts(self) if part.reference is not None]:
            shares, references = map(np.array, zip(*linear, strict=True))
            self.reference = blend(references, shares / shares.sum())

    @property
    def parts(self) -> Mapping[str, Belief]:
        return MappingProxyType(dict(zip(self.names, self.components, strict=True)))

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        probability, mcse = self.breakdown(rows, goal)[:2]
        return probability, mcse

    def breakdown(self, rows: Matrix, goal: Goal) -> np.ndarray:
        chances, errors = np.stack([part.success(rows, goal) for part in self.components], axis=1)
        return np.vstack(
            [(self.weights @ chances).round(DIGITS), np.sqrt(self.weights**2 @ errors**2), chances]
        )

    def coefficient_draws(self, draws: int = 1000, random_state: Any = None) -> np.ndarray:
        rng, parts = generator(random_state), weighted_parts(self)
        counts = rng.multinomial(draws, [w for w, _ in parts])
        pools = [np.concatenate(part.coefficient_draws(draws, rng)) for _, part in parts]
        chosen = [
            rng.choice(pool, count, replace=count > len(pool))
            for pool, count in zip(pools, counts, strict=True)
        ]
        return rng.permutation(np.concatenate(chosen))[None]

    def with_components(self, components: Sequence[Belief]) -> Self:
        return replaced(self, components=tuple(components))

    def expressed_in(self, schema: Schema, matrix: sparse.csr_array | None) -> Self:
        moved = tuple(_expressed(part, schema, matrix) for part in self.components)
        reference = self.reference if matrix is None or self.reference is None else self.reference @ matrix.T
        return replaced(self, schema=schema, components=moved, reference=reference)

    def stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"kind": "mixture", "parts": list(self.names)}, {"weights": self.weights}
