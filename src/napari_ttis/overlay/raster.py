"""Drawing boxes into a window of one pyramid level."""

from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Array, Ints
from napari_ttis.core.method.cpu.kernels import kernel


class Window(NamedTuple):
    """A box of pixels in the level with this downsample."""

    left: int
    top: int
    width: int
    height: int
    downsample: float

    def grown(self, margin: int) -> "Window":
        left, top, width, height, downsample = self
        return Window(
            left - margin, top - margin, width + 2 * margin, height + 2 * margin, downsample
        )


def packed(colours: Array | tuple[int, ...], alpha: Array | float = 1.0) -> Ints:
    """RGB colours as one RGBA word each."""
    rgb = np.atleast_2d(colours)
    rgba = np.empty((len(rgb), 4), np.uint8)
    rgba[:, :3], rgba[:, 3] = rgb, np.round(255 * alpha)
    return rgba.view(np.uint32)[:, 0]


def patch_boxes(coords: Array, patch_size: float, window: Window) -> tuple[Ints, Ints]:
    """Which patches reach the window, and their (left, top, right, bottom) in it.

    A pixel belongs to the patch that holds its centre, so every patch is placed from its own
    coordinates, with no grid assumed. A patch smaller than a pixel still gets one.
    """
    scale, origin = window.downsample, np.array(window[:2])
    low, high = (origin - 1) * scale - patch_size, (origin + window[2:4] + 1) * scale
    x, y = coords.T
    seen = np.flatnonzero((x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1]))
    corners = coords[seen]
    near = np.ceil(corners / scale - 0.5) - origin
    far = np.maximum(np.ceil((corners + patch_size) / scale - 0.5) - origin, near + 1)
    return seen, np.concatenate([near, far], axis=1).astype(np.int64)


def paint(canvas: Ints, boxes: Ints, words: Ints, *, inset: int = 0, outline: int = 0) -> None:
    """Fill boxes, or draw outlines this thick inside them. `words` has one colour, or one each."""
    each = np.full(len(boxes), words, np.uint32)
    _paint(canvas, np.ascontiguousarray(boxes), each, inset, outline)


@kernel
def _paint(canvas: Ints, boxes: Ints, words: Ints, inset: int, outline: int) -> None:
    height, width = canvas.shape
    for i in range(len(boxes)):
        left, top = boxes[i, 0] + inset, boxes[i, 1] + inset
        right, bottom = boxes[i, 2] - inset, boxes[i, 3] - inset
        first, last, word = max(left, 0), min(right, width), words[i]
        for y in range(max(top, 0), min(bottom, height)):
            if outline and top + outline <= y < bottom - outline:
                for x in range(first, min(left + outline, last)):
                    canvas[y, x] = word
                for x in range(max(right - outline, first), last):
                    canvas[y, x] = word
            else:
                for x in range(first, last):
                    canvas[y, x] = word


def border_mask(regions: Ints, reach: int, *, with_rim: bool = False) -> Array:
    """Pixels within `reach` of another region, for `regions` grown by `reach`. 0 is no region.

    With `with_rim`, those near no region count too.
    """
    height, width = regions.shape[0] - 2 * reach, regions.shape[1] - 2 * reach
    own = regions[reach:-reach, reach:-reach]
    mask = np.zeros(own.shape, bool)
    for top, left in ((0, 0), (0, 2 * reach), (2 * reach, 0), (2 * reach, 2 * reach)):
        other = regions[top : top + height, left : left + width]
        mask |= other != own if with_rim else (other != own) & (other != 0)
    return mask & (own != 0)


def compile_painter() -> None:
    """Have numba compile `paint` now, so that the first overlay need not wait."""
    paint(np.zeros((1, 1), np.uint32), np.zeros((1, 4), np.int64), packed((0, 0, 0)))
