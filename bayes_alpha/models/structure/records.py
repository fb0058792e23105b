"""A model's scores as arrays: a sum of trees and of one curve a feature, and then any layers of a network."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayes_alpha.models.structure import LEAF, NO_SUBSET

ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "logistic": expit,
}


class Forest(NamedTuple):
    """The nodes of some trees, end to end.

    Attributes
    ----------
    feature, left, right : (nodes,) int32 arrays
        At a leaf, `feature` is `LEAF` and `right` is its row of `values`.
    threshold, missing_right : (nodes,) arrays
        A number above the threshold goes right.
    subset : (nodes,) int32 array
        For a split on a category, its row of `subsets`, and else `NO_SUBSET`.
    subsets : (S, L) bool array
        Whether each code goes right. The last stands for all higher ones.
    values : (leaves, V) array
    roots, output : (trees,) int32 arrays
        A tree adds its leaf's values to the V sums from its `output` on.
    """

    feature: np.ndarray
    left: np.ndarray
    right: np.ndarray
    threshold: np.ndarray
    missing_right: np.ndarray
    subset: np.ndarray
    subsets: np.ndarray
    values: np.ndarray
    roots: np.ndarray
    output: np.ndarray

    def take(self, nodes: np.ndarray) -> "Forest":
        """Copies of these nodes, which still point where they did."""
        return Forest._make([*(field[nodes] for field in self[:6]), *self[6:]])

    def typed(self) -> "Forest":
        """As the compiled functions take it."""
        kinds = ("i4", "i4", "i4", "f8", "?", "i4", "?", "f8", "i4", "i4")
        return Forest(*(np.array(field, kind, order="C") for field, kind in zip(self, kinds, strict=True)))

    @classmethod
    def of_stumps(cls, feature: np.ndarray, threshold: np.ndarray, jumps: np.ndarray) -> "Forest":
        """Each adds a row of `jumps` where its feature is above its threshold."""
        roots, each = 3 * np.arange(len(feature)), np.ones(len(feature))
        nodes = [
            (feature, LEAF * each, LEAF * each),
            (roots + 1, each, each),
            (roots + 2, 0 * each, 1 + roots // 3),
            (threshold, each, each),
            3 * [0 * each],
            3 * [NO_SUBSET * each],
        ]
        feature, left, right, threshold, missing, subset = (np.ravel(field, "F") for field in nodes)
        values = np.vstack([np.zeros(jumps.shape[1]), jumps])
        return cls(feature, left, right, threshold, missing, subset, [[0]], values, roots, 0 * roots).typed()  # type: ignore[arg-type]


class Curves(NamedTuple):
    """A piecewise linear function of each feature, which goes on straight beyond its last knots.

    Feature j has the `knots` and the rows of `table` (K, H) from `starts[j]` to `starts[j + 1]`. The last of
    these is for a missing cell. A category's knots are its codes. `slopes` (p,) marks the numbers whose curve
    is not flat.
    """

    starts: np.ndarray
    knots: np.ndarray
    table: np.ndarray
    slopes: np.ndarray

    @classmethod
    def none(cls, width: int) -> "Curves":
        return cls(np.zeros(1, np.int64), np.empty(0), np.empty((0, width)), np.empty(0, bool))

    def knots_of(self, j: int) -> np.ndarray:
        return self.knots[self.starts[j] : self.starts[j + 1] - 1]

    def at(self, j: int, cells: np.ndarray) -> np.ndarray:
        """The curve of one feature, (n, H)."""
        from bayes_alpha.models.structure.kernels import add_curves  # loads Numba

        out = np.zeros((len(cells), self.table.shape[1]))
        add_curves(self._replace(starts=self.starts[j : j + 2]), np.array(cells[:, None], float), out)
        return out


class Structure(NamedTuple):
    """The H sums intercept + forest + curves. Each of the `layers` (1 + in, out) takes their activation.

    What comes out are the C scores of one model, or of several in turn, which decide at zero.
    """

    intercept: np.ndarray
    forest: Forest
    curves: Curves
    layers: tuple[np.ndarray, ...] = ()
    activation: str = "identity"

    @property
    def is_stepwise(self) -> bool:
        """Whether no score changes between two thresholds."""
        return not self.curves.slopes.any()

    @property
    def is_approximate(self) -> bool:
        """Whether straight pieces stand for a curve."""
        return bool((self.curves.slopes & (np.diff(self.curves.starts) > 3)).any())

    def smooth_sums(self, values: np.ndarray) -> np.ndarray:
        """intercept + curves, (n, H), for values (n, p)."""
        from bayes_alpha.models.structure.kernels import add_curves  # loads Numba

        sums = np.tile(self.intercept, (len(values), 1))
        add_curves(self.curves, values, sums)
        return sums

    def scores(self, values: np.ndarray) -> np.ndarray:
        from bayes_alpha.models.structure.kernels import add_leaves

        values = np.require(values, float, ["C", "W"])
        add_leaves(self.forest, values, sums := self.smooth_sums(values))
        for layer in self.layers:
            sums = ACTIVATIONS[self.activation](sums) @ layer[1:] + layer[0]
        return sums

    def arrays(self) -> dict[str, np.ndarray]:
        layers = {f"layer_{i}": layer for i, layer in enumerate(self.layers)}
        return {"intercept": self.intercept} | self.forest._asdict() | self.curves._asdict() | layers

    @classmethod
    def of_arrays(cls, arrays: dict[str, np.ndarray], activation: str) -> "Structure":
        forest, curves = ([arrays[name].copy() for name in kind._fields] for kind in (Forest, Curves))
        layers = tuple(array for name, array in arrays.items() if name.startswith("layer_"))
        return cls(arrays["intercept"], Forest(*forest).typed(), Curves(*curves), layers, activation)
