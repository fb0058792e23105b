"""Preprocessing of which each output column depends on one raw feature, found out by trial."""

from dataclasses import dataclass

import numpy as np

from bayes_alpha._util.arrays import BLOCK_ELEMENTS, dense, evenly_spaced
from bayes_alpha.tables.asking import Refused, Transform, apply
from bayes_alpha.tables.probes import FAR
from bayes_alpha.tables.schema import Schema

# Knots at quantiles meet every bin of a scorecard, and others serve the tails, and where a logarithm is
# steep.
QUANTILES, ACROSS = 48, np.r_[np.linspace(0, 1, 32), np.geomspace(1e-4, 0.03, 10)]
BESIDE = 1e-6  # of the range
OUTSIDE = np.geomspace(0.01, FAR, 18)  # of the range; between them a line is within 6% of a logarithm's rise
ANYWHERE = np.geomspace(1e-6, 1e12, 37)  # where no table says what is usual
LAST_DIGITS = 1e-14
SECTIONS, ROUNDS = 64, 4  # after the training values, these narrow a crossing to 10⁻⁷ of their gap


def knots_of(schema: Schema, values: np.ndarray) -> list[np.ndarray]:
    """For each feature, the sorted values at which it is tried."""
    table = np.sort(values[evenly_spaced(len(values), 100 * QUANTILES)], axis=0).astype(float)
    found = []
    for j, cells in enumerate(table.T):
        cells = cells[~np.isnan(cells)] if not np.isnan(cells[0]) else np.zeros(1)
        if j in schema.categories:
            knots = np.arange(max(len(schema.categories[j]) + (j in schema.open), 1), dtype=float)
        elif not schema.is_number[j]:
            knots = cells[:1] if j in schema.fixed else np.arange(2.0)
        else:
            low, high, span = cells[0], cells[-1], np.ptp(cells) or 1.0
            quantiles = cells[evenly_spaced(len(cells), QUANTILES)]
            common = quantiles[1:][np.diff(quantiles) == 0]  # a bin beside such a value may be very narrow
            inside = quantiles, low + (high - low) * ACROSS, common - BESIDE * span, common + BESIDE * span
            outside = span * (OUTSIDE if schema.has_table else ANYWHERE)
            knots = np.concatenate([low - outside, *inside, high + outside])
            knots = knots if schema.domain is None else np.clip(knots, *schema.domain[:, j])
        for dtype, columns in schema.layout.narrow_floats:
            knots = knots.astype(dtype).astype(float) if j in columns else knots
        found.append(np.unique(knots[np.isfinite(knots)]))
    return found


@dataclass(frozen=True, eq=False)
class Columnwise:
    """A transformation's m columns, at the knots of the features that they depend on.

    Attributes
    ----------
    owner : (m,) int array
    knots : (R, p) array
        A feature that has fewer repeats its last.
    outputs : (R, m) array
    missing : (m,) array
        For a missing cell.
    hints : array
        Values at which some column may jump. They only save time.
    """

    schema: Schema
    transform: Transform
    values: np.ndarray
    owner: np.ndarray
    knots: np.ndarray
    outputs: np.ndarray
    missing: np.ndarray
    hints: np.ndarray

    @classmethod
    def of(
        cls,
        schema: Schema,
        transform: Transform,
        values: np.ndarray,
        knots: list[np.ndarray],
        hints: np.ndarray,
    ) -> "Columnwise":
        """Raises `Refused` if a column depends on several features.

        Shifting the rows of just those features that have a bit in their position shows that bit of each
        column's owner.
        """
        size, bits = max(map(len, knots)), np.arange((schema.size - 1).bit_length())
        if (1 + len(bits)) * size * schema.width > 4 * BLOCK_ELEMENTS:
            raise Refused("there are too many columns to try")
        table = np.array([own[np.minimum(np.arange(size + 1), len(own) - 1)] for own in knots]).T
        table[-1, sorted(schema.missing)] = np.nan
        order = np.random.default_rng(0).random(table.shape).argsort(axis=0)  # a fixed design
        mixed = np.take_along_axis(table, order, axis=0)
        has_bit = (np.arange(schema.size) >> bits[:, None, None]) % 2 == 1
        probes = np.vstack([mixed, *np.where(has_bit, np.roll(mixed, 1, axis=0), mixed)])
        outputs = dense(apply(transform, schema.table(probes))).astype(float, copy=False)
        plain, *shifted = outputs.reshape(1 + len(bits), size + 1, -1)
        owner, rolled = np.zeros(plain.shape[1], dtype=int), np.roll(plain, 1, axis=0)
        for bit, output in enumerate(shifted):
            moved = ~_alike(output, plain)
            if not _alike(output[:, moved], rolled[:, moved]).all():
                raise Refused("a column depends on several features")
            owner += moved << bit
        if owner.max(initial=0) >= schema.size:
            raise Refused("a column depends on several features")
        outputs = np.take_along_axis(plain, order.argsort(axis=0)[:, owner], axis=0)
        return cls(schema, transform, values, owner, table[:-1], outputs[:-1], outputs[-1], hints)

    def crossings(self, column: np.ndarray, level: np.ndarray, knot: np.ndarray) -> np.ndarray:
        """The raw value at which each column passes its level, between a `knot` and the next."""
        feature = self.owner[column]
        (low, high), (start, end) = (
            (table[knot, j], table[knot + 1, j])
            for table, j in ((self.knots, feature), (self.outputs, column))
        )
        found = np.clip(low + (level - start) / (end - start) * (high - low), low, np.nextafter(high, low))
        is_same = (self.outputs == self.knots[:, self.owner]).all(axis=0)[column]
        is_bent, found = ~self._is_straight()[column], np.where(is_same, level, found)
        # A threshold may be a training value itself, and then its last digit matters.
        doubt = LAST_DIGITS * (np.abs(low) + np.abs(high))
        for j in np.unique(feature[~is_same & ~is_bent]).tolist():
            at, cells = np.flatnonzero((feature == j) & ~is_same & ~is_bent), np.sort(self.values[:, j])
            at = at[
                np.diff(np.searchsorted(cells, [found[at] - doubt[at], found[at] + doubt[at]]), axis=0)[0] > 0
            ]
            is_bent[at], (low[at], high[at]) = (
                True,
                np.clip([found[at] - doubt[at], found[at] + doubt[at]], low[at], high[at]),
            )
        if len(bent := np.flatnonzero(is_bent & self.schema.is_number[feature])):
            found[bent] = self._narrowed(*(each[bent] for each in (column, level, low, high, start > level)))
        return found

    def _is_straight(self) -> np.ndarray:
        knots, outputs = self.knots[:, self.owner], self.outputs
        middle = np.abs(knots).argmin(axis=0), np.arange(len(self.owner))
        with np.errstate(all="ignore"):
            rise = (knots - knots[middle]) * (outputs[-1] - outputs[0]) / (knots[-1] - knots[0])
            error = np.abs(outputs[middle] + rise - outputs)
            return (error <= 1e-12 * (np.abs(rise) + np.abs(outputs[middle]))).all(axis=0)

    def _narrowed(
        self, column: np.ndarray, level: np.ndarray, low: np.ndarray, high: np.ndarray, is_above: np.ndarray
    ) -> np.ndarray:
        """By sections, first among the training values, since a threshold is often one of these."""
        feature, shares = self.owner[column], np.linspace(0, 1, SECTIONS + 1)
        hints = np.r_[self.hints, np.nextafter(self.hints, -np.inf)]
        seen = {j: np.union1d(self.values[:, j], hints) for j in np.unique(feature).tolist()}
        rounds = 0
        while rounds < ROUNDS and (np.nextafter(low, high) < high).any():
            spans, which = np.unique(np.c_[feature, low, high], axis=0, return_inverse=True)
            owners = spans[:, 0].astype(int)
            tried = spans[:, [1]] + shares * np.diff(spans[:, 1:])
            rounds += not _among(seen, owners, spans[:, 1:], tried)
            tried[:, -1] = spans[:, 2]
            place = np.arange(len(owners)) - np.searchsorted(owners, owners)
            probes = np.tile(self.knots[len(self.knots) // 2], (place.max() + 1, SECTIONS - 1, 1))
            probes[place, :, owners] = tried[:, 1:-1]
            output = dense(apply(self.transform, self.schema.table(probes.reshape(-1, self.schema.size))))
            output = output.reshape(*probes.shape[:2], -1)[place[which], :, column]
            passed = np.c_[(output > level[:, None]) != is_above[:, None], np.ones(len(low), dtype=bool)]
            low, high = (tried[which, passed.argmax(axis=1) + side] for side in (0, 1))
        return np.minimum((low + high) / 2, np.nextafter(high, low))


def _among(seen: dict[int, np.ndarray], owners: np.ndarray, spans: np.ndarray, tried: np.ndarray) -> bool:
    """Put into `tried` the training values inside each span, if it has any. Returns whether some has."""
    has_any = False
    for j, cells in seen.items():
        at = np.flatnonzero(owners == j)
        first, stop = np.searchsorted(cells, spans[at, 0], "right"), np.searchsorted(cells, spans[at, 1])
        at, first, stop = (each[first < stop] for each in (at, first, stop))
        shares = np.arange(SECTIONS - 1) / (SECTIONS - 1)
        tried[at, 1:-1] = cells[first[:, None] + (np.outer(stop - first, shares)).astype(int)]
        has_any |= bool(len(at))
    return has_any


def _alike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Column by column, but for the last digits, in which vectorised functions may differ between rows."""
    alike = (one == other).all(axis=0)
    alike[~alike] = np.isclose(one[:, ~alike], other[:, ~alike], 1e-6, 1e-12, equal_nan=True).all(axis=0)
    return alike
