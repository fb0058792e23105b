"""Any belief whose structure is known, as parts that the search treats alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.frozen import remembered
from bayes_alpha.beliefs.pooling import Pooling
from bayes_alpha.beliefs.protocols import Gaussian, LinearDraws, Structured, Transformed
from bayes_alpha.beliefs.structure import leaves
from bayes_alpha.models.structure.additive import Additive
from bayes_alpha.models.structure.records import Structure
from bayes_alpha.solvers.feasible import FeasibleSet
from bayes_alpha.solvers.judging import guiding_and_held_out
from bayes_alpha.tables.schema import Schema

MOST_CELLS = 2**25  # in a linear part's curves, a quarter of a gigabyte


class Part(NamedTuple):
    """Structures over the values of `source`, and the `shares` (3, components) of the models in them.

    The rows of `shares` are those in the draws that steer, in those that are held out, and in all. With a
    `pooling`, or if it `is_gaussian`, all its models are one component.
    """

    structures: Sequence[Structure]
    source: Schema
    shares: np.ndarray
    pooling: Pooling | None = None
    is_gaussian: bool = False


def uses_moves(belief: Belief, feasible: FeasibleSet) -> bool:
    """Whether every part's structure is known, and either that or the rules are beyond the linear methods."""
    is_known, is_curved = _structure(belief)
    return is_known and (is_curved or feasible.has_form)


@remembered
def _structure(belief: Belief) -> tuple[bool, bool]:
    parts = [leaf for _, leaf in leaves(belief)]
    return all(map(_is_known, parts)), any(isinstance(leaf, Structured | Transformed) for leaf in parts)


def _is_known(leaf: Any) -> bool:
    if isinstance(leaf, Structured):
        return True
    rows = 3 * leaf.schema.width
    if isinstance(leaf, Transformed):
        if leaf.additive is None:
            return False
        rows, leaf = len(leaf.additive.curves.knots) + len(leaf.additive.feature), leaf.components[0]
    if isinstance(leaf, Gaussian):
        return rows * leaf.moments().cov.sources <= MOST_CELLS
    return isinstance(leaf, LinearDraws) and rows * leaf.linear_draws().scorer.matrix.shape[1] <= MOST_CELLS


def parts_of_search(belief: Belief) -> list[Part]:
    parts = []
    guiding, held_out = (leaves(each) for each in guiding_and_held_out(belief))
    for (w, whole), (_, one), (_, other) in zip(leaves(belief), guiding, held_out, strict=True):
        part = _part(whole)
        shares = np.tile(part.shares, (3, 1))
        if one is not other:  # each is a run of the models
            first, second = _shares(one), _shares(other)
            shares[:2] = np.r_[first, 0 * second], np.r_[0 * first, second]
        parts.append(part._replace(shares=w * shares))
    return parts


def _shares(leaf: Any) -> np.ndarray:
    """Of the models in a set that votes, behind any transformation."""
    return (leaf.components[0] if isinstance(leaf, Transformed) else leaf).model_weights.shares


def _part(leaf: Any) -> Part:
    if isinstance(leaf, Structured):
        weights = leaf.model_weights
        shares = np.ones(1) if weights.pooling else weights.shares
        return Part(leaf.structures(), leaf.source, shares, weights.pooling)
    if isinstance(leaf, Transformed):
        source, columns, leaf = leaf.source, leaf.additive, leaf.components[0]
    else:
        source, columns = leaf.schema, Additive.of_encoding(leaf.schema)
    assert columns is not None
    if isinstance(leaf, Gaussian):
        mean, cov = leaf.moments()
        return Part(
            [columns.times(np.vstack([mean, cov.sample(np.eye(cov.sources))]))],
            source,
            np.ones(1),
            None,
            True,
        )
    scorer, weights = leaf.linear_draws()
    return Part([columns.times(np.concatenate(scorer.coefficients))], source, weights.shares)
