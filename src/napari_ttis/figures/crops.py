"""Fitting a part of a slide into a panel, and getting its pixels."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from napari_ttis.core.arrays import Array, Floats, Pixels
from napari_ttis.figures.framing import Box, Extent, centred_start
from napari_ttis.figures.lettering import MM_PER_INCH
from napari_ttis.figures.subjects import Subject
from napari_ttis.overlay.painter import OUTLINE_SPAN
from napari_ttis.overlay.raster import Window, packed, paint, patch_boxes
from napari_ttis.palettes import WHITE

LEAST_WIDTH, LEAST_HEIGHT = 20.0, 14.0
"""Of a panel, in mm: room for its scale bar."""

_FOOTPRINT = (205, 205, 205)
# The painter's lines and hatching are set in pixels. Painting at one density gives them the same
# size on paper at any dpi, and makes the preview true.
_OVERLAY_DPI = 300
_LEAST_PATCH_PIXELS = 3
_MOST_OVERLAY_PIXELS = 16_000_000


@dataclass(frozen=True)
class Crop:
    """What a panel shows of a slide: a level-0 corner, a magnification and a size on paper."""

    x: float
    y: float
    scale: float
    """Level-0 pixels per mm."""
    width: float
    height: float
    """In mm."""

    @classmethod
    def fitted(cls, extent: Extent, width: float, tallest: float) -> "Crop":
        wanted, limits = extent
        scale = max(wanted.width / width, wanted.height / tallest)
        width = min(width, max(LEAST_WIDTH, limits.width / scale))
        height = min(tallest, max(LEAST_HEIGHT, wanted.height / scale))
        x = centred_start(wanted.left + wanted.width / 2, width * scale, limits.left, limits.right)
        y = centred_start(wanted.top + wanted.height / 2, height * scale, limits.top, limits.bottom)
        step = scale * MM_PER_INCH / _OVERLAY_DPI  # the painter's windows start on whole pixels
        return cls(round(x / step) * step, round(y / step) * step, scale, width, height)

    @property
    def level_zero(self) -> Box:
        return Box(self.x, self.y, self.width * self.scale, self.height * self.scale)

    def has_room_to_outline(self, patch_size: float) -> bool:
        return patch_size / self.downsample(_OVERLAY_DPI) >= OUTLINE_SPAN

    def on_page(self, points: Array, box: Box) -> Floats:
        """Level-0 (x, y) points in mm, with the crop drawn in `box`."""
        return (points - np.array([self.x, self.y])) / self.scale + box[:2]

    def downsample(self, dpi: float) -> float:
        return self.scale * MM_PER_INCH / dpi

    def overlaid(
        self,
        backdrop: Pixels,
        painter: Callable[[Window], Pixels],
        dpi: float,
        patch_size: float = math.inf,
    ) -> Pixels:
        """Lay an overlay on the crop's pixels. Given a `patch_size`, tiny patches keep theirs."""
        rows, columns, _ = backdrop.shape
        # A patch gets at least a pixel, so tiny ones would seem to cover more than they do.
        finer = min(
            math.ceil(_LEAST_PATCH_PIXELS * self.downsample(_OVERLAY_DPI) / patch_size),
            math.isqrt(int(_MOST_OVERLAY_PIXELS / (rows * columns) * (dpi / _OVERLAY_DPI) ** 2)),
            3,
        )
        density = _OVERLAY_DPI * max(1, finer)
        step, wide, high = self.downsample(density), columns * density / dpi, rows * density / dpi
        left, top = round(self.x / step), round(self.y / step)
        overlay = Image.fromarray(
            painter(Window(left, top, math.ceil(wide), math.ceil(high), step))
        )
        overlay = overlay.resize((columns, rows), Image.Resampling.BOX, (0, 0, wide, high))
        picture = Image.fromarray(backdrop)
        picture.paste(overlay, mask=overlay)
        return np.asarray(picture)


def tissue_pixels(subject: Subject, crop: Crop, columns: int, rows: int, dpi: float) -> Pixels:
    """The tissue in a crop or, for a slide that is not known, the patches in grey."""
    result, step = subject.result, crop.downsample(dpi)
    if subject.slide is not None:
        return subject.slide.read_shown(crop.x, crop.y, columns * step, rows * step, step)
    assert result.coords is not None
    assert result.patch_size is not None
    canvas = np.full((rows, columns), packed(WHITE)[0])
    coords = result.coords - np.array([crop.x, crop.y])
    _, boxes = patch_boxes(coords, result.patch_size, Window(0, 0, columns, rows, step))
    paint(canvas, boxes, packed(_FOOTPRINT))
    return canvas.view(np.uint8).reshape(rows, columns, 4)[..., :3].copy()
