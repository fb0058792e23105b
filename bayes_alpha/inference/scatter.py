"""The noise of a procedure that has no formula, from its fits to complementary halves.

With m the middle of a split's two fits and g half their difference, the mean of all fits has the variance
E[ggᵀ] − Var m. The rest, Var m, is the part of a fit's noise that is not linear in the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_alpha._util.arrays import Matrix, affine, evenly_spaced, row_scores
from bayes_alpha.inference.asymptotic.shrinkage import NoisyFit, row_emphasis, shrunk
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.normal import Normal, defender_fit
from bayes_alpha.tables.schema import Schema, standard_deviations

MOST_DIAGONAL = 1024  # coefficients; a factor with a column for each would take seconds to decompose
LEAST_OWN = 0.1  # of E[ggᵀ]; a difference of two estimated variances is no surer than that
METRIC_ROWS = 2000  # that stand for all in the shrinkage, at a cost that does not grow with the table


@dataclass(frozen=True, eq=False)
class Scatter:
    """Fits (splits, 2, C, 1+k) to halves that together hold the share `covered` of the rows.

    `rows` are some of them, and each of `groups` holds the columns that indicate one feature's categories.
    """

    fits: np.ndarray
    covered: float
    rows: Matrix
    groups: tuple[np.ndarray, ...] = ()

    @classmethod
    def of(cls, fits: np.ndarray, covered: float, schema: Schema, values: Matrix) -> "Scatter":
        """For fits on a schema's encoded columns."""
        rows = schema.encode(values[evenly_spaced(values.shape[0], METRIC_ROWS)])
        found = cls(fits, covered, rows, tuple(schema.indicators[j] for j in schema.categories))
        return replace(found, fits=found.centred(fits))

    def centred(self, coefficients: np.ndarray) -> np.ndarray:
        """The same scores with each category measured from its column's mean, and not from a noisy one."""
        coefficients = coefficients.copy()
        for columns in self.groups:
            level = coefficients[..., 1 + columns] @ self.rows[:, columns].mean(axis=0)
            coefficients[..., 1 + columns] -= level[..., None]
            coefficients[..., 0] += level
        return coefficients

    @cached_property
    def spread(self) -> np.ndarray:
        """Of each coefficient's column, (D,); zero for an intercept."""
        return np.tile(np.r_[0, standard_deviations(self.rows)], self.fits.shape[2])

    @property
    def mean(self) -> np.ndarray:
        return self.fits.mean(axis=(0, 1))

    @property
    def gaps(self) -> np.ndarray:
        """g, (splits, D), for all the rows."""
        return (self.fits[:, 0] - self.fits[:, 1]).reshape(len(self.fits), -1) * np.sqrt(self.covered) / 2

    @property
    def middles(self) -> np.ndarray:
        """m less its mean, (splits, D)."""
        return (self.fits.mean(axis=1) - self.mean).reshape(len(self.fits), -1)

    def _variances(self) -> tuple[float, float]:
        """In all: E[ggᵀ], and Var m without what comes from the rows that a split leaves out."""
        of_middles, of_gaps = (float(np.sum((each * self.spread) ** 2)) for each in (self.middles, self.gaps))
        return of_gaps + 1e-300, of_middles - (1 / self.covered - 1) * of_gaps

    def own_share(self) -> float:
        """Of E[ggᵀ], the part that is the variance of `mean`."""
        of_gaps, of_middles = self._variances()
        return float(np.clip(1 - of_middles / of_gaps, LEAST_OWN, 1))

    def deviations(self) -> np.ndarray:
        """The middles, as they would scatter if each split covered all rows."""
        of_middles = np.sum((self.middles * self.spread) ** 2) + 1e-300
        return self.middles * np.sqrt(max(self._variances()[1], 0) / of_middles)

    def factor(self, samples: np.ndarray) -> np.ndarray:
        """Of the covariance of samples (count, D) round zero, drawn towards its diagonal if they are few.

        Otherwise a step could slip between them. The diagonal is that for centred columns.
        """
        count, size = samples.shape
        if size > MOST_DIAGONAL:
            return samples.T / np.sqrt(count)
        one = np.eye(self.fits.shape[3])
        one[0, 1:] = -self.rows.mean(axis=0)
        back = np.kron(np.eye(self.fits.shape[2]), one)
        spread, share = np.sqrt(np.mean(np.linalg.solve(back, samples.T) ** 2, axis=1)), size / (size + count)
        return np.hstack([samples.T * np.sqrt((1 - share) / count), back * spread * np.sqrt(share)])

    def known(self, fit: Normal) -> Normal:
        """What a noisy fit on these columns says of the mean of all fits."""
        emphasis = row_emphasis(row_scores(self.rows, fit.mean).T)
        noise = fit.factor.T.reshape(-1, *fit.mean.shape)
        fit = Normal(self.centred(fit.mean), self.centred(noise).reshape(len(noise), -1).T)

        def moments(some: np.ndarray) -> np.ndarray:
            weighted = row_scores(self.rows, some.T).T * emphasis
            return np.vstack([weighted.sum(axis=1), affine(weighted, self.rows).T])

        return Normal(*shrunk(NoisyFit(*fit, moments, self.spread[: fit.mean.shape[1]] ** 2))[:2])

    def defender(self, fit: Normal, data: DefenderData, groups: Normal | None) -> Normal:
        """If the fits are what the procedure adds to `fit`, which has a noise of its own."""
        fit = Normal.of(fit.mean + self.mean, fit.factor, self.factor(self.gaps) * np.sqrt(self.own_share()))
        return Normal.of(*defender_fit(fit, self.known, data, groups), self.factor(self.middles))

    def noise_of_a_half(self, fit: Normal, split: int) -> Normal:
        """A half has no halves of its own, and learns the noise of its `fit` from the other splits."""
        others = replace(self, fits=np.delete(self.fits, split, axis=0), covered=1.0)
        return Normal.of(*fit, self.factor(np.sqrt(2) * others.gaps))
