"""Objects that never change, so that whatever is worked out from one stays true."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import FrozenInstanceError
from functools import wraps
from typing import Any

import numpy as np

MEMO = "_memo"


class Frozen:
    """Each attribute is set once, and an array comes back read-only."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise FrozenInstanceError(f"A belief cannot be changed. Make a new one with another {name}.")
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError("A belief cannot be changed.")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != MEMO}


def replaced[T: Frozen](frozen: T, **attributes: Any) -> T:
    """A shallow copy with these attributes, which remembers nothing."""
    other = copy.copy(frozen)
    for name, value in attributes.items():
        vars(other).pop(name, None)
        Frozen.__setattr__(other, name, value)
    return other


def memo(frozen: Frozen) -> dict[Hashable, Any]:
    """Where results about this object are kept. Neither a copy nor a pickle has them."""
    return vars(frozen).setdefault(MEMO, {})


def remembered[F: Frozen, T](function: Callable[[F], T]) -> Callable[[F], T]:
    """Compute a function of a frozen object once."""

    @wraps(function)
    def once(frozen: F) -> T:
        if function not in (kept := memo(frozen)):
            kept[function] = function(frozen)
        return kept[function]

    return once
