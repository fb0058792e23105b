"""Beliefs made of fitted models: linear draws if their scores prove affine, and else black boxes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.mixture import common_schema
from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.beliefs.weights import ModelWeights, read_weights
from bayes_alpha.inference.members import LinearMember, Member, belief_of, statsmodels_member
from bayes_alpha.models.stats import is_statsmodels


def from_models(models: Any, weights: Any = None, *, threshold: float | None = None, X: Any = None) -> Belief:
    """The defender is one of these fitted models.

    Parameters
    ----------
    models : sequence of fitted models
        Anything with scikit-learn's `predict`, or linear statsmodels results.
    weights : sequence, optional
        Equal by default.
    threshold : float, optional
        A probability for classifiers, a value for regressors.
    X : table, optional
        Rows like those that the models were fitted on. They give the features' spread, and the categories of
        a model that has no encoder to read them from.

    Returns
    -------
    Belief
        The models are the whole distribution, so `mcse` is zero. Models that are not linear are kept, not
        copied, so do not refit them afterwards.
    """
    if isinstance(models, Mapping):
        weights = [weights[name] for name in models] if isinstance(weights, Mapping) else weights
        models = models.values()
    models = [models] if hasattr(models, "predict") else list(models)
    if not models:
        raise ValueError("from_models needs at least one fitted model.")
    ballot = ModelWeights(read_weights(weights, len(models)), exact=True)
    members = [
        statsmodels_member(m, threshold) if is_statsmodels(m) else Member.of(m, threshold) for m in models
    ]
    members = _with_classes(members, X)
    for i, member in enumerate(members):
        if member.classes.tolist() != members[0].classes.tolist():
            raise ValueError(
                f"Model {i} has the classes {member.classes.tolist()}, "
                f"but the first has {members[0].classes.tolist()}. "
                "Fit all of them on the same labels."
            )
    if X is None:  # a model that does not say what it takes is given the rows of those that do
        telling = [m for m in members if hasattr(m.model, "n_features_in_") or isinstance(m, LinearMember)]
        schema = common_schema({f"model {i}": m.own_schema() for i, m in enumerate(telling or members)})
        values = np.zeros((1, schema.size))
    else:
        kinds = {repr(member.model): member for member in members}
        schema = common_schema({name: member.schema_of(X)[0] for name, member in kinds.items()})
        values = schema.read(X).values
    coefficients = []
    for member in members:
        coefficients.append(member.coefficients(schema, values))
        if coefficients[-1] is None:
            break
    belief = belief_of(members, None if coefficients[-1] is None else np.array(coefficients), ballot, schema)
    return belief.replacing(record=Diagnostics(f"{len(members)} fitted models"))


def _with_classes(members: list[Member], X: Any) -> list[Member]:
    """A model with only `predict` takes the classes of the others, or failing that those that it gives X."""
    silent = [m.threshold is None and not hasattr(m.model, "classes_") and type(m) is Member for m in members]
    known = [member.classes for member, quiet in zip(members, silent, strict=True) if not quiet]
    if not known and X is not None:
        given = np.unique([member.model.predict(X) for member in members])
        known = [given] if len(given) > 1 else []
    return [
        replace(m, classes=known[0]) if quiet and known else m
        for m, quiet in zip(members, silent, strict=True)
    ]
