"""What every reader and writer shares."""

import hashlib
import os
import re
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from napari_ttis.core.errors import InputError, OutputError
from napari_ttis.core.provenance import Source

PathLike = str | os.PathLike[str]

_SAMPLE_BYTES = 1 << 20
_SAMPLES = 16
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")
_PARTIAL = re.compile(r"\.(?P<host>[0-9a-f]{8})(?P<process>[0-9a-f]{8})[0-9a-f]{16}\.partial")
_WRITER_SILENT_SECONDS = 3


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
    """Yield a scratch path for a file or folder, which replaces `path` if the block finishes."""
    scratch = _scratch_in(path.parent)
    with _writing(path):
        try:
            yield scratch
            scratch.replace(path)
        finally:
            _remove(scratch)


def check_writable(folder: Path) -> Path:
    """Make an output folder, try it before long work, and clear what a killed process left."""
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_files(folder)
        probe = _scratch_in(folder)
        try:
            probe.write_bytes(b"\0")
        finally:
            _remove(probe)
    return folder


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise OutputError(f"Cannot write {path}: {reason}. Choose another place.") from error


def _scratch_in(folder: Path) -> Path:
    """Its name tells which process is writing it."""
    return folder / f".{_this_host()}{os.getpid():08x}{uuid.uuid4().hex[:16]}.partial"


def _this_host() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]


def _remove_abandoned_files(folder: Path) -> None:
    """Another computer's process cannot be asked, so its file stays if it still grows."""
    foreign = {}
    for path in folder.glob(".*.partial"):
        if (writer := _PARTIAL.fullmatch(path.name)) is None:
            continue
        if writer["host"] != _this_host():
            foreign[path] = _bytes_in(path)
        elif not _is_running(int(writer["process"], 16)):
            _remove(path)
    if foreign:
        time.sleep(_WRITER_SILENT_SECONDS)
    for path, size in foreign.items():
        if _bytes_in(path) == size:
            _remove(path)


def _is_running(process: int) -> bool:
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _bytes_in(path: Path) -> int | None:
    with suppress(OSError):
        return sum(part.stat().st_size for part in (path, *path.rglob("*")))
    return None


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
