"""Which file is which, by name."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

FLAT_IMAGES = (".png", ".jpg", ".jpeg")
PYRAMIDS = (".svs", ".tif", ".tiff", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".svslide", ".dcm")
STORES = (".zarr",)
SLIDES = PYRAMIDS + FLAT_IMAGES + STORES
HDF5 = (".h5", ".hdf5")
EMBEDDINGS = (*HDF5, ".pt", ".npz", ".npy", ".zip", *STORES)
TORCH_FILES = (".pt", ".pth")
MODELS = (*TORCH_FILES, ".ckpt", ".safetensors")
RESULTS = (".ttis",)
ANNOTATIONS = (".geojson", ".json", ".xml")
CLASS_VECTORS = (".vectors",)
COMPRESSED = (".zip", ".gz", ".bz2", ".xz")

_DOUBLE = (".ome.tif", ".ome.tiff", ".ome.zarr", ".zarr.zip", ".features.h5", ".features.pt")
_DOUBLE_NPY = (".features.npy", ".features.0.npy")
UNNAMED_BAGS = tuple(
    stem + suffix
    for stem in ("features", "feats", "embeddings")
    for suffix in (*HDF5, ".pt", ".npz", ".npy")
)
_FOLDERS_LOOKED_AT = 20
PACKED_ANNOTATIONS = tuple(suffix + packing for suffix in ANNOTATIONS for packing in COMPRESSED)
_ALL = (*_DOUBLE, *_DOUBLE_NPY, *PACKED_ANNOTATIONS, *SLIDES, *EMBEDDINGS, *RESULTS, *ANNOTATIONS)
_KNOWN = re.compile(f"({'|'.join(map(re.escape, _ALL))})$", re.IGNORECASE)


def store_of(path: Path) -> Path:
    """The LazySlide store of which `path` is one table, or else `path` itself."""
    is_table = path.parent.name == "tables" and path.parent.parent.suffix.lower() in STORES
    return path.parent.parent if is_table else path


def id_of(path: Path) -> str:
    """The id of the slide that a file belongs to."""
    if path.name in UNNAMED_BAGS and _has_a_folder_a_slide(path := path.absolute()):
        return path.parent.name
    return without_suffix(store_of(path).name)


def _has_a_folder_a_slide(file: Path) -> bool:
    """Whether most folders beside this file's hold one of its name. Else it keeps that name."""
    with suppress(OSError), os.scandir(file.parent.parent) as entries:
        folders = islice((entry for entry in entries if entry.is_dir()), _FOLDERS_LOOKED_AT)
        held = [os.path.isfile(Path(folder, file.name)) for folder in folders]  # noqa: PTH113
        return sum(held) > max(1, len(held) / 2)
    return False


def without_suffix(name: str) -> str:
    """Remove a known suffix, and no other, since names contain dots."""
    return _KNOWN.sub("", name)


def unpacked_name(path: Path) -> Path:
    """What a compressed file would be called without its compression."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def is_annotations(path: Path) -> bool:
    return unpacked_name(path).suffix.lower() in ANNOTATIONS
