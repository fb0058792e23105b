"""What some decisions showed of a belief, and how its record says so."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.inference.updating.errors import are_too_many
from bayes_alpha.inference.updating.propagation import SURPRISE, Posterior

MEASURES = "decisions", "wrong_decisions", "surprising_decisions", "log_evidence"
LOPSIDED = 0.8  # the share of one side near the boundary that a rare class can explain
IMPROBABLE = "The decisions are improbable under this belief"
MISFIT, ODD = "no model of it draws the boundary that they show", "of them go against all that it expected"
ONE_SIDED = (
    "Near the boundary nearly all of these rows have the same decision. If they were chosen by it, as "
    "approved customers are, steps will fall far short. Pass all rows that were decided on, or a random "
    "sample of them."
)
REMEDY = "The specification is probably wrong: update a ba.mixture of several kinds, or check the threshold."


class Findings(NamedTuple):
    """The log probability of the decisions; how many seem `wrong`, or were `surprises`; any other `doubt`.

    The evidence counts each independent fact `repetition` times.
    """

    log_evidence: float
    wrong: float
    surprises: float = 0
    doubt: str = ""
    repetition: float = 1.0
    is_one_sided: bool = False

    @classmethod
    def of(cls, found: Posterior) -> "Findings":
        doubt, most = MISFIT * bool(found.misfit), np.bincount(found.near, minlength=1).max()
        is_one_sided = bool(most and bdtrc(most - 1, len(found.near), LOPSIDED) < SURPRISE)
        return cls(found.log_evidence, found.wrong, found.surprises, doubt, found.repetition, is_one_sided)

    def recorded(self, record: Diagnostics, count: int, error_rate: float | None) -> Diagnostics:
        """With these `count` decisions added to any earlier ones."""
        new = zip(MEASURES, (count, self.wrong, self.surprises, self.log_evidence), strict=True)
        measures = {name: record.measures.get(name, 0.0) + float(value) for name, value in new}
        total, wrong, surprises, _ = measures.values()
        # Odd decisions are judged over all updates, and a wrong boundary stays wrong.
        notes = [note for note in record.notes if ODD not in note]
        doubts = [self.doubt] if self.doubt else []
        if not doubts and are_too_many(odd := max(wrong, surprises), total, error_rate):
            doubts.append(f"{odd / total:.0%} {ODD}")
        notes += [f"{IMPROBABLE}: {doubt}. {REMEDY}" for doubt in doubts] + [ONE_SIDED] * self.is_one_sided
        return replace(
            record,
            method=record.method + ", given observed decisions" * ("decisions" not in record.measures),
            measures={**record.measures, **measures},
            plausible=not any(note.startswith(IMPROBABLE) for note in notes),
            notes=tuple(dict.fromkeys(notes)),
        )
