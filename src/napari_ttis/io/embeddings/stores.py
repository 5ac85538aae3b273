"""Zarr stores, as folders or zipped: plain arrays, groups of them, and LazySlide's."""

import os
import zipfile
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zarr

from napari_ttis.core.errors import InputError
from napari_ttis.core.suffixes import store_of
from napari_ttis.io.embeddings.arrays import check_features, chunk_count, incomplete
from napari_ttis.io.embeddings.lazyslide import Folder, chosen_table, read_lazyslide
from napari_ttis.io.embeddings.named import Contents, features_among, read_named
from napari_ttis.io.kinds import COORDINATE_NAMES, FEATURE_NAMES, ZARR_MARKERS
from napari_ttis.io.slides.base import Slide


def read_store(path: Path, slide: Slide | None) -> Contents:
    with _opened(store_of(path)) as (root, folder):
        if isinstance(root, zarr.Array):
            _check_written(path, root, folder)
            return read_named(path, {"features": root}, root.attrs, slide)
        if (folder / "shapes").is_dir():
            table = chosen_table(path, folder)
            features = root[f"tables/{table}/X"]
            if not isinstance(features, zarr.Array):
                raise InputError(f"The table {table} in {path} is sparse. Save it as a dense one.")
            _check_written(path, features, folder / "tables" / table / "X")
            return read_lazyslide(path, root, folder, table)
        names = [child.name for child in folder.iterdir() if child.is_dir()]
        nodes = {name: root[name] for name in sorted(names) if not name.startswith(".")}
        arrays = {name: node for name, node in nodes.items() if isinstance(node, zarr.Array)}
        features = features_among(path, arrays)
        _check_written(path, features, folder / next(n for n in arrays if arrays[n] is features))
        holders = [arrays[name] for name in COORDINATE_NAMES + FEATURE_NAMES if name in arrays]
        return read_named(path, arrays, ChainMap(*(n.attrs for n in (*holders, root))), slide)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[zarr.Array | zarr.Group, Folder]]:
    if path.is_dir():
        yield zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r"), path
        return
    with zipfile.ZipFile(path) as archive:
        markers = [n for n in archive.namelist() if n.rpartition("/")[2] in ZARR_MARKERS]
        # Zipping a folder puts its name before every member; zarr's own zipping does not.
        roots = {name.rpartition("/")[0] for name in markers}
        top = min(roots, key=len, default=None)
        if top is None or not all(f"{root}/".startswith(top and f"{top}/") for root in roots):
            raise InputError(
                f"{path} is a zip archive, but not of one zarr store. Unzip it, and choose one "
                "slide's embeddings."
            )
        store = zarr.storage.ZipStore(path, mode="r")
        root = zarr.open(store, path=top, mode="r")
        try:
            yield root, zipfile.Path(archive, top and f"{top}/")
        finally:
            store.close()


def _check_written(path: Path, features: zarr.Array, folder: Folder) -> None:
    """Refuse missing chunks, which zarr would read as zeros, and counts in quadratic time."""
    check_features(path, features)
    if isinstance(folder, Path):
        names = [name for _, _, files in os.walk(folder, onerror=_raise) for name in files]
    else:
        inside = {name for name in folder.root.namelist() if name.startswith(folder.at)}
        names = [name.rpartition("/")[2] for name in inside]
    present = sum(name.lstrip("c.")[:1].isdigit() and name[0] != "." for name in names)
    expected = chunk_count(features.shape, features.shards or features.chunks)
    if present < expected:
        raise incomplete(path, present, expected)


def _raise(error: OSError) -> None:
    """Make `os.walk` raise, so that a forbidden folder of chunks is not called missing."""
    raise error
