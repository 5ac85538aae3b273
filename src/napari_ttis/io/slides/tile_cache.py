"""Tiles that were costly to make, kept in a temporary file."""

import os
import tempfile
import threading
import weakref

import imagecodecs
import numpy as np

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import OutputError

_IN_MEMORY_BYTES = 32_000_000

Key = tuple[int, ...]


class TileCache:
    """Compressed tiles that threads may share, in a nameless file that ends with the process."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: dict[Key, tuple[int, int, tuple[int, ...]]] = {}
        self._lock = threading.Lock()

    def __contains__(self, key: Key) -> bool:
        return key in self._places

    def __setitem__(self, key: Key, pixels: Pixels) -> None:
        data = imagecodecs.zstd_encode(pixels.tobytes(), level=1)
        try:
            with self._lock:
                offset = self._file.seek(0, os.SEEK_END)
                self._file.write(data)
                self._file.flush()
                self._places[key] = offset, len(data), pixels.shape
        except OSError as error:
            raise OutputError(
                f"Cannot keep the slide's zoomed-out views in the temporary folder ({error}). "
                "Free some space there, or set TMPDIR to another folder."
            ) from error

    def __getitem__(self, key: Key) -> Pixels:
        offset, length, shape = self._places[key]
        with self._lock:
            self._file.seek(offset)
            data = self._file.read(length)
        return np.frombuffer(imagecodecs.zstd_decode(data), np.uint8).reshape(shape)
