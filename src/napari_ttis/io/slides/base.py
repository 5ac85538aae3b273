"""What all slides share: reading a level-0 box at any downsample."""

import math
import os
import re
import threading
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.ImageCms import ImageCmsTransform

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import report
from napari_ttis.core.records.provenance import SlideInfo
from napari_ttis.io.faults import known_fault
from napari_ttis.io.files import source_of
from napari_ttis.io.slides.compressed import CompressedTiles
from napari_ttis.io.slides.icc import apply_transform, transform_to_srgb
from napari_ttis.io.slides.levels import Level, paste_tiles
from napari_ttis.io.slides.tile_cache import TileCache

GLASS = 255
_THUMBNAIL_SIDE = 1024
_BLOCK_SIDE = 1024
_MAX_READ_PIXELS = 2**30
_MAX_SIDE, _MAX_COARSEST_PIXELS = 4_000_000, 40_000_000_000
_REDUCTION, _WIDEST_GAP, _COARSEST_SIDE = 4, 8, 4096
_REDUCED_TILE, _REDUCED_STRIP_TILE = (256, 256), (1024, 64)
_LABEL_NAME = re.compile(r"(label|macro|overview|thumbnail)[ _]?(image)?", re.IGNORECASE)


class Step(NamedTuple):
    """A level to read from: one of the file's, or else a reduction of the step before it."""

    level: Level
    in_file: int | None


def is_label_name(name: object) -> bool:
    """Whether an image of this name is a photograph of the glass slide, and not the scan."""
    return _LABEL_NAME.fullmatch(str(name).strip()) is not None


class Slide(ABC):
    """A slide image, which any number of threads may read at once.

    Attributes
    ----------
    size : (width, height) at level 0
    mpp : µm per level-0 pixel, or None if neither the file nor the user says
    origin : the level-0 (x, y) at which the scanned bounds start
    levels : the file's own levels, finest first
    """

    origin = (0, 0)
    mpp_is_given = False
    suits_processes = False
    """Whether several processes can open its file, and each decode only the part it reads."""

    def __init__(
        self, path: Path, size: tuple[int, int], mpp: float | None, levels: list[Level]
    ) -> None:
        coarsest = levels[-1].width * levels[-1].height
        if max(size) > _MAX_SIDE or not 0 < coarsest <= _MAX_COARSEST_PIXELS:
            raise InputError(
                f"{path} claims {size[0]:,} × {size[1]:,} px in {len(levels)} level(s). The limits "
                f"are {_MAX_SIDE:,} px a side, and {_MAX_COARSEST_PIXELS:,} px in the smallest "
                "level. Save it as a pyramid within them."
            )
        self.path, self.size, self.levels, self.mpp = path, size, levels, mpp
        self.steps, self._reduced = _steps_of(levels), TileCache()
        self._reducing_strips = threading.Lock()

    def read(
        self, x: float, y: float, width: float, height: float, downsample: float = 1
    ) -> Pixels:
        """Read a box of the slide as RGB pixels, as they are stored and as encoders get them.

        Parameters
        ----------
        x, y, width, height : float
            The box's top-left corner and size, in level-0 pixels whatever the downsample.
        downsample : float, default 1
            Level-0 pixels per pixel of the result. The file need have no such level.

        Returns
        -------
        ndarray of uint8, shape (height / downsample, width / downsample, 3)
            The sides are rounded. Whatever lies outside the slide is white.

        Raises
        ------
        InputError
            If the box is empty or too large, or touches a damaged tile.

        Examples
        --------
        >>> slide.read(1024, 2048, 512, 256, downsample=2).shape
        (128, 256, 3)
        """
        numbers = (x, y, width, height, downsample)
        if not all(map(math.isfinite, numbers)) or min(numbers[2:]) <= 0:
            raise InputError(f"Cannot read {numbers}: the size and downsample must be positive.")
        columns, rows = max(1, round(width / downsample)), max(1, round(height / downsample))
        if columns * rows > _MAX_READ_PIXELS:
            raise InputError(
                f"{columns:,} × {rows:,} px is too much at once. Raise the downsample."
            )
        index = self._step_for(downsample)
        # Blocks bound the memory where the file has no level near this downsample.
        step = max(1, int(_BLOCK_SIDE * self.steps[index].level.downsample_x / downsample))
        pixels = np.empty((rows, columns, 3), np.uint8)
        for top, left in product(range(0, rows, step), range(0, columns, step)):
            report(top / rows)
            block = pixels[top : top + step, left : left + step]
            self._fill(block, index, x + left * downsample, y + top * downsample, downsample)
        return pixels

    def read_shown(
        self, x: float, y: float, width: float, height: float, downsample: float = 1
    ) -> Pixels:
        """Read a box as `read` does, but in the colours to show: through any ICC profile."""
        pixels = self.read(x, y, width, height, downsample)
        if self._to_srgb is not None:
            # What lies outside the slide stays white, whatever the profile makes of white.
            left, top = (max(0, round(-start / downsample)) for start in (x, y))
            right = max(0, round((self.size[0] - x) / downsample))
            bottom = max(0, round((self.size[1] - y) / downsample))
            if (inside := pixels[top:bottom, left:right]).size:
                inside[:] = apply_transform(self._to_srgb, inside)
        return pixels

    @property
    def is_colour_managed(self) -> bool:
        """Tell whether `read_shown` differs from `read`."""
        return self._to_srgb is not None

    @cached_property
    def _to_srgb(self) -> ImageCmsTransform | None:
        try:
            profile = self.colour_profile()
        except (OSError, ValueError):  # a damaged profile must not hide the pixels
            return None
        return transform_to_srgb(profile) if profile else None

    @cached_property
    def info(self) -> SlideInfo:
        downsample = 2 ** max(0, math.ceil(math.log2(max(self.size) / _THUMBNAIL_SIDE)))
        width, height = (math.ceil(side / downsample) * downsample for side in self.size)
        self._prepare(self._step_for(downsample))
        return SlideInfo(
            size=self.size,
            mpp=self.mpp,
            thumbnail=self.read_shown(0, 0, width, height, downsample),
            thumbnail_downsample=downsample,
            source=source_of(self.path),
            origin=self.origin,
            mpp_is_given=self.mpp_is_given,
        )

    def colour_profile(self) -> bytes | None:
        """Give the file's ICC profile, which `read` does not apply."""
        return None

    def compressed_tiles(self, index: int) -> CompressedTiles | None:
        """Give a level's tiles, if they are of a kind that can be copied into a TIFF."""
        return None

    @abstractmethod
    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        """Fill `out` from a box that lies inside a level, in that level's pixels."""

    def _is_in_strips(self, index: int) -> bool:
        """Whether a narrow box of this level costs as much as its whole rows."""
        return False

    def _step_for(self, downsample: float) -> int:
        downsamples = (step.level.downsample_x for step in self.steps)
        return max((i for i, d in enumerate(downsamples) if d <= downsample * 1.001), default=0)

    def read_step(self, index: int, left: int, top: int, width: int, height: int) -> Pixels:
        """Read a box of one of `steps`, in its own pixels."""
        level, in_file = self.steps[index]
        pixels = np.full((height, width, 3), GLASS, np.uint8)
        inside = pixels[
            max(0, -top) : max(0, level.height - top), max(0, -left) : max(0, level.width - left)
        ]
        left, top = max(0, left), max(0, top)
        if inside.size and in_file is None:
            paste_tiles(partial(self._reduced_tile, index), self._tile_of(index), left, top, inside)
        elif inside.size and in_file is not None:
            try:
                self._read_level(in_file, left, top, inside)
            except InputError:
                raise
            except Exception as error:  # each codec has errors of its own
                x, y = left * level.downsample_x, top * level.downsample_y
                raise known_fault(self.path, error) or InputError(
                    f"{self.path} is damaged near x {x:,.0f}, y {y:,.0f} ({error}). Copy it again."
                ) from error
        return pixels

    def _tile_of(self, index: int) -> tuple[int, int]:
        finer = self.steps[index - 1].in_file
        from_strips = finer is not None and self._is_in_strips(finer)
        return _REDUCED_STRIP_TILE if from_strips else _REDUCED_TILE

    def _reduced_tile(self, index: int, x: int, y: int) -> Pixels:
        if (index, x, y) not in self._reduced:
            if self._tile_of(index) == _REDUCED_TILE:
                self._reduce(index, x, y)
            else:
                with self._reducing_strips:  # the whole row, while its strips are decoded
                    for left in range(0, self.steps[index].level.width, _REDUCED_STRIP_TILE[0]):
                        self._reduce(index, left, y)
        return self._reduced[index, x, y]

    def _reduce(self, index: int, x: int, y: int) -> None:
        if (index, x, y) not in self._reduced:
            finer = self.read_step(
                index - 1, *(_REDUCTION * n for n in (x, y, *self._tile_of(index)))
            )
            self._reduced[index, x, y] = np.asarray(Image.fromarray(finer).reduce(_REDUCTION))

    def _prepare(self, index: int) -> None:
        """Make the costliest reduction that a step rests on, in threads and with progress."""
        first = 1 + max(i for i in range(index + 1) if self.steps[i].in_file is not None)
        if first <= index:
            level, (wide, tall) = self.steps[first].level, self._tile_of(first)
            with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
                for y in range(0, level.height, tall):
                    report(y / level.height)
                    row = partial(self._reduced_tile, first, y=y)
                    list(pool.map(row, range(0, level.width, wide)))

    def _fill(self, block: Pixels, index: int, x: float, y: float, downsample: float) -> None:
        level, (rows, columns, _) = self.steps[index].level, block.shape
        x0, x1 = x / level.downsample_x, (x + columns * downsample) / level.downsample_x
        y0, y1 = y / level.downsample_y, (y + rows * downsample) / level.downsample_y
        left, top, right, bottom = math.floor(x0), math.floor(y0), math.ceil(x1), math.ceil(y1)
        source = self.read_step(index, left, top, right - left, bottom - top)
        box, factor = (x0 - left, y0 - top, x1 - left, y1 - top), round((x1 - x0) / columns)
        if box != (0, 0, columns * factor, rows * factor):
            source = np.asarray(
                Image.fromarray(source).resize((columns, rows), Image.Resampling.BILINEAR, box)
            )
        elif factor > 1:
            source = np.asarray(Image.fromarray(source).reduce(factor))
        block[:] = source


def _steps_of(levels: list[Level]) -> list[Step]:
    """The file's levels, with reductions wherever it lacks some to zoom out through."""
    steps = []
    for index, level in enumerate(levels):
        steps.append(Step(level, index))
        while (
            levels[index + 1].downsample_x > _WIDEST_GAP * level.downsample_x
            if index + 1 < len(levels)
            else max(level.width, level.height) > _COARSEST_SIDE
        ):
            width, height = (math.ceil(side / _REDUCTION) for side in level[:2])
            level = Level(width, height, *(_REDUCTION * factor for factor in level[2:]))
            steps.append(Step(level, None))
    return steps
