"""What every reader and writer shares."""

import bz2
import gzip
import hashlib
import lzma
import os
import re
import shutil
import socket
import time
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import psutil

from napari_ttis.core.errors import InputError, OutputError
from napari_ttis.core.records.provenance import Source, same_content

PathLike = str | os.PathLike[str]

_SAMPLE_BYTES = 1 << 20
_SAMPLES = 16
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_WRITER_SILENT_SECONDS = 3


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"An object of type {type(path).__name__} is no file. Give a path.")
    return Path(path).expanduser().absolute()


def existing_file(path: PathLike, kind: str) -> Path:
    """The absolute path of a file that should hold `kind`, such as "a slide"."""
    file = existing_path(path, kind)
    if file.is_dir():
        raise InputError(f"{file} is a folder. Choose the file that holds {kind}.")
    return file


def existing_path(path: PathLike, kind: str) -> Path:
    """As `existing_file`, for formats of which some are folders."""
    found = as_path(path)
    with _reading(found):
        if found.is_dir():
            os.scandir(found).close()
        elif not found.is_file():
            raise InputError(f"{found} does not exist. Choose the file that holds {kind}.")
    return found


def existing_folder(path: Path, kind: str) -> Path:
    with _reading(path):
        if not path.is_dir():
            raise InputError(f"{path} is not a folder. Choose the folder that holds the {kind}.")
        os.scandir(path).close()
    return path


def unpacked_bytes(path: Path, most: int) -> bytes:
    """The content of a file that may be compressed, cut short after `most` bytes."""
    with _reading(path):
        try:
            with _OPENERS.get(path.suffix.lower(), Path.open)(path, "rb") as file:
                return file.read(most)
        except _UNPACKING_ERRORS as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise InputError(f"{path} cannot be unpacked ({error}). Unpack it yourself.") from error


@contextmanager
def _only_member(path: Path, _mode: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not (n.endswith("/") or "__MACOSX/" in n)]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it, and choose one.")
        with archive.open(names[0]) as member:
            yield member


_OPENERS: dict[str, Callable[..., Any]] = {
    ".zip": _only_member,
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_UNPACKING_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def source_of(path: Path, *, whole: bool = False) -> Source:
    """Fingerprint a file: all of it up to 16 MB, and beyond that 16 MB spread over it.

    With `whole`, a larger file also gets a checksum, since fine-tuning may change only a few bytes.
    """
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
    needs_checksum = whole and not is_fingerprinted_whole(path)
    return Source(path, digest.hexdigest()[:32], checksum_of(path) if needs_checksum else None)


def is_fingerprinted_whole(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _SAMPLES * _SAMPLE_BYTES


def checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
    scratch = own_file(path.parent, ".partial")
    with writing(path):
        try:
            yield scratch
            scratch.replace(path)
        finally:
            _remove(scratch)


def check_writable(folder: Path, size: int = 1) -> Path:
    """Make an output folder, clear what a killed process left, and try it with `size` bytes."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_files(folder)
        probe = own_file(folder, ".partial")
        try:
            probe.write_bytes(bytes(size))
        finally:
            _remove(probe)
    return folder


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write `path` into an OutputError."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise OutputError(f"Cannot write {path}: {reason}. Choose another place.") from error


def own_file(folder: Path, suffix: str) -> Path:
    """A new hidden name, from which `is_owner_running` can tell this process."""
    return folder / f".{_this_host()}{os.getpid():08x}{uuid.uuid4().hex[:16]}{suffix}"


def is_owner_running(path: Path) -> bool | None:
    """Of a name from `own_file`. None if its process is on another computer."""
    if path.name[1:9] != _this_host():
        return None
    try:
        return psutil.Process(int(path.name[9:17], 16)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _this_host() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]


def _remove_abandoned_files(folder: Path) -> None:
    """Another computer's process cannot be asked, so its file stays if it still grows."""
    foreign = {}
    for path in folder.glob(".*.partial"):
        if not _PARTIAL.fullmatch(path.name):
            continue
        if (is_running := is_owner_running(path)) is None:
            foreign[path] = _bytes_in(path)
        elif not is_running:
            _remove(path)
    if foreign:
        time.sleep(_WRITER_SILENT_SECONDS)
    for path, size in foreign.items():
        if _bytes_in(path) == size:
            _remove(path)


def _bytes_in(path: Path) -> int | None:
    with suppress(OSError):
        return sum(part.stat().st_size for part in (path, *path.rglob("*")))
    return None


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def unchanged_path(source: Source | None, *, whole: bool = False) -> Path | None:
    """The source's path, if the file there is still the same one."""
    with suppress(OSError):
        if source is not None and same_content(source_of(source.path, whole=whole), source):
            return source.path
    return None
