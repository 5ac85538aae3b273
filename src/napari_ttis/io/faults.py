"""Saying why a file cannot be read, and no more than is known."""

import errno
import re
import traceback
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import report
from napari_ttis.io.kinds import kind_of


class Format(StrEnum):
    EMPTY = "empty"
    DICOM = "a DICOM file"
    TIFF = "a TIFF image"
    PNG = "a PNG image"
    JPEG = "a JPEG image"
    JPEG_2000 = "a JPEG 2000 image"
    PICTURE = "a BMP, GIF or WebP image"
    CZI = "a Zeiss CZI image"
    ISYNTAX = "a Philips iSyntax slide"
    HDF5 = "an HDF5 file"
    NUMPY = "a NumPy array"
    ZIP = "a zip archive"
    GZIP = "a gzip archive"
    PICKLE = "a Python pickle"
    SAFETENSORS = "a safetensors file"
    TABLE = "a Parquet or Arrow table"
    SQLITE = "an SQLite database"
    GIT_LFS = "a Git LFS pointer, whose content `git lfs pull` fetches"
    XML = "XML or HTML"
    JSON = "JSON"
    TEXT = "plain text"


# The first match counts: a DICOM file may start as a TIFF, and iSyntax starts as XML.
_SIGNATURES = {
    Format.EMPTY: rb"\Z",
    Format.DICOM: rb".{128}DICM",
    Format.TIFF: rb"II[*+]\0|MM\0[*+]",
    Format.PNG: rb"\x89PNG",
    Format.JPEG: rb"\xff\xd8\xff",
    Format.JPEG_2000: rb"\0\0\0\x0cjP|\xff\x4f\xff\x51",
    Format.PICTURE: rb"BM.{4}\0{4}|GIF8|RIFF.{4}WEBP",
    Format.CZI: rb"ZISRAWFILE",
    Format.ISYNTAX: rb'(<\?xml[^>]*>\s*)?<DataObject ObjectType="DPUfsImport"',
    Format.HDF5: rb"\x89HDF",
    Format.NUMPY: rb"\x93NUMPY",
    Format.ZIP: rb"PK[\x03\x05]",
    Format.SAFETENSORS: rb'.{4}\0{4}\{"',
    Format.GZIP: rb"\x1f\x8b",
    Format.PICKLE: rb"\x80[\x02-\x05]",
    Format.TABLE: rb"PAR1|ARROW1",
    Format.SQLITE: rb"SQLite format",
    Format.GIT_LFS: rb"version https://git-lfs",
    Format.XML: rb"\s*<[?!\w]",
    Format.JSON: rb'\s*(\{\s*["}]|\[\s*[\[\]{"\d-])',
    Format.TEXT: rb"(?=.*[\n,])[^\x00-\x08\x0e-\x1f]+\Z",
}
_HEAD_BYTES = 512
# A garbled offset or a missing part of a store gives these, so they do not clear the file.
_OF_THE_FILE = (None, errno.EINVAL, errno.ENOENT, errno.EOVERFLOW)


def format_of(file: Path) -> Format | None:
    """The format that a file's first bytes announce, whatever its name."""
    with file.open("rb") as opened:
        head = opened.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    return next((f for f, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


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
        frames = traceback.walk_tb(error.__traceback__)
        if any(frame.f_code is report.__code__ for frame, _ in frames):
            raise  # the progress callback cancelled the work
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
        return InputError(
            f"{path} is stored in a way that napari-ttis cannot decode ({error}). "
            "Save it again with a more common format or compression."
        )
    return None
