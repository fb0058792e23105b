"""Writing a file so that an interruption leaves the earlier one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def read_path(path: str | os.PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file, not {type(path).__name__}.")
    return Path(path).expanduser()


@contextmanager
def replacing_file(path: str | os.PathLike) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` once the block has ended without an error.

    An earlier file passes on its mode, and a link stays a link.
    """
    target = read_path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"The folder {target.parent} does not exist. Create it, or choose another path."
        )
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Give the name of a file.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        if replaces := target.exists():
            draft.touch(mode=0o600)  # the earlier file may be private
        yield draft
        if replaces:
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
