"""Slides that are one picture in memory."""

from pathlib import Path

import numpy as np
from PIL import Image

from napari_ttis.core.arrays import Pixels
from napari_ttis.io.slides.base import Level, Slide


class FlatSlide(Slide):
    def __init__(
        self, path: Path, size: tuple[int, int], mpp: float | None, pixels: Pixels, downsample: int
    ) -> None:
        height, width, _ = pixels.shape
        super().__init__(path, size, mpp, [Level(width, height, downsample, downsample)])
        self._pixels = pixels

    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        out[:] = self._pixels[top : top + out.shape[0], left : left + out.shape[1]]


def over_white(image: Image.Image) -> Pixels:
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image.convert("RGBA")))[..., :3]


def read_flat_image(path: Path) -> FlatSlide:
    with Image.open(path) as image:
        return FlatSlide(path, image.size, None, over_white(image), 1)
