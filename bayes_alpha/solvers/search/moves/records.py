"""The arrays that the compiled search reads and writes. `compiling.py` makes those that all rows share."""

from typing import NamedTuple

import numpy as np

VOTE, POOLED, GAUSSIAN = range(3)
IDENTITY, RELU, TANH, LOGISTIC = range(4)
WORD = 63  # levels of a category in one integer's bits


class Tests(NamedTuple):
    """The distinct tests, by `variable` and then by threshold; those that no variable changes have −1.

    Variable v has the tests from `starts[v]` to `starts[v + 1]`, and its *cell* is the first of these that
    sends it left. For a category, `bits` (tests, words) marks the levels that go right. A row's own answers
    come from its `column`, as in a `Forest`.
    """

    variable: np.ndarray
    starts: np.ndarray
    threshold: np.ndarray
    bits: np.ndarray
    column: np.ndarray
    missing_right: np.ndarray
    subset: np.ndarray
    subsets: np.ndarray


class Trees(NamedTuple):
    """All models' nodes, each followed by its left branch.

    A leaf has the `test` −1, and as `right` the place of its `values`. The rows of `users` from
    `user_starts[q]` on are the nodes with test q: each with the end of its branches, and its tree. A tree
    adds `width` values to the state from its `output` on.
    """

    test: np.ndarray
    right: np.ndarray
    values: np.ndarray
    roots: np.ndarray
    output: np.ndarray
    width: np.ndarray
    users: np.ndarray
    user_starts: np.ndarray


class Curves(NamedTuple):
    """Variable v adds to the state the rows of `table` from `starts[v]` on, between its `knots`."""

    starts: np.ndarray
    knots: np.ndarray
    table: np.ndarray


class Jury(NamedTuple):
    """From the state to the probability of success.

    Attributes
    ----------
    layers : (layers, 6) int array
        The place and the size of the input in the state, those of the output, the activation, and the place
        of the matrix in `matrices`.
    places : (models,) int array
        Of each model's `outputs` scores in the state.
    members : (components, 3) int array
        The kind of each component, its first model and the one after its last. It has a normal margin, or as
        a vote a certain one. A Gaussian's first model is its mean, and the rest are its covariance's factor.
    variances : (components, 2) array
        A margin's variance is the first times that which its models give, plus the second.
    sizes : (models,) array
        Of a usual margin, by which each is divided.
    tilts : (models,) array
        What each adds to its weight in a pooled mean.
    shares : (1 + judges, components) array
        The first row steers, and a point must satisfy each of the others.
    """

    layers: np.ndarray
    matrices: np.ndarray
    places: np.ndarray
    outputs: int
    members: np.ndarray
    variances: np.ndarray
    sizes: np.ndarray
    tilts: np.ndarray
    shares: np.ndarray


class Variables(NamedTuple):
    """A category has `levels`, and may switch to its `destinations`, which end in −1, at the price `scale`.

    With `ranks` (variables, levels) that are not all zero it may only rise, at that price for each rank. A
    number has no levels, and passes a threshold by its `gap` and `rounding` times its size. It `is_smooth` if
    it has a curve, which changes much over its `spread`. Any `unit` is its step, from zero if it `is_whole`
    and else from the row.
    """

    levels: np.ndarray
    destinations: np.ndarray
    ranks: np.ndarray
    scale: np.ndarray
    unit: np.ndarray
    is_whole: np.ndarray
    is_smooth: np.ndarray
    spread: np.ndarray
    gap: np.ndarray
    rounding: np.ndarray
    norm: float


class Menu(NamedTuple):
    """One row's options. Those of variable v run from `starts[v]`, a number's in order of value.

    `own` is the nearest to the row, and the search now looks at those from `first` to `last`. A `cost` is the
    scaled step to the power of the norm, or in ℓ∞ as it is. A category's `value` and `cell` are its level.
    Of the variables that the row has not been `forced` to change anyway, at most `room[0]` may.
    """

    starts: np.ndarray
    own: np.ndarray
    first: np.ndarray
    last: np.ndarray
    value: np.ndarray
    cost: np.ndarray
    cell: np.ndarray
    gain: np.ndarray
    forced: np.ndarray
    room: np.ndarray


class Point(NamedTuple):
    """Where the search stands: each variable's option, each test's answer, each tree's leaf.

    The `state` holds all models' sums, and then their layers' outputs. `moments` (components, 2) holds the
    mean and the standard deviation of each margin.
    """

    choice: np.ndarray
    side: np.ndarray
    leaf: np.ndarray
    state: np.ndarray
    margins: np.ndarray
    rivals: np.ndarray
    moments: np.ndarray


class Aim(NamedTuple):
    """To reach (`sign` +1) or to leave (−1) the class `label`, with the probability `alpha` = Φ(`z`)."""

    label: int
    sign: float
    alpha: float
    z: float


class Effort(NamedTuple):
    """For a row: passes over all prices, and nodes that the exhaustive search may visit."""

    passes: int
    nodes: float


class Rows(NamedTuple):
    """A block of rows, and room for their answers at A levels.

    Attributes
    ----------
    values, sums : (n, ...) arrays
        At the nearest allowed point: the sources' values, and what they give in all that is not a tree.
    limits : (n, 4, variables) array
        The values as they are, the nearest allowed, the least and the greatest.
    goals : (n, 4) array
        The label and the sign of the `Aim`, the greatest cost, and the `room` for changes.
    found : (n, A, variables) array
    verdicts : (n, A, 3) array
        Whether a point is found, whether that is proven, and the highest probability that was seen.
    """

    values: np.ndarray
    sums: np.ndarray
    limits: np.ndarray
    goals: np.ndarray
    found: np.ndarray
    verdicts: np.ndarray


class Scratch(NamedTuple):
    """Working memory, since nothing is allocated during a search."""

    weights: np.ndarray  # of each entry of the state, in the slack
    worths: np.ndarray  # of each knot, by those weights
    changes: np.ndarray  # in the slack, over all variables' cells and levels
    places: np.ndarray  # of each variable in `changes`
    regions: np.ndarray  # (variables, 2): the cells that lead to the node at hand
    stack: np.ndarray  # (2, nodes, 3): the regions to restore, and the branches that wait
    frontier: np.ndarray  # (2, options): see `knapsack.py`
    spans: np.ndarray  # (2, variables): each one's part of the frontier
    plans: np.ndarray  # (2, variables): options under consideration
    support: np.ndarray  # which variables a plan may change
    best: np.ndarray  # the options of the best point so far
    gains: np.ndarray  # of each variable, in choosing them
    keys: np.ndarray  # by which variables are ranked
    frames: np.ndarray  # (2, 2·options, 5): the exhaustive search's boxes, and the limits to restore
    seed: np.ndarray  # (1,)
    record: (
        np.ndarray
    )  # the highest probability that was seen within the budget, the passes so far, and the budget


class Search(NamedTuple):
    tests: Tests
    trees: Trees
    curves: Curves
    jury: Jury
    variables: Variables
    menu: Menu
    point: Point
    scratch: Scratch
