"""Which file is which, by name."""

from pathlib import Path

FLAT_IMAGES = (".png", ".jpg", ".jpeg")
PYRAMIDS = (".svs", ".tif", ".tiff", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".svslide", ".dcm")
SLIDES = PYRAMIDS + FLAT_IMAGES
EMBEDDINGS = (".h5", ".hdf5")
MODELS = (".pt", ".pth", ".ckpt", ".safetensors")
RESULTS = (".ttis",)


def id_of(path: Path) -> str:
    """The slide's name. Names contain dots, so only known suffixes are removed."""
    for suffix in (".ome.tif", ".ome.tiff", *SLIDES, *EMBEDDINGS):
        if path.name.lower().endswith(suffix):
            return path.name[: -len(suffix)]
    return path.name
