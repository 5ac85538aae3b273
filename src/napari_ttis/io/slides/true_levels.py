"""Telling a slide's reductions by their pixels from a label that has the shape of one."""

import numpy as np
from PIL import Image

from napari_ttis.core.arrays import Pixels
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.levels import spread_tiles

_SPOT = 128
_SPOTS_COMPARED = 3
_BLOCKS = (8, 8)
_MOST_DIFFERENCE = 12
"""Of the blocks' mean colours, out of 255. Levels differ a little by compression and sharpening."""


class _FinerLevels(Slide):
    """A slide with only its first levels. It makes the coarser ones from those."""

    def __init__(self, slide: Slide, count: int) -> None:
        super().__init__(slide.path, slide.size, slide.mpp, slide.levels[:count])
        self._slide = slide

    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        self._slide._read_level(index, left, top, out)

    def _is_in_strips(self, index: int) -> bool:
        return self._slide._is_in_strips(index)


def with_true_levels(slide: Slide) -> Slide:
    """Give the slide's pixels up to the first level that does not show what the finer ones do."""
    for index, step in enumerate(slide.steps):
        if step.in_file and not _shows_the_finer_step(slide, index):
            return _FinerLevels(slide, step.in_file)
    return slide


def _shows_the_finer_step(slide: Slide, index: int) -> bool:
    """Compare the spots with the most contrast, which is where a label has its writing."""
    level, finer = slide.steps[index].level, slide.steps[index - 1].level
    across, down = level.downsample_x / finer.downsample_x, level.downsample_y / finer.downsample_y
    spots = []
    for x, y in spread_tiles(level[:2], (_SPOT, _SPOT)):
        width, height = min(_SPOT, level.width - x), min(_SPOT, level.height - y)
        box = round(x * across), round(y * down), round(width * across), round(height * down)
        spots.append((_blocks(slide.read_step(index, x, y, width, height)), box))
    spots.sort(key=lambda spot: -spot[0].std(axis=(0, 1)).sum())
    return all(
        np.abs(blocks - _blocks(slide.read_step(index - 1, *box))).mean() <= _MOST_DIFFERENCE
        for blocks, box in spots[:_SPOTS_COMPARED]
    )


def _blocks(pixels: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(pixels).resize(_BLOCKS, Image.Resampling.BOX), np.int16)
