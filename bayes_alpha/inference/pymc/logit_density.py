"""The density of `model.linear_model` for logistic regression, and its gradient, in one pass over the rows.

PyTensor's takes two passes, and several seconds to compile in each new process. This one stays on disk.
"""

from collections.abc import Callable

import numpy as np

from bayes_alpha._util.compiling import compiled, inner

BLOCK = 512  # rows, which stay in cache between the scores and the gradient
ONE, FARTHEST = np.float32(1), np.float32(32)
EXP = tuple(np.float32(1 / np.prod(np.arange(1.0, i + 1))) for i in range(8, -1, -1))
ATANH = tuple(np.float32(2 / i) for i in range(15, 0, -2))


def logit_density(data: dict[str, np.ndarray]) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """From the whitened coefficients to the log density and its gradient."""
    count = -(-len(data["weights"]) // BLOCK)
    size = -(-len(data["weights"]) // (16 * count)) * 16

    def in_blocks(rows: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(rows), count * size), np.float32)
        padded[:, : rows.shape[1]] = rows
        return np.ascontiguousarray(padded.reshape(-1, count, size).swapaxes(0, 1))

    columns, rest = in_blocks(data["columns"]), in_blocks(np.vstack([data["response"], data["weights"]]))
    terms = np.array([data["centre"], data["ridge"] + data["precision"], data["lasso"]])
    bases = np.array([data["basis"], data["basis"].T], order="C")
    return lambda white: _density(white, columns, rest, terms, bases)


@inner
def _polynomial(coefficients: tuple, x: np.float32) -> np.float32:
    total = np.float32(0)
    for each in coefficients:
        total = total * x + each
    return total


@inner
def _losses(eta: np.ndarray, response: np.ndarray, weights: np.ndarray) -> np.float32:
    """Their weighted sum. Each η becomes its weighted residual.

    Series stand for exp and log, to 1e-5, since the compiler can then work on many rows at once.
    """
    total = np.float32(0)
    for i in range(len(eta)):
        odds = _polynomial(EXP, -min(abs(eta[i]), FARTHEST) / np.float32(64))
        for _ in range(6):
            odds *= odds
        s = odds / (ONE + ONE + odds)
        loss = s * _polynomial(ATANH, s * s) + max(eta[i], np.float32(0)) - response[i] * eta[i]
        total += weights[i] * loss
        eta[i] = weights[i] * ((ONE if eta[i] > 0 else odds) / (ONE + odds) - response[i])
    return total


@compiled(fastmath=True, error_model="numpy")
def _add_block(
    columns: np.ndarray, rest: np.ndarray, beta: np.ndarray, eta: np.ndarray, slope: np.ndarray
) -> float:
    """The block's loss. Its gradient is added to `slope`."""
    eta[:] = 0
    for j in range(len(beta)):
        column, coefficient = columns[j], np.float32(beta[j])
        for i in range(len(eta)):
            eta[i] += coefficient * column[i]
    value = float(_losses(eta, rest[0], rest[1]))
    for j in range(len(beta)):
        column, total = columns[j], np.float32(0)
        for i in range(len(eta)):
            total += column[i] * eta[i]
        slope[j] += total
    return value


@compiled(error_model="numpy")
def _density(
    white: np.ndarray, columns: np.ndarray, rest: np.ndarray, terms: np.ndarray, bases: np.ndarray
) -> tuple[float, np.ndarray]:
    """Without fastmath, under which the order of a short sum depends on where its arrays lie in memory."""
    beta, (count, width, size) = terms[0].copy(), columns.shape
    for i in range(width):
        for j in range(width):
            beta[j] += bases[1, i, j] * white[i]
    value, slope, eta = 0.0, np.empty(width), np.empty(size, np.float32)
    for j in range(width):
        value += 0.5 * terms[1, j] * beta[j] ** 2 + terms[2, j] * abs(beta[j])
        slope[j] = terms[1, j] * beta[j] + terms[2, j] * np.sign(beta[j])
    for block in range(count):
        value += _add_block(columns[block], rest[block], beta, eta, slope)
    gradient = np.zeros(width)
    for j in range(width):
        for i in range(width):
            gradient[i] -= slope[j] * bases[0, j, i]
    return -value, gradient
