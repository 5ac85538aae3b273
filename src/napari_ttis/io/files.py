"""What every reader and writer shares."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.core.provenance import Source

PathLike = str | os.PathLike[str]

_SAMPLE_BYTES = 1 << 20
_SAMPLES = 16
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


def existing_file(path: PathLike, kind: str) -> Path:
    """The absolute path of a file that should hold `kind`, such as "a slide"."""
    file = Path(path).expanduser().absolute()
    if not file.is_file():
        found = "is a folder" if file.is_dir() else "does not exist"
        raise InputError(f"{file} {found}. Choose the file that holds {kind}.")
    return file


def existing_path(path: PathLike, kind: str) -> Path:
    """As `existing_file`, for formats of which some are folders."""
    found = Path(path).expanduser().absolute()
    return found if found.is_dir() else existing_file(found, kind)


def existing_folder(path: Path, kind: str) -> Path:
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Choose the folder that holds the {kind}.")
    return path


def source_of(path: Path) -> Source:
    """Fingerprint a file: all of it up to 16 MB, and beyond that 16 MB spread over it."""
    if path.is_dir():
        return Source(path, _folder_fingerprint(path))
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for sample in range(_SAMPLES):
            file.seek(
                max(sample * _SAMPLE_BYTES, sample * (size - _SAMPLE_BYTES) // (_SAMPLES - 1))
            )
            digest.update(file.read(_SAMPLE_BYTES))
    return Source(path, digest.hexdigest()[:32])


def _folder_fingerprint(folder: Path) -> str:
    """A store can hold a million chunks, so only the first few files of each folder count."""
    digest, samples = hashlib.sha256(), 0
    for parent, folders, files in os.walk(folder):
        # Every array is visited, but not every folder of its numbered chunks.
        numbered = sorted(name for name in folders if name.isdigit())
        folders[:] = sorted(set(folders) - set(numbered[_SAMPLES // 4 :]))
        for name in sorted(f for f in files if f not in _LITTER)[:_SAMPLES]:
            file = Path(parent, name)
            digest.update(file.relative_to(folder).as_posix().encode())
            with file.open("rb") as opened:
                digest.update(opened.read(_SAMPLE_BYTES // _SAMPLES))
            samples += 1
        if samples > _SAMPLES**3:
            break
    return digest.hexdigest()[:32]


@contextmanager
def written_atomically(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` only if the block finishes."""
    scratch = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {path}: {reason}. Choose another place.") from error
