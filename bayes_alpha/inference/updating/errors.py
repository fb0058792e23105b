"""Observed decisions that are wrong. Their share ε is given by the user, or learnt under a Beta prior."""

from typing import Any

import numpy as np
from scipy.special import betaln, xlogy

WRONG, RIGHT = 0.25, 25  # the prior's counts: one in a hundred is expected, and one in ten is no shock
LEAST, MOST = 1e-9, 0.49  # so that no decision is impossible, and none says the opposite
TOLERATED = 0.05  # the share that is still "a few"


def estimated_rate(wrong: float, total: int, error_rate: float | None) -> float:
    rate = (WRONG + wrong) / (WRONG + RIGHT + total) if error_rate is None else error_rate
    return min(max(rate, LEAST), MOST)


def log_chance(wrong: Any, total: int, error_rate: float | None) -> Any:
    """That so many particular decisions are wrong, and the rest right."""
    if error_rate is None:
        return betaln(WRONG + wrong, RIGHT + total - wrong) - betaln(WRONG, RIGHT)
    rate = estimated_rate(0, total, error_rate)
    return xlogy(wrong, rate) + xlogy(total - wrong, 1 - rate)


def are_too_many(wrong: float, total: float, error_rate: float | None) -> bool:
    """By three standard deviations."""
    expected = total * max(TOLERATED, error_rate or 0)
    return bool(wrong > expected + 3 * np.sqrt(expected))


class Undecided(ValueError):
    """The belief's models can make no decision on the row at the position that is its argument."""


def require_decided(is_decided: np.ndarray) -> None:
    if not is_decided.all():
        raise Undecided(int(is_decided.argmin()))
