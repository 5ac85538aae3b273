"""Plain `.npy` and `.npz` files."""

import math
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from napari_ttis.core.arrays import Array
from napari_ttis.io.embeddings.arrays import check_features, lone_name
from napari_ttis.io.embeddings.named import Contents, features_among, read_named
from napari_ttis.io.faults import check_memory
from napari_ttis.io.slides.base import Slide

_MOST_ATTRIBUTE_BYTES = 4096


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def read_npy(file: Path, slide: Slide | None) -> Contents:
    with file.open("rb") as opened:
        header = npy_header(opened)
    member = _Member(file, None, *header)
    return read_named(file, {lone_name(*header): member}, {}, slide)


def read_npz(file: Path, slide: Slide | None) -> Contents:
    arrays = npz_arrays(file)
    if list(arrays) == ["arr_0"]:  # np.savez(path, features)
        arrays = {lone_name(lone.shape, lone.dtype): lone for lone in arrays.values()}
    check_features(file, features_among(file, arrays))
    attrs = {
        name: member[...]
        for name, member in arrays.items()
        if len(member.shape) < 2
        and member.nbytes <= _MOST_ATTRIBUTE_BYTES
        and not member.dtype.hasobject
    }
    return read_named(file, arrays, attrs, slide)


def npz_arrays(file: Path) -> dict[str, "_Member"]:
    with zipfile.ZipFile(file) as archive:
        return {name: _Member(file, name, *own) for name, own in npz_headers(archive).items()}


def npy_header(file: IO[bytes]) -> Header:
    major, _ = npy.read_magic(file)
    shape, _, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(file)
    return Header(shape, dtype)


def npz_headers(archive: zipfile.ZipFile) -> dict[str, Header]:
    headers = {}
    for name in archive.namelist():
        with archive.open(name) as member:
            if name.endswith(".npy"):
                headers[name.removesuffix(".npy")] = npy_header(member)
    return headers


@dataclass
class _Member:
    """An array that is loaded, whole, only after its header has passed."""

    file: Path
    name: str | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, index: Any) -> Any:
        return self._numbers[index]

    @cached_property
    def _numbers(self) -> Array:
        if self.name is None:
            return np.load(self.file, mmap_mode="r")
        check_memory(self.file, self.nbytes + 4 * math.prod(self.shape))
        with np.load(self.file) as archive:
            return archive[self.name]
