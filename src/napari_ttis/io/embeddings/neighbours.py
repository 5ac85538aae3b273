"""What CLAM, TRIDENT and Mussel keep in files near the features: positions and the footprint."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.io.embeddings.arrays import read_coords, read_features, rows_of
from napari_ttis.io.embeddings.hdf5_files import attributes_in, datasets_in
from napari_ttis.io.embeddings.listing import hdf5_twins
from napari_ttis.io.embeddings.named import Contents, coords_among
from napari_ttis.io.embeddings.positions import (
    Positions,
    number,
    numbers,
    pixel_positions,
    positions_of,
)
from napari_ttis.io.embeddings.sidecars import ENDINGS, sidecar_positions
from napari_ttis.io.hdf5 import reading
from napari_ttis.io.ids import id_of
from napari_ttis.io.kinds import FEATURE_NAMES
from napari_ttis.io.slides.base import Slide

_LEVELS_UP = 4
_ENTRIES_LOOKED_AT = 200
_MUSSEL_PATCHES = ".patch.h5"


def complete_positions(file: Path, contents: Contents, slide: Slide | None) -> Positions:
    """The file's positions, with what it leaves out taken from its neighbours."""
    positions = contents.positions
    if positions.coords is None:
        positions = _positions_nearby(file, contents.features, slide)
    is_settled = positions.patch_size is not None or positions.are_centres
    if positions.coords is None or is_settled or positions.unit != "px":
        return positions
    # A patch file counts only if it lists these very patches.
    matching = {
        path: found
        for path, listed, found in _patch_files(file, slide)
        if found.patch_size and _lists_patches(path, listed, positions.coords)
    }
    if len({found.patch_size for found in matching.values()}) > 1:
        names = " and ".join(map(str, matching))
        return replace(positions, size_note=NoteKind.SIZES_DIFFER(files=names))
    for path, found in matching.items():
        coords = positions.coords if path.name.endswith(_MUSSEL_PATCHES) else found.coords
        return replace(found, coords=coords).noting(*positions.notes)
    return positions


def _positions_nearby(file: Path, features: Array, slide: Slide | None) -> Positions:
    count = len(features)
    for twin in filter(Path.is_file, hdf5_twins(file)):
        with reading(twin, f"the positions for {file.name}") as h5:
            datasets = datasets_in(h5)
            if (stored := coords_among(datasets)) is None:
                continue
            coords, attrs = read_coords(twin, stored), attributes_in(h5)
            found = positions_of(
                twin, coords, attrs, slide, marks_augmented="augmented" in datasets, where=twin.name
            )
            theirs = next((datasets[name] for name in FEATURE_NAMES if name in datasets), None)
            if theirs is not None and rows_of(theirs.shape) == features.shape:
                head = theirs[..., :1, :], theirs[..., -1:, :]
                ends = read_features(twin, np.concatenate(head, axis=-2))
                if len(coords) == count and np.array_equal(ends, features[[0, -1]]):
                    return found
        return _matched_by_count({twin: found}, count)
    if beside := sidecar_positions(file, slide):
        return _matched_by_count(beside, count)
    return _matched_by_count({path: found for path, _, found in _patch_files(file, slide)}, count)


def _matched_by_count(candidates: dict[Path, Positions], count: int) -> Positions:
    """Take, with a note, the positions of a file that lists as many patches."""
    corners = {path: np.asarray(found.coords) for path, found in candidates.items()}
    fitting = [path for path in candidates if len(corners[path]) == count]
    if not fitting:
        note = partial(NoteKind.POSITIONS_MISCOUNTED, count=count)
        return Positions().noting(*(note(file=str(p), listed=len(c)) for p, c in corners.items()))
    first = candidates[fitting[0]]
    if all(
        np.array_equal(corners[path], corners[fitting[0]])
        and candidates[path].patch_size == first.patch_size
        for path in fitting
    ):
        if fitting[0].name.endswith(ENDINGS):  # a tool wrote it with these very features
            return first
        return first.noting(NoteKind.POSITIONS_NEARBY(file=str(fitting[0])))
    names = " and ".join(map(str, fitting))
    return Positions().noting(NoteKind.POSITIONS_DIFFER(files=names))


def _lists_patches(path: Path, listed: Array, coords: Array) -> bool:
    if not path.name.endswith(_MUSSEL_PATCHES):
        return np.array_equal(listed, coords)
    # Mussel skips the tiles that it cannot read.
    return bool(np.isin(coords @ [1, 1j], listed @ [1, 1j]).all())


def _patch_files(file: Path, slide: Slide | None) -> Iterator[tuple[Path, Array, Positions]]:
    """Each patch file of this id nearby, with its coordinates as stored and what they mean."""
    slide_id = id_of(file)
    names = (f"{slide_id}.h5", f"{slide_id}_patches.h5", slide_id + _MUSSEL_PATCHES)
    for folder in dict.fromkeys(patch_folders(file)):
        for path in (folder / name for name in names):
            if path == file or not os.path.isfile(path):  # noqa: PTH113, which never raises
                continue
            # A damaged neighbour leaves the size to be inferred, and the bag says so.
            with suppress(InputError), reading(path, "a patch file") as h5:
                if any(name in h5 for name in FEATURE_NAMES):
                    continue
                coords, where = read_coords(path, h5["coords"]), f"{folder.name}/{path.name}"
                if "imgs" in h5:
                    yield path, coords, _of_saved_images(coords, h5["imgs"], where)
                else:
                    yield path, coords, pixel_positions(coords, attributes_in(h5), slide, where)


def _of_saved_images(coords: Array, images: h5py.Dataset, where: str) -> Positions:
    """Positions from CLAM's older patch files, which count in the saved images' pixels."""
    attrs = images.attrs
    downsample = number(attrs, "downsample") or 1
    reduced = round(numbers(attrs, "level_dim")[0] / numbers(attrs, "downsampled_level_dim")[0])
    return Positions(
        coords.astype(np.int64) * int(downsample) * reduced,
        round(images.shape[1] * downsample * reduced),
        f"that of the images in {where}",
    )


def patch_folders(file: Path) -> Iterator[Path]:
    """The folders near a file of features in which its patch file may lie."""
    for top in file.parents[:_LEVELS_UP]:
        yield from (top / "patches", top / "tile_h5")
        if top in (Path.home(), top.parent):
            return
        if top == file.parent:
            yield top
            continue
        with suppress(OSError), os.scandir(top) as entries:
            folders = [Path(e) for e in islice(entries, _ENTRIES_LOOKED_AT) if e.is_dir()]
            for folder in sorted(folders):
                yield folder / "patches"
                if "patch" in folder.name.lower():
                    yield folder
