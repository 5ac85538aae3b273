"""What all slides share: reading a level-0 box at any downsample."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import report
from napari_ttis.core.provenance import SlideInfo
from napari_ttis.io.files import source_of

GLASS = 255
_THUMBNAIL_SIDE = 1024
_BLOCK_SIDE = 1024
_MAX_READ_PIXELS = 2**30
# Image editors write 72 to 600 dpi by default, which is 42 µm/px or more and no measurement.
_MAX_MPP = 20


class Level(NamedTuple):
    width: int
    height: int
    downsample_x: float
    downsample_y: float


def levels_of(sizes: list[tuple[int, int]]) -> list[Level]:
    """Work out the levels' downsamples from their (width, height).

    Scanners reduce by a whole factor and round the size. The plain ratio of sizes would stretch
    such a level, and patches would drift off their tissue towards the bottom right.
    """
    levels = [Level(*sizes[0], 1, 1)]
    for finer, size in pairwise(sizes):
        factor, last = round(max(finer) / max(size)), levels[-1]
        if all(abs(before / factor - now) <= 1 for before, now in zip(finer, size, strict=True)):
            levels.append(Level(*size, last.downsample_x * factor, last.downsample_y * factor))
        else:
            levels.append(Level(*size, sizes[0][0] / size[0], sizes[0][1] / size[1]))
    return levels


class Slide(ABC):
    """A slide image.

    Attributes
    ----------
    size : (width, height) at level 0
    mpp : µm per level-0 pixel, or None if neither the file nor the user says
    origin : the level-0 (x, y) at which the scanned bounds start
    """

    origin = (0, 0)
    mpp_is_given = False

    def __init__(
        self, path: Path, size: tuple[int, int], mpp: float | None, levels: list[Level]
    ) -> None:
        self.path, self.size, self.levels = path, size, levels
        self.mpp = mpp if mpp is not None and 0 < mpp < _MAX_MPP else None

    def read(
        self, x: float, y: float, width: float, height: float, downsample: float = 1
    ) -> Pixels:
        """A level-0 box as uint8 RGB, (height / downsample, width / downsample, 3).

        Whatever lies outside the slide is white.
        """
        numbers = (x, y, width, height, downsample)
        if not all(map(math.isfinite, numbers)) or min(numbers[2:]) <= 0:
            raise InputError(f"Cannot read {numbers}: the size and downsample must be positive.")
        columns, rows = max(1, round(width / downsample)), max(1, round(height / downsample))
        if columns * rows > _MAX_READ_PIXELS:
            raise InputError(
                f"{columns:,} × {rows:,} px is too much at once. Raise the downsample."
            )
        fitting = (i for i, lv in enumerate(self.levels) if lv.downsample_x <= downsample * 1.001)
        index = max(fitting, default=0)
        # Blocks bound the memory where the file has no level near this downsample.
        step = max(1, int(_BLOCK_SIDE * self.levels[index].downsample_x / downsample))
        pixels = np.empty((rows, columns, 3), np.uint8)
        for top, left in product(range(0, rows, step), range(0, columns, step)):
            report(top / rows)
            block = pixels[top : top + step, left : left + step]
            self._fill(block, index, x + left * downsample, y + top * downsample, downsample)
        return pixels

    @cached_property
    def info(self) -> SlideInfo:
        downsample = 2 ** max(0, math.ceil(math.log2(max(self.size) / _THUMBNAIL_SIDE)))
        width, height = (math.ceil(side / downsample) * downsample for side in self.size)
        return SlideInfo(
            size=self.size,
            mpp=self.mpp,
            thumbnail=self.read(0, 0, width, height, downsample),
            thumbnail_downsample=downsample,
            source=source_of(self.path),
            origin=self.origin,
            mpp_is_given=self.mpp_is_given,
        )

    @abstractmethod
    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        """Fill `out` from a box that lies inside a level, in that level's pixels."""

    def _fill(self, block: Pixels, index: int, x: float, y: float, downsample: float) -> None:
        level, (rows, columns, _) = self.levels[index], block.shape
        x0, x1 = x / level.downsample_x, (x + columns * downsample) / level.downsample_x
        y0, y1 = y / level.downsample_y, (y + rows * downsample) / level.downsample_y
        left, top, right, bottom = math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1)
        source = np.full((bottom - top, right - left, 3), GLASS, np.uint8)
        inside = source[
            max(0, -top) : max(0, level.height - top), max(0, -left) : max(0, level.width - left)
        ]
        if inside.size:
            try:
                self._read_level(index, max(0, left), max(0, top), inside)
            except Exception as error:  # each codec has errors of its own
                raise InputError(
                    f"{self.path} is damaged near x {x:,.0f}, y {y:,.0f} ({error}). Copy it again."
                ) from error

        box, factor = (x0 - left, y0 - top, x1 - left, y1 - top), round((x1 - x0) / columns)
        if box != (0, 0, columns * factor, rows * factor):
            source = np.asarray(
                Image.fromarray(source).resize((columns, rows), Image.Resampling.BILINEAR, box)
            )
        elif factor > 1:
            source = np.asarray(Image.fromarray(source).reduce(factor))
        block[:] = source
