"""Reading HDF5 files that may be damaged."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from napari_ttis.io.faults import naming_faults
from napari_ttis.io.signatures import Format

_HEAP_SIGNATURE = b"GCOL\x01\0\0\0"
_HEAP_RECORD = struct.Struct("<H6xQ")  # an index and a size, for a heap and for each object in it


@contextmanager
def reading(path: Path, kind: str) -> Iterator[h5py.File]:
    """Open a file that should hold `kind`. Faults in it, then or later, become an InputError."""
    with naming_faults(path, kind, [Format.HDF5]), h5py.File(path, "r") as file:
        yield file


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
    with (
        Path(file.filename).open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        end = 0
        while (start := data.find(_HEAP_SIGNATURE, end)) >= 0:
            at, end = start + _HEAP_RECORD.size, start + _HEAP_RECORD.unpack_from(data, start)[1]
            while at + _HEAP_RECORD.size <= end:
                index, size = _HEAP_RECORD.unpack_from(data, at)
                at += _HEAP_RECORD.size + -(-size // 8) * 8 if index else size or end
            if at > end:
                raise ValueError("its text attributes are garbled")
