"""Positions that slideflow, TIAToolbox, slide2vec and people's scripts save in NumPy files."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.core.errors import InputError
from napari_ttis.core.suffixes import without_suffix
from napari_ttis.io.embeddings.arrays import read_coords
from napari_ttis.io.embeddings.numpy_files import npz_arrays
from napari_ttis.io.embeddings.positions import Positions, box_positions, number, numbers, text
from napari_ttis.io.faults import naming_faults
from napari_ttis.io.signatures import Format
from napari_ttis.io.slides.base import Slide

ENDINGS = (".index.npz", ".index.npy", ".coordinates.npz", ".position.npy")
"""Of such files, where their content could pass for features."""

_Reader = Callable[[Path, Slide | None], Positions | None]


def sidecars_of(file: Path) -> dict[Path, _Reader]:
    """The files that may hold the positions of a file of features, with the reader of each."""
    name, folder = without_suffix(file.name), file.parent
    places: dict[Path, _Reader] = {
        folder / f"{name}_coords.npy": _plain,
        folder / f"{name}.coords.npy": _plain,
        folder / f"{name}.index.npz": _slideflow,
        folder / f"{name}.index.npy": _slideflow,
        folder / f"{name}.position.npy": _tiatoolbox,
    }
    # slide2vec may add a folder for a class of tissue.
    for top in file.parents[:2]:
        if top.name == "tile_embeddings":
            tiles = top.with_name("tiles") / folder.relative_to(top)
            places[tiles / f"{name}.coordinates.npz"] = _slide2vec
    return {path: read for path, read in places.items() if os.path.isfile(path)}  # noqa: PTH113


def sidecar_positions(file: Path, slide: Slide | None) -> dict[Path, Positions]:
    for path, read in sidecars_of(file).items():
        with naming_faults(path, f"the positions for {file.name}", [Format.NUMPY, Format.ZIP]):
            if found := read(path, slide):
                return {path: found}
    return {}


def slide2vec_encoder(file: Path) -> str | None:
    is_theirs = "tile_embeddings" in (folder.name for folder in file.parents[:2])
    return text(_settings(file.with_suffix(".meta.json")), "encoder_name") if is_theirs else None


def _plain(path: Path, _: Slide | None) -> Positions:
    return Positions(read_coords(path, np.load(path, mmap_mode="r")))


def _slideflow(path: Path, slide: Slide | None) -> Positions | None:
    arrays = npz_arrays(path) if path.suffix == ".npz" else {"arr_0": np.load(path, mmap_mode="r")}
    # The index of a TFRecord file has the same name, but holds offsets in bytes.
    if "locations" in arrays or path.with_suffix("").with_suffix(".tfrecords").exists():
        return None
    microns = number(_settings(path.with_name("bags_config.json")), "tile_um")
    size = int(microns / slide.mpp) if microns and slide and slide.mpp else None
    source = f"stated in bags_config.json, as {microns:g} µm" if size else None
    return Positions(
        read_coords(path, arrays["arr_0"]), size, source, microns=microns, are_centres=True
    )


def _tiatoolbox(path: Path, _: Slide | None) -> Positions:
    boxes = np.load(path, mmap_mode="r")
    if boxes.shape[1:] != (4,):
        raise InputError(
            f"{path} has shape {boxes.shape}, but TIAToolbox's boxes (left, top, right, bottom) "
            "are expected. Save corners as <slide>_coords.npy."
        )
    return box_positions(path, boxes)


def _slide2vec(path: Path, _: Slide | None) -> Positions:
    arrays, stated = npz_arrays(path), _settings(path.with_suffix(".meta.json"))
    tiling, size = stated.get("tiling", {}), numbers(stated.get("slide", {}), "dimensions")
    footprint = number(tiling, "tile_size_lv0")
    return Positions(
        read_coords(path, np.stack([arrays["x"][...], arrays["y"][...]], axis=1)),
        footprint,
        f"stated beside {path.name}" if footprint else None,
        number(tiling, "step_px_lv0"),
        tiled_size=(round(size[0]), round(size[1])) if len(size) == 2 else None,
    )


def _settings(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    with naming_faults(path, "the settings of the embeddings", [Format.JSON]):
        return dict(json.loads(path.read_bytes()))
