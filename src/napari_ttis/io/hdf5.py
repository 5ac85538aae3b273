"""Reading HDF5 files that may be damaged."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.io.faults import check_memory, naming_faults
from napari_ttis.io.signatures import Format

_HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
_SEARCHED_PAIRS = 1 << 20
_HEAP_RECORD = struct.Struct("<H6xQ")  # an index and a size, for a heap and for each object in it


@contextmanager
def reading(path: Path, kind: str) -> Iterator[h5py.File]:
    """Open a file that should hold `kind`. Faults in it, then or later, become an InputError."""
    with naming_faults(path, kind, [Format.HDF5]), h5py.File(path, "r") as file:
        yield file


def read_array(path: Path, file: h5py.File, name: str) -> Array:
    """Read a whole dataset of numbers, if it fits in memory, without the cost of a `Dataset`."""
    dataset = h5py.h5d.open(file.id, name.encode())
    shape, dtype = dataset.shape, dataset.dtype
    check_memory(path, math.prod(shape) * dtype.itemsize)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array := np.zeros(shape, dtype))
    return array


def check_filters(dataset: h5py.Dataset) -> None:
    """Raise NotImplementedError for a plugin's compression, which HDF5 reports as a failed read."""
    creation = dataset.id.get_create_plist()
    for number, *_, name in map(creation.get_filter, range(creation.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            wanted = name.decode(errors="replace") or number
            raise NotImplementedError(f"it needs the HDF5 filter {wanted}")


def check_text(file: h5py.File, attributes: list[h5py.AttributeManager]) -> None:
    """Raise ValueError for damaged text attributes, on which HDF5 would crash or loop for ever.

    HDF5 2.0 does so in C, where no handler or timeout reaches it. The only other guard is a child
    process for each file, which takes far longer than reading a bag.
    """
    types = [attrs.get_id(name).get_type() for attrs in attributes for name in attrs]
    if any(kind.get_class() == h5py.h5t.VLEN and kind.encode()[3] & 0xF for kind in types):
        raise ValueError("an attribute is of no known type")
    has_text = any(kind.get_class() == h5py.h5t.STRING for kind in types)
    if not has_text or file.id.get_create_plist().get_sizes()[1] != 8:
        return
    # Text lies in heaps, whose addresses h5py does not reveal.
    data, end = np.memmap(file.filename, mode="r").view(np.ndarray), 0
    for start in _heap_signatures(data):
        if start < end:
            continue
        at, end = start + _HEAP_RECORD.size, start + _HEAP_RECORD.unpack_from(data.data, start)[1]
        while at + _HEAP_RECORD.size <= end:
            index, size = _HEAP_RECORD.unpack_from(data.data, at)
            at += _HEAP_RECORD.size + -(-size // 8) * 8 if index else size or end
        if at > end:
            raise ValueError("its text attributes are garbled")


def _heap_signatures(data: Array) -> list[int]:
    """Find where heaps may start. Unlike `bytes.find`, NumPy lets other threads run meanwhile."""
    pairs, starts = data[: len(data) // 2 * 2].view(np.uint16), []
    # At an even offset lie either the signature's first two bytes, or its second and third.
    for shift in (0, 1):
        pair = np.frombuffer(_HEAP_SIGNATURE, np.uint16, count=1, offset=shift)
        for first in range(0, len(pairs), _SEARCHED_PAIRS):
            found = first + np.flatnonzero(pairs[first : first + _SEARCHED_PAIRS] == pair)
            starts += (2 * found - shift).tolist()
    length = len(_HEAP_SIGNATURE)
    return sorted(at for at in starts if data[at : at + length].tobytes() == _HEAP_SIGNATURE)
