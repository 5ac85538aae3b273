"""Greedy k-means++, for all starts at once."""

from collections.abc import Callable

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.method.backend import SAME_POINT
from napari_ttis.core.method.cpu.kernels import kernel, summing_kernel
from napari_ttis.core.progress import report


def seed_labels(
    dots_with: Callable[[Ints], tuple[Floats, Ints]], norms: Floats, weights: Ints, draws: Floats
) -> Ints:
    """Label each point by its nearest seed, for each start: (starts, n).

    `dots_with(points)` gives a matrix, and for each of those points the row of it that holds the
    point's dot products with all points.
    """
    starts, k, _ = draws.shape
    nearest = np.full((starts, len(norms)), np.inf, norms.dtype)
    labels = np.zeros(nearest.shape, np.int32)
    floor = norms.dtype.type(SAME_POINT[norms.itemsize])
    counted = weights.astype(norms.dtype)
    candidates = (draws[:, 0, :1] * len(norms)).astype(np.int64)
    for label in range(k):
        report(0.0)
        if label:
            candidates = _draw(nearest, counted, np.ascontiguousarray(draws[:, label]))
        dots, dot_rows = dots_with(candidates.ravel())
        _adopt_best(dots, dot_rows, norms, counted, candidates, floor, label, nearest, labels)
    return labels


@kernel
def _draw(nearest: Floats, weights: Floats, draws: Floats) -> Ints:
    """Draw points in proportion to their squared distance from the seeds so far."""
    count = nearest.shape[1]
    candidates = np.empty(draws.shape, np.int64)
    running = np.empty(count)
    for start in range(len(draws)):
        total = 0.0
        for i in range(count):
            total += weights[i] * nearest[start, i]
            running[i] = total
        for trial in range(draws.shape[1]):
            low, high = 0, count - 1
            while low < high:
                middle = (low + high) // 2
                if running[middle] > draws[start, trial] * total:
                    high = middle
                else:
                    low = middle + 1
            candidates[start, trial] = low
    return candidates


@summing_kernel
def _adopt_best(
    dots: Floats,
    dot_rows: Ints,
    norms: Floats,
    weights: Floats,
    candidates: Ints,
    floor: float,
    label: int,
    nearest: Floats,
    labels: Ints,
) -> None:
    """Make the candidate that lowers the potential most each start's next seed."""
    starts, trials = candidates.shape
    for start in range(starts):
        near, own = nearest[start], labels[start]
        best, lowest = 0, np.inf
        for trial in range(trials):
            row, norm = dots[dot_rows[start * trials + trial]], norms[candidates[start, trial]]
            potential = 0.0
            for i in range(len(norms)):
                distance = norms[i] + norm - (row[i] + row[i])
                potential += weights[i] * (distance if distance < near[i] else near[i])
            if potential < lowest:
                best, lowest = trial, potential
        row, norm = dots[dot_rows[start * trials + best]], norms[candidates[start, best]]
        for i in range(len(norms)):
            scale = norms[i] + norm
            distance = scale - (row[i] + row[i])
            distance = distance if distance > floor * scale else scale - scale
            closer = distance < near[i]
            own[i] = np.int32(label) if closer else own[i]
            near[i] = distance if closer else near[i]
