"""Reading HDF5 files that may be damaged or huge."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import psutil

from napari_ttis.core.errors import InputError


@contextmanager
def reading(path: Path, kind: str) -> Iterator[h5py.File]:
    """Open a file that should hold `kind`. Faults in it, then or later, become an InputError."""
    try:
        with h5py.File(path, "r") as file:
            yield file
    except InputError:
        raise
    except (OSError, LookupError, RuntimeError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{path} cannot be read as {kind}: it is truncated, damaged or another kind of file "
            f"({error}). Choose another file, or copy this one again."
        ) from error


def check_memory(path: Path, needed_bytes: int) -> None:
    available = psutil.virtual_memory().available
    if needed_bytes > available:
        raise InputError(
            f"{path} needs {needed_bytes / 1e9:,.1f} GB of memory, but {available / 1e9:,.1f} GB "
            "are free. Close other programs, or use a larger machine."
        )
