"""Telling bags from the other files that tools leave among them, by their headers alone."""

import os
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import h5py

from napari_ttis.core import suffixes
from napari_ttis.core.errors import InputError
from napari_ttis.io.embeddings import sidecars
from napari_ttis.io.embeddings.arrays import is_slide_level, lone_name
from napari_ttis.io.embeddings.lazyslide import feature_tables
from napari_ttis.io.embeddings.numpy_files import npy_header, npz_headers
from napari_ttis.io.files import existing_folder
from napari_ttis.io.ids import id_key, id_of
from napari_ttis.io.kinds import COORDINATE_NAMES, FEATURE_NAMES, kind_of, saved_tensor_shape

_HDF5_BESIDE_TENSORS = {"pt_files": "h5_files", "pt": "h5"}
_INNER_FOLDERS = (*_HDF5_BESIDE_TENSORS, *_HDF5_BESIDE_TENSORS.values(), "tile_embeddings")
_SYSTEM_FOLDERS = ("__MACOSX", "lost+found", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def embedding_files_in(folder: Path) -> list[Path]:
    """List a folder's bags, with those in CLAM's or slide2vec's folders within it.

    A folder that has none is a root, and gives those of all the folders below it.
    """
    if kind_of(existing_folder(folder, "embeddings")) == "embeddings":
        return [folder]
    paths = _own_paths(folder)
    if bags := list(filter(may_be_a_bag, paths)):
        return without_duplicates(sorted(bags))
    bags = [bag for path in paths for bag in unnamed_bags(path)]
    if bags:
        return without_duplicates(sorted(bags))
    bags = without_duplicates(sorted(_bags_below(folder, {folder.resolve()})))
    _refuse_versions(folder, bags)
    return bags


def unread_folders_in(folder: Path) -> list[Path]:
    """List the folders whose bags `embedding_files_in` leaves out, since this one is no root."""
    if not any(map(may_be_a_bag, _own_paths(folder))):
        return []
    unread = []
    for path in _listed(folder):
        if path.name not in _INNER_FOLDERS and _may_hold_bags(path):
            with suppress(InputError):
                if any(_bags_below(path, {folder.resolve(), path.resolve()})):
                    unread.append(path)
    return unread


def _own_paths(folder: Path) -> list[Path]:
    inner = (folder / name for name in _INNER_FOLDERS)
    return [path for own in (folder, *inner) if own.is_dir() for path in _listed(own)]


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}. Ask for access.") from error


def _bags_below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """`seen` holds the folders that were entered, since links may lead to one again."""
    for path in _listed(folder):
        if may_be_a_bag(path):
            yield path
        elif _may_hold_bags(path) and path.resolve() not in seen:
            seen.add(path.resolve())
            yield from _bags_below(path, seen)


def _may_hold_bags(path: Path) -> bool:
    is_of_the_system = path.name.startswith(".") or path.name in _SYSTEM_FOLDERS
    return not is_of_the_system and path.suffix.lower() not in suffixes.STORES and path.is_dir()


def _refuse_versions(root: Path, bags: list[Path]) -> None:
    """A root may hold the same slides from several encoders, or at several magnifications."""
    folders: dict[str, dict[Path, Path]] = defaultdict(dict)
    for bag in bags:
        folders[id_key(id_of(bag))].setdefault(bag.resolve(), bag)
    for files in folders.values():
        places = sorted({str(file.parent.relative_to(root)) for file in files.values()})
        if len(places) > 1:
            raise InputError(
                f"{root} holds the slide {id_of(next(iter(files.values())))} in several folders: "
                f"{', '.join(places)}. They may be of different encoders or magnifications, so "
                "name the folders that you mean."
            )


def unnamed_bags(folder: Path) -> list[Path]:
    """Such as features.h5, if the folder is one of several that are named after their slides."""
    files = (folder / name for name in suffixes.UNNAMED_BAGS)
    return [f for f in files if os.path.isfile(f) and id_of(f) == folder.name]  # noqa: PTH113


def may_be_a_bag(path: Path) -> bool:
    """Whether a path may hold a bag. A damaged one passes, so that it fails by name."""
    name = path.name.lower()
    if (
        name.startswith(".")
        or name.endswith(sidecars.ENDINGS)
        or not name.endswith(suffixes.EMBEDDINGS)
    ):
        return False
    try:
        if path.is_dir():
            return kind_of(path) == "embeddings" and _store_may_be_a_bag(path)
        if name.endswith(".zip"):
            return name.endswith(".zarr.zip")
        if name.endswith(".pt") and kind_of(path) != "embeddings":
            path.open("rb").close()  # a forbidden file goes by its suffix, as a checkpoint
            return path.parent.name in _HDF5_BESIDE_TENSORS
        shapes = shapes_in(path)
    except Exception:  # on damaged headers, the parsers raise errors of every kind
        return True
    shape = next((shapes[name] for name in FEATURE_NAMES if name in shapes), None)
    if shape is None:
        return not any(name in shapes for name in COORDINATE_NAMES)
    return 0 in shape or (len(shape) > 1 and not is_slide_level(shape, shapes.get("coords")))


def without_duplicates(bags: list[Path]) -> list[Path]:
    """Leave out each `.pt` that CLAM or Mussel wrote as a copy of an `.h5` among these."""
    known = set(bags)
    return [
        path
        for path in bags
        if not any(twin in known and _is_copy_of(path, twin) for twin in hdf5_twins(path))
    ]


def bags_in(path: Path) -> list[Path]:
    """The tables of a LazySlide store that has one for each of several encoders, or else `path`."""
    try:
        tables = feature_tables(path) if path.is_dir() else []
    except OSError:
        tables = []
    return [path / "tables" / name for name in tables] if len(tables) > 1 else [path]


def hdf5_twins(path: Path) -> list[Path]:
    """Where the `.h5` with the same rows as this `.pt` would be."""
    if path.suffix.lower() not in suffixes.TORCH_FILES:
        return []
    folders = [path.parent]
    if beside := _HDF5_BESIDE_TENSORS.get(path.parent.name):
        folders.append(path.parent.parent / beside)
    return [folder / (path.stem + suffix) for folder in folders for suffix in suffixes.HDF5]


def shapes_in(path: Path) -> dict[str, tuple[int, ...]]:
    """The shapes of a file's features and positions, by name."""
    suffix = path.suffix.lower()
    if suffix in suffixes.HDF5:
        with h5py.File(path, "r") as file:
            found = {name: file.get(name) for name in FEATURE_NAMES + COORDINATE_NAMES}
            return {name: d.shape or () for name, d in found.items() if isinstance(d, h5py.Dataset)}
    if suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            return {name: header.shape for name, header in npz_headers(archive).items()}
    if suffix == ".npy":
        with path.open("rb") as file:
            header = npy_header(file)
        return {lone_name(*header): header.shape}
    shape = saved_tensor_shape(path)
    return {} if shape is None else {lone_name(shape): shape}


def _is_copy_of(tensor: Path, twin: Path) -> bool:
    try:
        shape = shapes_in(tensor).get("features")
        return shape is None or shape in shapes_in(twin).values()
    except Exception:  # a damaged twin is no substitute
        return False


def _store_may_be_a_bag(store: Path) -> bool:
    """Whether a store may hold features. LazySlide also saves one that has only tiles."""
    return not (store / "shapes").is_dir() or bool(feature_tables(store))
