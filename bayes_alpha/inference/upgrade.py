"""Opening a belief that `joblib.dump` saved, also when its classes have since moved or changed.

A pickle names its classes. An object of one that no longer exists is read as a plain record, and made anew.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pickle import UnpicklingError
from typing import Any

import numpy as np
from joblib import numpy_pickle

from bayes_alpha._util.arrays import row_scores
from bayes_alpha._util.files import read_path
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.base import require_belief
from bayes_alpha.beliefs.ensemble import BlackBoxBelief, FittedEnsemble
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.linear_draws import linear_belief
from bayes_alpha.beliefs.mixture import MixtureBelief
from bayes_alpha.beliefs.transformed import TransformedBelief
from bayes_alpha.beliefs.weights import ModelWeights
from bayes_alpha.inference.pymc.compiled_score import CompiledScore
from bayes_alpha.models.classifiers import Classifier
from bayes_alpha.models.fitted import FittedModel
from bayes_alpha.models.formulas import Columns
from bayes_alpha.models.pipelines import Preprocessing
from bayes_alpha.models.predictors import Predictor
from bayes_alpha.models.reading import read_model, says_what_it_gives
from bayes_alpha.tables.common import reencoded
from bayes_alpha.tables.schema import Schema


def load_pickled(path: str | os.PathLike) -> Belief:
    """Read a belief that `joblib.dump` saved under this or any earlier version.

    Like `joblib.load` it can run any code, so use it only on a file that you trust.
    """
    name = str(read_path(path))
    # joblib.load takes no other unpickler, so its two steps are repeated here.
    with open(name, "rb") as raw, numpy_pickle._validate_fileobject_and_memmap(raw, name) as (file, _):
        try:
            belief = _renewed(_Unpickler(name, file, ensure_native_byte_order=True).load())
        except (KeyError, EOFError, UnpicklingError) as error:
            raise ValueError(
                f"{name} is not a whole file of joblib.dump. For one of to_netcdf, use ba.load_belief."
            ) from error
    require_belief(belief, "load_pickled")
    return belief


class _Record:
    """The attributes of an object whose class is gone."""

    def __new__(cls, *_: Any) -> "_Record":
        return super().__new__(cls)


class _Unpickler(numpy_pickle.NumpyUnpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            if not module.startswith("bayes_alpha."):
                raise
            return type(name, (_Record,), {})


def _renewed(old: Any) -> Any:
    if not isinstance(old, _Record) or type(old).__name__ not in _FORMAT_1:
        return old
    new = _FORMAT_1[type(old).__name__](old)
    if not isinstance(new, Belief):
        return new
    kept = ("schema", "source", "reference", "record", "trace", "chains")
    return replaced(new, **{name: value for name, value in vars(old).items() if name in kept})


@dataclass(frozen=True, eq=False)
class _LinearScores:
    """A statsmodels model, of which format 1 kept only the coefficients."""

    schema: Schema
    coefficients: np.ndarray

    def __call__(self, table: Any) -> np.ndarray:
        return row_scores(reencoded(self.schema, table), self.coefficients)


def _member(old: Any) -> FittedModel:
    if says_what_it_gives(old.model):
        return read_model(old.model, old.threshold)
    is_labelling = old.threshold is None or hasattr(old.model, "predict_proba")
    return (Classifier if is_labelling else Predictor)(old.model, old.classes, old.threshold)


def _black_box(old: Any) -> Belief:
    belief = BlackBoxBelief(_renewed(old.committee), _renewed(old.ballot), old.schema, old.classes)
    return replaced(belief, positions=old.members)


_FORMAT_1: dict[str, Callable[[Any], Any]] = {
    "Ballot": lambda old: ModelWeights(old.weights, old.exact, old.exact),
    "BlackBoxBelief": _black_box,
    "Columns": lambda old: Columns(old.kept, old.spec),
    "CompiledScore": lambda old: CompiledScore(old.function, old.parameters),
    "LinearMember": lambda old: Predictor(
        _LinearScores(old.model.schema, old.model.reference), old.classes, 0.0
    ),
    "Member": _member,
    "Members": lambda old: FittedEnsemble([_renewed(member) for member in old.members]),
    "Mixture": lambda old: MixtureBelief(
        {name: _renewed(part) for name, part in old.components.items()}, old.weights
    ),
    "SampledBelief": lambda old: linear_belief(old.coefficients, _renewed(old.ballot), old.classes),
    "Steps": lambda old: Preprocessing(old.steps),
    "TransformedBelief": lambda old: TransformedBelief(
        _renewed(old.transform), _renewed(old.inner), old.schema
    ),
}
