"""Which file is which, by name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

FLAT_IMAGES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif")
_TIFFS = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
PYRAMIDS = (
    *(".svs", *_TIFFS, ".ptif", ".ptiff", ".qptiff", ".ndpi", ".mrxs", ".scn", ".bif", ".czi"),
    *(".vms", ".vmu", ".svslide", ".dcm"),
)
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

_OME = tuple(f".ome{suffix}" for suffix in (*_TIFFS, *STORES))
_DOUBLE = (*_OME, ".zarr.zip", ".features.h5", ".features.pt")
_DOUBLE_NPY = (".features.npy", ".features.0.npy")
UNNAMED_BAGS = tuple(
    stem + suffix
    for stem in ("features", "feats", "embeddings")
    for suffix in (*HDF5, ".pt", ".npz", ".npy")
)
PACKED_ANNOTATIONS = tuple(suffix + packing for suffix in ANNOTATIONS for packing in COMPRESSED)
_ALL = (*_DOUBLE, *_DOUBLE_NPY, *PACKED_ANNOTATIONS, *SLIDES, *EMBEDDINGS, *RESULTS, *ANNOTATIONS)
_KNOWN = re.compile(f"({'|'.join(map(re.escape, _ALL))})$", re.IGNORECASE)


def store_of(path: Path) -> Path:
    """Give the LazySlide store of which `path` is one table, or else `path` itself."""
    is_table = path.parent.name == "tables" and path.parent.parent.suffix.lower() in STORES
    return path.parent.parent if is_table else path


def without_suffix(name: str) -> str:
    """Remove a known suffix, and no other, since names contain dots."""
    return _KNOWN.sub("", name)


def slide_name(slide_id: str) -> str:
    """Drop the folders and suffix of an id that is a path, as a worklist's table may give it.

    A slash alone makes no path, since accession numbers such as H123/24 have one.
    """
    path = PureWindowsPath(slide_id)
    is_rooted = path.root or slide_id.startswith(("~", "."))
    is_path = len(path.parts) > 1 and (is_rooted or without_suffix(slide_id) != slide_id)
    return without_suffix(path.name) if is_path else slide_id


def slide_names(slide_ids: Iterable[str]) -> dict[str, str]:
    """Name each slide, and number in their order those that only their folders tell apart."""
    by_name = defaultdict(list)
    for slide_id in dict.fromkeys(slide_ids):
        by_name[slide_name(slide_id)].append(slide_id)
    return {
        slide_id: f"{name} ({number})" if len(namesakes) > 1 else name
        for name, namesakes in by_name.items()
        for number, slide_id in enumerate(namesakes, start=1)
    }


def unpacked_name(path: Path) -> Path:
    """Give what a compressed file would be called without its compression."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED else path


def is_annotations(path: Path) -> bool:
    return unpacked_name(path).suffix.lower() in ANNOTATIONS
