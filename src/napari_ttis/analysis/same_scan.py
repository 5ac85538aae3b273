"""Telling whether two files of one size hold the same scan, by their thumbnails."""

import numpy as np
from scipy import ndimage

from napari_ttis.core.arrays import Floats, Pixels

_FINE, _COARSE = 1.5, 6
"""The band of detail, in thumbnail pixels: coarser than compression, finer than an outline."""
_LEAST_CORRELATION = 0.8
_LEAST_DETAIL = 0.25
_MOST_SHIFT = 30
"""Of the mean colour. A colour profile that was applied in converting a file moves it less."""


def look_alike(one: Pixels, other: Pixels) -> bool:
    """Tell a copy in another format or quality from another scan, even of the next section."""
    if one.shape != other.shape:
        return False
    if np.abs(_mean_colour(one) - _mean_colour(other)).max() > _MOST_SHIFT:
        return False
    first, second = _detail(one), _detail(other)
    if max(first.std(), second.std()) < _LEAST_DETAIL:
        return True
    return bool(np.mean(first * second) > _LEAST_CORRELATION * first.std() * second.std())


def _mean_colour(pixels: Pixels) -> Floats:
    return pixels.mean(axis=0).mean(axis=0)  # NumPy is slow along an axis of three


def _detail(pixels: Pixels) -> Floats:
    grey = np.ascontiguousarray(pixels.transpose(2, 0, 1)).mean(axis=0, dtype=np.float32)
    return ndimage.gaussian_filter(grey, _FINE) - ndimage.gaussian_filter(grey, _COARSE)
