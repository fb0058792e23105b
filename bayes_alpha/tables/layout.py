"""How a table looks to its user, and so how to turn an array of values into that table again."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.tables import tagged_json
from bayes_alpha.tables.polars_frames import ATTRIBUTE


@dataclass(frozen=True, eq=False)
class Layout:
    """The names, dtypes and categories of a table's columns.

    Attributes
    ----------
    size : int
    names : tuple, optional
    dtypes : tuple of str
        One for each column of a DataFrame, or a single one for an array.
    categories : mapping from position to tuple
        A category's code is its place in the tuple.
    levels : mapping from position to (tuple, bool, str)
        The categories of each pandas categorical dtype, whether they are ordered, and their own dtype.
    nones : tuple of int
        The columns that spell a missing cell None, which scikit-learn tells from NaN.
    polars : str, optional
        The dtypes of the Polars table that this was, if it was one.
    """

    size: int
    names: tuple[Hashable, ...] | None = None
    dtypes: tuple[str, ...] = ("float64",)
    categories: Mapping[int, tuple] = field(default_factory=dict)
    levels: Mapping[int, tuple] = field(default_factory=dict)
    nones: tuple[int, ...] = ()
    polars: str | None = None

    @classmethod
    def of(cls, table: Any, names: tuple[Hashable, ...] | None = None) -> "Layout":
        """The names and dtypes of a table. An array takes the `names` given."""
        if not isinstance(table, pd.DataFrame):
            return _plain(table.shape[1], names, ("object" if table.dtype.kind == "U" else table.dtype.name,))
        kinds = table.dtypes.tolist()
        text = {kind: _spelt(kind) for kind in set(kinds)}
        layout = _plain(len(kinds), tuple(table.columns.tolist()), tuple(map(text.__getitem__, kinds)))
        if ATTRIBUTE in table.attrs:
            layout = replace(layout, polars=table.attrs[ATTRIBUTE])
        if not {"category", "object"} & set(text.values()):
            return layout
        levels, nones = {}, []
        for j, dtype in enumerate(layout.dtypes):
            if dtype == "category":
                levels[j] = (
                    tuple(kinds[j].categories.tolist()),
                    bool(kinds[j].ordered),
                    str(kinds[j].categories.dtype),
                )
            elif dtype == "object" and any(cell is None for cell in table.iloc[:, j].to_numpy()):
                nones.append(j)
        return replace(layout, levels=levels, nones=tuple(nones))

    def name(self, j: int) -> Hashable:
        return j if self.names is None else self.names[j]

    def dtype(self, j: int) -> str:
        return self.dtypes[j % len(self.dtypes)]

    @cached_property
    def index(self) -> pd.Index:
        return pd.RangeIndex(self.size) if self.names is None else pd.Index(self.names)

    @cached_property
    def number_types(self) -> list[tuple[np.dtype, np.ndarray]]:
        """Each NumPy dtype other than float64 that holds numeric features, with the positions of these."""
        found = []
        for text in sorted(set(self.dtypes) - {"float64"}):
            holds = np.broadcast_to(np.array(self.dtypes) == text, self.size).copy()
            holds[list(self.categories)] = False
            if holds.any():
                dtype = pd.api.types.pandas_dtype(text)
                dtype = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
                if dtype.kind in "fiub" and dtype != np.float64:
                    found.append((dtype, np.flatnonzero(holds)))
        return found

    @cached_property
    def narrow_floats(self) -> list[tuple[np.dtype, np.ndarray]]:
        """Those of `number_types` that are floats."""
        return [(dtype, columns) for dtype, columns in self.number_types if dtype.kind == "f"]

    def round_floats(self, values: np.ndarray) -> np.ndarray:
        """Round, in place, to what the narrow floats can hold. The features come first among the columns."""
        for dtype, columns in self.narrow_floats:
            chosen = slice(None) if len(columns) == values.shape[1] else columns
            with np.errstate(over="ignore"):
                values[:, chosen] = values[:, chosen].astype(dtype)
        return values

    def table(self, values: Matrix, index: pd.Index | None = None, *, restore_numbers: bool = True) -> Any:
        """Values as a DataFrame, or as an array if the features have no names.

        A numeric column gets its dtype back only if it holds the values exactly.
        """
        uniform = not self.categories and (not restore_numbers or len(set(self.dtypes)) == 1)
        if sparse.issparse(values) or (uniform and self.names is None):
            return _restored(values, self.dtypes[0]) if restore_numbers else values
        if uniform and restore_numbers and np.sctypeDict.get(self.dtypes[0]):
            values = _restored(values, self.dtypes[0])
        if uniform and (not restore_numbers or self.dtypes[0] == values.dtype.name):
            frame = pd.DataFrame(values, index=index, columns=self.index)
        else:
            columns = {j: self.column(cells, j, restore_numbers) for j, cells in enumerate(values.T)}
            frame = pd.DataFrame(columns, copy=False)
            if self.names is None:
                array = frame.to_numpy(dtype=object if self.dtypes[0] == "object" else float)
                return _restored(array, self.dtypes[0]) if restore_numbers else array
            frame.columns = self.index
            if index is not None:
                frame.index = index
        if self.polars:
            frame.attrs[ATTRIBUTE] = self.polars
        return frame

    def column(self, cells: np.ndarray, j: int, restore_numbers: bool = True) -> Any:
        """Some values of one feature, as the user would have them."""
        if j in self.categories:
            return self._category_column(cells, j)
        if restore_numbers and j in self.levels:  # a dummy
            dtype = self._categorical(j)
            return pd.Categorical(_restored(cells, dtype.categories.dtype.name), dtype=dtype)
        return _restored(cells, self.dtype(j)) if restore_numbers else cells

    def _category_column(self, codes: np.ndarray, j: int) -> Any:
        absent = np.isnan(codes)
        positions, pool = np.where(absent, -1, codes).astype(np.intp), self._pools[j]
        if not isinstance(pool, np.ndarray):
            return pool.take(positions, allow_fill=True)
        if pool.dtype == object:  # as a Series, or pandas would infer another dtype
            return pd.Series(pool[positions], dtype=object, copy=False)
        return pd.api.extensions.take(pool, positions, allow_fill=True) if absent.any() else pool[positions]

    def _categorical(self, j: int) -> pd.CategoricalDtype:
        levels, ordered, *dtype = self.levels[j]  # format 1 has no dtype
        every = tuple(dict.fromkeys([*levels, *self.categories.get(j, ())]))
        own = dtype[0] if dtype and len(every) == len(levels) else None
        return pd.CategoricalDtype(pd.Index(every, own, tupleize_cols=False), ordered)

    @cached_property
    def _pools(self) -> dict[int, Any]:
        """Each column's categories in its own dtype. An array of objects ends in its missing cell."""
        pools: dict[int, Any] = {}
        for j, known in self.categories.items():
            cells = np.fromiter([*known, None if j in self.nones else np.nan], object)
            if j in self.levels:
                pools[j] = pd.Categorical(cells[:-1], dtype=self._categorical(j))
            elif self.dtype(j) == "object":
                pools[j] = cells
            else:
                pool = pd.array(cells[:-1], dtype=self.dtype(j))
                pools[j] = pool.to_numpy() if type(pool) is pd.arrays.NumpyExtensionArray else pool
        return pools

    @cached_property
    def json(self) -> str:
        return tagged_json.dumps({each.name: getattr(self, each.name) for each in fields(self)})

    @classmethod
    def from_json(cls, text: str) -> "Layout":
        saved = tagged_json.loads(text)
        by_position = {name: {int(j): v for j, v in saved[name].items()} for name in ("categories", "levels")}
        return cls(**saved | by_position)


@lru_cache(maxsize=16)
def _plain(size: int, names: tuple[Hashable, ...] | None, dtypes: tuple[str, ...]) -> Layout:
    """One object for tables that look alike, so that a loop over rows works out its properties once."""
    return Layout(size, names, dtypes)


@lru_cache(maxsize=64)
def _spelt(dtype: Any) -> str:
    """The name from which pandas makes this dtype again, or else that of the nearest NumPy dtype."""
    if isinstance(dtype, np.dtype | pd.CategoricalDtype):
        return str(dtype)
    is_arrow_text = isinstance(dtype, pd.ArrowDtype) and dtype.kind == "U"
    name = str(dtype).replace("string", "utf8") if is_arrow_text else str(dtype)
    try:
        pd.api.types.pandas_dtype(name)
    except (TypeError, NotImplementedError):
        return str(getattr(dtype, "subtype", "float64" if pd.api.types.is_numeric_dtype(dtype) else "object"))
    return name


def _restored(values: Matrix, dtype: str) -> Any:
    """`values` in `dtype`, unless that would change any."""
    if dtype == values.dtype.name:
        return values
    try:
        kind = pd.api.types.pandas_dtype(dtype)
        with np.errstate(invalid="ignore"):
            cast = values.astype(kind) if isinstance(kind, np.dtype) else pd.Series(values).astype(kind)
        before, after = (
            v.data if sparse.issparse(v) else np.asarray(v.astype(float)) for v in (values, cast)
        )
    except (ValueError, TypeError):
        return values
    return cast if np.array_equal(before, after, equal_nan=True) else values
