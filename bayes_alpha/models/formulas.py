"""The table and the labels behind a statsmodels model, whether it was given a formula or a design."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_alpha.tables.rows import as_table, take_rows
from bayes_alpha.tables.schema import Schema


@dataclass(frozen=True)
class Columns:
    """Some of the design's columns, from a table that is the design, or from a formula's `spec`."""

    kept: np.ndarray
    spec: Any = None

    def __call__(self, table: Any) -> np.ndarray:
        if hasattr(self.spec, "get_model_matrix"):
            table = self.spec.get_model_matrix(table, na_action="raise")
        elif self.spec is not None:
            import patsy

            table = patsy.build_design_matrices([self.spec], table, patsy.NAAction("raise", NA_types=[]))[0]
        return np.asarray(table, dtype=float)[:, self.kept]


def split_constant(exog: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of the design's constant column, if it has one, and those of the others."""
    constant = np.flatnonzero((np.ptp(exog, axis=0) == 0) & (exog[0] != 0))[:1]
    return constant, np.setdiff1d(np.arange(exog.shape[1]), constant)


def without_dropped_rows(model: Any, given: Any) -> Any:
    """X or y without the rows that statsmodels left out for a missing cell, if it still has them."""
    dropped = getattr(model.data, "missing_row_idx", [])
    if given is None or not len(dropped) or len(given) != len(model.exog) + len(dropped):
        return given
    given = given if isinstance(given, pd.DataFrame) else np.asarray(given)
    return take_rows(given, np.setdiff1d(np.arange(len(given)), dropped))


def model_table(model: Any, X: Any) -> tuple[Schema, Any, Columns | None]:
    """The schema, the part of X or of its own data that a model uses, and the way to its design."""
    constant, kept = split_constant(np.asarray(model.exog, dtype=float))
    if (spec := getattr(model.data, "model_spec", None)) is not None:
        frame = as_table(without_dropped_rows(model, model.data.frame) if X is None else X)
        schema, frame = _formula_table(spec, frame)
        return schema, frame, Columns(kept, spec)
    table = as_table(model.data.orig_exog if X is None else X)
    if isinstance(table, pd.DataFrame) and set(model.exog_names) <= set(table.columns):
        table = table[model.exog_names]
    if table.shape[1] != model.exog.shape[1] or not len(constant):
        return Schema.of(table), table, None
    return replace(Schema.of(table), fixed=frozenset(constant.tolist())), table, Columns(kept)


def _formula_table(spec: Any, frame: Any) -> tuple[Schema, pd.DataFrame]:
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(
            "A formula reads columns by name. Pass X as the DataFrame that the model was fitted on."
        )
    terms = _terms(spec)
    used = [name for name in frame.columns if any(_mentions(term, name) for term in terms)]
    categories = {
        j: list(levels)
        for term, levels in terms.items()
        for j, name in enumerate(used)
        if levels is not None and _mentions(term, name) and frame[name].isin(levels).all()
    }
    return Schema.of(frame[used], categories), frame[used]


def own_classes(model: Any) -> np.ndarray:
    """The label that each of a classifier's codes stands for."""
    given, codes = model.data.orig_endog, np.asarray(model.endog, dtype=float)
    if np.shape(given)[1:] > (1,):
        names = list(getattr(given, "columns", range(given.shape[1])))
        if type(model).__name__ == "MNLogit":
            return np.array(names)
        # A formula makes a column for each level, and a binomial model takes the first for success.
        is_level = all(str(name).endswith("]") for name in names)
        return np.array([_level(model.data.frame, str(name)) for name in names[::-1]] if is_level else [0, 1])
    if (codes != np.rint(codes)).any():  # shares of successes
        return np.array([0, 1])
    labels = np.ravel(given)[np.unique(codes, return_index=True)[1]]
    return labels.astype(int) if labels.dtype.kind == "f" and (labels == np.rint(labels)).all() else labels


def _level(frame: pd.DataFrame, written: str) -> Any:
    """The value that a formula wrote as `code[value]`. Both may hold brackets themselves."""
    values = [value for name in frame.columns if _mentions(written, name) for value in frame[name].unique()]
    fitting = [value for value in [False, True, *values] if written.endswith(f"[{value}]")]
    return max(fitting, key=lambda value: len(str(value)), default=written[:-1].rpartition("[")[2])


def _terms(spec: Any) -> dict[str, Any]:
    """The code of each factor of a formula, with its levels if it is categorical."""
    if hasattr(spec, "factor_infos"):
        return {factor.name(): info.categories for factor, info in spec.factor_infos.items()}
    return {
        str(factor): getattr(spec.factor_contrasts.get(factor), "levels", None) for factor in spec.factors
    }


def _mentions(code: str, name: Any) -> bool:
    """Whether formula code uses a column: quoted, or as a word that is no call, attribute or keyword."""
    word = re.escape(str(name))
    bare = re.sub(r"(['\"`]).*?\1", "", code)
    return code == name or bool(
        re.search(rf"Q\(['\"]{word}['\"]\)|`{word}`", code)
        or re.search(rf"(?<![\w.]){word}(?![\w(]|=[^=])", bare)
    )
