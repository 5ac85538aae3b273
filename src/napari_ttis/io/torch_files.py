"""Read what `torch.save` wrote, without torch and without running anything that the file names.

No name in the pickle is ever imported: a tensor becomes a description of where its numbers lie,
and everything else an inert stand-in.

`torch.load` will not do. Even with stand-ins in `safe_globals`, its restricted mode fills no
subclass of dict, such as the `addict.Dict` in TransMIL's checkpoints, and reads no pickle of
protocol 4 or later. Its other mode runs code.
"""

import math
import os
import pickle
import sys
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.io.signatures import Format, format_of

BFLOAT16 = np.dtype("V2")
"""NumPy has no such type, so its numbers are two opaque bytes: the upper half of a float32."""

_HEAD_BYTES = 1 << 14
_LEGACY_HEADERS = ("magic number", "protocol", "system")
_LEGACY_COUNT_BYTES = 8
_STORAGE_TYPES = {
    "DoubleStorage": "float64",
    "FloatStorage": "float32",
    "HalfStorage": "float16",
    "BFloat16Storage": BFLOAT16.str,
    "ComplexDoubleStorage": "complex128",
    "ComplexFloatStorage": "complex64",
    "LongStorage": "int64",
    "IntStorage": "int32",
    "ShortStorage": "int16",
    "CharStorage": "int8",
    "ByteStorage": "uint8",
    "BoolStorage": "bool",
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

    append = extend


class _Storage(NamedTuple):
    key: str
    # A name, since a pickle could alter one of NumPy's shared dtype objects.
    dtype: str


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

    def read(self, stored: StoredTensor) -> Array:
        """Read one tensor, whichever device it was saved from."""
        storage, offset, shape, stride = stored
        if (size := math.prod(shape)) == 0:
            return np.empty(shape, storage.dtype)
        # NumPy's copy, unlike a bytearray's, lets other threads run.
        numbers = np.frombuffer(self.storage_bytes(storage.key), storage.dtype).copy()
        last = offset + sum((side - 1) * step for side, step in zip(shape, stride, strict=True))
        if min((offset, *stride)) < 0 or size > len(numbers) or last >= len(numbers):
            raise ValueError("a tensor is larger than its data")
        strides = [step * numbers.itemsize for step in stride]
        return np.ndarray(shape, numbers.dtype, numbers, offset * numbers.itemsize, strides)


@contextmanager
def open_torch_file(path: Path) -> Iterator[TorchFile]:
    """Open a file of either format. A damaged pickle can raise any kind of exception."""
    if format_of(path) is Format.ZIP:
        with zipfile.ZipFile(path) as archive:
            yield _open_archive(archive)
    else:
        with path.open("rb") as file:
            yield _open_legacy(file)


def peek(path: Path) -> object:
    """The saved object, as far as the file's first kilobytes show it. None if they show nothing.

    It is as quick for a huge file as for a small one, and works on one that was cut short.
    """
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    unpickler = _InertUnpickler(stream := BytesIO(head))
    try:
        if format_of(path) is Format.ZIP:
            # The pickle is the first member, uncompressed, after its name and padding.
            stream.seek(30 + sum(int.from_bytes(head[at : at + 2], "little") for at in (26, 28)))
        else:
            _skip_legacy_headers(stream)
        return unpickler.load()
    except Exception:  # the head may end in mid-pickle
        return unpickler.unfinished()


def is_array(value: object) -> bool:
    """Whether this is a tensor of any kind or a NumPy array, even one that cannot be read."""
    is_rebuilt = type(value).__name__.startswith(("_rebuild_", "_reconstruct", "_frombuffer"))
    return isinstance(value, StoredTensor) or is_rebuilt


def numpy_array(value: Any) -> Array | None:
    """The NumPy array or scalar that a stand-in stands for, rebuilt from its bytes alone."""
    if isinstance(value, StandIn):
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            match type(value).__name__, value.arguments, value.state:
                case "scalar", (dtype, data), _:
                    return _numpy_items(dtype, data).reshape(())
                case "_reconstruct", _, (_, shape, dtype, is_fortran, data):
                    order: Any = "F" if is_fortran else "C"
                    return _numpy_items(dtype, data).reshape(shape, order=order)
    return None


def plain_value(value: Any) -> Any:
    """The text, number, list or dict that a stand-in wraps, if any; otherwise the value itself."""
    if (array := numpy_array(value)) is not None:
        return array.tolist() if array.ndim < 2 else value
    if isinstance(value, StandIn):
        match value.arguments, value.state:
            case _, (_, (_,), _, _, list(objects)):  # a NumPy array of objects
                return objects
            case _, {"_content": wrapped} | {"_val": wrapped}:  # OmegaConf's nodes
                return wrapped
            case (*_, str(member)), None:  # an enumeration's
                return member
    return value


def _numpy_items(dtype: StandIn, data: StandIn | bytes) -> Array:
    if not isinstance(data, bytes):
        # Before protocol 3, bytes are pickled as a call that encodes text.
        data = data.arguments[0].encode("latin1") if data.arguments else b""
    code, byte_order = dtype.arguments[0], dtype.state[1]
    return np.frombuffer(data, np.dtype(byte_order + code))


def _open_archive(archive: zipfile.ZipFile) -> TorchFile:
    names = archive.namelist()
    folder = names[0].partition("/")[0] if names else ""
    if f"{folder}/data.pkl" not in names:
        raise ValueError("it is a zip archive that torch.save did not write")
    byte_order = f"{folder}/byteorder"
    if byte_order in names and archive.read(byte_order).decode() != sys.byteorder:
        raise ValueError("it was saved on a machine of another byte order")
    # Whole, so that its checksum is tested first.
    content = _InertUnpickler(BytesIO(archive.read(f"{folder}/data.pkl"))).load()
    return TorchFile(content, lambda key: archive.read(f"{folder}/data/{key}"))


def _skip_legacy_headers(file: IO[bytes]) -> None:
    for _ in _LEGACY_HEADERS:
        _InertUnpickler(file).load()


def _open_legacy(file: IO[bytes]) -> TorchFile:
    """Open the format before torch 1.6: five pickles, then each storage's length and numbers."""
    _skip_legacy_headers(file)
    unpickler = _InertUnpickler(file)
    content = unpickler.load()
    extents = {}
    for key in _InertUnpickler(file).load():
        count = int.from_bytes(file.read(_LEGACY_COUNT_BYTES), "little")
        size = count * np.dtype(unpickler.dtypes[key]).itemsize
        extents[key] = file.tell(), size
        file.seek(size, os.SEEK_CUR)
    if file.tell() > file.seek(0, os.SEEK_END):
        raise ValueError("it ends too early")

    def storage_bytes(key: str) -> bytes:
        start, size = extents[key]
        file.seek(start)
        return file.read(size)

    return TorchFile(content, storage_bytes)


# The standard library's unpickler in Python. The one in C hides its stack, and allocates
# gigabytes for one damaged index into its memo.
class _InertUnpickler(pickle._Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, str] = {}
        self.stack: list[Any] = []
        self.metastack: list[list[Any]] = []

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
        dtype = storage_type if storage_type in _STORAGE_TYPES.values() else "uint8"
        self.dtypes[key] = dtype
        return _Storage(key, dtype)

    def unfinished(self) -> object:
        """The outermost object after `load` has failed. A dict gets the items read until then."""
        outermost, *rest = list(chain(*self.metastack, self.stack)) or [None]
        if not isinstance(outermost, dict) or isinstance(outermost, StandIn):
            return outermost
        pending = zip(rest[::2], rest[1::2], strict=False)
        return {key: value for key, value in pending if isinstance(key, str)}
