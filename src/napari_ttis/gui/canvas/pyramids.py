"""Lazy multiscale arrays for napari: any window of any level is drawn on demand."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Array, Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.io.slides.base import GLASS, Slide
from napari_ttis.overlay.raster import Window

_COARSEST_SIDE = 512
_TILE = 256
_CACHED_TILES = 256
_DECODERS = min(8, os.cpu_count() or 1)


class LazyLevel:
    """One level, with as much of an array's interface as napari needs."""

    def __init__(
        self, draw: Callable[[Window], Array], shape: tuple[int, ...], downsample: int, dtype: Any
    ) -> None:
        self.draw, self.shape, self._downsample = draw, shape, downsample
        self.dtype, self.ndim, self.size = np.dtype(dtype), len(shape), math.prod(shape)
        # napari rounds its reads out to chunks, and so skips them on most small pans.
        self.chunks = (_TILE, _TILE, *shape[2:])

    def __getitem__(self, key: Any) -> Any:
        key = _for_each_axis(key, self.ndim)
        rows, columns = (range(size)[part] for size, part in zip(self.shape[:2], key, strict=False))
        (top, height, in_rows), (left, width, in_columns) = _span(rows), _span(columns)
        pixels = self.draw(Window(left, top, width, height, self._downsample))
        return pixels[(in_rows, in_columns, *key[2:])]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:, :], dtype)


def _for_each_axis(key: Any, axes: int) -> tuple[Any, ...]:
    """Spell out the slices that an index leaves out, at its end or with `...`."""
    parts = list(key) if isinstance(key, tuple) else [key]
    gap = next((place for place, part in enumerate(parts) if part is ...), len(parts))
    before, after = parts[:gap], parts[gap + 1 :]
    return (*before, *[slice(None)] * (axes - len(before) - len(after)), *after)


def _span(wanted: int | range) -> tuple[int, int, int | slice]:
    """The start and length to draw, and how to index what was drawn."""
    if isinstance(wanted, int):
        return wanted, 1, 0
    ends = (wanted[0], wanted[-1]) if wanted else (0, -1)
    return min(ends), abs(ends[1] - ends[0]) + 1 if wanted else 0, slice(None, None, wanted.step)


def pyramid(
    draw: Callable[[Window], Array], size: tuple[int, int], *channels: int, dtype: Any = np.uint8
) -> list[LazyLevel]:
    """Make the lazy levels of an image, in steps of two. Labels have no `channels`.

    napari works out downsamples from the levels' shapes, so these are padded to exact multiples.
    """
    halvings = max(1, math.ceil(math.log2(max(size) / _COARSEST_SIDE)))
    width, height = (math.ceil(side / 2**halvings) << halvings for side in size)
    return [
        LazyLevel(draw, (height >> i, width >> i, *channels), 1 << i, dtype)
        for i in range(halvings + 1)
    ]


def slide_pyramid(slide: Slide, on_damage: Callable[[str], None]) -> list[LazyLevel]:
    @lru_cache(_CACHED_TILES)
    def tile(corner: tuple[int, int], downsample: float) -> Pixels:
        side = _TILE * downsample
        return slide.read_shown(
            corner[1] * downsample, corner[0] * downsample, side, side, downsample
        )

    def draw(window: Window) -> Pixels:
        left, top, width, height, downsample = window
        ys = range(top - top % _TILE, top + height, _TILE)
        xs = range(left - left % _TILE, left + width, _TILE)
        pixels = np.empty((len(ys) * _TILE, len(xs) * _TILE, 3), np.uint8)
        damage = []

        def place(corner: tuple[int, int]) -> None:
            y, x = corner[0] - ys.start, corner[1] - xs.start
            try:
                pixels[y : y + _TILE, x : x + _TILE] = tile(corner, downsample)
            except InputError as error:  # raising would break napari's drawing for good
                pixels[y : y + _TILE, x : x + _TILE] = GLASS // 2
                damage.append(str(error))

        with ThreadPoolExecutor(_DECODERS) as pool:
            list(pool.map(place, product(ys, xs)))
        if damage:
            on_damage(f"{damage[0]} That part is drawn grey.")
        return pixels[top % _TILE :, left % _TILE :][:height, :width]

    return pyramid(draw, slide.size, 3)
