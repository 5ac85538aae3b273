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
    absorbed = ndimage.uniform_filter(_glass(pixels) - pixels.astype(np.float32), (3, 3, 1))
    stained = (np.ptp(absorbed, axis=2) > _LEAST_TINT) | (absorbed.mean(axis=2) > _LEAST_SHADE)
    # Scanners fill what they did not scan with pure white or black.
    return stained & (pixels.min(axis=2) < 255) & (pixels.max(axis=2) > _BLACK)


def _glass(pixels: Pixels) -> Floats:
    """The commonest bright, nearly grey colour; white if there is none."""
    colours = pixels.reshape(-1, 3)
    darkest = colours.min(axis=1)
    colours = colours[(darkest > _BRIGHT) & (darkest < 255) & (np.ptp(colours, axis=1) < _NEUTRAL)]
    if not len(colours):
        return np.full(3, 255, np.float32)
    bins = (colours // 4).astype(np.int64) @ [64 * 64, 64, 1]
    return colours[bins == np.bincount(bins).argmax()].mean(axis=0, dtype=np.float32)
