"""What the overlays lie on: the slide, a saved result's thumbnail of it, or a map of patches."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Array, Pixels
from napari_ttis.core.records.geometry import bounding_box
from napari_ttis.gui.canvas.framing import scale_options
from napari_ttis.gui.canvas.pyramids import LazyLevel, pyramid, slide_pyramid
from napari_ttis.io.slides.base import GLASS, Slide
from napari_ttis.overlay.raster import Window, packed, paint, patch_boxes

_PATCH = (226, 222, 230)


@dataclass(frozen=True, eq=False)
class Backdrop:
    name: str
    size: tuple[int, int]
    levels: list[LazyLevel]
    mpp: float | None = None
    path: Path | None = None

    def layer_options(self, *, smooth: bool) -> dict[str, Any]:
        """napari's options for the backdrop's layer, and for those that lie on it."""
        return {
            "rgb": True,
            "multiscale": True,
            "contrast_limits": (0, 255),
            "blending": "translucent_no_depth",
            "interpolation2d": "linear" if smooth else "nearest",
            **scale_options(self.mpp),
        }


def of_slide(slide: Slide, on_damage: Callable[[str], None]) -> Backdrop:
    levels = slide_pyramid(slide, on_damage)
    return Backdrop(slide.path.name, slide.size, levels, slide.mpp, slide.path)


def blank(name: str, size: tuple[int, int]) -> Backdrop:
    def glass(window: Window) -> Pixels:
        return np.full((window.height, window.width, 3), GLASS, np.uint8)

    return Backdrop(name, size, pyramid(glass, size, 3))


def of_patches(coords: Array, patch_size: float, mpp: float | None) -> Backdrop:
    """Pale squares, which stand in for the tissue of a slide that is not at hand."""

    def draw(window: Window) -> Pixels:
        canvas = np.full((window.height, window.width), packed((GLASS,) * 3)[0])
        paint(canvas, patch_boxes(coords, patch_size, window)[1], packed(_PATCH))
        return canvas.view(np.uint8).reshape(window.height, window.width, 4)[..., :3]

    size = size_around(coords, patch_size)
    return Backdrop("No slide", size, pyramid(draw, size, 3), mpp)


def size_around(coords: Array, patch_size: float) -> tuple[int, int]:
    """Give the width and height of the smallest slide that reaches the last of these patches."""
    width, height = np.maximum(bounding_box(coords, patch_size)[1], 1)
    return math.ceil(width), math.ceil(height)
