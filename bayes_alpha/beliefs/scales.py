"""Averaging linear models, whose decisions do not depend on the scale of their coefficients."""

import numpy as np

TYLER_ROUNDS = 30  # the iteration converges linearly, and its result only weights an average
LONGEST = 3  # times the median length; draws that differ only by noise stay below it


def common_scale(squares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A divisor for each model that makes the models comparable, from their squared coefficients (models, q).

    This is Tyler's normalisation with a diagonal shape: each model's coefficients get the same length,
    measured in units of their typical size. So the result depends neither on any model's scale nor on the
    features' units.
    """
    lengths = squares.mean(axis=1) + 1e-300
    for _ in range(TYLER_ROUNDS):
        typical = (weights / lengths) @ squares
        used = typical > 0
        lengths = squares @ np.divide(1, typical, out=np.zeros_like(typical), where=used)
        lengths = lengths / max(used.sum(), 1) + 1e-300
    return np.sqrt(lengths)


def blend(coefficients: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of coefficients (models, C, 1+k), each brought to a common scale first."""
    if len(coefficients) == 1:
        return coefficients[0]
    scales = common_scale(coefficients.reshape(len(weights), -1) ** 2, weights)
    return np.tensordot(weights / scales, coefficients, 1)


def robust_mean(coefficients: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The plain mean of draws (models, C, 1+k), except that none may swamp it by its scale alone."""
    flat = coefficients.reshape(len(weights), -1)
    squares = np.einsum("ij,ij->i", flat, flat) + 1e-300
    most = LONGEST**2 * np.partition(squares, len(squares) // 2)[len(squares) // 2]
    return ((weights * np.sqrt(np.minimum(most / squares, 1))) @ flat).reshape(coefficients.shape[1:])
