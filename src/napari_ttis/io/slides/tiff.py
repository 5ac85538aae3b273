"""Aperio, OME and generic TIFF, decoded tile by tile."""

import re
import threading
import weakref
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, RESUNIT

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.io.slides.base import GLASS, Slide, levels_of

_CACHE_BYTES = 12_000_000
_MICRONS = {RESUNIT.INCH: 25_400, RESUNIT.CENTIMETER: 10_000, "µm": 1, "nm": 1e-3, "mm": 1e3}


class TiffSlide(Slide):
    def __init__(self, path: Path) -> None:
        tiff = tifffile.TiffFile(path)
        weakref.finalize(self, tiff.close)
        # The first series is the scan; label and macro images, which can name a patient, follow.
        levels = tiff.series[0].levels
        self._pages: list[Any] = [level.keyframe for level in levels]
        for level, page in zip(levels, self._pages, strict=True):
            _check(path, len(level.pages), page, tiff.filehandle.size)
        sizes = [(page.imagewidth, page.imagelength) for page in self._pages]
        super().__init__(path, sizes[0], _mpp(tiff, self._pages[0]), levels_of(sizes))
        tile_bytes = max(int(np.prod(page.chunks)) for page in self._pages)
        decode = partial(_decode, tiff.filehandle, threading.Lock(), self._pages)
        self._tile = lru_cache(max(1, _CACHE_BYTES // tile_bytes))(decode)

    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        page = self._pages[index]
        tall, wide = page.chunks[:2]
        across = -(-page.imagewidth // wide)
        bottom, right = top + out.shape[0], left + out.shape[1]
        for y, x in product(
            range(top - top % tall, bottom, tall), range(left - left % wide, right, wide)
        ):
            tile = self._tile(index, y // tall * across + x // wide)
            if tile is not None:
                part = tile[max(0, top - y) : bottom - y, max(0, left - x) : right - x]
                row, column = max(0, y - top), max(0, x - left)
                out[row : row + part.shape[0], column : column + part.shape[1]] = part


def _decode(
    file: Any, lock: threading.Lock, pages: list[Any], level: int, index: int
) -> Pixels | None:
    """One tile or strip, or None where the scanner left it out."""
    page = pages[level]
    if not page.databytecounts[index]:
        return None
    with lock:
        file.seek(page.dataoffsets[index])
        data = file.read(page.databytecounts[index])
    tile = page.decode(data, index, jpegtables=page.jpegtables)[0][0]
    if tile.shape[2] == 4:
        return np.where(tile[..., 3:] == 0, np.uint8(GLASS), tile[..., :3])
    return tile


def _check(path: Path, planes: int, page: Any, file_size: int) -> None:
    if np.add(page.dataoffsets, page.databytecounts).max() > file_size:
        raise InputError(f"{path} is truncated: some tiles lie past its end. Copy it again.")
    colours = [PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK]
    if page.compression == COMPRESSION.JPEG:
        colours.append(PHOTOMETRIC.YCBCR)
    if (
        planes != 1
        or page.bitspersample != 8
        or page.dtype != np.uint8
        or page.photometric not in colours
        or page.samplesperpixel not in (1, 3, 4)
        or (page.samplesperpixel > 1 and page.planarconfig != PLANARCONFIG.CONTIG)
    ):
        raise InputError(
            f"{path} holds {planes} plane(s) of shape {page.shape}, {page.dtype}, "
            f"{page.photometric.name}, but one 8-bit RGB or grey image with interleaved colours "
            "is expected. Export it as an RGB pyramidal TIFF."
        )


def _mpp(tiff: tifffile.TiffFile, page: Any) -> float | None:
    if tiff.is_svs and (stated := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description)):
        return float(stated[1].replace(",", "."))
    if tiff.ome_metadata:
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
        if pixels is not None and (size := pixels.get("PhysicalSizeX")):
            return float(size) * _MICRONS.get(pixels.get("PhysicalSizeXUnit", "µm"), 0)
    per_unit = page.resolution[0]
    return _MICRONS.get(page.resolutionunit, 0) / per_unit if per_unit else None
