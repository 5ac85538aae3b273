"""Telling a file's format from its first bytes."""

import re
from enum import StrEnum
from pathlib import Path


class Format(StrEnum):
    """A file format, whose value names it in messages."""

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
    LEGACY_TORCH = "a torch file"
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
    Format.ZIP: rb"PK\x03\x04|PK\x05\x06",
    Format.SAFETENSORS: rb'.{4}\0{4}\{"',
    Format.GZIP: rb"\x1f\x8b",
    Format.LEGACY_TORCH: rb".{,22}\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19",
    Format.PICKLE: rb"\x80[\x02-\x05]",
    Format.TABLE: rb"PAR1|ARROW1",
    Format.SQLITE: rb"SQLite format",
    Format.GIT_LFS: rb"version https://git-lfs",
    Format.XML: rb"\s*<[?!\w]",
    Format.JSON: rb'\s*(\{\s*["}]|\[\s*[\[\]{"\d-])',
    Format.TEXT: rb"(?=.*[\n,])[^\x00-\x08\x0e-\x1f]+\Z",
}
_HEAD_BYTES = 512


def format_of(file: Path) -> Format | None:
    """The format that a file's first bytes announce, whatever its name."""
    with file.open("rb") as opened:
        head = opened.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    return next((f for f, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)
