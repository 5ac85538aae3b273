"""Lloyd's rounds on the CPU, by three routes.

Each improves `labels` in place, and gives the explained variance, the sum over clusters of size ×
squared norm of the centre. On centred points, inertia is the total variance minus that. A cluster
that empties stays empty. A point counts as many times as its weight says.
"""

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.method.backend import MAX_ROUNDS, OVERSHOOTS, SETTLED_SHIFT
from napari_ttis.core.method.cpu.kernels import kernel, summing_kernel
from napari_ttis.core.progress import report

_CACHED_POINTS = 1024


@kernel
def _assign(dots: Floats, scales: Floats, offsets: Floats, lowest: Floats, choice: Ints) -> None:
    """For each point i, choose the c with the lowest offsets[c] + scales[c] × dots[c, i]."""
    for i in range(len(lowest)):
        lowest[i] = np.inf
    for c in range(len(dots)):
        row, scale, offset, label = dots[c], scales[c], offsets[c], np.int32(c)
        for i in range(len(lowest)):
            value = offset + scale * row[i]
            closer = value < lowest[i]
            choice[i] = label if closer else choice[i]
            lowest[i] = value if closer else lowest[i]


@kernel
def _sums_by_label(rows: Floats, weights: Ints, labels: Ints, sums: Floats, counts: Ints) -> None:
    # The starts are the inner loop, so that each row is read from memory once.
    for i in range(len(rows)):
        row, weight = rows[i], rows.dtype.type(weights[i])
        for start in range(len(labels)):
            counts[start, labels[start, i]] += weights[i]
            target = sums[start, labels[start, i]]
            for j in range(len(row)):
                target[j] += weight * row[j]


@kernel
def _move(
    rows: Floats, weights: Ints, choice: Ints, labels: Ints, sums: Floats, counts: Ints
) -> int:
    """Adopt `choice`, and update the sums for the points that moved."""
    moved = 0
    for i in range(len(labels)):
        old, new = labels[i], choice[i]
        if old != new:
            moved += 1
            labels[i] = new
            counts[old] -= weights[i]
            counts[new] += weights[i]
            row, source, target = rows[i], sums[old], sums[new]
            weight = rows.dtype.type(weights[i])
            for j in range(len(row)):
                source[j] -= weight * row[j]
            for j in range(len(row)):
                target[j] += weight * row[j]
    return moved


@kernel
def lloyd_on_gram(gram: Floats, weights: Ints, labels: Ints, k: int) -> Floats:
    """For all starts, (starts, n): a cluster is the sum of its members' rows of the Gram matrix."""
    starts, count = labels.shape
    sums, counts = np.zeros((starts, k, count), gram.dtype), np.zeros((starts, k), np.int64)
    _sums_by_label(gram, weights, labels, sums, counts)
    scales, offsets = np.zeros(k, gram.dtype), np.zeros(k, gram.dtype)
    lowest, choice = np.zeros(count, gram.dtype), np.zeros(count, np.int32)
    explained = np.zeros(starts)
    for start in range(starts):
        own, sizes = labels[start], counts[start]
        for rounds in range(MAX_ROUNDS + 1):
            within = np.zeros(k)
            for i in range(count):
                within[own[i]] += weights[i] * sums[start, own[i], i]
            explained[start] = 0.0
            for c in range(k):
                scales[c], offsets[c] = 0.0, np.inf
                if sizes[c]:
                    scales[c], offsets[c] = -2 / sizes[c], within[c] / (sizes[c] * sizes[c])
                    explained[start] += within[c] / sizes[c]
            _assign(sums[start], scales, offsets, lowest, choice)
            if rounds == MAX_ROUNDS or not _move(gram, weights, choice, own, sums[start], sizes):
                break
    return explained


def finish_on_points(points: Floats, centres: Floats, is_used: Array, labels: Ints) -> float:
    """For one start of a large group, from its sample's centres: one product a round."""
    k, count = len(centres), len(points)
    sums, counts = np.zeros((1, k, points.shape[1])), np.zeros((1, k), np.int64)
    scales, ones = np.full(k, -2, points.dtype), np.ones(count, np.int64)
    lowest, choice = np.zeros(count, points.dtype), np.zeros(count, np.int32)
    for rounds, overshoot in enumerate(OVERSHOOTS):
        report(0.0)
        offsets = np.where(is_used, np.vecdot(centres, centres), np.inf).astype(points.dtype)
        _assign(centres.astype(points.dtype) @ points.T, scales, offsets, lowest, choice)
        if rounds:
            _move(points, ones, choice, labels, sums[0], counts[0])
        else:
            labels[:] = choice
            _sums_by_label(points, ones, labels[None], sums, counts)
        means, is_used = sums[0] / np.maximum(counts.T, 1), counts[0] > 0
        centres = means + overshoot * (means - centres)
    return float(counts[0] @ np.vecdot(means, means))


@summing_kernel
def _assign_in_plane(xs: Floats, ys: Floats, centres: Floats, lowest: Floats, choice: Ints) -> None:
    for i in range(len(xs)):
        lowest[i] = np.inf
    for c in range(len(centres)):
        x, y, label = np.float32(centres[c, 0]), np.float32(centres[c, 1]), np.int32(c)
        for i in range(len(xs)):
            value = (xs[i] - x) * (xs[i] - x) + (ys[i] - y) * (ys[i] - y)
            closer = value < lowest[i]
            choice[i] = label if closer else choice[i]
            lowest[i] = value if closer else lowest[i]


@kernel
def lloyd_in_plane(
    points: Floats, xs: Floats, ys: Floats, labels: Ints, k: int, total: float
) -> Floats:
    """For positions, where a distance costs less than looking one up."""
    starts, count = labels.shape
    sums, counts = np.zeros((starts, k, 2)), np.zeros((starts, k), np.int64)
    ones = np.ones(count, np.int64)
    _sums_by_label(points, ones, labels, sums, counts)
    lowest, choice = np.zeros(_CACHED_POINTS, np.float32), np.zeros(count, np.int32)
    explained = np.zeros(starts)
    for start in range(starts):
        centres, sizes = np.full((k, 2), np.inf), counts[start]
        for rounds in range(MAX_ROUNDS + 1):
            shift = explained[start] = 0.0
            for c in range(k):
                for axis in range(2):
                    centre = sums[start, c, axis] / sizes[c] if sizes[c] else np.inf
                    if sizes[c]:
                        shift += (centre - centres[c, axis]) * (centre - centres[c, axis])
                        explained[start] += sizes[c] * centre * centre
                    centres[c, axis] = centre
            if rounds == MAX_ROUNDS or shift <= SETTLED_SHIFT * total / points.size:
                break
            for low in range(0, count, _CACHED_POINTS):
                high = low + _CACHED_POINTS
                _assign_in_plane(xs[low:high], ys[low:high], centres, lowest, choice[low:high])
            _move(points, ones, choice, labels[start], sums[start], sizes)
    return explained
