"""The pixels of patches. Reader processes import this, so it must not import torch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from napari_ttis.core.arrays import Array, Pixels
from napari_ttis.io.slides.base import GLASS, Slide


@dataclass(frozen=True)
class Resize:
    """Resize a patch to `side` and two margins, and then cut the margins off."""

    side: int
    margin: int
    resampling: Image.Resampling

    def __call__(self, pixels: Pixels) -> Pixels:
        whole = self.side + 2 * self.margin
        resized = Image.fromarray(pixels).resize((whole, whole), self.resampling)
        kept = slice(self.margin, whole - self.margin)
        return np.asarray(resized)[kept, kept]


@dataclass(frozen=True, eq=False)
class PatchRequest:
    """Some patches to read. `footprint` is their side at level 0, and `size` as they are read."""

    coords: Array
    footprint: int
    size: int
    resize: Callable[[Pixels], Pixels] = np.asarray

    def read_from(self, slide: Slide) -> Pixels:
        """Return the resized patches, (N, height, width, 3)."""
        return np.stack([self.resize(self._patch(slide, x, y)) for x, y in self.coords.tolist()])

    def _patch(self, slide: Slide, x: int, y: int) -> Pixels:
        side, (width, height) = self.footprint, slide.size
        step = side / self.size
        pixels = slide.read(x, y, side, side, step)
        if 0 <= x <= width - side and 0 <= y <= height - side:
            return pixels
        # Beyond the slide's edge, OpenSlide gives TRIDENT and CLAM black, where we show glass.
        across, down = (
            np.diff((start / step + np.arange(self.size + 1)).clip(0, end / step))
            for start, end in ((x, width), (y, height))
        )
        beyond = 1 - np.outer(down, across)[..., None]
        return (pixels - GLASS * beyond).round().clip(0).astype(np.uint8)
