"""Writing a slide as pixels and scale alone: a tiled pyramidal TIFF with nothing of its header."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, FILETYPE, PREDICTOR, TiffWriter

from napari_ttis.core.arrays import Pixels
from napari_ttis.io.slides import bare_tiles, open_slide
from napari_ttis.io.slides.base import GLASS, Slide
from napari_ttis.io.slides.compressed import CompressedTiles
from napari_ttis.io.slides.flat import PictureSlide
from napari_ttis.io.slides.icc import bare_profile
from napari_ttis.io.slides.levels import Level, Size, spread_tiles
from napari_ttis.io.slides.tiff import OWN_DESCRIPTION
from napari_ttis.io.slides.true_levels import with_true_levels

_TILE = 512
_TILE_STEP = 16
"""A TIFF's tiles are a multiple of this."""
_JPEG_QUALITY = 90
_MOST_LOSSLESS_PIXELS = 50_000_000
"""Without loss, a whole slide would take about ten times its size."""
_JPEG_2000 = (COMPRESSION.APERIO_JP2000_RGB, COMPRESSION.APERIO_JP2000_YCBC)
_CHECKED_TILES = 4
_ROUNDING = 2
"""Decoders differ by this much in turning YCbCr into RGB."""


class Encoding(Enum):
    """What became of a slide's finest level."""

    COPIED = "copied"
    LOSSLESS = "encoded again, without loss"
    JPEG = f"encoded again, as JPEG of quality {_JPEG_QUALITY}"


class _Page(NamedTuple):
    tiles: Iterator[bytes]
    tile: Size
    compression: COMPRESSION
    subsampling: tuple[int, int] | None = None
    """Set if the tiles are JPEG in YCbCr."""
    tables: bytes | None = None
    predictor: int = PREDICTOR.NONE


class _CannotCopyError(Exception):
    """The tiles are of a kind that a bare TIFF cannot hold as they are."""


def write_bare_tiff(slide: Slide, path: Path) -> Encoding:
    """Write the slide's levels, scale, origin and colour profile, and say how that was done."""
    scan = with_true_levels(slide)
    is_small = isinstance(slide, PictureSlide) or np.prod(slide.size) <= _MOST_LOSSLESS_PIXELS
    encoding = Encoding.LOSSLESS if is_small else Encoding.JPEG
    stored = [
        None if step.in_file is None else slide.compressed_tiles(step.in_file)
        for step in scan.steps
    ]
    stored = [tiles if _fit_a_tiff(tiles) else None for tiles in stored]
    if stored[0] is not None:
        with suppress(_CannotCopyError):
            _write(path, slide, scan, stored, encoding)
            _check_copy(open_slide(path), slide, stored[0].tile)
            return Encoding.COPIED
    _write(path, slide, scan, [None] * len(stored), encoding)
    return encoding


def _fit_a_tiff(tiles: CompressedTiles | None) -> bool:
    return tiles is not None and not any(side % _TILE_STEP for side in tiles.tile)


def _write(
    path: Path, slide: Slide, scan: Slide, stored: list[CompressedTiles | None], encoding: Encoding
) -> None:
    """Copy the steps of `scan` that have stored tiles, and encode the others."""
    has_jpeg_2000 = any(tiles and tiles.compression in _JPEG_2000 for tiles in stored)
    profile = bare_profile(slide.colour_profile())
    with TiffWriter(path, bigtiff=True, ome=False) as tiff:
        for index, ((level, _), tiles) in enumerate(zip(scan.steps, stored, strict=True)):
            page = _copied(tiles, level) if tiles else _encoded(scan, index, encoding)
            colours = "ycbcr" if page.subsampling else "rgb"
            tiff.write(
                page.tiles,
                shape=(level.height, level.width, 3),
                dtype=np.uint8,
                tile=page.tile[::-1],
                compression=page.compression,
                compressionargs={"outcolorspace": colours},  # or it labels all JPEG as YCbCr
                photometric=colours,
                subsampling=page.subsampling,
                jpegtables=page.tables,
                predictor=page.predictor,
                subfiletype=FILETYPE.REDUCEDIMAGE if index else 0,
                description=None if index else _description(slide, has_jpeg_2000),
                iccprofile=None if index else profile,
                software=False,
                metadata=None,
                **_resolution(slide.mpp, level),
            )


def _description(slide: Slide, has_jpeg_2000: bool) -> str:
    """State the origin, and the scale more exactly than a TIFF's resolution can."""
    parts = [OWN_DESCRIPTION, "Origin = {},{}".format(*slide.origin)]
    if slide.mpp is not None:
        parts.append(f"MPP = {slide.mpp}")
    if has_jpeg_2000:  # which OpenSlide reads only in Aperio's files
        parts.insert(0, "Aperio Image Library")
    return "|".join(parts)


def _resolution(mpp: float | None, level: Level) -> dict[str, Any]:
    if mpp is None:
        return {}
    per_cm = 1e4 / (mpp * level.downsample_x), 1e4 / (mpp * level.downsample_y)
    return {"resolution": per_cm, "resolutionunit": "centimeter"}


def _copied(stored: CompressedTiles, level: Level) -> _Page:
    tiles, leading = _bare_tiles(stored, level), []
    for tile in tiles:
        leading.append(tile)
        if tile:
            break
    page = _Page(chain(leading, tiles), stored.tile, stored.compression, predictor=stored.predictor)
    try:
        return _with_colours(page, stored, leading[-1])
    except (ValueError, LookupError, ZeroDivisionError) as error:
        raise _CannotCopyError from error


def _with_colours(page: _Page, stored: CompressedTiles, first: bytes) -> _Page:
    """Label the page as its first tile is, since OpenSlide goes by the label alone."""
    if stored.compression == COMPRESSION.JPEG:
        tables = bare_tiles.bare_jpeg_tables(stored.tables) if stored.tables else None
        subsampling = bare_tiles.jpeg_subsampling(first) if stored.holds_ycbcr(first) else None
        return page._replace(tables=tables, subsampling=subsampling)
    if stored.compression in _JPEG_2000 and (
        stored.holds_ycbcr(first) or bare_tiles.is_jpeg_2000_subsampled(first)
    ):
        return page._replace(compression=COMPRESSION.APERIO_JP2000_YCBC)
    return page


def _bare_tiles(stored: CompressedTiles, level: Level) -> Iterator[bytes]:
    bare: Callable[[bytes], bytes] = bytes  # LZW and Deflate have no room for text
    if stored.compression == COMPRESSION.JPEG:
        bare = bare_tiles.BareJpegs(stored.holds_ycbcr)
    elif stored.compression in _JPEG_2000:
        bare = bare_tiles.bare_jpeg_2000
    wide, tall = stored.tile
    for y, x in product(range(0, level.height, tall), range(0, level.width, wide)):
        try:
            tile = stored.read(x, y)
            tile = tile and bare(tile)
        except Exception as error:  # if the tile is damaged, decoding it will say where
            raise _CannotCopyError from error
        yield tile


def _check_copy(copy: Slide, slide: Slide, tile: Size) -> None:
    """Compare a few tiles, since their colours may have rested on a header that is gone."""
    corners = spread_tiles(slide.size, tile)
    for corner in corners[:: max(1, len(corners) // _CHECKED_TILES)]:
        own, copied = (each.read(*corner, *tile).astype(np.int16) for each in (slide, copy))
        if np.abs(own - copied).max() > _ROUNDING:
            raise _CannotCopyError


def _encoded(scan: Slide, index: int, encoding: Encoding) -> _Page:
    tile = (_TILE, _TILE)
    if encoding is Encoding.JPEG:
        return _Page(_encoded_tiles(scan, index, _as_jpeg), tile, COMPRESSION.JPEG, (2, 2))
    tiles = _encoded_tiles(scan, index, _as_deflate)
    return _Page(tiles, tile, COMPRESSION.ADOBE_DEFLATE, predictor=PREDICTOR.HORIZONTAL)


def _encoded_tiles(scan: Slide, index: int, encode: Callable[[Pixels], bytes]) -> Iterator[bytes]:
    """Encode a row of tiles at a time, which bounds the memory."""
    level = scan.steps[index].level
    # Most of some scanners' canvas is empty.
    blank = encode(np.full((_TILE, _TILE, 3), GLASS, np.uint8))

    def tile_at(x: int, y: int) -> bytes:
        pixels = scan.read_step(index, x, y, _TILE, _TILE)
        return blank if pixels.min() == GLASS else encode(pixels)

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for y in range(0, level.height, _TILE):
            yield from pool.map(partial(tile_at, y=y), range(0, level.width, _TILE))


def _as_jpeg(pixels: Pixels) -> bytes:
    return bytes(imagecodecs.jpeg8_encode(pixels, level=_JPEG_QUALITY, subsampling=(2, 2)))


def _as_deflate(pixels: Pixels) -> bytes:
    differences = imagecodecs.delta_encode(pixels, axis=1)
    return bytes(imagecodecs.deflate_encode(differences.tobytes(), level=4))
