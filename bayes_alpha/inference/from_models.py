"""Beliefs made of fitted models: linear scores, other known structures, or else black boxes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.ensemble import FittedEnsemble
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.structured import StructuredBelief
from bayes_alpha.beliefs.weights import ModelWeights, read_shares
from bayes_alpha.inference.assemble import black_boxes, linear_models
from bayes_alpha.models.fitted import FittedModel
from bayes_alpha.models.linear import linear_coefficients
from bayes_alpha.models.reading import read_model, says_what_it_gives, says_what_it_takes
from bayes_alpha.models.structure.additive import linear_structure
from bayes_alpha.models.structure.reading import Reader
from bayes_alpha.tables.common import common_schema
from bayes_alpha.tables.labels import require_same_classes
from bayes_alpha.tables.probes import check_rows
from bayes_alpha.tables.schema import Schema
from bayes_alpha.tables.tolerances import with_domain


def from_models(models: Any, weights: Any = None, *, threshold: float | None = None, X: Any = None) -> Belief:
    """The defender is one of these fitted models.

    Parameters
    ----------
    models : fitted model, or a sequence or mapping of them
        Anything with scikit-learn's `predict`; statsmodels results; a native booster; or a function from a
        table to labels, probabilities or numbers.
    weights : sequence or mapping, optional
        Equal by default.
    threshold : float, optional
        A probability for classifiers, a value for regressors.
    X : table, optional
        Rows like those that the models were fitted on. They give the features' spread, which are whole
        numbers or dummies, and the categories of a model that has no encoder to read them from.

    Returns
    -------
    Belief
        The models are the whole distribution, so `mcse` is zero. Models that are not linear are kept, not
        copied, so do not refit them afterwards.
    """
    if not isinstance(models, Mapping):
        is_one = hasattr(models, "predict") or isinstance(models, str) or not isinstance(models, Iterable)
        models = dict(enumerate([models] if is_one else models))
    if not models:
        raise ValueError("from_models needs at least one fitted model.")
    shares = read_shares(weights, len(models), "model", names=models)
    distinct = {id(model): model for model in models.values()}
    read, schema, values = _read(distinct, threshold, X)
    require_same_classes({name: read[id(model)].classes for name, model in models.items()}, "model")

    keys, population = [id(model) for model in models.values()], ModelWeights(shares, True, are_fitted=True)
    fitted = [read[key] for key in keys]
    linear = {key: linear_coefficients(each, schema, values) for key, each in read.items()}
    if all(found is not None for found in linear.values()):
        belief = linear_models(np.array([linear[key] for key in keys]), population, schema, fitted[0].classes)
        return replaced(belief, record=Diagnostics(f"{len(fitted)} fitted models, as linear scores"))
    for each in read.values() if schema.has_table else ():
        schema = with_domain(schema, each.strict_scores, values)
    reader, structures = Reader(schema, values), {}
    for key, found in linear.items():
        structure = reader.structure(read[key]) if found is None else linear_structure(schema, found)
        if structure is None:
            belief = black_boxes(fitted, population, schema, values)
            return replaced(belief, record=Diagnostics(f"{len(fitted)} fitted models, as black boxes"))
        structures[key] = structure
    belief = StructuredBelief(
        [structures[key] for key in keys],
        population,
        schema,
        fitted[0].classes,
        FittedEnsemble(fitted, sparse.issparse(values)),
    )
    return replaced(belief, record=Diagnostics(f"{len(fitted)} fitted models, by their structure"))


def _read(
    models: dict[int, Any], threshold: float | None, X: Any
) -> tuple[dict[int, FittedModel], Schema, Matrix]:
    """The models, the schema of the rows that all accept, and some such rows as values.

    A model that does not say what it gives or takes is given the classes or the rows of those that do.
    """
    read: dict[int, FittedModel] = {}
    described: dict[str, tuple[Schema, Matrix]] = {}
    rows, classes, places = X, None, {key: i for i, key in enumerate(models)}
    for key in sorted(
        models, key=lambda k: (not says_what_it_takes(models[k]), not says_what_it_gives(models[k]))
    ):
        is_lent = X is None and described and not says_what_it_takes(models[key])
        if is_lent:
            schema, values = next(iter(described.values()))
            rows = schema.table(check_rows(schema, values))
        read[key] = fitted = read_model(models[key], threshold, rows, classes)
        classes = fitted.classes
        if not is_lent:
            described[f"model {places[key]}"] = fitted.describe(X)
    schema = common_schema({name: own for name, (own, _) in described.items()})
    if X is not None:
        return read, schema, schema.read(X).values
    own, values = max(described.values(), key=lambda pair: pair[0].has_table)
    return (
        read,
        schema,
        schema.read(own.table(values)).values
        if own.has_table
        else 1.0 * schema.is_number[None, : schema.size],
    )
