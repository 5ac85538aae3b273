"""Slides that are stored in tiles, strips or chunks, which are decoded one by one."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from napari_ttis.core.arrays import Array, Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.io.faults import check_memory
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.colours import as_rgb, white_point
from napari_ttis.io.slides.compressed import CompressedTiles
from napari_ttis.io.slides.levels import Level, Size, paste_tiles, spread_tiles

_CACHE_BYTES, _MOST_CACHE_BYTES = 12_000_000, 256_000_000
_CACHED_ROWS = 1100
_LARGE_TILE_PIXELS = 2048**2
_MAX_TILE_PIXELS = 2**30


class StoredLevel(Protocol):
    size: Size
    tile: Size
    dtype: np.dtype[Any]

    def decode(self, x: int, y: int) -> Array | None:
        """The tile with this corner as (rows, columns, samples), or None if it was left out."""

    def colour_profile(self) -> bytes | None: ...

    def compressed_tiles(self) -> CompressedTiles | None: ...


class TiledSlide(Slide):
    """A slide decoded tile by tile. Stored levels beyond `levels` are not used."""

    def __init__(
        self, path: Path, mpp: float | None, stored: Sequence[StoredLevel], levels: list[Level]
    ) -> None:
        super().__init__(path, stored[0].size, mpp, levels)
        stored = stored[: len(levels)]
        for level in stored:
            _check_tiles(path, level)
        white = 255 if stored[0].dtype == np.uint8 else _white_point_of(stored[-1])
        self._stored = stored
        self._tiles = [_cached_tiles(level, white) for level in stored]
        self._one_at_a_time = threading.Lock()
        self.suits_processes = not self._has_large_pieces(0)

    def colour_profile(self) -> bytes | None:
        return self._stored[0].colour_profile()

    def compressed_tiles(self, index: int) -> CompressedTiles | None:
        return self._stored[index].compressed_tiles()

    def _is_in_strips(self, index: int) -> bool:
        level = self._stored[index]
        return level.tile[0] >= level.size[0]

    def _has_large_pieces(self, index: int) -> bool:
        """Whether readers side by side would each decode the same strips, or the same huge tile."""
        tile = self._stored[index].tile
        return self._is_in_strips(index) or math.prod(tile) >= _LARGE_TILE_PIXELS

    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        with self._one_at_a_time if self._has_large_pieces(index) else nullcontext():
            paste_tiles(self._tiles[index], self._stored[index].tile, left, top, out)


def chosen_planes(path: Path, lengths: dict[str, int]) -> dict[str, int | slice]:
    """What to show along each axis but X and Y: all colours, and the middle focal plane."""
    chosen: dict[str, int | slice] = {}
    for axis, length in lengths.items():
        if axis == "C" and length in (1, 3):
            chosen[axis] = slice(None)
        elif axis == "Z" or length == 1:
            chosen[axis] = length // 2
        else:
            raise InputError(
                f"{path} holds {length} {'channels' if axis == 'C' else 'planes'}, but one RGB or "
                "grey image is expected. Export it as an RGB pyramidal TIFF."
            )
    return chosen


def _check_tiles(path: Path, level: StoredLevel) -> None:
    pixels = math.prod(level.tile)
    if not 0 < pixels <= _MAX_TILE_PIXELS:
        raise InputError(
            f"{path} is stored in pieces of {level.tile[0]:,} × {level.tile[1]:,} px, but the "
            f"limit is {_MAX_TILE_PIXELS:,} px a piece. Save it as a tiled pyramidal TIFF."
        )
    check_memory(path, pixels * 3 * (2 if level.dtype == np.uint8 else 16))


def _white_point_of(level: StoredLevel) -> float:
    """A level's white, judged from a few tiles so that opening stays quick."""
    tiles = (level.decode(x, y) for x, y in spread_tiles(level.size, level.tile))
    return max((white_point(tile) for tile in tiles if tile is not None), default=255)


def _cached_tiles(level: StoredLevel, white: float) -> Callable[[int, int], Pixels | None]:
    wide, tall = level.tile
    tile_bytes = wide * tall * 3
    # Enough for one block of a read, so that the block beside it finds its strips decoded.
    wanted = min(_MOST_CACHE_BYTES, (_CACHED_ROWS // tall + 4) * tile_bytes)
    return lru_cache(max(1, max(_CACHE_BYTES, wanted) // tile_bytes))(partial(_rgb, level, white))


def _rgb(level: StoredLevel, white: float, x: int, y: int) -> Pixels | None:
    samples = level.decode(x, y)
    return None if samples is None else as_rgb(samples, white)
