"""Reading HDF5 and other array files that may be damaged or huge."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import psutil

from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import report


@contextmanager
def naming_faults(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a decoder raises on a file that should hold `kind` into an InputError."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(
            f"Permission to read {path} was denied. Ask its owner for access."
        ) from error
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        if any(frame.f_code is report.__code__ for frame, _ in frames):
            raise  # the progress callback cancelled the work
        raise InputError(
            f"{path} cannot be read as {kind}: it is truncated, damaged or another kind of file "
            f"({error}). Choose another file, or copy this one again."
        ) from error


@contextmanager
def reading(path: Path, kind: str) -> Iterator[h5py.File]:
    """Open a file that should hold `kind`. Faults in it, then or later, become an InputError."""
    with naming_faults(path, kind), h5py.File(path, "r") as file:
        yield file


def check_memory(path: Path, needed_bytes: int) -> None:
    available = psutil.virtual_memory().available
    if needed_bytes > available:
        raise InputError(
            f"{path} needs {needed_bytes / 1e9:,.1f} GB of memory, but {available / 1e9:,.1f} GB "
            "are free. Close other programs, or use a larger machine."
        )
