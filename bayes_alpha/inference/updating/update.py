"""Which way each kind of belief takes in decisions."""

import warnings
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_alpha._util.arguments import is_number
from bayes_alpha._util.arrays import Matrix, evenly_spaced
from bayes_alpha._util.threads import threads_for
from bayes_alpha.beliefs.base import Belief, require_belief
from bayes_alpha.beliefs.ensemble import for_sparse_rows
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.mixture import MixtureBelief
from bayes_alpha.beliefs.protocols import Gaussian, LinearDraws, Mixed, Sample, Transformed
from bayes_alpha.beliefs.replay import Pair, Replay
from bayes_alpha.beliefs.structure import likeliest, rebuilt
from bayes_alpha.inference.updating.errors import Undecided, require_decided
from bayes_alpha.inference.updating.findings import ONE_SIDED, Findings
from bayes_alpha.inference.updating.linear import draws_given, gaussian_given
from bayes_alpha.inference.updating.pooled import pooled_given
from bayes_alpha.inference.updating.propagation import DOUBT
from bayes_alpha.inference.updating.reweighting import bayes_rule, reweighted
from bayes_alpha.tables.labels import read_labels

ENOUGH_DRAWS = 400  # effective ones, or half of a smaller sample, with which reweighting is kept
NEGLIGIBLE = 1e-9  # a part's weight, below which it would only slow every search
REPLAYED_ROWS = 5000


def update(belief: Belief, X: Any, decisions: Any, *, error_rate: float | None = None) -> Belief:
    """The belief, given that the real defender made these decisions on these rows.

    Parameters
    ----------
    belief : Belief
        It is left as it is. It may have been updated already, with other rows.
    X : table
        Rows that the defender has decided on, and that were not chosen by its decision. Copies of a row count
        once, with their majority.
    decisions : labels
        What the defender said, and not what was true.
    error_rate : float, optional
        The share of the decisions that were recorded wrongly, or overruled at random. By default it is
        learnt.

    Returns
    -------
    Belief
        A mixture has new `weights`. `diagnose` says whether the decisions are `plausible` under the belief.
    """
    require_belief(belief, "update")
    if error_rate is not None and not (is_number(error_rate) and 0 <= error_rate < 0.5):
        raise ValueError(f"error_rate must be a share from 0 to below 0.5, such as 0.01; got {error_rate!r}.")
    values = (rows := belief.schema.read(X)).values
    labels = read_labels(belief.classes, values.shape[0], decisions, "decisions")
    if not len(labels) or not len(used := _counted(values, labels)):
        return belief
    if not belief.schema.has_table and sparse.issparse(values):
        belief = rebuilt(belief, for_sparse_rows)
    try:
        with threads_for(len(used) * belief.schema.width**2):
            new, found = _updated(belief, belief.schema.encode(values[used]), labels[used], error_rate)
    except Undecided as error:
        name = rows.label(used[error.args[0]])
        raise ValueError(f"The belief's models cannot take row {name!r} of X. Drop that row.") from None
    if found.is_one_sided:
        warnings.warn(ONE_SIDED, RuntimeWarning, stacklevel=2)
    return new


def _counted(values: Matrix, labels: np.ndarray) -> np.ndarray:
    """The position of one copy of each row, with the decision that most of them have; none for a tie."""
    if sparse.issparse(values):
        keys = values @ np.random.default_rng(0).normal(size=values.shape[1])
    else:
        keys = pd.util.hash_pandas_object(pd.DataFrame(values + 0.0), index=False).to_numpy()
    row = pd.factorize(keys)[0]
    votes = np.zeros((row.max() + 1, labels.max() + 1), int)
    np.add.at(votes, (row, labels), 1)
    wins = votes == votes.max(axis=1, keepdims=True)
    winners = np.flatnonzero(wins[row, labels] & (wins.sum(axis=1) == 1)[row])
    return winners[np.unique(row[winners], return_index=True)[1]]


def _updated(
    belief: Any, rows: Matrix, labels: np.ndarray, error_rate: float | None
) -> tuple[Belief, Findings]:
    """With its record and its replay."""
    if isinstance(belief, Mixed):
        return _mixture(belief, rows, labels, error_rate)
    new, found = _given(belief, rows, labels, error_rate)
    record = found.recorded(belief.record, len(labels), error_rate)
    replay = belief.replay and _replay(
        belief.replay, rows[evenly_spaced(len(labels), REPLAYED_ROWS)], error_rate
    )
    return replaced(new, record=record, replay=replay, trace=None), found


def _mixture(
    belief: Any, rows: Matrix, labels: np.ndarray, error_rate: float | None
) -> tuple[Belief, Findings]:
    """Its findings are those of the part that now weighs most."""
    parts, found = zip(*(_updated(part, rows, labels, error_rate) for part in belief.components), strict=True)
    evidences = np.array([each.log_evidence for each in found])
    # A wrong kind can pass off its mistakes as wrong decisions, though they all lie near its boundary.
    weights = bayes_rule(
        belief.weights,
        evidences / max(each.repetition for each in found)
        - DOUBT * np.array([bool(each.doubt) for each in found]),
    )[0]
    weights[weights < NEGLIGIBLE] = 0
    new = MixtureBelief(dict(zip(belief.parts, parts, strict=True)), weights / weights.sum())
    best = found[weights.argmax()]._replace(log_evidence=bayes_rule(belief.weights, evidences)[1])
    record = replace(belief.record, parts=new.record.parts)
    return replaced(new, record=best.recorded(record, len(labels), error_rate)), best


def _given(belief: Any, rows: Matrix, labels: np.ndarray, error_rate: float | None) -> tuple[Any, Findings]:
    if isinstance(belief, Transformed):
        features, inside = belief.features(rows)
        require_decided(inside)
        inner, findings = _given(belief.components[0], features, labels, error_rate)
        return belief.with_components([inner]), findings
    if isinstance(belief, Gaussian):
        new, found = gaussian_given(belief, rows, labels, error_rate)
        return new, Findings.of(found)
    if not isinstance(belief, Sample):
        raise TypeError(
            f"{belief!r} gives only each row's own probability, so one decision says nothing of another. "
            "Give update a Gaussian, draws or fitted models."
        )
    weights, exact = belief.model_weights, None
    if weights.pooling is None:
        exact = reweighted(belief, rows, labels, error_rate)
        enough = min(ENOUGH_DRAWS, len(weights) / 2)
        if not weights.is_population and exact[0].model_weights.effective_size >= enough:
            return exact
    new, found = (draws_given if isinstance(belief, LinearDraws) else pooled_given)(
        belief, rows, labels, error_rate
    )
    if exact is None or not weights.is_population:
        return new, Findings.of(found)
    if found.log_evidence - DOUBT < exact[1].log_evidence and not found.misfit:
        return exact
    return new, Findings.of(found)._replace(doubt="the defender is none of its models")


def _replay(replay: Replay, rows: Matrix, error_rate: float | None) -> Replay:
    """Each half's belief sees one of its own defenders decide on the same rows."""
    turns = count()

    def seen(pair: Pair) -> Pair:
        defender = rebuilt(
            pair.defender, lambda models: models.take([next(turns) % len(models.model_weights)])
        )
        with suppress(Undecided):  # a half's preprocessing may refuse what the whole's accepts
            surrogate = _given(pair.surrogate, rows, likeliest(defender, rows), error_rate)[0]
            pair = pair._replace(surrogate=surrogate, defender=defender)
        return pair

    return replay.changed(seen, trusts_euclidean=False)
