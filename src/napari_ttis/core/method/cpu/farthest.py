"""Farthest-point sampling within one sub-cluster."""

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.method.backend import SAME_POINT
from napari_ttis.core.method.cpu.kernels import centred, kernel
from napari_ttis.core.progress import report

_FLOOR = SAME_POINT[8]
_BLOCK_ROWS = 1024
_FETCHED_ROWS = 64
_FETCHED_VALUES = 1 << 23


def sample_by_matrix(features: Floats, rows: Ints, mean: Floats, firsts: Ints) -> Ints:
    """Order all of `rows` from each first position: (views, n)."""
    points = centred(features, rows, mean, np.float64)
    return _order_all(points @ points.T, firsts)


def sample_by_fetching(
    features: Floats, rows: Ints, mean: Floats, firsts: Ints, depth: int
) -> Ints:
    """The first `depth` picks, in bounded memory: (views, depth).

    The next picks are nearly always among the points that are farthest now. One product fetches
    those points' dot products, and sampling goes on until it picks a point that was not fetched.
    """
    count = len(rows)
    blocks = [slice(low, low + _BLOCK_ROWS) for low in range(0, count, _BLOCK_ROWS)]
    norms = np.empty(count)
    for block in blocks:
        points = centred(features, rows[block], mean, np.float64)
        norms[block] = np.vecdot(points, points)
    picks = np.empty((len(firsts), depth), np.int64)
    picks[:, 0] = np.where(firsts < 0, norms.astype(np.float32).argmin(), firsts)
    nearest = np.full((len(firsts), count), np.inf, np.float32)
    steps = np.zeros(len(firsts), np.int64)
    width = max(1, min(_FETCHED_ROWS, count, _FETCHED_VALUES // count))
    while len(active := np.flatnonzero(steps < depth - 1)):
        report(float(steps.min() / depth))
        farthest = np.argpartition(nearest[active], -width, axis=1)[:, -width:]
        fetched = np.union1d(farthest, picks[active, steps[active]])
        sources = centred(features, rows[fetched], mean, np.float64)
        dots = np.empty((len(fetched), count))
        for block in blocks:
            dots[:, block] = sources @ centred(features, rows[block], mean, np.float64).T
        dot_rows = np.full(count, -1)
        dot_rows[fetched] = np.arange(len(fetched))
        for view in active:
            steps[view] = _advance(dots, dot_rows, norms, nearest[view], picks[view], steps[view])
    return picks


@kernel
def _order_all(gram: Floats, firsts: Ints) -> Ints:
    count = len(gram)
    norms, dot_rows, central = np.empty(count), np.arange(count), 0
    for i in range(count):
        norms[i] = gram[i, i]
        if np.float32(norms[i]) < np.float32(norms[central]):
            central = i
    picks = np.empty((len(firsts), count), np.int64)
    for view in range(len(firsts)):
        picks[view, 0] = central if firsts[view] < 0 else firsts[view]
        nearest = np.full(count, np.inf, np.float32)
        _advance(gram, dot_rows, norms, nearest, picks[view], np.int64(0))
    return picks


@kernel
def _advance(
    dots: Floats, dot_rows: Ints, norms: Floats, nearest: Floats, picks: Ints, step: int
) -> int:
    """Pick on from `picks[step]` while `dot_rows` knows the last pick; give the step reached."""
    # Floats that are not negative order as their bits do, and an integer maximum vectorises.
    bits = nearest.view(np.int32)
    while step + 1 < len(picks) and dot_rows[picks[step]] >= 0:
        last = picks[step]
        row, norm = dots[dot_rows[last]], norms[last]
        for i in range(len(norms)):
            scale = norms[i] + norm
            exact = scale - 2 * row[i]
            distance = np.float32(exact if exact > _FLOOR * scale else 0.0)
            nearest[i] = distance if distance < nearest[i] else nearest[i]
        nearest[last] = -1
        highest = bits[0]
        for i in range(len(bits)):
            highest = max(highest, bits[i])
        pick = 0
        while bits[pick] != highest:
            pick += 1
        step += 1
        picks[step] = pick
    return step
