"""What `torch.save` wrote: a tensor, a NumPy array, or a dict of them. No code in it is run."""

import math
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.io.embeddings.arrays import Stored, lone_name, widened
from napari_ttis.io.embeddings.named import Contents, read_named
from napari_ttis.io.faults import check_memory
from napari_ttis.io.kinds import COORDINATE_NAMES, FEATURE_NAMES
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.torch_files import (
    StandIn,
    StoredTensor,
    TorchFile,
    numpy_array,
    open_torch_file,
)


def read_tensors(file: Path, slide: Slide | None) -> Contents:
    check_memory(file, 2 * _unpacked_bytes(file))  # a storage is read whole, and copied
    with open_torch_file(file) as saved:
        items = _as_dict(saved.content)
        if any(isinstance(value, StandIn) for value in items.values()):
            check_memory(file, 3 * _unpacked_bytes(file))  # NumPy's bytes are pickled as text
        items |= {key: a for key, value in items.items() if (a := numpy_array(value)) is not None}
        arrays: dict[str, Stored] = {}
        for name in FEATURE_NAMES + COORDINATE_NAMES:
            if isinstance(value := items.get(name), StoredTensor):
                arrays[name] = _Tensor(file, saved, value)
            elif isinstance(value, np.ndarray | list):
                arrays[name] = np.asarray(value)
            elif value is not None:
                raise InputError(
                    f"'{name}' in {file} is not a plain tensor or array. Save it as a dense tensor."
                )
        if list(arrays) == ["features"]:
            arrays = {lone_name(arrays["features"].shape): arrays["features"]}
        attrs = {
            name: _Tensor(file, saved, value)[...] if _is_scalar(value) else value
            for name, value in items.items()
            if _is_scalar(value) or not isinstance(value, StoredTensor)
        }
        return read_named(file, arrays, attrs, slide)


def _as_dict(content: Any) -> dict[str, Any]:
    is_plain = isinstance(content, dict) and not isinstance(content, StandIn)
    return dict(dict.items(content)) if is_plain else {"features": content}


def _is_scalar(value: Any) -> bool:
    return isinstance(value, StoredTensor) and math.prod(value.shape) == 1


def _unpacked_bytes(file: Path) -> int:
    if not zipfile.is_zipfile(file):
        return file.stat().st_size
    with zipfile.ZipFile(file) as archive:
        return sum(member.file_size for member in archive.infolist())


@dataclass
class _Tensor:
    """A tensor that is loaded, whole, only after its shape has passed."""

    file: Path
    saved: TorchFile
    stored: StoredTensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return widened(np.empty(0, self.stored.storage.dtype)).dtype

    def __getitem__(self, index: Any) -> Array:
        return widened(self._numbers[index])

    @cached_property
    def _numbers(self) -> Array:
        check_memory(self.file, _unpacked_bytes(self.file) + 4 * math.prod(self.shape))
        return self.saved.read(self.stored)
