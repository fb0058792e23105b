"""A progress bar on standard error."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat

PATIENCE = 2.0  # seconds


def tracked[T](
    items: Iterable[T], total: int, description: str, *, shown: bool, done: int = 0
) -> Iterator[T]:
    if not shown:
        return iter(items)
    from rich.console import Console
    from rich.progress import track

    # `completed=done` would end the bar that much short of full.
    bar = track(chain(repeat(None, done), items), description, total, console=Console(stderr=True))
    return islice(bar, done, None)  # type: ignore[arg-type]


def tracked_if_long[T](items: Iterable[T], total: int, description: str, *, shown: bool) -> Iterator[T]:
    """`tracked`, from when the work is seen to outlast a user's patience."""
    rest, start = iter(items), time.monotonic()
    for done, item in enumerate(rest, 1):
        yield item
        if (
            shown
            and done < total
            and (spent := time.monotonic() - start) > PATIENCE / 4
            and spent * total > PATIENCE * done
        ):
            yield from tracked(rest, total, description, shown=True, done=done)
            return
