"""The compiled loops over a structure's arrays."""

from typing import Any

import numpy as np

from bayes_alpha._util.compiling import compiled, inner
from bayes_alpha.models.structure import LEAF, NO_SUBSET

IN_CACHE = 128  # rows, beside one tree


@inner
def goes_right(cell: float, threshold: float, missing_right: bool, subset: int, subsets: np.ndarray) -> bool:
    if np.isnan(cell):
        return missing_right
    if subset == NO_SUBSET:
        return cell > threshold
    return subsets[subset, int(min(cell, subsets.shape[1] - 1))]


@compiled()
def add_leaves(forest: Any, values: np.ndarray, sums: np.ndarray) -> None:
    """Add to `sums` (n, H) the leaves that the rows `values` (n, p) reach."""
    feature, left, right, threshold, missing_right, subset, subsets, leaves, roots, output = forest
    changed = np.zeros(len(values), np.int64)  # the features, modulo 64, that differ from the row before
    for i in range(1, len(values)):
        for j in range(values.shape[1]):
            changed[i] |= (values[i, j] != values[i - 1, j]) << (j & 63)
    for first in range(0, len(values), IN_CACHE):
        for tree in range(len(roots)):
            node = asked = 0
            for i in range(first, min(first + IN_CACHE, len(values))):
                if (
                    i == first or changed[i] & asked
                ):  # else it reaches the same leaf, as finite differences do
                    node, asked = roots[tree], 0
                    while feature[node] != LEAF:
                        cell, asked = values[i, feature[node]], asked | 1 << (feature[node] & 63)
                        is_right = goes_right(
                            cell, threshold[node], missing_right[node], subset[node], subsets
                        )
                        node = right[node] if is_right else left[node]
                if leaves.shape[1] == 1:
                    sums[i, output[tree]] += leaves[right[node], 0]
                else:
                    for c in range(leaves.shape[1]):
                        sums[i, output[tree] + c] += leaves[right[node], c]


@inner
def segment(knots: np.ndarray, first: int, last: int, cell: float) -> tuple[int, float]:
    """The knot before a cell, among `first` to `last`, and how far the cell lies towards the next."""
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (middle, last) if knots[middle] <= cell else (first, middle)
    return first, (cell - knots[first]) / (knots[last] - knots[first]) if last > first else 0.0


@inner
def add_between(table: np.ndarray, knot: int, share: float, sign: float, sums: np.ndarray) -> None:
    """Add `sign` times the blend of a row of the table and the next."""
    near, far = table[knot], table[knot + (share != 0)]
    for h in range(len(near)):
        sums[h] += sign * (near[h] + share * (far[h] - near[h]))


@compiled()
def add_curves(curves: Any, values: np.ndarray, sums: np.ndarray) -> None:
    starts, knots, table, _ = curves
    for i in range(len(values)):
        for j in range(len(starts) - 1):
            missing, cell = starts[j + 1] - 1, values[i, j]
            knot, share = (missing, 0.0) if np.isnan(cell) else segment(knots, starts[j], missing - 1, cell)
            add_between(table, knot, share, 1.0, sums[i])


@compiled()
def depth_first(forest: Any, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each tree's nodes with the left branch first, a shared node once for each way to it.

    Returns the nodes in that order, at most `most`, and in that order the places of right children and roots.
    """
    order, right, roots = np.empty(most, np.int32), np.zeros(most, np.int32), np.empty_like(forest.roots)
    waiting, count = np.empty((most + 1, 2), np.int32), 0
    for tree in range(len(roots)):
        roots[tree], depth = count, 1
        waiting[0, 0], waiting[0, 1] = forest.roots[tree], -1
        while depth and count < most:
            depth -= 1
            node, parent = waiting[depth, 0], waiting[depth, 1]
            order[count] = node
            if parent >= 0:
                right[parent] = count
            if forest.feature[node] != LEAF:
                waiting[depth, 0], waiting[depth, 1] = forest.right[node], count
                waiting[depth + 1, 0], waiting[depth + 1, 1] = forest.left[node], -1
                depth += 2
            count += 1
    return order[:count], right[:count], roots
