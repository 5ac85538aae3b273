"""A level's tiles as they are stored, to copy into another file without decoding them."""

from collections.abc import Callable
from typing import NamedTuple

from tifffile import COMPRESSION

from napari_ttis.io.slides.levels import Size


class CompressedTiles(NamedTuple):
    """Tiles of three interleaved 8-bit samples a pixel."""

    compression: COMPRESSION
    tile: Size
    read: Callable[[int, int], bytes]
    """Gives the tile with this corner, which is empty if it was left out."""
    holds_ycbcr: Callable[[bytes], bool] = lambda tile: False
    """Tells whether a tile's samples must be converted to RGB."""
    tables: bytes | None = None
    """What JPEG tiles share."""
    predictor: int = 1
