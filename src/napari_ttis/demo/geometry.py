"""Coarse maps over the slide, and points placed by them.

A point is the complex number x + iy in pixels, which are 1 µm wide. A direction is a complex
number of length one, so multiplying by 1j turns it a quarter.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft, ndimage
from scipy.spatial import KDTree

Array = NDArray[Any]

WIDTH, HEIGHT = 6912, 5184
CELL = 8
"""Pixels along the side of one cell of a map."""
MAP_SHAPE = (HEIGHT // CELL, WIDTH // CELL)
GRID = (CELL * np.add.outer(1j * np.arange(MAP_SHAPE[0]), np.arange(MAP_SHAPE[1]))).astype("c8")
"""The point of each cell."""


def noise(rng: Generator, size: float, shape: tuple[int, int] = MAP_SHAPE) -> Array:
    """Periodic noise of unit variance, with blobs about `size` cells in radius."""
    down, across = (np.exp(-2 * (np.pi * size * fft.fftfreq(side)) ** 2) for side in shape)
    across = across[: shape[1] // 2]
    gain = np.outer(down, across[across > 1e-3]).astype(np.float32)
    spectrum = rng.standard_normal((*gain.shape, 2), np.float32).view(np.complex64)[..., 0]
    smooth = fft.irfft(fft.ifft(spectrum * gain, axis=0), shape[1])
    return (smooth - smooth.mean()) / smooth.std()


def depth(mask: Array) -> Array:
    """The distance in pixels from the mask's edge: positive inside it, negative outside."""
    cells = ndimage.distance_transform_edt(mask) - ndimage.distance_transform_edt(~mask)
    return ndimage.gaussian_filter(CELL * cells, 2, output=np.float32)


def uphill(field: Array) -> Array:
    """A map of the direction in which `field` rises."""
    down, right = np.gradient(ndimage.uniform_filter(field, 9))
    return unit(right + 1j * down)


def unit(vectors: Array) -> Array:
    return vectors / (np.abs(vectors) + 1e-9)


def headings(rng: Generator, count: int) -> Array:
    return np.exp(2j * np.pi * rng.random(count))


def at(field: Array, points: Array) -> Array:
    """A map's values at the points."""
    position = np.stack([points.imag, points.real]) / CELL
    return ndimage.map_coordinates(field, position, order=int(field.dtype != bool), mode="nearest")


def nearest(targets: Array, points: Array) -> tuple[Array, Array]:
    """The distance from each point to the nearest target, and that target's index."""
    return KDTree(columns(targets)).query(columns(points))


def columns(points: Array) -> Array:
    return np.column_stack([points.real, points.imag])


def scatter(rng: Generator, weight: Array, gap: float) -> Array:
    """Random points in raster order: one for each `gap`² pixels where `weight` is one."""
    total = np.cumsum(weight, dtype=float)
    count = round(total[-1] * (CELL / gap) ** 2)
    cells = np.searchsorted(total, np.sort(rng.random(count)) * total[-1])
    return GRID.flat[cells] + rng.uniform(-CELL / 2, CELL / 2, (count, 2)) @ [1, 1j]


def spaced(rng: Generator, points: Array, gap: float) -> Array:
    """A mask that keeps as many of the points as fit with `gap` pixels between them."""
    pairs = KDTree(columns(points), balanced_tree=False).query_pairs(gap, output_type="ndarray")
    rank = rng.permutation(len(points))
    pairs = np.where((rank[pairs[:, 0]] < rank[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])
    kept = np.ones(len(points), bool)
    while len(pairs):
        unchallenged = np.ones(len(points), bool)
        unchallenged[pairs[:, 1]] = False
        kept[pairs[unchallenged[pairs[:, 0]], 1]] = False
        pairs = pairs[kept[pairs[:, 0]] & kept[pairs[:, 1]]]
    return kept


def packed(rng: Generator, weight: Array, gap: float) -> Array:
    """Random points that keep `gap` pixels apart."""
    points = scatter(rng, weight, 0.7 * gap)
    return points[spaced(rng, points, gap)]


def contour(rng: Generator, distance: Array, level: float, gap: float) -> Array:
    """Points about `gap` apart on a level line of a distance map."""
    points = scatter(rng, np.abs(distance - level) < CELL, np.sqrt(gap * 2))
    direction = at(uphill(distance), points)
    for _ in range(2):
        points = points + (level - at(distance, points)) * direction
    return points[spaced(rng, points, gap)]


def follow(flow: Array, starts: Array, step: float | Array, count: int) -> Array:
    """(count, starts) points along a map of directions."""
    path = [starts]
    for _ in range(count - 1):
        path.append(path[-1] + step * at(flow, path[-1]))
    return np.stack(path)


def outline(rng: Generator, centres: Array, radii: Array, gap: float) -> tuple[Array, Array]:
    """Points about `gap` apart around a union of discs, and the inward direction at each."""
    probes = (centres + radii * headings(rng, 24 * len(centres)).reshape(24, -1)).ravel()
    distance, disc = nearest(centres, probes)
    outer = distance > 0.8 * radii[disc]
    inward = unit(centres[disc] - probes)[outer]
    points = centres[disc[outer]] - radii[disc[outer]] * inward
    kept = spaced(rng, points, gap)
    return points[kept], inward[kept]
