"""PyTensor compiles into the home folder, and fails where that cannot be written."""

import atexit
import importlib
import os
import shutil
import sys
import tempfile

FLAGS = "PYTENSOR_FLAGS"


def load_pytensor() -> None:
    """Import it, with a temporary folder if it would otherwise have none. It reads its flags only then."""
    folder, flags = os.path.expanduser("~/.pytensor"), os.environ.get(FLAGS)
    is_writable = os.access(folder if os.path.exists(folder) else os.path.dirname(folder), os.W_OK)
    if is_writable or "pytensor" in sys.modules or "compiledir" in (flags or ""):
        return
    temporary = tempfile.mkdtemp(prefix="pytensor")
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    os.environ[FLAGS] = f"base_compiledir={temporary},{flags or ''}"
    try:
        importlib.import_module("pytensor")
    finally:
        del os.environ[FLAGS]
        os.environ.update({} if flags is None else {FLAGS: flags})
