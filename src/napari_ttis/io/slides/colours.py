"""Stored samples as 8-bit RGB in their true colours, whatever their depth or compression.

Converters copy tiles from one container to another, and often label their colours wrongly. So a
tile's own header counts first, and the container's label only where the pixels allow it.
"""

import math
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import imagecodecs
import numpy as np
from PIL import Image

from napari_ttis.core.arrays import Array, Pixels
from napari_ttis.io.slides.base import GLASS
from napari_ttis.io.slides.levels import Size, spread_tiles

Codec = Literal["jpeg", "jpeg 2000", "none"]

_JPEG_FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JFIF, _ADOBE, _START_OF_SCAN = 0xE0, 0xEE, 0xDA
_CODESTREAM, _CODING_STYLE, _START_OF_TILE = b"\xff\x4f\xff\x51", 0x52, 0x90
_JP2_SYCC = b"colr\x01\0\0\0\0\0\x12"
_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]], np.float32)
_NO_CHROMA = np.array([0, 128, 128], np.float32)
_RINGING, _GLASS_LUMA, _GLASS_CHROMA = 16, 200, 8
_TELLING_SHARE, _STRAY_SHARE = 0.2, 0.01


def white_point(samples: Array) -> float:
    """The value that stands for white. Cameras store 10, 12 or 14 bits in 16, and rarely say so."""
    brightest = float(np.max(samples, initial=0, where=np.isfinite(samples)))
    if samples.dtype.kind == "b" or (samples.dtype.kind == "f" and brightest < 2):
        return 1
    return 2 ** max(8, math.ceil(math.log2(brightest + 1))) - 1


def as_rgb(samples: Array, white: float = 255) -> Pixels:
    """Convert (rows, columns, grey or RGB, then perhaps alpha). Transparency shows glass."""
    if samples.dtype != np.uint8:
        scaled = np.nan_to_num(samples.astype(np.float32) * (255 / white))
        samples = scaled.clip(0, 255).round().astype(np.uint8)
    if samples.shape[2] in (2, 4):
        samples, alpha = samples[..., :-1], samples[..., -1:]
        if alpha.min() < 255:
            ink = (GLASS - samples).astype(np.uint16) * alpha
            samples = (GLASS - (ink + 127) // 255).astype(np.uint8)
    return np.broadcast_to(samples, (*samples.shape[:2], 3))


@dataclass
class FrameDecoder:
    """Decodes one level's tiles, of three 8-bit samples a pixel, to RGB.

    `read` gives the stored tile with a corner. `tables` are what a TIFF's JPEG tiles share.
    """

    codec: Codec
    labelled_ycbcr: bool
    size: Size
    tile: Size
    read: Callable[[int, int], bytes]
    tables: bytes | None = None

    def __call__(self, frame: bytes) -> Pixels:
        return self._decode(frame, self.is_ycbcr(frame))

    def is_ycbcr(self, frame: bytes) -> bool:
        """Tell whether a tile's samples must be converted to RGB."""
        is_ycbcr = None
        if self.codec == "jpeg":
            is_ycbcr = _jpeg_states_ycbcr(frame)
        elif self.codec == "jpeg 2000" and _jpeg_2000_decodes_to_rgb(frame):
            is_ycbcr = False
        return self._holds_ycbcr if is_ycbcr is None else is_ycbcr

    def _decode(self, frame: bytes, is_ycbcr: bool) -> Pixels:
        if self.codec == "jpeg":
            stored = "YCbCr" if is_ycbcr else "RGB"
            return imagecodecs.jpeg8_decode(
                frame, tables=self.tables, colorspace=stored, outcolorspace="RGB"
            )
        samples = (
            imagecodecs.jpeg2k_decode(frame)
            if self.codec == "jpeg 2000"
            else np.frombuffer(frame, np.uint8).reshape(*self.tile[::-1], 3)
        )
        if not is_ycbcr:
            return samples
        return np.asarray(
            Image.frombytes("YCbCr", samples.shape[1::-1], samples.tobytes()).convert("RGB")
        )

    @cached_property
    def _holds_ycbcr(self) -> bool:
        """Whether the samples are YCbCr, judged from a few tiles.

        Read as YCbCr, much of an RGB slide is no colour at all, and of a YCbCr slide glass.
        """
        tiles = []
        for x, y in spread_tiles(self.size, self.tile):
            with suppress(Exception):  # a damaged tile fails only the reads that touch it
                tile = self._decode(self.read(x, y), is_ycbcr=False)
                tile = tile[: self.size[1] - y, : self.size[0] - x]  # padding may be anything
                tiles.append(tile[:: len(tile) // 32 + 1, :: tile.shape[1] // 32 + 1] - _NO_CHROMA)
        if not tiles:
            return self.labelled_ycbcr
        samples = np.concatenate([tile.reshape(-1, 3) for tile in tiles])
        rgb = samples @ _TO_RGB.T
        impossible = ((rgb < -_RINGING) | (rgb > 255 + _RINGING)).any(axis=1).mean()
        if self.labelled_ycbcr:
            return bool(impossible < _TELLING_SHARE)
        is_glass = (samples[:, 0] > _GLASS_LUMA) & (abs(samples[:, 1:]) < _GLASS_CHROMA).all(axis=1)
        return bool(impossible < _STRAY_SHARE and is_glass.mean() > _TELLING_SHARE)


def _jpeg_states_ycbcr(frame: bytes) -> bool | None:
    """Whether the header says YCbCr. None if it is silent, as Aperio's, or contradicts itself."""
    says = set()
    for marker, content in _segments(frame, 2, _START_OF_SCAN):
        if marker == _JFIF and content.startswith(b"JFIF"):
            says.add(True)
        elif marker == _ADOBE and content.startswith(b"Adobe"):
            says.add(content[11] != 0)
        elif marker in _JPEG_FRAME_HEADERS:
            names, samplings = content[6::3], content[7::3]
            if names == b"RGB":
                says.add(False)
            if len(set(samplings)) > 1:  # only chroma is subsampled
                says.add(True)
    return says.pop() if len(says) == 1 else None


def _jpeg_2000_decodes_to_rgb(frame: bytes) -> bool:
    """Whether the decoder gives RGB, as after a colour transform, subsampling or an sYCC mark."""
    start = frame.index(_CODESTREAM)
    headers = list(_segments(frame, start + 2, _START_OF_TILE))
    across = headers[0][1][37::3]
    has_transform = any(marker == _CODING_STYLE and content[4] for marker, content in headers)
    return has_transform or len(set(across)) > 1 or _JP2_SYCC in frame[:start]


def _segments(frame: bytes, at: int, last: int) -> Iterable[tuple[int, bytes]]:
    """Each marker of a header with its content, which both formats lay out alike."""
    while frame[at : at + 1] == b"\xff" and frame[at + 1] != last:
        if frame[at + 1] == 0xFF:  # a fill byte
            at += 1
            continue
        marker, length = struct.unpack_from(">xBH", frame, at)
        yield marker, frame[at + 4 : at + 2 + length]
        at += 2 + length
