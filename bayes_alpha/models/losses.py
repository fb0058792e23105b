"""Each loss with its link, written once for the closed form, the sampler and the refits.

Scores η and responses y have the shape (..., C, n): C numbers for each of n rows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import linalg, special

NUMPY = SimpleNamespace(
    exp=np.exp,
    softplus=lambda x: np.log1p(np.exp(-np.abs(x))) + np.maximum(x, 0),
    log_ndtr=special.log_ndtr,
    log1mexp=lambda x: np.log(-np.expm1(np.minimum(x, -1e-300))),
    logsumexp=special.logsumexp,
)


class Loss(ABC):
    """The negative log-likelihood of one row, at unit dispersion."""

    is_regression = False

    @abstractmethod
    def value(self, eta: Any, y: Any, xp: Any = NUMPY) -> Any:
        """(..., n). `xp` supplies the functions in NUMPY, so that PyMC can trace this too."""

    @abstractmethod
    def gradient(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """With respect to η, (..., C, n)."""

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value and the gradient together."""
        return self.value(eta, y), self.gradient(eta, y)

    @abstractmethod
    def information(self, eta: np.ndarray) -> np.ndarray:
        """The Fisher information in η (C, n), as (C, C, n)."""

    @abstractmethod
    def simulate(
        self, eta: np.ndarray, counts: np.ndarray, noise: Any, rng: np.random.Generator
    ) -> np.ndarray:
        """The mean of `counts` (..., n) responses a row. `noise` is a regression's standard deviation."""

    @abstractmethod
    def cut(self, threshold: float | None) -> float:
        """The score above which the decision is class 1."""

    def class_scores(self, coefficients: np.ndarray) -> np.ndarray:
        """Coefficients (..., C, q) as those of the scores that decide."""
        return coefficients


class Classification(Loss):
    """A loss for class labels."""

    @abstractmethod
    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        """Of each class, (..., K, n)."""

    @property
    def responses(self) -> np.ndarray:
        """The response that stands for each class, (C, K)."""
        return np.array([[0.0, 1.0]])

    def link(self, probability: float) -> float:
        raise ValueError(
            "threshold applies to two classes; with more, the highest score decides. Leave it out."
        )

    def cut(self, threshold: float | None) -> float:
        if threshold is not None and not 0 < threshold < 1:
            raise ValueError(
                f"A classifier's threshold is a probability strictly between 0 and 1, not {threshold!r}."
            )
        return float(self.link(0.5 if threshold is None else threshold))

    def simulate(
        self, eta: np.ndarray, counts: np.ndarray, noise: Any, rng: np.random.Generator
    ) -> np.ndarray:
        chances = np.moveaxis(self.probabilities(eta), -2, -1)
        drawn = np.moveaxis(rng.multinomial(counts, chances / chances.sum(axis=-1, keepdims=True)), -1, -2)
        return self.responses @ (drawn / np.maximum(counts, 1)[..., None, :])


class Binary(Classification):
    """Two classes, with P[y = 1] = F(η)."""

    @abstractmethod
    def log_chances(self, eta: Any, xp: Any = NUMPY) -> tuple[Any, Any]:
        """log(1 − F) and log F."""

    @abstractmethod
    def log_density(self, eta: np.ndarray) -> np.ndarray:
        """The logarithm of F's derivative."""

    def value(self, eta: Any, y: Any, xp: Any = NUMPY) -> Any:
        no, yes = self.log_chances(eta, xp)
        return -((1 - y) * no + y * yes)[..., 0, :]

    def gradient(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        (no, yes), density = self.log_chances(eta), self.log_density(eta)
        return (1 - y) * np.exp(density - no) - y * np.exp(density - yes)

    def information(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(2 * self.log_density(eta) - sum(self.log_chances(eta)))[None]

    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(np.concatenate(self.log_chances(eta), axis=-2))

    def simulate(
        self, eta: np.ndarray, counts: np.ndarray, noise: Any, rng: np.random.Generator
    ) -> np.ndarray:
        used, response = np.flatnonzero(counts), np.zeros(eta.shape)
        counts, chances = counts.ravel()[used], np.exp(self.log_chances(eta.ravel()[used])[1])
        response.ravel()[used] = rng.binomial(counts, chances) / counts
        return response


@dataclass(frozen=True)
class Logit(Binary):
    def link(self, probability: float) -> float:
        return special.logit(probability)

    def log_chances(self, eta: Any, xp: Any = NUMPY) -> tuple[Any, Any]:
        no = -xp.softplus(eta)
        return no, eta + no

    def log_density(self, eta: np.ndarray) -> np.ndarray:
        return np.add(*self.log_chances(eta))

    def gradient(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """In place and in the precision of η, since refits spend their time here."""
        odds = np.exp(np.minimum(eta, 40))
        odds /= odds + 1
        return odds - y

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With one exponential and one logarithm."""
        capped = np.minimum(eta, 40.0)
        odds = np.exp(capped)
        total = odds + 1
        odds /= total
        odds -= y
        np.log(total, out=total)
        total -= capped
        total += np.multiply(1 - y, eta, out=capped)
        return total[..., 0, :], odds


@dataclass(frozen=True)
class Probit(Binary):
    def link(self, probability: float) -> float:
        return special.ndtri(probability)

    def log_chances(self, eta: Any, xp: Any = NUMPY) -> tuple[Any, Any]:
        return xp.log_ndtr(-eta), xp.log_ndtr(eta)

    def log_density(self, eta: np.ndarray) -> np.ndarray:
        return -0.5 * (eta**2 + np.log(2 * np.pi))


@dataclass(frozen=True)
class ComplementaryLogLog(Binary):
    def link(self, probability: float) -> float:
        return np.log(-np.log1p(-probability))

    def log_chances(self, eta: Any, xp: Any = NUMPY) -> tuple[Any, Any]:
        no = -xp.exp(eta.clip(-600, 25))
        return no, xp.log1mexp(no)

    def log_density(self, eta: np.ndarray) -> np.ndarray:
        eta = eta.clip(-600, 25)
        return eta - np.exp(eta)


@dataclass(frozen=True)
class Multinomial(Classification):
    """Softmax over `classes` scores.

    Adding the same to every score changes nothing, so η holds K − 1 orthonormal contrasts, in which a ridge
    penalty has the same form. A lasso penalty has not, and needs all K (`redundant`).
    """

    classes: int
    redundant: bool = False

    @cached_property
    def responses(self) -> np.ndarray:
        return np.eye(self.classes) if self.redundant else linalg.helmert(self.classes)

    def cut(self, threshold: float | None) -> float:
        return 0.0 if threshold is None else self.link(threshold)

    def class_scores(self, coefficients: np.ndarray) -> np.ndarray:
        return self.responses.T @ coefficients

    def probabilities(self, eta: np.ndarray) -> np.ndarray:
        return special.softmax(self.class_scores(eta), axis=-2)

    def value(self, eta: Any, y: Any, xp: Any = NUMPY) -> Any:
        return xp.logsumexp(self.class_scores(eta), axis=-2) - (y * eta).sum(axis=-2)

    def gradient(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.evaluate(eta, y)[1]

    def evaluate(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = self.class_scores(eta)
        top = scores.max(axis=-2, keepdims=True)
        chances = np.exp(np.subtract(scores, top, out=scores), out=scores)
        total = chances.sum(axis=-2, keepdims=True)
        chances /= total
        return (np.log(total) + top)[..., 0, :] - (y * eta).sum(axis=-2), self.responses @ chances - y

    def information(self, eta: np.ndarray) -> np.ndarray:
        chances = self.probabilities(eta)
        mean = self.responses @ chances
        return (self.responses[:, None] * self.responses) @ chances - mean[:, None] * mean


@dataclass(frozen=True)
class Squared(Loss):
    """½(y − η)²."""

    is_regression = True

    def value(self, eta: Any, y: Any, xp: Any = NUMPY) -> Any:
        return 0.5 * ((y - eta) ** 2)[..., 0, :]

    def gradient(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        return eta - y

    def information(self, eta: np.ndarray) -> np.ndarray:
        return np.ones((1, *eta.shape))

    def simulate(
        self, eta: np.ndarray, counts: np.ndarray, noise: Any, rng: np.random.Generator
    ) -> np.ndarray:
        return eta + noise * rng.standard_normal(eta.shape) / np.sqrt(np.maximum(counts, 1))[..., None, :]

    def cut(self, threshold: float | None) -> float:
        if threshold is None or not np.isfinite(threshold):
            raise ValueError(
                "A regressor decides by a cut-off. Pass threshold, the value above which it gives class 1."
            )
        return float(threshold)


LINKS: dict[str, Binary] = {"logit": Logit(), "probit": Probit(), "cloglog": ComplementaryLogLog()}
