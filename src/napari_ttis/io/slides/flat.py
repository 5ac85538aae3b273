"""Slides that are one picture: an array, a PNG or a JPEG."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.provenance import SlideInfo
from napari_ttis.io.faults import check_memory
from napari_ttis.io.signatures import Format, format_of
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.colours import as_rgb, white_point
from napari_ttis.io.slides.levels import Level, paste_tiles
from napari_ttis.io.slides.scale import mpp_of_resolution
from napari_ttis.io.slides.tile_cache import TileCache

_MAX_PIXELS = 2**30
_TILE = 256
# No picture compresses further than this, so a header that claims more is damaged.
_MOST_PIXELS_A_BYTE = {"JPEG": 8 * 64, "PNG": 8 * 1032}
_PILLOWS_LIMIT = threading.Lock()


class FlatSlide(Slide):
    def __init__(
        self, path: Path, size: tuple[int, int], mpp: float | None, pixels: Pixels, downsample: int
    ) -> None:
        height, width, _ = pixels.shape
        super().__init__(path, size, mpp, [Level(width, height, downsample, downsample)])
        self._pixels = pixels

    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        out[:] = self._pixels[top : top + out.shape[0], left : left + out.shape[1]]


def thumbnail_slide(info: SlideInfo) -> FlatSlide:
    """What a result keeps of a slide that is no longer at hand."""
    return FlatSlide(
        info.source.path, info.size, info.mpp, info.thumbnail, info.thumbnail_downsample
    )


class PictureSlide(Slide):
    """A PNG or JPEG. They decode only whole, so the first read cuts them into tiles on disk."""

    def __init__(self, path: Path) -> None:
        with _opened(path) as image:
            (width, height), dpi = image.size, image.info.get("dpi", (0, 0))
            if width * height > _MOST_PIXELS_A_BYTE[str(image.format)] * path.stat().st_size:
                raise ValueError(f"it is too short for its {width:,} × {height:,} px")
        if width * height > _MAX_PIXELS:
            raise InputError(
                f"{path} has {width:,} × {height:,} px, but the limit for PNG and JPEG is "
                f"{_MAX_PIXELS:,} px. Save it as a tiled pyramidal TIFF."
            )
        check_memory(path, 4 * width * height)
        mpp = mpp_of_resolution(dpi, "inch")
        super().__init__(path, (width, height), mpp, [Level(width, height, 1, 1)])
        self._tiles: TileCache | str | None = None
        """The tiles, or why there are none, so that a damaged file is not decoded again."""
        self._decoding = threading.Lock()

    def colour_profile(self) -> bytes | None:
        with _opened(self.path) as image:
            return image.info.get("icc_profile")

    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        with self._decoding:
            if self._tiles is None:
                try:
                    self._tiles = _cut_into_tiles(self.path)
                except (OSError, SyntaxError) as error:
                    self._tiles = str(error)
        if isinstance(tiles := self._tiles, str):
            raise InputError(f"{self.path} is truncated or damaged ({tiles}). Copy it again.")
        paste_tiles(lambda x, y: tiles[x, y], (_TILE, _TILE), left, top, out)


def _opened(path: Path) -> Image.Image:
    """Read a picture's header, and leave it to `PictureSlide` to limit its size."""
    try:
        with _without_pillows_limit():
            return PngImageFile(path) if format_of(path) is Format.PNG else JpegImageFile(path)
    except SyntaxError as error:  # Pillow's error for a 12-bit JPEG too
        raise InputError(
            f"{path} cannot be read as a slide ({error}). If the copy is whole, save it as an "
            "8-bit RGB image."
        ) from error


@contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """Lift the limit on pixels, which is too low for slides and can only be set for the process."""
    with _PILLOWS_LIMIT:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _cut_into_tiles(path: Path) -> TileCache:
    tiles = TileCache()
    with _opened(path) as image:
        is_deep = image.mode.startswith("I")
        mode = "RGBA" if image.has_transparency_data else "RGB"
        white = (
            white_point(np.asarray(image.resize((_TILE, _TILE), Image.Resampling.NEAREST)))
            if is_deep
            else 255
        )
        for y, x in product(range(0, image.height, _TILE), range(0, image.width, _TILE)):
            tile = image.crop((x, y, x + _TILE, y + _TILE))
            samples = np.asarray(tile if is_deep else tile.convert(mode))
            tiles[x, y] = as_rgb(np.atleast_3d(samples), white)
    return tiles
