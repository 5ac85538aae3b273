"""What the CPU and accelerator paths both provide, and the constants that they share."""

import math
from typing import Protocol

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.method.groups import Groups

MAX_ROUNDS = 300
SETTLED_SHIFT = 1e-4
"""Lloyd stops once the centres' squared shift is below this share of the mean variance."""
SAME_POINT = {4: 1e-5, 8: 1e-12}
"""By float width in bytes: a squared distance below this share of the squared norms is rounding."""
FLOAT32_RESOLUTION = 1e-3
"""An inertia below this share of the total variance is too fine for float32 dot products."""
MATRIX_ROWS = 4096
"""The largest sub-cluster whose distance matrix is formed, and so is ordered to its end."""
OVERSHOOTS = (0.9,) * 14 + (0.0,) * 2
"""A large group's starts run on a sample, and the best gets these rounds on all rows.

Each centre goes past its cluster's mean by this share of its step, which halves the rounds needed.
"""
SAMPLE_ROWS = 1024
"""About how many rows that sample has, up to K = 16. It grows with K, to four times as many."""
_OUTLYING_SHARE = 1 / 16


def sample_size(rows: int, k: int) -> int:
    """The most rows on which a group's starts run. A group that is little larger is kept whole."""
    size = int(SAMPLE_ROWS * min(max(1, k / 16), 4))
    return size if rows > 1.5 * size else rows


def starts_sample(norms: Floats, draws: Floats) -> tuple[Ints, Ints]:
    """The rows on which a group's starts run, and how many of its rows each stands for.

    The rows farthest from the mean, by their `norms`, stand for themselves: a random sample would
    miss an artefact or a small focus that deserves a cluster of its own.
    """
    count, size = len(norms), sample_size(len(norms), draws.shape[1])
    weights = np.ones(count, np.int64)
    if size < count:
        outlying = int(size * _OUTLYING_SHARE)
        stride = math.ceil(count / (size - outlying))
        shuffled = np.random.default_rng(int(draws.flat[0] * 2**53)).permutation(count)
        weights[:], weights[shuffled[: count // stride]] = 0, stride
        weights[np.argsort(norms.astype(np.float32), kind="stable")[-outlying:]] = 1
    rows = np.flatnonzero(weights)
    return rows, weights[rows]


class Backend(Protocol):
    """The heavy steps, on one bag's features.

    `draws` are uniform numbers, (groups, starts, K, trials), from which k-means++ picks its
    candidates. Both paths get the same ones, so they differ only by rounding.
    """

    orders_to_the_end: bool
    """Whether ordering all of a sub-cluster costs hardly more than ordering what a view keeps."""

    def cluster_features(self, groups: Groups, draws: Floats) -> Ints:
        """Label each row within its group. Some labels below K may be unused."""

    def sample(self, groups: Groups, firsts: Ints, depths: Ints) -> tuple[Ints, Floats]:
        """Run farthest-point sampling in every group, for every view.

        `firsts` (views, groups) holds the starting position within each group, or -1 for the
        patch nearest its mean. Distances are computed in float64 and compared as float32, so
        that equal ones tie whatever the rounding; ties go to the lowest row.

        Returns the picks (views, N), and each group's mean. Entry `groups.offsets[g] + t` is the
        position within group g picked at step t, for t below `depths[g]`.
        """
