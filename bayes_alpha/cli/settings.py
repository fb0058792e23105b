"""What the user asked of an audit."""

from dataclasses import dataclass
from enum import StrEnum

CLOSED_FORM, PYMC = "closed form", "PyMC"


class Paths(StrEnum):
    CLOSED_FORM = "closed-form"
    PYMC = "pymc"
    BOTH = "both"

    @property
    def names(self) -> list[str]:
        return {"closed-form": [CLOSED_FORM], "pymc": [PYMC], "both": [CLOSED_FORM, PYMC]}[self.value]


class Norm(StrEnum):
    ONE = "1"
    TWO = "2"
    INFINITY = "inf"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The command's options, with columns as typed. A count of None is chosen from the table's size."""

    alpha: list[float]
    paths: Paths
    norm: Norm
    penalty: float
    rows: int | None
    repeats: int | None
    pymc_repeats: int | None
    seed: int
    frozen: list[str]
    increasing: list[str]
    decreasing: list[str]
    integer: list[str]
    bounds: dict[str, tuple[float | None, float | None]]
    within_range: bool
    switch_cost: float | None
    budget: float | None
