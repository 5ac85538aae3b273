"""Where the patches lie, before anything is known about them."""

import numpy as np

from napari_ttis.core.arrays import Array, Pixels
from napari_ttis.overlay.maps import Legend
from napari_ttis.overlay.raster import Window, packed, paint, patch_boxes

_COLOUR = (0, 200, 190)
_GRID_SPAN = 8


class Footprints:
    def __init__(self, coords: Array, patch_size: float) -> None:
        self._coords, self._size = coords, patch_size

    def legends(self) -> list[Legend]:
        return [Legend("Patches", [(f"{len(self._coords):,}", _COLOUR)])]

    def __call__(self, window: Window) -> Pixels:
        """RGBA pixels, (height, width, 4)."""
        canvas = np.zeros((window.height, window.width), np.uint32)
        boxes = patch_boxes(self._coords, self._size, window)[1]
        paint(canvas, boxes, packed(_COLOUR, 0.25))
        if self._size / window.downsample >= _GRID_SPAN:
            paint(canvas, boxes, packed(_COLOUR, 0.8), outline=1)
        return canvas.view(np.uint8).reshape(window.height, window.width, 4)
