"""Which file is which, by name."""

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

_DOUBLE = (".ome.tif", ".ome.tiff", ".ome.zarr", ".zarr.zip", ".features.h5", ".features.pt")


def store_of(path: Path) -> Path:
    """The LazySlide store of which `path` is one table, or else `path` itself."""
    is_table = path.parent.name == "tables" and path.parent.parent.suffix.lower() in STORES
    return path.parent.parent if is_table else path


def id_of(path: Path) -> str:
    """The slide's name. Names contain dots, so only known suffixes are removed."""
    path = store_of(path)
    for suffix in (*_DOUBLE, *SLIDES, *EMBEDDINGS, *RESULTS, *ANNOTATIONS):
        if path.name.lower().endswith(suffix):
            return path.name[: -len(suffix)]
    return path.name


def pairing_id(path: Path) -> str:
    """What a slide and its embeddings have in common. Tools name those of a.ome.tif a.ome.h5."""
    return id_of(path).removesuffix(".ome")
