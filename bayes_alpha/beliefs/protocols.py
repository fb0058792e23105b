"""What a belief may offer besides `success`. Each offer opens a faster or a better method to it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.scorer import Scorer
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.models.structure.additive import Additive
from bayes_alpha.models.structure.records import Structure
from bayes_alpha.tables.labels import Goal
from bayes_alpha.tables.schema import Schema


class Moments(NamedTuple):
    """The mean (1+k,) and covariance of the coefficients of a two-class score, intercept first."""

    mean: np.ndarray
    cov: Covariance


class Draws(NamedTuple):
    """A set of linear models, and the weights of their votes."""

    scorer: Scorer
    weights: ModelWeights


class _ByClass(type(Protocol)):  # type: ignore[misc]
    """Remembers the verdict for each class, since `isinstance` of a protocol takes ten microseconds."""

    def __instancecheck__(cls, instance: Any) -> bool:
        verdicts = _VERDICTS.setdefault(type(instance), {})
        if cls not in verdicts:
            verdicts[cls] = super().__instancecheck__(instance)
        return verdicts[cls]


_VERDICTS: WeakKeyDictionary[type, dict[Any, bool]] = WeakKeyDictionary()


@runtime_checkable
class Gaussian(Protocol, metaclass=_ByClass):
    """Normally distributed coefficients."""

    def moments(self) -> Moments: ...


@runtime_checkable
class LinearDraws(Protocol, metaclass=_ByClass):
    """A set of linear models."""

    def linear_draws(self) -> Draws: ...


@runtime_checkable
class Sample(Protocol, metaclass=_ByClass):
    """A set of models that vote, of which some can be set aside."""

    model_weights: ModelWeights

    def take(self, models: Any) -> Self: ...


@runtime_checkable
class Scored(Protocol, metaclass=_ByClass):
    """A set of models whose scores can be asked for, but not their slopes."""

    model_weights: ModelWeights

    def model_scores(self, rows: np.ndarray, models: np.ndarray) -> np.ndarray:
        """(n, m, C) for encoded rows and the positions (m,) of some models; NaN where one refuses a row."""


@runtime_checkable
class Smooth(Scored, Protocol, metaclass=_ByClass):
    """A set of models that give their slopes too."""

    def model_slopes(self, rows: np.ndarray, models: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(n, m, k), of the sum of each model's scores with `weights` (n, m, C)."""


@runtime_checkable
class Structured(Protocol, metaclass=_ByClass):
    """A set of models whose trees, curves and layers are known, over the values of the schema `source`."""

    model_weights: ModelWeights
    source: Schema

    def structures(self) -> Sequence[Structure]: ...


@runtime_checkable
class Composite(Protocol, metaclass=_ByClass):
    """Made of other beliefs, whose probabilities add up with `weights`."""

    components: Sequence[Any]
    weights: np.ndarray

    def with_components(self, components: Sequence[Any]) -> Self: ...


@runtime_checkable
class Mixed(Composite, Protocol, metaclass=_ByClass):
    """A composite whose components are over its own columns, and have names."""

    @property
    def parts(self) -> Mapping[str, Any]: ...

    def breakdown(self, rows: Matrix, goal: Goal) -> np.ndarray:
        """`success`, and then the probability under each part: (2 + parts, n)."""


@runtime_checkable
class Transformed(Composite, Protocol, metaclass=_ByClass):
    """A composite with one component, which is over other columns, perhaps `additive` in the raw ones."""

    source: Schema
    additive: Additive | None

    def features(self, rows: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Encoded rows in those columns, zero outside the transformation's domain; and which are inside."""


@runtime_checkable
class Conditional(Protocol, metaclass=_ByClass):
    """Linear, once some categories are given."""

    def conditions(self) -> np.ndarray:
        """The indicator columns on which its coefficients depend."""

    def given(self, row: np.ndarray) -> Any:
        """The linear belief for encoded rows that agree with this one in those."""


@runtime_checkable
class Translatable(Protocol, metaclass=_ByClass):
    """Able to take another encoding of the same features."""

    def expressed_in(self, schema: Schema, matrix: sparse.csr_array | None) -> Self:
        """`matrix` (1+k_new, 1+k) takes coefficients there, and is None if they stay as they are."""


@runtime_checkable
class Storable(Protocol, metaclass=_ByClass):
    """Able to be saved without pickle."""

    def stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Facts for JSON, with the `kind` under which `load_belief` knows it, and arrays by name."""
