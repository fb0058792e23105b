"""All parts' trees as one set of nodes, and the distinct tests that these make."""

import numpy as np

from bayes_alpha.models.structure import LEAF, NO_SUBSET
from bayes_alpha.models.structure.raw_trees import sides
from bayes_alpha.models.structure.records import Forest, Structure
from bayes_alpha.solvers.search.moves.point import branch_ends
from bayes_alpha.solvers.search.moves.records import WORD, Tests, Trees


def joined_trees(
    models: list[tuple[Structure, slice]], variable: np.ndarray, numbers: int, levels: list[np.ndarray]
) -> tuple[Tests, Trees]:
    """`variable` says which one changes each feature. The `numbers` come first, and then one for each of
    `levels`, which holds the features' values at each level of a category.
    """
    forest, width = _joined(models)
    nodes, count = np.flatnonzero(forest.feature != LEAF), numbers + len(levels)
    owner = np.where(variable < 0, count, variable)[forest.feature]
    rest = (forest.subset * len(variable) + forest.feature) * 2 + forest.missing_right
    keys = np.array([rest, forest.threshold, owner])[:, nodes]
    order, is_new = np.lexsort(keys), np.ones(len(nodes), dtype=bool)
    nodes, keys = nodes[order], keys[:, order]
    is_new[1:] = (keys[:, 1:] != keys[:, :-1]).any(axis=0)
    test, first = np.full(len(owner), -1, np.int32), forest.take(nodes[is_new])
    test[nodes] = is_new.cumsum() - 1

    starts = np.searchsorted(owner[nodes[is_new]], np.arange(count + 1))
    bits = np.zeros((len(first.feature), 1 + max(map(len, levels), default=0) // WORD), np.int64)
    for v, rows in enumerate(levels, numbers):
        some = np.arange(starts[v], starts[v + 1])
        for level, side in enumerate(sides(first, some, rows[:, first.feature[some]])):
            bits[some, level // WORD] |= side.astype(np.int64) << level % WORD
    own = first.feature, first.missing_right, first.subset, first.subsets
    tests = Tests(variable[first.feature], starts, first.threshold, bits, *own)

    right, roots, output, width = (
        each.astype(np.int32) for each in (forest.right, forest.roots, forest.output, width)
    )
    users = np.c_[nodes, branch_ends(test, right)[nodes], np.searchsorted(roots, nodes, "right") - 1]
    user_starts = np.flatnonzero(np.r_[is_new, True])
    return tests, Trees(test, right, forest.values, roots, output, width, users.astype(np.int32), user_starts)


def _joined(models: list[tuple[Structure, slice]]) -> tuple[Forest, np.ndarray]:
    """With flat `values` and distinct `subsets`; and how many values each tree's leaves hold."""
    codes = np.arange(max(each.forest.subsets.shape[1] for each, _ in models))
    shifted, widths, before = [], [], np.zeros(4, int)
    for each, own in models:
        forest, (node, subset, value, output) = each.forest, before
        is_leaf, width = forest.feature == LEAF, forest.values.shape[1]
        shifted.append(
            forest._replace(
                feature=np.where(is_leaf, LEAF, forest.feature + own.start).astype(int),
                right=np.where(is_leaf, value + width * forest.right, node + forest.right),
                subset=np.where(forest.subset == NO_SUBSET, NO_SUBSET, subset + forest.subset),
                subsets=forest.subsets.take(codes, axis=1, mode="clip"),
                values=forest.values.ravel(),
                roots=node + forest.roots,
                output=output + forest.output,
            )
        )
        widths.append(np.full(len(forest.roots), width))
        before += len(is_leaf), len(forest.subsets), forest.values.size, len(each.intercept)
    whole = Forest._make(map(np.concatenate, zip(*shifted, strict=True)))
    subsets, alike = np.unique(whole.subsets, axis=0, return_inverse=True)
    return whole._replace(subsets=subsets, subset=np.r_[alike, NO_SUBSET][whole.subset]), np.concatenate(
        widths
    )
