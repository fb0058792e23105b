"""Changing the state of the whole process for a while, safely when several threads do so at once."""

import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (so that its BLAS is loaded before the pools are listed)
from threadpoolctl import ThreadpoolController

# Below this many multiplications a second BLAS thread costs more than it gives: NumPy and SciPy each bring
# their own pool, and the two mostly wait for each other, or for a core that is busy.
SMALL_WORK = 2e9


class _Shared(AbstractContextManager):
    """A change that the first thread to enter makes, and the last to leave undoes."""

    def __init__(self, change: Callable[[], AbstractContextManager]) -> None:
        self.change, self.lock, self.users, self.undo = change, threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.undo.enter_context(self.change())
            self.users += 1

    def __exit__(self, *_: Any) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.undo.close()


@cache
def _pools() -> list:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def _limit_blas() -> Iterator[None]:
    """threadpoolctl's own `limit` takes a tenth of the time that solving one row does."""
    before = [(pool, count) for pool in _pools() if (count := pool.get_num_threads()) != 1]
    for pool, _ in before:
        pool.set_num_threads(1)
    try:
        yield
    finally:
        for pool, count in before:
            pool.set_num_threads(count)


one_blas_thread = _Shared(_limit_blas)


def threads_for(multiplications: float) -> AbstractContextManager:
    """One BLAS thread for small work, and the user's own setting for the rest."""
    return one_blas_thread if multiplications < SMALL_WORK else nullcontext()


_IS_QUIET = ContextVar("is_quiet", default=False)


class _WhileQuiet(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _IS_QUIET.get()


class Quieted(Warning, metaclass=_WhileQuiet):
    """Every warning is of this category in a thread that is inside `quiet`, and none is elsewhere."""


@contextmanager
def _ignore_quieted() -> Iterator[None]:
    warnings.simplefilter("ignore", Quieted)
    try:
        yield
    finally:
        with suppress(ValueError):  # another thread's `catch_warnings` has put an older list back
            warnings.filters.remove(("ignore", None, Quieted, None, 0))  # type: ignore[attr-defined]


_FILTER = _Shared(_ignore_quieted)


@contextmanager
def quiet() -> Iterator[None]:
    """Silence this thread's warnings. `warnings.catch_warnings` can leave all threads silenced for good."""
    token = _IS_QUIET.set(True)
    try:
        with _FILTER:
            yield
    finally:
        _IS_QUIET.reset(token)


@contextmanager
def interruptible() -> Iterator[None]:
    """End with KeyboardInterrupt after Ctrl-C, even if the block swallows it, as samplers do."""
    handler, interrupts = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return

    def note(*details: Any) -> None:
        try:
            handler(*details)
        except KeyboardInterrupt as interrupt:
            interrupts.append(interrupt)
            raise

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if interrupts:
            raise KeyboardInterrupt from None
