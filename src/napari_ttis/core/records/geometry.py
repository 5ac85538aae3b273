"""Patch positions: level-0 (x, y) top-left corners."""

from typing import Any

import numpy as np

from napari_ttis.core.arrays import Array, Floats

_LEAST_NEIGHBOURS_PER_PATCH = 0.2


def grid_step(coords: Array) -> float | None:
    """The commonest gap between neighbours in a row or column, or None if there is no grid.

    Only patches that share an x or a y are compared, since each piece of tissue may have a grid
    of its own.
    """
    gaps = []
    for along, across in ((0, 1), (1, 0)):
        steps = np.diff(coords[np.lexsort((coords[:, along], coords[:, across]))], axis=0)
        gaps.append(steps[(steps[:, across] == 0) & (steps[:, along] > 0), along])
    values, counts = np.unique(np.concatenate(gaps), return_counts=True)
    if counts.max(initial=0) < _LEAST_NEIGHBOURS_PER_PATCH * len(coords):
        return None
    return values[counts.argmax()].item()


def bounding_box(coords: Any, patch_size: float | None) -> Floats:
    """[[left, top], [right, bottom]] around the patches."""
    return np.array([coords.min(axis=0), coords.max(axis=0) + (patch_size or 1)], np.float64)


def off_slide(coords: Array, patch_size: float | None, slide_size: tuple[int, int]) -> Array:
    """Which patches miss the slide altogether. Overhanging its edge is usual."""
    return np.logical_or.reduce((coords >= slide_size) | (coords + (patch_size or 1) <= 0), axis=1)
