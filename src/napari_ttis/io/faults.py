"""Saying why a file cannot be read, and no more than is known."""

import errno
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from napari_ttis.core.errors import InputError, lacking_for_reviewers
from napari_ttis.core.progress import is_cancellation
from napari_ttis.io.kinds import kind_of
from napari_ttis.io.signatures import Format, format_of

# A garbled offset or a missing part of a store gives these, so they do not clear the file.
_OF_THE_FILE = (None, errno.EINVAL, errno.ENOENT, errno.EOVERFLOW)
_SURELY_FREE = 1_000_000
"""Asking how much memory is free takes longer than reading this many bytes."""


@contextmanager
def naming_faults(
    path: Path,
    kind: str,
    formats: Collection[Format],
    advice: str = "Choose another file, or copy this one again.",
) -> Iterator[None]:
    """Turn whatever is raised on reading `kind` from one of `formats` into an InputError."""
    found = None
    try:
        # Opened here first, because some libraries report a forbidden file as absent or invalid.
        found = None if path.is_dir() else format_of(path)
        yield
    except InputError:
        raise
    except Exception as error:  # decoders raise errors of every kind
        if is_cancellation(error):
            raise
        if known := known_fault(path, error):
            raise known from error
        if found is Format.EMPTY:
            reason = "it is empty"
        elif found is not None and found not in formats:
            reason = f"it is another kind of file ({found})"
        elif path.is_dir() or (found is Format.ZIP and zipfile.is_zipfile(path)):
            reason = str(error)  # nothing shows that it is not whole
        elif found is None and kind_of(path) is None:
            reason = "napari-ttis does not know its format"
        else:
            reason = f"it is truncated, damaged or another kind of file ({error})"
        raise InputError(f"{path} cannot be read as {kind}: {reason}. {advice}") from error


def known_fault(path: Path, error: Exception) -> InputError | None:
    """The message for an error that lies with the system or with a decoder, not with the file."""
    if isinstance(error, PermissionError):
        return InputError(
            f"Permission to read {error.filename or path} was denied. Ask its owner for access."
        )
    if isinstance(error, OSError) and error.errno not in _OF_THE_FILE:
        return InputError(f"The system failed while reading {path} ({error}). Try again.")
    if isinstance(error, NotImplementedError | ImportError):
        return lacking_for_reviewers(error) or InputError(
            f"{path} is stored in a way that napari-ttis cannot decode ({error}). "
            "Save it again with a more common format or compression."
        )
    return None


def check_memory(path: Path, needed_bytes: int) -> None:
    """Refuse a file that needs more memory than is free."""
    if needed_bytes < _SURELY_FREE:
        return
    available = psutil.virtual_memory().available
    if needed_bytes > available:
        raise InputError(
            f"{path} needs {needed_bytes / 1e9:,.1f} GB of memory, but {available / 1e9:,.1f} GB "
            "are free. Close other programs, or use a larger machine."
        )
