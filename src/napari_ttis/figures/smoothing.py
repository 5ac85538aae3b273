"""Smoothing a map of values, from the patches' own positions and only where they lie."""

import math

import numpy as np

from napari_ttis.core.arrays import Array, Floats
from napari_ttis.overlay.raster import Window, paint, patch_boxes

_REACH = 4
"""In σ. A patch further off counts for nothing."""
_MOST_SAMPLES = 2000
"""Along the tissue's long side."""


def smoothed(coords: Array, size: float, values: Floats, sigma: float, window: Window) -> Floats:
    """Give each pixel the Gaussian mean of the patches around it, or NaN if it lies in none.

    `sigma` is in patch widths. The mean is of the patches with a value alone, so that glass does
    not dilute the tissue's edge.
    """
    from scipy import sparse  # slow to import

    has_value = ~np.isnan(values)
    coords, values = coords[has_value], values[has_value]
    covered = np.zeros((window.height, window.width), np.uint32)
    paint(covered, patch_boxes(coords, size, window)[1], np.ones(1, np.uint32))

    # A Gaussian is the product of one across and one down, so no grid need be assumed.
    xs, columns = np.unique(coords[:, 0] + size / 2, return_inverse=True)
    ys, rows = np.unique(coords[:, 1] + size / 2, return_inverse=True)
    across = _weights(window.left, window.width, window.downsample, xs, sigma * size)
    down = _weights(window.top, window.height, window.downsample, ys, sigma * size)
    total, weight = (
        (down @ sparse.csr_array((each, (rows, columns)), (len(ys), len(xs))) @ across.T).toarray()
        for each in (values.astype(float), np.ones(len(values)))
    )
    is_shown = (covered > 0) & (weight > 0)
    return np.divide(total, weight, out=np.full(total.shape, np.nan), where=is_shown)


def smoothed_samples(coords: Array, size: float, values: Floats, sigma: float) -> Floats:
    """Give the smoothed map's values about once a patch, whatever part of it a panel shows."""
    coords = coords - coords.min(axis=0)
    width, height = coords.max(axis=0) + size
    step = max(size, max(width, height) / _MOST_SAMPLES)
    window = Window(0, 0, math.ceil(width / step), math.ceil(height / step), step)
    samples = smoothed(coords, size, values, sigma, window)
    return samples[~np.isnan(samples)]


def _weights(first: int, count: int, step: float, middles: Floats, sigma: float) -> Array:
    """Give a sparse matrix of each patch middle's weight in each pixel, along one axis."""
    from scipy.spatial import KDTree  # slow to import

    pixels = (first + np.arange(count) + 0.5) * step
    sigma = max(sigma, step / 2)  # or a patch smaller than a pixel could fall between two
    weights = KDTree(pixels[:, None]).sparse_distance_matrix(
        KDTree(middles[:, None]), _REACH * sigma, output_type="coo_matrix"
    )
    weights.data = np.exp(-0.5 * (weights.data / sigma) ** 2)
    return weights.tocsr()
