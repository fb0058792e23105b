"""What some decisions showed of a belief, and how its record says so."""

from dataclasses import replace
from typing import NamedTuple

from bayes_alpha.beliefs.record import Diagnostics
from bayes_alpha.inference.updating.errors import are_too_many
from bayes_alpha.inference.updating.propagation import Posterior

REMEDY = "The specification is probably wrong: update a ba.mixture of several kinds, or check the threshold."


class Findings(NamedTuple):
    """The log probability of the decisions; how many seem `wrong`, or were `surprises`; any other `doubt`."""

    log_evidence: float
    wrong: float
    surprises: float = 0
    doubt: str = ""

    @classmethod
    def of(cls, found: Posterior) -> "Findings":
        doubt = "no model of this belief draws the boundary that they show" * bool(found.misfit)
        return cls(found.log_evidence, found.wrong, found.surprises, doubt)

    def recorded(self, record: Diagnostics, count: int, error_rate: float | None) -> Diagnostics:
        """With these `count` decisions added to any earlier ones."""
        doubt, odd = self.doubt, max(self.wrong, self.surprises)
        if not doubt and are_too_many(odd, count, error_rate):
            doubt = f"{odd / count:.0%} of them go against all that it expected"
        new = {"decisions": count, "wrong_decisions": self.wrong, "log_evidence": self.log_evidence}
        note = f"The decisions are improbable under this belief: {doubt}. {REMEDY}"
        return replace(
            record,
            method=record.method + ", given observed decisions" * ("decisions" not in record.measures),
            measures={
                **record.measures,
                **{k: record.measures.get(k, 0.0) + float(v) for k, v in new.items()},
            },
            plausible=not doubt and record.plausible is not False,
            notes=record.notes + (note,) * bool(doubt and record.plausible is not False),
        )
