"""The trees of scikit-learn, XGBoost and LightGBM, over the columns that their model takes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from bayes_alpha.models.boosters import categories, library
from bayes_alpha.models.structure import LEAF, NO_SUBSET
from bayes_alpha.models.structure.records import Forest
from bayes_alpha.tables.asking import Transform, as_matrix

AVERAGED = {
    f"{kind}{task}"
    for kind in ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees")
    for task in ("Classifier", "Regressor")
}
CATEGORICAL = 2  # treelite's code for a split on a category


class Trees(NamedTuple):
    """A model whose prediction is `link`⁻¹(`intercept` + `forest`), of `numbers`(its table).

    With `skips_zeros`, the zeros of a sparse table are missing cells.
    """

    forest: Forest
    intercept: np.ndarray
    link: Callable[[float], float]
    numbers: Transform = as_matrix
    skips_zeros: bool = False


class _Tree(NamedTuple):
    """One tree as a library has it. `subsets` maps a node to the codes that go right, and to all others'."""

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_right: np.ndarray
    values: np.ndarray
    output: int = 0
    subsets: Sequence[tuple[int, np.ndarray, bool]] = ()


def read_trees(model: Any) -> Trees | None:
    kinds = {kind.__name__ for kind in type(model).__mro__ if kind.__module__.startswith("sklearn.")}
    if kinds & AVERAGED:
        return _averaged(model)
    if "BaseGradientBoosting" in kinds:
        return _boosted(model)
    if "BaseHistGradientBoosting" in kinds:
        return _binned(model)
    reader = {"xgboost": _xgboost, "lightgbm": _lightgbm}.get(library(model) or "")
    return reader and reader(model)


def _joined(trees: Sequence[_Tree]) -> Forest:
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, feature, threshold, missing, values = (
        np.concatenate(field) for field in zip(*(tree[:6] for tree in trees), strict=True)
    )
    is_leaf, offset = left < 0, np.repeat(roots, sizes)
    sets: list[Any] = [
        (root + node, *rest) for root, tree in zip(roots, trees, strict=True) for node, *rest in tree.subsets
    ]
    subset = np.full(len(left), NO_SUBSET)
    subsets = np.empty(
        (len(sets), 2 + int(max((codes.max(initial=0) for _, codes, _ in sets), default=0))), bool
    )
    for i, (node, codes, go_right) in enumerate(sets):
        subset[node], subsets[i], subsets[i, codes] = i, not go_right, go_right
    return Forest(
        np.where(is_leaf, LEAF, feature),
        left + offset,
        np.where(is_leaf, is_leaf.cumsum() - 1, right + offset),
        threshold,
        missing,
        subset,
        subsets,
        values[is_leaf].reshape(is_leaf.sum(), -1),
        roots,
        np.array([tree.output for tree in trees]),
    ).typed()


def _in_single_precision(forest: Forest, *, strict: bool = False) -> Forest:
    """The thresholds of a model that rounds its input first: halfway between two numbers that it can hold."""
    with np.errstate(over="ignore"):
        cast = forest.threshold.astype(np.float32)
    is_beyond = cast >= forest.threshold if strict else cast > forest.threshold
    below = np.where(is_beyond, np.nextafter(cast, -np.inf), cast)
    middle = (below.astype(float) + np.nextafter(below, np.inf)) / 2
    with np.errstate(over="ignore"):
        rounds_up = middle.astype(np.float32) > below
    return forest._replace(threshold=np.where(rounds_up, np.nextafter(middle, -np.inf), middle))


def _scikit_tree(estimator: Any, values: np.ndarray, output: int = 0) -> _Tree:
    tree = estimator.tree_
    missing_right = tree.missing_go_to_left == 0
    return _Tree(
        tree.children_left, tree.children_right, tree.feature, tree.threshold, missing_right, values, output
    )


def _averaged(model: Any) -> Trees:
    """One tree or a forest. Of two classes' probabilities, the second's is the score."""
    members = getattr(model, "estimators_", [model])
    columns = slice(1, None) if len(getattr(model, "classes_", ())) == 2 else slice(None)
    trees = [_scikit_tree(each, each.tree_.value[:, 0, columns] / len(members)) for each in members]
    forest = _in_single_precision(_joined(trees))
    return Trees(forest, np.zeros(forest.values.shape[1]), float)


def _boosted(model: Any) -> Trees | None:
    if model.init not in (None, "zero"):
        return None
    trees = [
        _scikit_tree(each, each.tree_.value[:, 0] * model.learning_rate, output)
        for (_, output), each in np.ndenumerate(model.estimators_)
    ]
    intercept = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]
    return Trees(_in_single_precision(_joined(trees)), intercept, _scikit_link(model))


def _scikit_link(model: Any) -> Callable[[float], float]:
    return lambda value: float(model._loss.link.link(np.array([value], dtype=float))[0])


def _binned(model: Any) -> Trees:
    """`HistGradientBoosting`, whose own encoder makes an unknown category missing."""

    def tree(predictor: Any, output: int) -> _Tree:
        nodes = predictor.nodes
        bits = np.unpackbits(predictor.raw_left_cat_bitsets.view(np.uint8), axis=1, bitorder="little")
        splits = np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"].astype(bool)).tolist()
        return _Tree(
            np.where(nodes["is_leaf"], -1, nodes["left"].astype(int)),
            nodes["right"].astype(int),
            nodes["feature_idx"],
            nodes["num_threshold"],
            nodes["missing_go_to_left"] == 0,
            nodes["value"],
            output,
            [(node, np.flatnonzero(bits[nodes["bitset_idx"][node]]), False) for node in splits],
        )

    trees = [tree(each, output) for stage in model._predictors for output, each in enumerate(stage)]
    numbers = as_matrix if model._preprocessor is None else model._preprocessor.transform
    return Trees(_joined(trees), model._baseline_prediction.ravel(), _scikit_link(model), numbers)


def _xgboost(model: Any) -> Trees | None:
    from treelite import frontend

    booster = model.get_booster() if hasattr(model, "get_booster") else model
    if booster is not model and (best := booster.attr("best_iteration")) is not None:
        booster = booster[: int(best) + 1]  # where its `predict` stops
    if not np.isnan(getattr(model, "missing", np.nan)):
        return None
    # treelite takes the codes of categories, and refuses their names unless it is made to pass over them.
    saved = booster.save_raw("json").decode().replace('"cats":{', '"names":{')
    known = {j: own for j, own in categories(model).items() if own}
    read = _treelite(frontend.from_xgboost_json(saved, allow_unknown_field=True))
    forest = _in_single_precision(read.forest, strict=True)
    return read._replace(forest=forest, numbers=lambda table: _coded(table, known, np.inf), skips_zeros=True)


def _lightgbm(model: Any) -> Trees:
    from treelite import frontend

    booster = getattr(model, "booster_", model)

    def numbers(table: Any) -> Any:
        kinds = table.dtypes if isinstance(table, pd.DataFrame) else ()
        columns = [j for j, kind in enumerate(kinds) if isinstance(kind, pd.CategoricalDtype)]
        return _coded(table, dict(zip(columns, booster.pandas_categorical or (), strict=False)), np.nan)

    return _treelite(frontend.from_lightgbm(booster))._replace(numbers=numbers)


def _coded(table: Any, known: dict[int, list], unknown: float) -> Any:
    """A table as numbers, with a category as its place among those `known` to the model."""
    if known:
        table = table.copy() if isinstance(table, pd.DataFrame) else table.to_pandas()
        for j, levels in known.items():
            cells = table.iloc[:, j].astype(object)
            codes = pd.Index(levels, dtype=object).get_indexer(cells)
            table.isetitem(j, np.where(codes >= 0, codes, np.where(cells.isna(), np.nan, unknown)))
    return as_matrix(table)


def _treelite(model: Any) -> Trees:
    header = model.get_header_accessor().get_field
    outputs, intercept = np.maximum(header("class_id"), 0), np.array(header("base_scores"))
    share = len(intercept) / model.num_tree if header("average_tree_output")[0] else 1.0
    trees = []
    for i, output in enumerate(outputs):
        field = model.get_tree_accessor(i).get_field
        left, subsets = field("cleft"), []
        values = field("leaf_value").astype(float) * share
        if len(codes := field("category_list")):
            first, stop, go_right = (field(f"category_list_{n}") for n in ("begin", "end", "right_child"))
            splits = np.flatnonzero(field("node_type") == CATEGORICAL).tolist()
            subsets = [(node, codes[first[node] : stop[node]], bool(go_right[node])) for node in splits]
        rest = field("cright"), field("split_index"), field("threshold"), field("default_left") == 0
        trees.append(_Tree(left, *rest, values, output, subsets))
    slope = float(header("sigmoid_alpha")[0])
    links: dict[str, Callable[[float], float]] = {
        "sigmoid": lambda p: logit(p) / slope,
        "exponential": np.log,
    }
    return Trees(_joined(trees), intercept, links.get(header("postprocessor"), float))
