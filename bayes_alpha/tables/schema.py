"""What a belief knows of the raw features, and their encoding as the columns of a linear model."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_alpha._util.arguments import listing
from bayes_alpha._util.arrays import Matrix, blocks, dense
from bayes_alpha.tables.dummies import Dummies, dummies_in_rows, find_dummies
from bayes_alpha.tables.layout import Layout
from bayes_alpha.tables.rows import Rows, as_table, checked_finite, column_numbers, long_integers, numbers


@dataclass(frozen=True, eq=False)
class Schema:
    """The p raw features, and the k encoded columns in which every affine pipeline is linear.

    *Values* have one column a feature, with a category as its code and NaN for a missing cell. *Encoded* rows
    start with the same p columns, zero for a category or a missing cell, and go on with indicators: one for
    each category, then one for an unseen category and one for a missing cell where these are accepted.
    Ready-made dummies are indicators already, and get one more, at the very end, for "none of them".

    Attributes
    ----------
    layout : Layout
        The names, dtypes and categories of the training table.
    open : frozenset of int
        Categorical features in which the model accepts a category that it has not seen.
    missing : frozenset of int
        Features in which the model accepts a missing cell.
    spread : (p,) array, optional
        The standard deviations in the training table.
    fixed : frozenset of int
        Columns that are part of the model rather than of a row, such as statsmodels' constant.
    dummies : tuple of Dummies
    domain : (2, p) array, optional
        The least and the greatest values that the model accepts, if it refuses any.
    extent : (2, p) array, optional
        The least and the greatest in the training table.
    """

    layout: Layout
    open: frozenset[int] = frozenset()
    missing: frozenset[int] = frozenset()
    spread: np.ndarray | None = field(default=None, repr=False)
    fixed: frozenset[int] = frozenset()
    dummies: tuple[Dummies, ...] = ()
    domain: np.ndarray | None = field(default=None, repr=False)
    extent: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def numeric(cls, size: int, names: Iterable[Hashable] | None = None) -> "Schema":
        """Plain numbers, known by name or by position."""
        if not (isinstance(size, int | np.integer) and size > 0):
            raise ValueError(f"features must be their number, their names or a table of them, not {size!r}.")
        layout = Layout(size, None if names is None else tuple(pd.Index(list(names)).tolist()))
        if layout.names is not None and not len(layout.names) == len(set(layout.names)) == size:
            raise ValueError(
                f"features must be {size} distinct names, one for each coefficient but the intercept."
            )
        return cls(layout)

    @classmethod
    def of(
        cls, X: Any, categories: Mapping[int, Sequence] | None = None, unused: Iterable[int] = ()
    ) -> "Schema":
        """Describe a training table.

        A column is categorical if it does not hold numbers, or if `categories` lists it. The categories of an
        `unused` column are not collected, since it may well be an identifier.
        """
        table = as_table(X)
        layout, given, unused = Layout.of(table), categories or {}, set(unused)
        dummies = find_dummies(table, unused) if isinstance(table, pd.DataFrame) else ()
        members = {j for group in dummies for j in group.columns}
        if isinstance(table, np.ndarray) and (given or table.dtype.kind in "OU"):
            table = pd.DataFrame(table)
        found: dict[int, tuple] = {}
        for j, dtype in enumerate(table.dtypes if isinstance(table, pd.DataFrame) else ()):
            if j in members:
                continue
            if j in given or (dtype.kind not in "fiu" and not _holds_numbers(table.iloc[:, j])):
                seen = [] if j in unused else [*given.get(j, ()), *_levels(table.iloc[:, j])]
                plain = (value.item() if isinstance(value, np.number | np.bool_) else value for value in seen)
                found[j] = tuple(dict.fromkeys(value for value in plain if pd.isna(value) is not True))
        return cls(replace(layout, categories=found), dummies=dummies)

    def with_spread(self, values: Matrix) -> "Schema":
        return replace(self, spread=standard_deviations(values), extent=_extent(values))

    def with_dummies_of(self, table: Any) -> "Schema":
        """Without a training table, the dummies are those of these rows. The encoded columns stay."""
        if self.has_table or not isinstance(table, pd.DataFrame):
            return self
        found = dummies_in_rows(self.select(table), self.categories)
        return replace(self, dummies=found) if found else self

    # The encoded columns

    @property
    def size(self) -> int:
        """p."""
        return self.layout.size

    @property
    def categories(self) -> Mapping[int, tuple]:
        return self.layout.categories

    @property
    def plain(self) -> bool:
        """Whether values and encoded rows are the same thing."""
        return not (self.categories or self.missing or self.baselines)

    @property
    def has_table(self) -> bool:
        """Whether this describes a training table, and not merely the features' names."""
        return self.spread is not None

    @cached_property
    def indicators(self) -> dict[int, np.ndarray]:
        """The indicator columns of each feature that has any."""
        start, found = self.size, {}
        for j in sorted({*self.categories, *self.missing}):
            count = len(self.categories.get(j, ())) + (j in self.open) + (j in self.missing)
            found[j] = np.arange(start, start + count)
            start += count
        return found

    @cached_property
    def baselines(self) -> dict[tuple[int, ...], int]:
        """The column for "none of them", of each group of dummies that has one."""
        start = self.size + sum(map(len, self.indicators.values()))
        groups = [group.columns for group in self.dummies if group.has_baseline]
        return {columns: start + i for i, columns in enumerate(groups)}

    @cached_property
    def dummy_columns(self) -> list[int]:
        return [j for group in self.dummies for j in group.columns]

    @cached_property
    def width(self) -> int:
        """k."""
        return self.size + sum(map(len, self.indicators.values())) + len(self.baselines)

    @cached_property
    def is_number(self) -> np.ndarray:
        """(k,) mask of the encoded columns that hold a numeric feature."""
        mask = np.arange(self.width) < self.size
        mask[[*self.categories, *self.fixed, *self.dummy_columns]] = False
        return mask

    def encode(self, values: Matrix) -> Matrix:
        """Values (n, p) as encoded rows (n, k)."""
        if self.plain:
            return values
        encoded = np.zeros((values.shape[0], self.width))
        encoded[:, : self.size] = values = dense(values)
        for j, columns in self.indicators.items():
            absent = np.isnan(values[:, j])
            encoded[absent, columns[-1]] = 1
            encoded[absent, j] = 0
            if j in self.categories:
                codes = np.minimum(values[~absent, j], len(self.categories[j])).astype(int)
                encoded[~absent, columns[codes]] = 1
                encoded[:, j] = 0
        for group, baseline in self.baselines.items():
            encoded[:, baseline] = 1 - encoded[:, group].sum(axis=1)
        return encoded

    def missing_cells(self, values: Matrix) -> np.ndarray | None:
        """(n, k) mask of the encoded cells that stand for no known value, and so must stay; None if none.

        Dummies that do not name one category are such cells too.
        """
        if not self.missing and not self.dummies:
            return None
        values = dense(values)
        mask = np.pad(np.isnan(values), [(0, 0), (0, self.width - self.size)])
        for j in self.missing:
            mask[:, self.indicators[j]] = mask[:, [j]]
        for group in self.dummies:
            cells = values[:, group.columns]
            mask[:, group.columns] |= (((cells != 0) & (cells != 1)).any(axis=1) | (cells.sum(axis=1) > 1))[
                :, None
            ]
        return mask if mask.any() else None

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        """Encoded rows (..., k) as values (..., p). Every unseen category gets the same code."""
        if self.plain:
            return encoded
        values = encoded[..., : self.size].copy()
        for j, columns in self.indicators.items():
            if j in self.categories:
                values[..., j] = encoded[..., columns].argmax(axis=-1)
            if j in self.missing:
                values[..., j] = np.where(encoded[..., columns[-1]] == 1, np.nan, values[..., j])
        return values

    def table(self, values: Matrix, *, precise: bool = False) -> Any:
        """Values as a new table for the model behind this schema, in the dtypes that it was fitted on.

        An integer column that holds a fraction becomes floats. With `precise`, floats are not narrowed.
        """
        values = dense(values).astype(float) if not sparse.issparse(values) or self.open else values.copy()
        if self.open:
            columns = sorted(self.open)
            values[:, columns] = np.minimum(values[:, columns], [len(self.categories[j]) for j in columns])
        if precise:
            return self._widened.table(values)
        if self.layout.narrow_floats and sparse.issparse(values):
            return values.astype(self.layout.dtypes[0])
        return self._with_unseen.table(self.layout.round_floats(values))

    @cached_property
    def _with_unseen(self) -> Layout:
        """The layout with one more category in each open feature, which stands for all unseen ones."""
        layout = self.layout
        categories = {
            j: (*known, _unseen(known, layout.dtype(j))) if j in self.open else known
            for j, known in self.categories.items()
        }
        return replace(layout, categories=categories)

    @cached_property
    def _widened(self) -> Layout:
        layout = self._with_unseen
        narrow = {j for _, columns in layout.narrow_floats for j in columns.tolist()}
        return replace(
            layout, dtypes=tuple("float64" if j in narrow else d for j, d in enumerate(layout.dtypes))
        )

    # Reading

    def select(self, table: Any) -> Any:
        """A DataFrame's columns matched by name, if the features have names; any other table as it is."""
        names = self.layout.names
        if not isinstance(table, pd.DataFrame) or names is None or table.columns.equals(self.layout.index):
            return table
        # Boosters keep names as text, and LightGBM writes an underscore for a space.
        columns = {str(name).replace(" ", "_"): name for name in table.columns} | {
            n: n for n in table.columns
        }
        if absent := [name for name in names if name not in columns]:
            raise ValueError(
                f"X lacks the columns {listing(absent)}. Pass those that the model was fitted on."
            )
        return table[[columns[name] for name in names]]

    def read(self, X: Any, *, check: bool = True) -> Rows:
        """The user's table as values. With `check=False` the caller must check that they are finite."""
        table = self.select(as_table(X))
        if table.shape[1] != self.size:
            raise ValueError(
                f"X has {table.shape[1]} columns, but the model has {self.size} features. "
                "Pass one column for each feature, in the model's order."
            )
        layout = Layout.of(table, self.layout.names)
        if self.categories:
            frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(dense(table))
            values, categories = np.empty(table.shape, order="F"), {}
            for j, (_, column) in enumerate(frame.items()):
                if j in self.categories:
                    values[:, j], categories[j] = self._codes(column, j)
                else:
                    values[:, j] = column_numbers(column)
            layout = replace(layout, categories=categories)
        else:
            values = numbers(table)
        index = table.index if isinstance(table, pd.DataFrame) else None
        rows = Rows(values, index, layout, long_integers(table, values, layout))
        return checked_finite(rows, self.missing) if check else rows

    def _codes(self, column: pd.Series, j: int) -> tuple[np.ndarray, tuple]:
        """A column's codes, and its categories: the known ones, then those that are new."""
        known = self.categories[j]
        local, levels = column.array.factorize()
        place = {value: code for code, value in enumerate(known)}
        codes = [place.setdefault(value, len(place)) for value in levels.tolist()]
        if len(place) > len(known) and j not in self.open:
            row = [np.argmax(np.array([*codes, -1])[local] >= len(known))]
            raise ValueError(
                f"Column {self.layout.name(j)!r} has the category {listing(column.iloc[row])} in row "
                f"{listing(column.index[row])}, for which the model's answer is not known. "
                "Make the belief from an X that has it, turn free text and dates into numbers before the "
                f"model, or use one of {listing(known)}."
            )
        return np.array([*codes, np.nan])[local], tuple(place)

    def positions(self, features: Any, argument: str) -> list[int]:
        """Positions of features given by name, by position or as a mask.

        The prefix of some dummies stands for the first of them.
        """
        if isinstance(features, str) or not isinstance(features, Iterable | slice):
            features = [features]
        if isinstance(features, slice):  # of names it includes its end, as in pandas
            ends = [
                self.positions(e, argument)[0] if isinstance(e, str) else e
                for e in (features.start, features.stop)
            ]
            stop = ends[1] + 1 if isinstance(features.stop, str) else ends[1]
            return list(range(self.size)[ends[0] : stop : features.step])
        if (features := list(features)) and all(isinstance(f, bool | np.bool_) for f in features):
            if len(features) != self.size:
                raise ValueError(
                    f"{argument} is a mask of length {len(features)}. Give one flag for each of the "
                    f"{self.size} features, or their names."
                )
            return np.flatnonzero(features).tolist()
        by_name = {name: j for j, name in enumerate(self.layout.names or ())}
        by_name |= {group.name: group.columns[0] for group in self.dummies if group.name not in by_name}
        found = []
        for feature in features:
            if isinstance(feature, Hashable) and feature in by_name:
                found.append(by_name[feature])
            elif isinstance(feature, int | np.integer) and -self.size <= feature < self.size:
                found.append(int(feature) % self.size)
            else:
                names = f"one of {listing(by_name)}, or " if by_name else ""
                raise ValueError(
                    f"{argument} names {feature!r}, which is not a feature. "
                    f"Use {names}a position below {self.size}."
                )
        return found

    # Saving

    def to_json(self) -> str:
        sets = {name: sorted(getattr(self, name)) for name in ("open", "missing", "fixed")}
        rest = {"spread": self.spread, "domain": self.domain, "extent": self.extent, "dummies": self.dummies}
        return json.dumps({"layout": json.loads(self.layout.json), **sets, **rest}, default=np.ndarray.tolist)

    @classmethod
    def from_json(cls, text: str) -> "Schema":
        saved = json.loads(text)
        spread, domain, extent = (
            None if saved.get(name) is None else np.array(saved[name])
            for name in ("spread", "domain", "extent")
        )
        return cls(
            Layout.from_json(json.dumps(saved["layout"])),
            frozenset(saved["open"]),
            frozenset(saved["missing"]),
            spread,
            frozenset(saved["fixed"]),
            tuple(Dummies(name, tuple(a), tuple(b), base) for name, a, b, base in saved.get("dummies", ())),
            domain,
            extent,
        )


def standard_deviations(values: Matrix) -> np.ndarray:
    """Of each column, leaving out missing cells."""
    n, p = values.shape
    if sparse.issparse(values):
        values = values.astype(float)
        return np.sqrt(np.maximum((values * values).sum(axis=0) / n - (values.sum(axis=0) / n) ** 2, 0))
    # Measured from a row of the table, a constant column has no spread, and a large offset is harmless.
    origin = np.nan_to_num(values[0].astype(float)) if n else 0.0
    count, total, squares = np.zeros((3, p))
    for block in blocks(n, p, 2**19):
        shifted = values[block] - origin
        absent = np.isnan(shifted)
        count += len(shifted)
        if absent.any():
            shifted[absent] = 0
            count -= absent.sum(axis=0)
        total += np.ones(len(shifted)) @ shifted
        squares += np.einsum("ij,ij->j", shifted, shifted)
    count = np.maximum(count, 1)
    return np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))


def _extent(values: Matrix) -> np.ndarray:
    """Zero for a column without any value."""
    if sparse.issparse(values):
        return np.vstack([values.min(axis=0).toarray(), values.max(axis=0).toarray()], dtype=float)
    values = values if values.dtype.kind == "f" else values.astype(float)
    return np.nan_to_num([end.reduce(values, axis=0, initial=np.nan) for end in (np.fmin, np.fmax)]).astype(
        float
    )


def _holds_numbers(column: pd.Series) -> bool:
    """Whether a column of objects is numeric in all but its dtype."""
    numeric = ("integer", "floating", "mixed-integer-float", "decimal")
    if column.dtype != object:
        return column.dtype.kind == "O" and pd.api.types.is_numeric_dtype(column.dtype)
    return pd.api.types.infer_dtype(column) in numeric


def _levels(column: pd.Series) -> list:
    if column.dtype.kind == "b":
        return [False, True]
    return sorted(column.array.factorize()[1].tolist(), key=lambda value: (str(type(value)), value))


def _unseen(known: tuple, dtype: str) -> Any:
    """A category that a column of this dtype can hold, and that is none of the known ones."""
    if known and all(isinstance(value, int | float) for value in known):
        return next(value for value in range(len(known) + 1) if value not in known)
    if dtype in ("object", "category") or pd.api.types.is_string_dtype(dtype):
        return "~" * (1 + max((len(str(value)) for value in known), default=0))
    return None if dtype != "bool" else False
