"""What `torch.save` wrote: a tensor, a NumPy array, or a dict of them. No code in it is run."""

import math
import pickle
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.io.embeddings.arrays import Stored, rows_of
from napari_ttis.io.embeddings.contents import Contents
from napari_ttis.io.embeddings.named import read_named
from napari_ttis.io.hdf5 import check_memory
from napari_ttis.io.kinds import COORDINATE_NAMES, FEATURE_NAMES
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.torch_files import StandIn, StoredTensor, TorchFile, open_torch_file


def read_tensors(file: Path, slide: Slide | None) -> Contents:
    check_memory(file, 2 * _unpacked_bytes(file))  # a storage is read whole, and copied
    with open_torch_file(file) as saved:
        items = _as_dict(saved.content)
        # NumPy's arrays and numbers arrive as empty stand-ins.
        if any(isinstance(value, StandIn) for value in items.values()):
            items |= _numpy_values(file)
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
        if list(arrays) == ["features"] and rows_of(arrays["features"].shape)[1:] == (2,):
            arrays = {"coords": arrays["features"]}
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
    file: Path
    saved: TorchFile
    stored: StoredTensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return _in_numpy(torch.empty(0, dtype=self.stored.storage.dtype)).dtype

    def __getitem__(self, index: Any) -> Array:
        return _in_numpy(self._numbers[index])

    @cached_property
    def _numbers(self) -> torch.Tensor:
        check_memory(self.file, _unpacked_bytes(self.file) + 4 * math.prod(self.shape))
        return self.saved.read(self.stored)


def _in_numpy(tensor: torch.Tensor) -> Array:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


class _Call:
    """A call that the pickle asks for: recorded, and never made."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """Drop the items of a foreign mapping."""


class _Recorder(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return type(name, (_Call,), {"name": name})

    def persistent_load(self, pid: Any) -> None:
        return None


def _numpy_values(file: Path) -> dict[str, Array]:
    """The NumPy arrays and numbers, as TRIDENT saves them, rebuilt from their bytes alone."""
    if not zipfile.is_zipfile(file):
        return {}
    check_memory(file, 4 * _unpacked_bytes(file))
    with zipfile.ZipFile(file) as archive:
        name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        with archive.open(name) as pickled:
            items = _as_dict(_Recorder(pickled).load())
    values = {}
    for key, call in items.items():
        if isinstance(call, _Call) and call.name in ("_reconstruct", "scalar"):
            parts = (
                call.state[1:] if call.state else ((), call.arguments[0], False, call.arguments[1])
            )
            shape, kind, is_fortran, data = parts
            if isinstance(data, _Call) and (dtype := np.dtype(kind.arguments[0])).kind in "fiu":
                raw = data.arguments[0].encode("latin1") if data.arguments else b""
                flat = np.frombuffer(raw, dtype.newbyteorder(kind.state[1]))
                values[key] = flat.reshape(shape, order="F" if is_fortran else "C")
    return values
