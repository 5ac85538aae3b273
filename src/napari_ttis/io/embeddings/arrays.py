"""Reading features and coordinates from any stored array, checked from its header first."""

import math
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from napari_ttis.core.arrays import Array, Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import report
from napari_ttis.core.records.bag import MAX_PATCHES, as_numbers, check_shape
from napari_ttis.io.faults import check_memory
from napari_ttis.io.torch_files import BFLOAT16

_BLOCK_NUMBERS = 1 << 22


class Stored(Protocol):
    """An array whose numbers are read when it is indexed."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, index: Any, /) -> Any: ...


def rows_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape without the leading axis of one that a data loader adds."""
    return tuple(shape[1:] if len(shape) == 3 and shape[0] == 1 else shape)


def lone_name(shape: tuple[int, ...], dtype: np.dtype[Any] | None = None) -> str:
    """The name for a file's only array: x, y pairs and records are positions, not features."""
    is_records = dtype is not None and dtype.names is not None
    return "coords" if is_records or rows_of(shape)[1:] == (2,) else "features"


def is_slide_level(features: tuple[int, ...], coords: tuple[int, ...] | None) -> bool:
    """Whether arrays of these shapes are one vector for many positions."""
    return coords is not None and rows_of(features)[0] == 1 and math.prod(coords) > 2


def check_features(file: Path, stored: Stored) -> tuple[int, ...]:
    """Refuse features that cannot be used or held. Gives their (N, D)."""
    shape = rows_of(stored.shape or ())
    check_shape(shape, file.name)
    if stored.dtype != BFLOAT16:
        as_numbers(np.empty(0, stored.dtype), f"features in {file.name}")
    check_memory(file, 4 * math.prod(shape) + _chunk_bytes(stored))
    return shape


def read_features(file: Path, stored: Stored) -> Floats:
    count, width = check_features(file, stored)
    batch = (0,) * (len(stored.shape) - 2)
    # Whole chunks at a time, so that none is decompressed twice.
    chunk_rows = (getattr(stored, "chunks", None) or (1, 1))[-2]
    step = max(1, _BLOCK_NUMBERS // width // chunk_rows) * chunk_rows
    check_memory(file, width * (4 * count + stored.dtype.itemsize * min(step, count)))
    features = np.empty((count, width), np.float32)
    for start in range(0, count, step):
        report(start / count)
        rows = slice(start, start + step)
        block = widened(np.asarray(stored[(*batch, rows)]))
        with np.errstate(over="ignore", invalid="ignore"):  # Bag names the rows that overflow
            features[rows] = block
    return features


def read_coords(file: Path, stored: Stored) -> Array:
    shape = rows_of(stored.shape or ())
    if shape[1:] != (2,) or shape[0] > MAX_PATCHES:
        raise InputError(
            f"The coordinates in {file.name} have shape {shape}, but one x, y pair per patch is "
            f"expected, for at most {MAX_PATCHES:,} patches. Save them as an (N, 2) array."
        )
    as_numbers(np.empty(0, stored.dtype), f"coordinates in {file.name}")
    check_memory(file, _chunk_bytes(stored))
    return np.array(stored[...]).reshape(shape)


def widened(numbers: Array) -> Array:
    """bfloat16 as float32, and any other type as it is."""
    if numbers.dtype != BFLOAT16:
        return numbers
    return (numbers.view("<u2").astype(np.uint32) << 16).view(np.float32)


def incomplete(file: Path, present: int, expected: int) -> InputError:
    return InputError(
        f"{file} holds only {present:,} of the {expected:,} chunks of its features: extraction or "
        "copying stopped early. Extract or copy them again."
    )


def chunk_count(shape: tuple[int, ...], chunks: tuple[int, ...]) -> int:
    return math.prod(-(-side // chunk) for side, chunk in zip(shape, chunks, strict=True))


def _chunk_bytes(stored: Stored) -> int:
    return math.prod(getattr(stored, "chunks", None) or ()) * stored.dtype.itemsize
