"""Read what `torch.save` wrote, without running anything that the file names.

`torch.load` will not do. Its restricted mode refuses the configuration objects and NumPy values
that training scripts store beside the weights, and its other mode runs code. Here no name in the
pickle is ever imported: a tensor becomes a description of where its numbers lie, and everything
else an inert stand-in.
"""

import math
import os
import pickle
import sys
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

_ZIP_MAGIC = b"PK\x03\x04"
_LEGACY_MAGIC = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")
_LEGACY_COUNT_BYTES = 8
_STORAGE_TYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "ComplexDoubleStorage": torch.complex128,
    "ComplexFloatStorage": torch.complex64,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


class StandIn(dict[Any, Any]):
    """Takes the place of any foreign class or function. It records what it is given."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()
        self.arguments = args

    def __call__(self, *args: object, **kwargs: object) -> "StandIn":
        return StandIn()

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)

    def __setstate__(self, state: object) -> None:
        self.state = state

    def extend(self, items: object) -> None:
        """Drop the items of a list."""


def plain_value(value: Any) -> Any:
    """The text, number, list or dict that a stand-in wraps, if any; otherwise the value itself."""
    if isinstance(value, StandIn):
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            match type(value).__name__, value.arguments, value.state:
                case "scalar", (dtype, data), _:
                    return _numpy_items(dtype, data)[0]
                case "_reconstruct", _, (_, (_,), dtype, _, data):
                    return data if isinstance(data, list) else _numpy_items(dtype, data)
                case _, _, {"_content": wrapped} | {"_val": wrapped}:  # OmegaConf's nodes
                    return wrapped
                case _, (*_, str(member)), None:  # an enumeration's
                    return member
    return value


def _numpy_items(dtype: StandIn, data: StandIn | bytes) -> list[Any]:
    # Before protocol 3, bytes are pickled as a call that encodes text.
    raw = data if isinstance(data, bytes) else data.arguments[0].encode("latin1")
    code, byte_order = dtype.arguments[0], dtype.state[1]
    return list(np.frombuffer(raw, np.dtype(byte_order + code)).tolist())


class _Storage(NamedTuple):
    key: str
    dtype: torch.dtype


class StoredTensor(NamedTuple):
    """Where the numbers of a tensor lie in the file."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    stride: tuple[int, ...]


class TorchFile(NamedTuple):
    """The saved object, with a `StoredTensor` for each tensor."""

    content: object
    storage_bytes: Callable[[str], bytes]

    def read(self, stored: StoredTensor) -> Tensor:
        """Read one tensor onto the CPU, whichever device it was saved from."""
        dtype = stored.storage.dtype
        size = math.prod(stored.shape)
        if size == 0:
            return torch.empty(stored.shape, dtype=dtype)
        numbers = torch.frombuffer(bytearray(self.storage_bytes(stored.storage.key)), dtype=dtype)
        if size > len(numbers):
            raise ValueError("a tensor is larger than its data")
        return numbers.as_strided(stored.shape, stored.stride, stored.offset)


def is_torch_file(head: bytes) -> bool:
    """Whether a file's first 32 bytes are those of either format of `torch.save`."""
    return head.startswith(_ZIP_MAGIC) or _LEGACY_MAGIC in head


@contextmanager
def open_torch_file(path: Path) -> Iterator[TorchFile]:
    """Open a file of either format. A damaged pickle can raise any kind of exception."""
    with path.open("rb") as file:
        zipped = file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC
        file.seek(0)
        if zipped:
            with zipfile.ZipFile(file) as archive:
                yield _open_archive(archive)
        else:
            yield _open_legacy(file)


def _open_archive(archive: zipfile.ZipFile) -> TorchFile:
    names = archive.namelist()
    folder = names[0].partition("/")[0]
    if f"{folder}/data.pkl" not in names:
        raise ValueError("it is a zip archive that torch.save did not write")
    byte_order = f"{folder}/byteorder"
    if byte_order in names and archive.read(byte_order).decode() != sys.byteorder:
        raise ValueError("it was saved on a machine of another byte order")
    with archive.open(f"{folder}/data.pkl") as pickled:
        content = _InertUnpickler(pickled).load()
    return TorchFile(content, lambda key: archive.read(f"{folder}/data/{key}"))


def _open_legacy(file: IO[bytes]) -> TorchFile:
    """Before torch 1.6: five pickles, then each storage's length and numbers."""
    for _header in ("magic number", "protocol", "system"):
        _InertUnpickler(file).load()
    unpickler = _InertUnpickler(file)
    content = unpickler.load()
    extents = {}
    for key in _InertUnpickler(file).load():
        count = int.from_bytes(file.read(_LEGACY_COUNT_BYTES), "little")
        size = count * unpickler.dtypes[key].itemsize
        extents[key] = file.tell(), size
        file.seek(size, os.SEEK_CUR)
    if file.tell() > file.seek(0, os.SEEK_END):
        raise ValueError("it ends too early")

    def storage_bytes(key: str) -> bytes:
        start, size = extents[key]
        file.seek(start)
        return file.read(size)

    return TorchFile(content, storage_bytes)


class _InertUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it gets here, so each answer is new or immutable.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch" | "torch.cuda", _ if name in _STORAGE_TYPES:
                return _STORAGE_TYPES[name]
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *parts: StoredTensor(*parts[:4])
            case "torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state":
                return lambda tensor, *_: tensor
            case "torch._tensor", "_rebuild_from_type_v2":
                return lambda rebuild, _subclass, parts, _state: rebuild(*parts)
        return type(name, (StandIn,), {})

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] == "module":
            return pid[1]
        _, storage_type, key, *_ = pid
        # Untyped storages count in bytes. Their tensors, of rare dtypes, become stand-ins.
        dtype = storage_type if isinstance(storage_type, torch.dtype) else torch.uint8
        self.dtypes[key] = dtype
        return _Storage(key, dtype)
