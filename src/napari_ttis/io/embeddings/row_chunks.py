"""Read an HDF5 dataset that has one chunk for each row, as TRIDENT and CLAM write them.

HDF5 spends far longer on finding such a chunk than on copying it, and lets no other thread use
any HDF5 file meanwhile. So it is asked only where the rows lie.
"""

from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_ttis.core.arrays import Array, Ints
from napari_ttis.io.embeddings.arrays import Stored

_PLAIN_TYPES = (h5py.h5t.py_create(np.dtype("<f2")), h5py.h5t.IEEE_F32LE)


@dataclass(frozen=True)
class _Rows:
    """Stand in for the dataset, and copy its rows straight from the file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    content: Array
    """These are the bytes of the whole file."""
    offsets: Ints

    def __getitem__(self, index: Any) -> Array:
        windows = sliding_window_view(self.content, self.shape[1] * self.dtype.itemsize)
        return windows[self.offsets[index]].view(self.dtype)


def with_direct_rows(dataset: h5py.Dataset) -> Stored:
    """Return a quicker stand-in for a dataset of plain rows, or else the dataset itself."""
    if not _has_plain_rows(dataset):
        return dataset
    by_row: dict[int, int] = {}

    def note(chunk: Any) -> None:
        by_row[chunk.chunk_offset[0]] = chunk.byte_offset

    dataset.id.chunk_iter(note)
    if list(by_row) != list(range(len(dataset))):
        return dataset
    offsets = np.array(list(by_row.values()), np.int64)
    return _Rows(dataset.shape, dataset.dtype, np.memmap(dataset.file.filename, mode="r"), offsets)


def _has_plain_rows(dataset: h5py.Dataset) -> bool:
    return (
        dataset.ndim == 2
        and dataset.chunks == (1, dataset.shape[1])
        and dataset.id.get_type() in _PLAIN_TYPES
        and not dataset.id.get_create_plist().get_nfilters()
        # HDF5's versions disagree on whether offsets count a user block.
        and not dataset.file.userblock_size
        and hasattr(dataset.id, "chunk_iter")  # which old builds of HDF5 lack
    )
