"""Trees over a model's own columns, as trees over the raw features in front of its preprocessing."""

from dataclasses import replace

import numpy as np

from bayes_alpha.models.structure import LEAF, NO_SUBSET
from bayes_alpha.models.structure.columnwise import Columnwise
from bayes_alpha.models.structure.kernels import depth_first
from bayes_alpha.models.structure.records import Forest
from bayes_alpha.tables.asking import Refused

MOST_GROWTH = 32  # times its nodes, when a forest's splits are written out for the zeros that it skips
TINY = np.finfo(np.float32).tiny


def in_raw_features(forest: Forest, columns: Columnwise) -> Forest:
    """Raises `Refused` if a split falls on a column that both rises and falls with a number."""
    nodes = np.flatnonzero(forest.feature != LEAF)
    tests = np.c_[forest.feature, forest.threshold, forest.subset, forest.missing_right][nodes]
    _, first, which = np.unique(tests.view("V32").ravel(), return_index=True, return_inverse=True)
    some = nodes[first]
    column, feature = forest.feature[some], columns.owner[forest.feature[some]]
    right = sides(forest, some, np.vstack([columns.outputs, columns.missing])[:, column])
    right, missing = right[:-1], right[-1]

    schema, threshold, subset = columns.schema, np.full(len(some), np.inf), np.full(len(some), NO_SUBSET)
    is_category = np.isin(feature, list(schema.categories))
    subset[is_category] = np.arange(is_category.sum())
    changes = (right[1:] != right[:-1]) & ~is_category
    passed = np.flatnonzero(changes.any(axis=0))
    if changes.sum() > len(passed) or (forest.subset[some[passed]] != NO_SUBSET).any():
        raise Refused("a split is not at one value of a raw feature")
    if len(passed):
        levels, knots = forest.threshold[some[passed]], changes[:, passed].argmax(axis=0)
        threshold[passed] = columns.crossings(column[passed], levels, knots)

    raw, is_turned = forest.typed(), right[0] & ~is_category  # where the low values go right
    raw.feature[nodes], raw.threshold[nodes], raw.subset[nodes] = (
        feature[which],
        threshold[which],
        subset[which],
    )
    raw.missing_right[nodes], turned = (missing != is_turned)[which], nodes[is_turned[which]]
    raw.left[turned], raw.right[turned] = forest.right[turned], forest.left[turned]
    codes = 1 + max(map(len, schema.categories.values()), default=0)
    return raw._replace(subsets=right[:codes, is_category].T).typed()


def sides(splits: Forest, which: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Whether cells (R, which) go right, at some of the nodes."""
    right, named = cells > splits.threshold[which], splits.subset[which] != NO_SUBSET
    last = splits.subsets.shape[1] - 1
    codes = np.where(cells[:, named] >= 0, np.minimum(cells[:, named], last), last).astype(int)
    right[:, named] = splits.subsets[splits.subset[which[named]], codes]
    return np.where(np.isnan(cells), splits.missing_right[which], right)


def with_zeros_missing(forest: Forest, columns: Columnwise) -> tuple[Forest, Columnwise]:
    """For a model that sends a zero where it sends a missing cell."""
    is_number, is_zero = columns.schema.is_number[columns.owner], columns.outputs == 0
    outputs = np.where(is_zero & ~is_number, np.nan, columns.outputs)
    missing = np.where(columns.missing == 0, np.nan, columns.missing)
    return singling_out_zeros(forest, is_zero.any(axis=0) & is_number), replace(
        columns, outputs=outputs, missing=missing
    )


def singling_out_zeros(forest: Forest, has_zeros: np.ndarray) -> Forest:
    """Two more splits in front of each that would not send a zero, in these columns, as it sends a gap."""
    meets_zero = (forest.feature != LEAF) & has_zeros[forest.feature]
    nodes = np.flatnonzero(meets_zero & ((forest.threshold < 0) != forest.missing_right))
    count = len(forest.feature)
    grown = forest.take(np.r_[:count, nodes, nodes])
    lower, own = count + np.arange(len(nodes)), count + len(nodes) + np.arange(len(nodes))
    grown.threshold[nodes], grown.left[nodes], grown.right[nodes] = 0.0, lower, own
    grown.threshold[lower], grown.left[lower] = -TINY, own
    grown.right[lower] = np.where(forest.missing_right, forest.right, forest.left)[nodes]
    return grown


def in_order(forest: Forest) -> Forest:
    """Each node before its left branch, and that before its right, so that a branch is a run of nodes."""
    most = len(forest.feature) + 1
    while len((found := depth_first(forest, most))[0]) == most:
        if most > MOST_GROWTH * len(forest.feature):
            raise Refused("the trees are too large to write out")
        most *= 2
    order, right, roots = found
    copied = forest.take(order)._replace(roots=roots)
    right = np.where(copied.feature == LEAF, copied.right, right)
    return copied._replace(left=1 + np.arange(len(order)), right=right).typed()
