"""One level of a TIFF, decoded tile by tile."""

import math
import threading
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.io.slides.colours import Codec, FrameDecoder
from napari_ttis.io.slides.compressed import CompressedTiles

_RAW_TILE = (1024, 128)
_FRAME_CODECS: dict[int, Codec] = {
    COMPRESSION.JPEG: "jpeg",
    COMPRESSION.JPEG2000: "jpeg 2000",
    COMPRESSION.JPEG_2000_LOSSY: "jpeg 2000",
    COMPRESSION.APERIO_JP2000_RGB: "jpeg 2000",
    COMPRESSION.APERIO_JP2000_YCBC: "jpeg 2000",
}
_WITHOUT_HEADERS = (COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE)
_COLOURS = {
    PHOTOMETRIC.MINISBLACK: (1, 2, 3),
    PHOTOMETRIC.MINISWHITE: (1,),
    PHOTOMETRIC.PALETTE: (1,),
    PHOTOMETRIC.RGB: (3, 4),
}


class TiffLevel:
    """One level, from one page with all the colours or from a page for each."""

    def __init__(self, path: Path, pages: list[Any], lock: threading.Lock) -> None:
        self._page = page = pages[0].keyframe
        self._file, self._lock = page.parent.filehandle, lock
        separate, _, height, width, self._interleaved = page.shaped
        self._planes = [(each, sample) for each in pages for sample in range(separate)]
        self.size, self.dtype = (width, height), page.dtype
        self.segment = (
            (page.tilewidth, page.tilelength) if page.is_tiled else (width, page.rowsperstrip)
        )
        self._across = math.ceil(width / self.segment[0])
        self._per_plane = self._across * math.ceil(height / self.segment[1])
        self._frames = self._frame_decoder()
        colours = PHOTOMETRIC.RGB if self._frames else page.photometric
        _check_colours(path, page, colours, len(self._planes) * self._interleaved)
        for each in pages:
            _check_segments(path, each, self._per_plane * separate, self._file.size)
        # An uncompressed image is often one huge strip, but any part of it can be read.
        self._is_raw = (
            not page.is_tiled
            and (page.compression, page.predictor, page.fillorder) == (COMPRESSION.NONE, 1, 1)
            and page.bitspersample == 8 * self.dtype.itemsize
            and all(sum(each.databytecounts) >= page.nbytes for each in pages)
        )
        self.tile = _RAW_TILE if self._is_raw else self.segment
        self._decode = page.decode  # made on first use, which is not thread-safe

    def decode(self, x: int, y: int) -> Array | None:
        read = self._raw_tile if self._is_raw else self._decoded_segment
        planes = [p for page, sample in self._planes if (p := read(page, sample, x, y)) is not None]
        if len(planes) < len(self._planes):
            return None
        samples = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
        if self._page.photometric == PHOTOMETRIC.PALETTE:
            palette = self._page.colormap.T
            return (palette >> 8 * int(palette.max() > 255)).astype(np.uint8)[samples[..., 0]]
        return ~samples if self._page.photometric == PHOTOMETRIC.MINISWHITE else samples

    def colour_profile(self) -> bytes | None:
        with self._lock:  # tifffile reads it only now, through the tiles' own handle
            profile = self._page.iccprofile
        return profile if isinstance(profile, bytes) else None

    def compressed_tiles(self) -> CompressedTiles | None:
        page, first = self._page, self._planes[0][0]
        is_plain = (len(self._planes), self._interleaved, page.bitspersample) == (1, 3, 8)
        if not (page.is_tiled and is_plain and self.dtype == np.uint8 and page.fillorder == 1):
            return None
        read, compression = partial(self._read, first, 0), page.compression
        if self._frames:
            if compression in (COMPRESSION.JPEG2000, COMPRESSION.JPEG_2000_LOSSY):
                compression = COMPRESSION.APERIO_JP2000_RGB  # the same, by a name OpenSlide knows
            return CompressedTiles(
                compression, self.segment, read, self._frames.is_ycbcr, first.jpegtables
            )
        if compression in _WITHOUT_HEADERS and page.photometric == PHOTOMETRIC.RGB:
            return CompressedTiles(compression, self.segment, read, predictor=page.predictor)
        return None

    def _frame_decoder(self) -> FrameDecoder | None:
        page = self._page
        if (
            page.compression not in _FRAME_CODECS
            or page.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
            or (self._interleaved, page.bitspersample) != (3, 8)
        ):
            return None
        is_ycbcr = (
            page.photometric == PHOTOMETRIC.YCBCR
            or page.compression == COMPRESSION.APERIO_JP2000_YCBC
        )
        codec, first = _FRAME_CODECS[page.compression], self._planes[0][0]
        read = partial(self._read, first, 0)
        return FrameDecoder(codec, is_ycbcr, self.size, self.segment, read, first.jpegtables)

    def _index(self, sample: int, x: int, y: int) -> int:
        return sample * self._per_plane + y // self.segment[1] * self._across + x // self.segment[0]

    def _read(self, page: Any, sample: int, x: int, y: int) -> bytes:
        index = self._index(sample, x, y)
        with self._lock:
            self._file.seek(page.dataoffsets[index])
            return self._file.read(page.databytecounts[index])

    def _decoded_segment(self, page: Any, sample: int, x: int, y: int) -> Array | None:
        index = self._index(sample, x, y)
        if not page.databytecounts[index]:
            return None
        data = self._read(page, sample, x, y)
        if self._frames:
            return self._frames(data)[: self.segment[1], : self.segment[0]]
        return self._decode(data, index, jpegtables=page.jpegtables)[0][0]

    def _raw_tile(self, page: Any, sample: int, x: int, y: int) -> Array:
        (width, height), tall = self.size, self.segment[1]
        pixel_bytes = self._interleaved * self.dtype.itemsize
        columns, rows = min(self.tile[0], width - x), []
        with self._lock:
            for row in range(y, min(y + self.tile[1], height)):
                strip = page.dataoffsets[sample * self._per_plane + row // tall]
                self._file.seek(strip + (row % tall * width + x) * pixel_bytes)
                rows.append(self._file.read(columns * pixel_bytes))
        samples = np.frombuffer(b"".join(rows), self.dtype.newbyteorder(page.parent.byteorder))
        return samples.reshape(len(rows), columns, self._interleaved)


def _check_colours(path: Path, page: Any, colours: Any, samples: int) -> None:
    if colours == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG and page.shaped[4] > 1:
        colours = PHOTOMETRIC.RGB  # the decoder converts them
    if samples not in _COLOURS.get(colours, ()) or page.dtype.kind == "c" or page.imagedepth > 1:
        raise InputError(
            f"{path} holds {getattr(colours, 'name', colours)} pixels of shape {page.shape}, "
            f"{page.dtype}, but an RGB or grey image is expected. Export it as an RGB pyramidal "
            "TIFF."
        )
    if page.compression not in TIFF.DECOMPRESSORS:
        raise InputError(
            f"{path} has a compression that cannot be decoded ({page.compression!r}). "
            "Export it with JPEG, JPEG 2000, LZW or Deflate compression."
        )


def _check_segments(path: Path, page: Any, expected: int, file_size: int) -> None:
    offsets, lengths = page.dataoffsets, page.databytecounts
    ends = np.add(offsets, lengths, dtype=float) if len(offsets) == len(lengths) else ()
    if len(ends) < expected or np.max(ends) > file_size:
        raise InputError(
            f"{path} is truncated or damaged: some tiles are unlisted, or lie past its end. "
            "Copy it again."
        )
