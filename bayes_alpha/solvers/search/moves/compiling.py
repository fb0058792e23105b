"""A belief's parts, laid out over the variables that one feasible set leaves free."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_alpha._util.arrays import dense
from bayes_alpha.beliefs.base import Belief
from bayes_alpha.models.structure import LEAF
from bayes_alpha.models.structure.records import ACTIVATIONS, Structure
from bayes_alpha.solvers.feasible import FeasibleSet, Switch
from bayes_alpha.solvers.search.moves.forests import joined_trees
from bayes_alpha.solvers.search.moves.parts import Part, parts_of_search
from bayes_alpha.solvers.search.moves.records import GAUSSIAN, POOLED, VOTE, Curves, Jury, Tests, Trees
from bayes_alpha.tables.common import places, values_for
from bayes_alpha.tables.schema import Schema


class Compiled(NamedTuple):
    """The variables are the encoded `columns`, and then the `switches`.

    `models` pairs each structure with the place of its features among the `sources`' values, side by side.
    """

    schema: Schema
    sources: list[Schema]
    models: list[tuple[Structure, slice]]
    columns: np.ndarray
    switches: tuple[Switch, ...]
    tests: Tests
    trees: Trees
    curves: Curves
    jury: Jury

    @property
    def is_pooled(self) -> bool:
        """Whether it is one set of refits, whose mean has few local optima."""
        return self.jury.members[:, 0].tolist() == [POOLED]

    def values(self, rows: np.ndarray) -> np.ndarray:
        return _values(self.sources, self.schema, rows)

    def smooth_sums(self, values: np.ndarray) -> np.ndarray:
        return np.hstack(
            [each.smooth_sums(np.ascontiguousarray(values[:, own])) for each, own in self.models]
        )


def compile_belief(belief: Belief, feasible: FeasibleSet) -> Compiled:
    schema, parts, switches = belief.schema, parts_of_search(belief), feasible.switches
    sources = list({id(part.source): part.source for part in parts}.values())
    spans = {id(each): slice(i * schema.size, (i + 1) * schema.size) for i, each in enumerate(sources)}
    models = [(each, spans[id(part.source)]) for part in parts for each in part.structures]

    # Which of the sources' features each variable changes.
    features = np.array(
        [i * schema.size + np.array(places(schema, each, "")) for i, each in enumerate(sources)]
    )
    is_used = np.zeros(features.size, dtype=bool)
    for each, own in models:
        is_used[own][each.forest.feature[each.forest.feature != LEAF]] = True
        is_used[own][np.flatnonzero(each.curves.slopes)] = True
    columns = np.flatnonzero(feasible.movable[: schema.size] & is_used[features].any(axis=0))
    variable = np.full(features.size, -1)
    variable[features[:, columns]] = np.arange(len(columns))
    levels = [_values(sources, schema, _every_level(schema, switch)) for switch in switches]
    for v, values in enumerate(levels, len(columns)):
        variable[(values != values[0]).any(axis=0) & ~np.isnan(values).all(axis=0)] = v

    tests, trees = joined_trees(models, variable, len(columns), levels)
    curves = _curves(models, variable, len(columns), levels)
    return Compiled(schema, sources, models, columns, switches, tests, trees, curves, _jury(parts, belief))


def _values(sources: Sequence[Schema], schema: Schema, rows: np.ndarray) -> np.ndarray:
    return np.hstack([dense(values_for(source, schema, rows)) for source in sources], dtype=float)


def _every_level(schema: Schema, switch: Switch) -> np.ndarray:
    """A row for each of its indicators, and a last one with none of them."""
    return np.eye(len(switch.owned) + 1, len(switch.owned)) @ (
        switch.owned[:, None] == np.arange(schema.width)
    )


def _curves(
    models: list[tuple[Structure, slice]], variable: np.ndarray, numbers: int, levels: list[np.ndarray]
) -> Curves:
    ends = np.cumsum([len(each.intercept) for each, _ in models])
    curved = [
        (each.curves, own, end)
        for (each, own), end in zip(models, ends, strict=True)
        if len(each.curves.knots)
    ]
    knots, tables = [np.empty(0)], [np.empty((0, ends[-1]))]
    for v in range(numbers + len(levels)):
        terms = [
            (curves, own, end, j)
            for curves, own, end in curved
            for j in np.flatnonzero(variable[own] == v).tolist()
        ]
        if v < numbers:
            terms = [term for term in terms if term[0].slopes[term[-1]]]
            cells = np.unique(np.concatenate([[], *(curves.knots_of(j) for curves, *_, j in terms)]))
        else:
            cells = np.arange(len(levels[v - numbers]) if terms else 0.0)
        table = np.zeros((len(cells), ends[-1]))
        for curves, own, end, j in terms:
            at = cells if v < numbers else levels[v - numbers][:, own.start + j]
            table[:, end - curves.table.shape[1] : end] += curves.at(j, at)
        knots.append(cells)
        tables.append(table)
    return Curves(np.cumsum([len(own) for own in knots]), np.concatenate(knots), np.vstack(tables))


def _jury(parts: list[Part], belief: Belief) -> Jury:
    outputs = len(belief.classes) if len(belief.classes) > 2 else 1
    structures = [each for part in parts for each in part.structures]
    layers, scores = _layers(structures)
    members, variances = [], []
    sizes: list[float] = []
    tilts: list[float] = []
    for part in parts:
        first = len(sizes)
        if part.pooling:
            sizes += part.pooling.sizes.tolist()
        else:
            own = np.concatenate([_usual_sizes(each, part.source, outputs) for each in part.structures])
            sizes += (np.full(len(own), own[0]) if part.is_gaussian else own).tolist()
        tilt = part.pooling and part.pooling.tilt
        tilts += [0.0] * (len(sizes) - first) if tilt is None else tilt.tolist()
        if part.pooling or part.is_gaussian:
            members.append((GAUSSIAN if part.is_gaussian else POOLED, first, len(sizes)))
        else:
            members += [(VOTE, m, m + 1) for m in range(first, len(sizes))]
        variances += [part.pooling[1:3] if part.pooling else (1.0, 0.0)] * part.shares.shape[1]
    shares = np.hstack([part.shares for part in parts])
    return Jury(
        layers,
        np.concatenate([[], *(layer.T.ravel() for each in structures for layer in each.layers)]),
        np.concatenate(scores)[::outputs].copy(),
        outputs,
        np.array(members),
        np.array(variances, float),
        np.array(sizes),
        np.array(tilts),
        shares[:2] if (shares[1] == shares[2]).all() else shares,
    )


def _layers(structures: list[Structure]) -> tuple[np.ndarray, list[np.ndarray]]:
    """`Jury.layers`, and where in the state each structure's scores are."""
    start, end, stored, layers, scores = 0, sum(len(each.intercept) for each in structures), 0, [], []
    for each in structures:
        place, size, kind = start, len(each.intercept), list(ACTIVATIONS).index(each.activation)
        start += size
        for layer in each.layers:
            layers.append((place, size, end, layer.shape[1], kind, stored))
            place, size, end, stored = end, layer.shape[1], end + layer.shape[1], stored + layer.size
        scores.append(np.arange(place, place + size))
    return np.array(layers, int).reshape(-1, 6), scores


def _usual_sizes(structure: Structure, source: Schema, outputs: int) -> np.ndarray:
    """How far each model's scores scatter over rows that are made up, in part of its thresholds."""
    rng, forest, count = np.random.default_rng(0), structure.forest, 64  # a fixed design
    rows = rng.normal(size=(count, source.size)) * (1.0 if source.spread is None else source.spread)
    if len(nodes := np.flatnonzero((forest.feature != LEAF) & np.isfinite(forest.threshold))):
        nodes = rng.choice(nodes, (count, 2 * source.size))
        np.put_along_axis(
            rows, forest.feature[nodes], forest.threshold[nodes] + rng.choice([0, 1e-3], nodes.shape), 1
        )
    for j, known in source.categories.items():
        rows[:, j] = rng.integers(max(len(known), 1), size=count)
    sizes = structure.scores(rows).std(axis=0).reshape(-1, outputs).mean(axis=1)
    return np.where(sizes > 0, sizes, 1.0)
