"""Patch embeddings, read with the reader that suits the file's content."""

import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from napari_ttis.core import suffixes
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.geometry import grid_step
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.io.embeddings.hdf5_files import read_hdf5
from napari_ttis.io.embeddings.listing import embedding_files_in
from napari_ttis.io.embeddings.named import Contents
from napari_ttis.io.embeddings.neighbours import complete_positions
from napari_ttis.io.embeddings.numpy_files import read_npy, read_npz
from napari_ttis.io.embeddings.positions import microns_at
from napari_ttis.io.embeddings.sidecars import slide2vec_encoder
from napari_ttis.io.embeddings.tensors import read_tensors
from napari_ttis.io.faults import naming_faults
from napari_ttis.io.files import PathLike, existing_path, source_of
from napari_ttis.io.ids import id_of
from napari_ttis.io.kinds import FEATURE_NAMES, kind_of
from napari_ttis.io.signatures import Format, format_of
from napari_ttis.io.slides import open_slide
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.torch_files import StandIn, peek

__all__ = ["embedding_files_in", "read_embeddings"]

_EXPECTED = f"Choose one slide's patch embeddings ({', '.join(suffixes.EMBEDDINGS)})."
_PICKLES = (Format.PICKLE, Format.LEGACY_TORCH)
_FORMATS = (Format.HDF5, Format.NUMPY, Format.ZIP, *_PICKLES)
_WHOLE_IN_FLOAT16 = 2048


def read_embeddings(
    path: PathLike, *, slide: Slide | PathLike | None = None, patch_size: float | None = None
) -> Bag:
    """Read a slide's patch embeddings, in file order. Positions in µm stay in µm.

    Parameters
    ----------
    slide : Slide or path, optional
        Gives the scale of a pyramid level that the file names; results keep its thumbnail.
    patch_size : number, optional
        The level-0 side of a patch. By default it is what the file states, or else it is inferred
        from the patches' spacing, and the bag's notes say so.
    """
    file = existing_path(path, "patch embeddings")
    if slide is not None and not isinstance(slide, Slide):
        slide = open_slide(slide)
    with naming_faults(file, "patch embeddings", _FORMATS, _EXPECTED):
        contents = _reader_for(file)(file, slide)
        found = complete_positions(file, contents, slide)
        source = source_of(file)
    if patch_size is not None:
        # A size in pixels has to wait until positions in µm are converted.
        size = patch_size if found.unit == "px" else found.patch_size
        found = replace(found, patch_size=size, size_source="set by you", size_note=None)
    found = found.as_corners()
    bag = Bag(
        contents.features,
        found.coords,
        found.patch_size,
        slide_id=id_of(file),
        encoder=contents.encoder or _encoder_in_path(file) or slide2vec_encoder(file),
        notes=(*contents.notes, *found.notes, *filter(None, [found.size_note])),
        source=source,
        slide=slide.info if slide else None,
        unit=found.unit,
        size_source=found.size_source,
        stride=found.stride,
        tiled_size=found.tiled_size,
        stated_microns=found.microns or _microns_in_path(file),
    )
    notes = list(_quality_notes(bag, is_rounded=getattr(found.coords, "dtype", None) == np.float16))
    stride = bag.stride or (None if bag.coords is None else grid_step(bag.coords))
    size = bag.patch_size if patch_size is None and bag.stride is None else None
    if size and stride and stride > 1.01 * size:
        notes.append(NoteKind.SIZE_BELOW_STRIDE(size=size, stride=stride, unit=bag.unit))
    # Not `replace`, which would check every feature again.
    vars(bag).update(stride=stride, notes=(*bag.notes, *notes))
    return bag


def _reader_for(file: Path) -> Callable[[Path, Slide | None], Contents]:
    kind = kind_of(file)
    if kind == "result":
        raise InputError(f"{file} is a saved result. {_EXPECTED}")
    if file.is_dir():
        if kind != "embeddings":
            raise InputError(f"{file} is a {kind or 'folder, but no zarr store'}. {_EXPECTED}")
        return _read_store
    found, is_torch = format_of(file), file.suffix.lower() in suffixes.TORCH_FILES
    if found is Format.NUMPY:
        return read_npy
    if h5py.is_hdf5(file):
        return read_hdf5
    if kind == "model" and (found in _PICKLES or zipfile.is_zipfile(file)):
        is_cut = found in _PICKLES and not isinstance(peek(file), dict | StandIn)
        doubt = ", or damaged" if is_cut else ""
        raise InputError(
            f"{file} holds no tensor of features, alone or named {' or '.join(FEATURE_NAMES)}. "
            f"It may be a checkpoint{doubt}. {_EXPECTED}"
        )
    if is_torch and kind == "embeddings":
        return read_tensors
    if found is Format.ZIP:
        with zipfile.ZipFile(file) as archive:
            is_npz = any(name.endswith(".npy") for name in archive.namelist()[:1])
        return read_npz if is_npz or file.suffix.lower() == ".npz" else _read_store
    if found in _PICKLES:
        raise InputError(
            f"{file} is {Format.PICKLE}, which could run code if it were read. {_EXPECTED}"
        )
    raise ValueError("it starts as no known format does")


def _read_store(path: Path, slide: Slide | None) -> Contents:
    from napari_ttis.io.embeddings.stores import read_store  # zarr is slow to import

    return read_store(path, slide)


def _encoder_in_path(file: Path) -> str | None:
    """The encoder that the folder names, which is all that older TRIDENT files say of it."""
    folder = file.parent
    if folder.name.startswith("features_") and folder.parent.name.endswith("px_overlap"):
        return folder.name.removeprefix("features_")
    return None


def _microns_in_path(file: Path) -> float | None:
    """Give the patches' side that the name of TRIDENT's folder implies."""
    found = re.fullmatch(r"([1-9][\d.]*)x_([1-9]\d*)px_\d+px_overlap", file.parent.parent.name)
    return microns_at(int(found[2]), float(found[1])) if found else None


def _quality_notes(bag: Bag, *, is_rounded: bool) -> Iterator[str]:
    """Notes on data that can be read, but would mislead without a warning."""
    if bag.coords is None:
        return
    if repeats := len(bag) - len(np.unique(bag.coords @ [1, 1j])):
        yield NoteKind.POSITIONS_REPEATED(repeats=repeats, count=len(bag))
    if is_rounded and np.abs(bag.coords).max() > _WHOLE_IN_FLOAT16:
        yield NoteKind.POSITIONS_ROUNDED()
    if bag.stride == 1 and bag.unit == "px":
        yield NoteKind.POSITIONS_IN_PATCHES()
