"""Telling tissue from glass in a small picture of a slide."""

import numpy as np
from scipy import ndimage

from napari_ttis.core.arrays import Array, Floats, Pixels

_BRIGHT, _NEUTRAL, _BLACK = 185, 24, 20
_LEAST_TINT, _LEAST_SHADE = 5, 16


def tissue_mask(pixels: Pixels) -> Array:
    """Pixels that are tinted or darker than this slide's own glass.

    A fixed threshold on saturation would lose pale tissue such as fat and loose stroma.
    """
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))  # NumPy is slow along an axis of three
    darkest, brightest = planes.min(axis=0), planes.max(axis=0)
    is_pale = (darkest > _BRIGHT) & (darkest < 255) & (brightest - darkest < _NEUTRAL)
    absorbed = _commonest(pixels[is_pale])[:, None, None] - planes.astype(np.float32)
    absorbed = ndimage.uniform_filter(absorbed, (1, 3, 3))
    stained = (np.ptp(absorbed, axis=0) > _LEAST_TINT) | (absorbed.mean(axis=0) > _LEAST_SHADE)
    # Scanners fill what they did not scan with pure white or black.
    return stained & (darkest < 255) & (brightest > _BLACK)


def _commonest(colours: Pixels) -> Floats:
    """The commonest of these colours; white if there is none."""
    if not len(colours):
        return np.full(3, 255, np.float32)
    bins = (colours // 4).astype(np.int64) @ [64 * 64, 64, 1]
    return colours[bins == np.bincount(bins).argmax()].mean(axis=0, dtype=np.float32)
