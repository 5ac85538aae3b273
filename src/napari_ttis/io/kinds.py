"""What a file or folder holds, told quickly and without torch."""

import os
import pickletools
from contextlib import suppress
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from napari_ttis.io import suffixes

Kind = Literal["slide", "embeddings", "model", "result", "annotations", "vectors"]

FEATURE_NAMES = ("features", "feats", "embeddings")
COORDINATE_NAMES = ("coords", "coords_patching", "coordinates")

_BY_SUFFIX: tuple[tuple[tuple[str, ...], Kind], ...] = (
    (suffixes.RESULTS, "result"),
    (suffixes.CLASS_VECTORS, "vectors"),
    (suffixes.ANNOTATIONS, "annotations"),
    (suffixes.PYRAMIDS + suffixes.FLAT_IMAGES, "slide"),
    (suffixes.MODELS, "model"),
    (suffixes.EMBEDDINGS, "embeddings"),
)
ZARR_MARKERS = ("zarr.json", ".zgroup", ".zarray")
_HEAD_BYTES = 1 << 14
_LEGACY_HEADERS = 3
_REBUILDERS = ("torch._utils _rebuild", "torch._tensor _rebuild", "numpy.")
_ENTRIES_LOOKED_AT = 64


def kind_of(path: Path) -> Kind | None:
    """Which reader a path is meant for. A damaged or missing file goes by its suffix."""
    suffix = (
        suffixes.unpacked_name(path) if suffixes.is_annotations(path) else path
    ).suffix.lower()
    with suppress(OSError):
        if path.is_dir():
            return _kind_of_folder(path)
        if suffix in suffixes.TORCH_FILES and _holds_features(_first_opcodes(path)):
            return "embeddings"
    return next((kind for known, kind in _BY_SUFFIX if suffix in known), None)


def is_zarr_store(folder: Path) -> bool:
    return any((folder / marker).is_file() for marker in ZARR_MARKERS)


def saved_tensor_shape(path: Path) -> tuple[int, ...] | None:
    """The shape of the one tensor that `torch.save` wrote, or None for any other content."""
    opcodes = _first_opcodes(path)
    names = [name for name, _ in opcodes]
    if not _holds_features(opcodes[:1]) or "BINPERSID" not in names:
        return None
    shape: list[int] = []
    # The storage comes first, then the offset into it, then the shape.
    for name, value in opcodes[names.index("BINPERSID") + 2 :]:
        if "TUPLE" in name:
            return tuple(shape)
        shape += [value] * isinstance(value, int)
    return None


def _kind_of_folder(folder: Path) -> Kind | None:
    if is_zarr_store(folder) or suffixes.store_of(folder).suffix.lower() in suffixes.STORES:
        from napari_ttis.io.slides import is_ome_zarr

        return "slide" if is_ome_zarr(folder) else "embeddings"
    with os.scandir(folder) as entries:
        files = [Path(entry) for entry in islice(entries, _ENTRIES_LOOKED_AT) if entry.is_file()]
    others = set(suffixes.PYRAMIDS) - {".dcm"}
    if any(file.suffix.lower() in others for file in files):
        return None
    return "slide" if any(map(_is_dicom, files)) else None


def is_named_as_dicom(file: Path) -> bool:
    """Archives name DICOM files by a dotted number, or give them no suffix."""
    return file.suffix.lower() in ("", ".dcm") or file.suffix[1:].isdigit()


def _is_dicom(file: Path) -> bool:
    if file.suffix.lower() == ".dcm":
        return True
    if not is_named_as_dicom(file):
        return False
    with file.open("rb") as opened:
        return opened.read(132)[128:] == b"DICM"


def _holds_features(opcodes: list[tuple[str, Any]]) -> bool:
    """Whether a pickle is one array, or a dict with an array under a name for features."""
    key = None
    for index, (name, value) in enumerate(opcodes):
        # After its first use, the function that rebuilds arrays is fetched from the memo.
        is_array = name == "BINGET" or (name == "GLOBAL" and value.startswith(_REBUILDERS))
        if is_array and (index == 0 or key in FEATURE_NAMES):
            return True
        key = value
    return False


def _first_opcodes(path: Path) -> list[tuple[str, Any]]:
    """The start of the pickle in a `torch.save` file, parsed but not run."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    stream = BytesIO(head)
    opcodes = []
    with suppress(ValueError):  # the head may end in mid-pickle
        if head.startswith(b"PK"):
            # The pickle is the first member, uncompressed, so a file cut short still shows it.
            lengths = (int.from_bytes(head[at : at + 2], "little") for at in (26, 28))
            stream.seek(30 + sum(lengths))
        else:
            for _ in range(_LEGACY_HEADERS):
                if any(op.name == "LONG_BINPUT" for op, *_ in pickletools.genops(stream)):
                    return []
        for opcode, value, _ in pickletools.genops(stream):
            if opcode.name == "LONG_BINPUT" and value > _HEAD_BYTES:  # type: ignore[operator]
                return []  # damage, for which the unpickler would allocate gigabytes
            if opcode.name not in ("PROTO", "BINPUT", "LONG_BINPUT"):
                opcodes.append((opcode.name, value))
    return opcodes
