"""Compiling with Numba. Importing this loads it."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable], Any]:
    """`numba.njit` that releases the GIL, and keeps its code on disk if there is anywhere to write."""

    def decorate(function: Callable) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Numba found no writable folder
            return numba.njit(nogil=True, **options)(function)

    return decorate
