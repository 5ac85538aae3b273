"""HDF5 embedding files with `features` and `coords`, as CLAM and TRIDENT write them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_ttis.core.arrays import Array, Floats
from napari_ttis.core.bag import Bag, as_numbers, check_shape
from napari_ttis.core.errors import InputError
from napari_ttis.core.geometry import grid_step
from napari_ttis.core.progress import report
from napari_ttis.io.embeddings.listing import embedding_files_in
from napari_ttis.io.files import PathLike, existing_file, source_of
from napari_ttis.io.hdf5 import check_memory, reading
from napari_ttis.io.slides import open_slide
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.suffixes import id_of

__all__ = ["embedding_files_in", "read_embeddings"]

_BLOCK_ROWS = 4096


def read_embeddings(
    path: PathLike, *, slide: Slide | PathLike | None = None, patch_size: float | None = None
) -> Bag:
    """Read a slide's patch embeddings, in file order.

    Parameters
    ----------
    slide : Slide or path, optional
        The coordinates are checked against it, and results keep its thumbnail.
    patch_size : number, optional
        The level-0 side of a patch. By default it is what the file states, or else it is inferred
        from the patches' spacing, and the bag's notes say so.
    """
    file = existing_file(path, "patch embeddings")
    if slide is not None and not isinstance(slide, Slide):
        slide = open_slide(slide)
    with reading(file, "HDF5 patch embeddings") as h5:
        if not isinstance(h5.get("features"), h5py.Dataset):
            found = ", ".join(list(h5)[:8]) or "nothing"
            raise InputError(
                f"{file} has no 'features' dataset; it holds {found}. "
                "Choose the file written by feature extraction, with 'features' and 'coords'."
            )
        features = _read_features(file, h5["features"])
        coords, notes = None, [_text(h5.attrs.get("note"))]
        if "coords" in h5:
            check_memory(file, h5["coords"].nbytes)
            coords = h5["coords"][()]
            coords = coords[0] if coords.ndim == 3 and len(coords) == 1 else coords
            if patch_size is None:
                patch_size, doubt = _stated_size({**h5.attrs, **h5["coords"].attrs}, coords, slide)
                notes.append(doubt)
        encoder = _text(h5["features"].attrs.get("encoder"))
    bag = Bag(
        features,
        coords,
        patch_size,
        slide_id=id_of(file),
        encoder=None if encoder == "None" else encoder,
        notes=tuple(filter(None, notes)),
        source=source_of(file),
        slide=slide.info if slide else None,
    )
    return bag


def _read_features(file: Path, dataset: h5py.Dataset) -> Floats:
    batched = dataset.ndim == 3 and len(dataset) == 1
    shape = dataset.shape[batched:]
    check_shape(shape, file.name)
    check_memory(file, 4 * dataset.size)
    features = np.empty(shape, np.float32)
    for start in range(0, len(features), _BLOCK_ROWS):
        report(start / len(features))
        rows = slice(start, start + _BLOCK_ROWS)
        block = as_numbers(dataset[(0, rows) if batched else rows], f"features in {file.name}")
        with np.errstate(over="ignore"):  # Bag names the rows that overflow
            features[rows] = block
    return features


def _stated_size(
    attrs: Mapping[str, Any], coords: Array, slide: Slide | None
) -> tuple[float | None, str | None]:
    """The level-0 patch size that the file states, and any reason to doubt it."""

    def number(name: str) -> float:
        return float(np.ravel(attrs[name])[0])

    if "patch_size_level0" in attrs:
        return number("patch_size_level0"), None
    if "patch_size" not in attrs:
        return None, None
    # This attribute counts pixels of the level or magnification at which patches were cut.
    size = number("patch_size")
    if "level0_magnification" in attrs and "target_magnification" in attrs:
        size = size * number("level0_magnification") // number("target_magnification")
    elif "patch_level" in attrs and (level := int(number("patch_level"))):
        if "downsample" in attrs:
            size = round(size * number("downsample"))
        elif slide is not None and level < len(slide.levels):
            size = round(size * slide.levels[level].downsample_x)
        else:
            return None, None
    step = grid_step(coords) if coords.ndim == 2 and coords.shape[1] == 2 else None
    if step is not None and step > 1.01 * size:
        return (
            size,
            f"The file states {size:g} px patches, {step:g} px apart. Check the patch size.",
        )
    return size, None


def _text(value: Any) -> str | None:
    return value.decode() if isinstance(value, bytes) else value if isinstance(value, str) else None
