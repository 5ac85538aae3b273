"""What a file or folder holds, told quickly and without torch."""

import json
import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from napari_ttis.core import suffixes
from napari_ttis.io.signatures import Format, format_of
from napari_ttis.io.torch_files import StandIn, StoredTensor, is_array, peek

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
_ENTRIES_LOOKED_AT = 64


def kind_of(path: Path) -> Kind | None:
    """Which reader a path is meant for. A damaged or missing file goes by its suffix."""
    suffix = (
        suffixes.unpacked_name(path) if suffixes.is_annotations(path) else path
    ).suffix.lower()
    with suppress(OSError):
        if path.is_dir():
            return _kind_of_folder(path)
        if suffix in suffixes.TORCH_FILES and _holds_features(peek(path)):
            return "embeddings"
    return next((kind for known, kind in _BY_SUFFIX if suffix in known), None)


def is_zarr_store(folder: Path) -> bool:
    return any((folder / marker).is_file() for marker in ZARR_MARKERS)


def is_ome_zarr(path: Path) -> bool:
    """Whether this folder holds an image, as opposed to a store of embeddings."""
    return not ome_attributes(path).keys().isdisjoint(("multiscales", "bioformats2raw.layout"))


def ome_attributes(group: Path) -> dict[str, Any]:
    """The OME metadata of a zarr group, read without zarr, which is slow to import."""
    try:
        if (group / "zarr.json").is_file():
            attributes = json.loads((group / "zarr.json").read_bytes())["attributes"]
        else:
            attributes = json.loads((group / ".zattrs").read_bytes())
        return dict(attributes.get("ome", attributes))
    except PermissionError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def saved_tensor_shape(path: Path) -> tuple[int, ...] | None:
    """The shape of the one tensor that `torch.save` wrote, or None for any other content."""
    content = peek(path)
    return content.shape if isinstance(content, StoredTensor) else None


def _kind_of_folder(folder: Path) -> Kind | None:
    if is_zarr_store(folder) or suffixes.store_of(folder).suffix.lower() in suffixes.STORES:
        return "slide" if is_ome_zarr(folder) else "embeddings"
    with os.scandir(folder) as entries:
        files = [Path(entry) for entry in islice(entries, _ENTRIES_LOOKED_AT) if entry.is_file()]
    others = set(suffixes.PYRAMIDS) - {".dcm"}
    if any(file.suffix.lower() in others for file in files):
        return None
    return "slide" if any(map(_is_dicom, files)) else None


def is_named_as_dicom(file: Path) -> bool:
    """Whether a name could be a DICOM file's. Archives use a dotted number, or no suffix."""
    return file.suffix.lower() in ("", ".dcm") or file.suffix[1:].isdigit()


def _is_dicom(file: Path) -> bool:
    return file.suffix.lower() == ".dcm" or (
        is_named_as_dicom(file) and format_of(file) is Format.DICOM
    )


def _holds_features(content: object) -> bool:
    """Whether a saved object is one array, or a dict with an array under a name for features."""
    if not isinstance(content, dict) or is_array(content):
        return is_array(content)
    # NumPy's numbers lie in the pickle itself, so positions can hide the features after them.
    positions = [dict.get(content, name) for name in COORDINATE_NAMES]
    is_hidden = any(is_array(p) and isinstance(p, StandIn) and p.state is None for p in positions)
    return is_hidden or any(is_array(dict.get(content, name)) for name in FEATURE_NAMES)
