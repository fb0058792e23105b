"""Reading the plain arguments that several public functions share."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np


def require_count(value: Any, argument: str, least: int) -> None:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise ValueError(f"{argument} must be a whole number of {least} or more, not {value!r}.")


def is_number(value: Any) -> bool:
    """Whether a value is one real number, which NaN is not."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return isinstance(value, Real) and value == value


def read_numbers(values: Any, argument: str) -> np.ndarray:
    """A new array of floats."""
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{argument} must hold numbers: {error}.") from None


def read_weights(weights: Any, count: int, argument: str, each: str) -> np.ndarray:
    """One finite weight of zero or more for each of `count` things, not all zero; ones by default."""
    if weights is None:
        return np.ones(count)
    given = read_numbers(weights, argument)
    if given.shape not in ((), (count,)):
        raise ValueError(
            f"{argument} has the shape {given.shape}. Give one weight for each of the {count} {each}s."
        )
    given = given * np.ones(count)
    if (wrong := ~(np.isfinite(given) & (given >= 0))).any():
        raise ValueError(
            f"{argument} must be finite and not negative, but {each} {wrong.argmax()} has {given[wrong][0]}."
        )
    if not given.any():
        raise ValueError(f"Every weight in {argument} is zero. Give at least one {each} a positive weight.")
    return given


def generator(random_state: Any) -> np.random.Generator:
    """From None, a seed, a Generator, or a RandomState, which is advanced as scikit-learn would."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            "random_state must be None, a whole number of 0 or more, a Generator or a RandomState, "
            f"not {random_state!r}."
        ) from None


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def listing(items: Iterable, most: int = 8) -> str:
    """The first few items, for a message."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def accepted(make: Callable, offered: dict[str, Any]) -> dict[str, Any]:
    """Those of the offered arguments that `make` takes, and that the user has not bound."""
    parameters = inspect.signature(make).parameters
    names = set(parameters)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        names |= offered.keys() - {"progressbar"}
    names -= set(make.keywords) if isinstance(make, partial) else set()
    return {name: value for name, value in offered.items() if name in names and value is not None}
