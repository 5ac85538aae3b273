"""Write embeddings: a growing file of rows that survives a cancel, and the finished HDF5."""

import glob
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.encoding.tiling import Patches
from napari_ttis.io.files import writing, written_atomically
from napari_ttis.io.hdf5 import check_text, reading
from napari_ttis.io.ids import id_of
from napari_ttis.io.slides.base import Slide

_COPIED_ROWS = 1024
_FLOAT = np.dtype("<f4")


class FeatureRows:
    """Keep bare float32 rows, which, unlike HDF5, stay readable if the writer is killed."""

    def __init__(self, file: IO[bytes], width: int) -> None:
        self._file, self.width, self._row_bytes = file, width, width * _FLOAT.itemsize

    def count(self) -> int:
        return self._file.seek(0, os.SEEK_END) // self._row_bytes

    def write(self, start: int, features: Floats) -> None:
        """Write rows in their own place, so that two processes cannot shuffle them."""
        self._file.seek(start * self._row_bytes)
        self._file.write(features.astype(_FLOAT).tobytes())
        self._file.flush()
        Path(self._file.name).stat()  # an open file takes writes even when its folder is gone

    def read(self, start: int, count: int) -> Floats:
        self._file.seek(start * self._row_bytes)
        data = self._file.read(count * self._row_bytes)
        return np.frombuffer(data, _FLOAT).reshape(-1, self.width)

    def intact(self) -> int:
        """Count the rows to trust. After a power cut, a file can end in unwritten zeros."""
        count = self.count()
        for start in range(0, count, _COPIED_ROWS):
            block = self.read(start, min(_COPIED_ROWS, count - start))
            # The loss may have begun within the row before.
            if len(blank := np.flatnonzero(~block.any(axis=1))):
                return max(0, start + int(blank[0]) - 1)
        return count


@contextmanager
def unfinished_rows(path: Path, key: str, count: int, width: int) -> Iterator[FeatureRows]:
    """Open rows that are kept unless the block finishes. `key` names all that decides them."""
    prefix = f".{path.stem[:100]}."
    scratch = path.with_name(f"{prefix}{key[:16]}.rows")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        written = scratch.stat().st_size if scratch.exists() else 0
        _check_room(path.parent, count * width * _FLOAT.itemsize, written)
        scratch.touch()
        with scratch.open("r+b") as file:
            yield FeatureRows(file, width)
    # With them go those of other recipes, which a finished file would keep from resuming.
    for rows in path.parent.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 16}.rows"):
        with suppress(OSError):
            rows.unlink()


def _check_room(folder: Path, size: int, written: int) -> None:
    """Refuse a disk without room for both the rows and the finished file, each of `size`."""
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < 2 * size - written:  # some network drives state no size
        needed, free = (2 * size - written) / 1e6, usage.free / 1e6
        raise OSError(f"{needed:,.1f} MB are needed, and {free:,.1f} MB are free")
    with tempfile.TemporaryFile(dir=folder) as probe:
        probe.truncate(size)  # fails where the size of a file is limited


def write_trident(
    path: Path, slide: Slide, patches: Patches, rows: FeatureRows, about: Mapping[str, Any]
) -> None:
    shared = {"name": id_of(slide.path), "savetodir": str(path.parent)}
    geometry: dict[str, Any] = {
        "patch_size": patches.size,
        "patch_size_level0": patches.footprint,
        "level0_magnification": patches.scanned,
        "target_magnification": patches.magnification,
        "overlap": 0 if patches.is_grid else None,
        "level0_width": slide.size[0],
        "level0_height": slide.size[1],
    }
    if patches.area is not None:
        geometry["annotations"] = patches.area.annotations.path.name
        geometry["annotation_labels"] = json.dumps(patches.area.labels)
    # Through a Python file, since HDF5 crashes after a failed write to one of its own.
    with (
        written_atomically(path) as scratch,
        scratch.open("w+b") as file,
        h5py.File(file, "w") as h5,
    ):
        features = h5.create_dataset("features", (len(patches), rows.width), _FLOAT)
        for start in range(0, len(patches), _COPIED_ROWS):
            features[start : start + _COPIED_ROWS] = rows.read(start, _COPIED_ROWS)
        h5["coords"] = patches.coords
        for name, attributes in (("features", about), ("coords", geometry)):
            known = {key: value for key, value in attributes.items() if value is not None}
            h5[name].attrs.update(shared | known)


def recipe_in(path: Path) -> str | None:
    """Return the recipe that made a file, or None if it is damaged or another tool wrote it."""
    try:
        with reading(path, "patch embeddings") as h5:
            check_text(h5, [attributes := h5["features"].attrs])
            return recipe if isinstance(recipe := attributes.get("recipe"), str) else None
    except InputError:
        return None


def width_in(path: Path) -> int:
    with reading(path, "patch embeddings") as h5:
        return h5["features"].shape[1]
