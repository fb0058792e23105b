"""Refusing a job that cannot fit in this machine's memory."""

import psutil

ALWAYS_FITS = 2**28  # bytes; asking the system costs more than a small job does


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Call this before allocating."""
    if n_bytes > ALWAYS_FITS and n_bytes > (limit := psutil.virtual_memory().available):
        raise MemoryError(
            f"{job} needs {n_bytes / 1e9:,.1f} GB, and {limit / 1e9:,.1f} GB of memory are free. {remedy}"
        )
