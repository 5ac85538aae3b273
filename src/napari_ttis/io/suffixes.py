"""Which file is which, by name."""

import re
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
PACKED_ANNOTATIONS = tuple(suffix + packing for suffix in ANNOTATIONS for packing in COMPRESSED)
_ALL = (*_DOUBLE, *PACKED_ANNOTATIONS, *SLIDES, *EMBEDDINGS, *RESULTS, *ANNOTATIONS)
_KNOWN = re.compile(f"({'|'.join(map(re.escape, _ALL))})$", re.IGNORECASE)


def store_of(path: Path) -> Path:
    """The LazySlide store of which `path` is one table, or else `path` itself."""
    is_table = path.parent.name == "tables" and path.parent.parent.suffix.lower() in STORES
    return path.parent.parent if is_table else path


def id_of(path: Path) -> str:
    """The id of the slide that a file belongs to."""
    return without_suffix(store_of(path).name)


def without_suffix(name: str) -> str:
    """Remove a known suffix, and no other, since names contain dots."""
    return _KNOWN.sub("", name)


def unpacked_name(path: Path) -> Path:
    """What a compressed file would be called without its compression."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def is_annotations(path: Path) -> bool:
    return unpacked_name(path).suffix.lower() in ANNOTATIONS
