"""Compiling with Numba. Importing this loads it."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import register_jitable


def compiled(**options: Any) -> Callable[[Callable], Any]:
    """`numba.njit` that releases the GIL, and keeps its code on disk if there is anywhere to write."""

    def decorate(function: Callable) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Numba found no writable folder
            return numba.njit(nogil=True, **options)(function)

    return decorate


def inner[F: Callable](function: F) -> F:
    """For a function that only compiled code calls, and that allocates nothing.

    Numba would otherwise count references to each of its arrays on every call, which costs more than most do.
    """
    return register_jitable(_nrt=False, error_model="numpy", fastmath={"reassoc", "contract"})(function)
