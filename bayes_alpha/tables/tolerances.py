"""Finding out by trial which rows a function of a table accepts."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix, dense, evenly_spaced
from bayes_alpha.tables.asking import Refused, Transform, apply, ask
from bayes_alpha.tables.probes import CHECKED_ROWS, FAR, far_rows, origin_and_step
from bayes_alpha.tables.schema import Schema

WIDEST_PROBE = 512  # features; trying more than these one at a time takes seconds
FEW = 3  # rows, so that a tie between neighbours in one of them is outvoted
DOMAIN_ROUNDS = 12  # of bisection in the logarithm, which put a domain's edge within 1% of its distance


def with_tolerances(
    schema: Schema,
    transform: Transform,
    values: Matrix,
    groups: np.ndarray | None = None,
    closed: Collection[int] = (),
) -> Schema:
    """The schema, told where `transform` accepts missing cells and unseen categories.

    A refusal does not say which feature caused it, so each is then tried alone, unless `groups` (p,) gives
    the same number to those that are treated alike. In the `closed` features the model may know categories
    that the schema does not, so no new one can be taken for unseen.
    """
    origin = origin_and_step(schema, values)[0]
    if groups is None:  # a table too wide to try one by one is taken to be alike throughout
        groups = np.arange(schema.size) * (schema.size <= WIDEST_PROBE)
    # An encoder accepts a missing cell in just those columns where it was fitted on one.
    alike = groups if sparse.issparse(values) else 2 * groups + np.isnan(values).any(axis=0)

    def accepted(features: np.ndarray, cells: np.ndarray, trial: Schema) -> frozenset[int]:
        if not len(features):
            return frozenset()
        row = np.arange(len(features))
        if len(features) > WIDEST_PROBE:
            row = np.unique(alike[features], return_inverse=True)[1]
        probes = np.tile(origin, (int(row.max()) + 1, 1))
        probes[row, features] = cells[features]
        try:
            output = dense(apply(transform, trial.table(probes)))
            return frozenset(features[np.isfinite(output).all(axis=1)[row]].tolist())
        except Refused:
            kinds = np.unique(alike[features])
            parts = [features[alike[features] == kind] for kind in kinds] if len(kinds) > 1 else []
            return frozenset().union(*(accepted(part, cells, trial) for part in parts))

    unused = frozenset(j for j, known in schema.categories.items() if not known)
    words = [j for j, known in schema.categories.items() if not all(isinstance(v, bool) for v in known)]
    words = [j for j in words if j not in closed]
    next_code = np.array([len(schema.categories.get(j, ())) for j in range(schema.size)])
    schema = replace(schema, open=unused)
    texts = {j for j in words if any(isinstance(value, str) for value in schema.categories[j])}
    unseen = _treats_new_texts_alike(schema, transform, origin, texts)
    doubtful = np.array([j for j in words if unseen is None or j not in texts])
    others = accepted(doubtful, next_code, replace(schema, open=unused.union(words)))
    if unseen is None:
        unseen = _treats_new_texts_alike(schema, transform, origin, texts & others) or set()
    schema = replace(schema, open=unused | unseen | (others - texts))
    features = np.arange(0 if sparse.issparse(values) else schema.size)
    return replace(schema, missing=accepted(features, np.full(schema.size, np.nan), schema))


def _treats_new_texts_alike(
    schema: Schema, transform: Transform, origin: np.ndarray, features: set[int]
) -> set[int] | None:
    """The features of which no step counts words or tidies case. None if a new text is refused in any."""
    if not features:
        return set()
    texts = {}
    for j in features:
        words = [value for value in schema.categories[j] if isinstance(value, str)]
        made_up = ("~ ~", " ".join([*words[:WIDEST_PROBE], "~"]), f" {words[0]} ", words[-1].swapcase())
        texts[j] = [made_up[0] if text in schema.categories[j] else text for text in made_up]
    categories = {
        j: tuple(dict.fromkeys([*known, *texts.get(j, ())])) for j, known in schema.categories.items()
    }
    place = {j: i % WIDEST_PROBE for i, j in enumerate(texts)}
    probes = np.tile(origin, (min(len(texts), WIDEST_PROBE), len(made_up), 1))
    for j, i in place.items():
        probes[i, :, j] = [categories[j].index(text) for text in texts[j]]
    trial = replace(schema, layout=replace(schema.layout, categories=categories))
    try:
        output = dense(apply(transform, trial.table(probes.reshape(-1, schema.size))))
    except Refused:
        return None
    output = output.reshape(*probes.shape[:2], -1)
    return {j for j, i in place.items() if np.allclose(output[i], output[i, 0])}


def _require_row_by_row(schema: Schema, transform: Transform, values: Matrix) -> None:
    """Refuse a function whose answer for a row depends on the rows beside it."""
    some = values[evenly_spaced(values.shape[0], min(values.shape[0], CHECKED_ROWS))]
    try:
        together, apart = (dense(apply(transform, schema.table(rows))) for rows in (some, some[:FEW]))
    except Refused:
        return
    is_same = np.isclose(together[:FEW], apart, rtol=1e-3, atol=1e-4 * np.abs(together).max(), equal_nan=True)
    if is_same.reshape(len(apart), -1).all(axis=1).mean() < 0.5:
        raise ValueError(
            "This model's answer for a row changes with the rows beside it, or at random, as with "
            "x - x.mean() in a formula. Use a step that learns such a value in fit, such as center(x)."
        )


def with_domain(schema: Schema, transform: Transform, values: Matrix) -> Schema:
    """The schema, told how far each number may go before `transform` refuses it, as splines and logs do.

    It is for a function that is not affine, which is also what one that mixes rows seems to be.
    """
    _require_row_by_row(schema, transform, values)

    def accepts(rows: Matrix) -> bool:
        try:
            ask(transform, schema.table(rows))
        except Refused:
            return False
        return True

    if sparse.issparse(values) or schema.size > WIDEST_PROBE or accepts(far_rows(schema, values)):
        return schema
    origin, step = origin_and_step(schema, values)
    is_whole = np.zeros(schema.size, dtype=bool)
    for dtype, columns in schema.layout.number_types:
        is_whole[columns] = dtype.kind != "f"

    def last_accepted(j: int, edge: float, outward: float) -> float:
        row, near, far, limit = origin[None].copy(), 1 / FAR**2, float(FAR), edge
        for done in range(1 + DOMAIN_ROUNDS):
            tried = np.sqrt(near * far) if done else far
            row[0, j] = np.rint(edge + tried * outward) if is_whole[j] else edge + tried * outward
            if not accepts(row):
                far = tried
            elif done:
                near, limit = tried, row[0, j]
            else:
                return outward * np.inf
        return limit

    domain = np.array([[-np.inf], [np.inf]]) + np.zeros(schema.size)
    for j in np.flatnonzero(schema.is_number[: schema.size] & ~np.isnan(values).all(axis=0)).tolist():
        domain[0, j] = last_accepted(j, np.nanmin(values[:, j]), -step[j])
        domain[1, j] = last_accepted(j, np.nanmax(values[:, j]), step[j])
    if schema.domain is not None:
        domain = np.array([np.maximum(domain[0], schema.domain[0]), np.minimum(domain[1], schema.domain[1])])
    return replace(schema, domain=domain) if np.isfinite(domain).any() else schema
