"""A progress bar on standard error."""

from collections.abc import Iterable, Iterator


def tracked[T](items: Iterable[T], total: int, description: str, *, shown: bool) -> Iterator[T]:
    if not shown:
        return iter(items)
    from rich.console import Console
    from rich.progress import track

    return iter(track(items, description, total, console=Console(stderr=True)))
