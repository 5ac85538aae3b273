"""What the CPU and accelerator paths both provide, and the constants that they share."""

from typing import Protocol

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.groups import Groups

MAX_ROUNDS = 300
SETTLED_SHIFT = 1e-4
"""Lloyd stops once the centres' squared shift is below this share of the mean variance."""
SAME_POINT = {4: 1e-5, 8: 1e-12}
"""By float width in bytes: a squared distance below this share of the squared norms is rounding."""
FLOAT32_RESOLUTION = 1e-3
"""An inertia below this share of the total variance is too fine for float32 dot products."""
MATRIX_ROWS = 4096
"""The largest sub-cluster whose distance matrix is formed, and so is ordered to its end."""


class Backend(Protocol):
    """The heavy steps, on one bag's features.

    `draws` are uniform numbers, (groups, starts, K, trials), from which k-means++ picks its
    candidates. Both paths get the same ones, so they differ only by rounding.
    """

    def cluster_positions(self, coords: Floats, draws: Floats) -> Ints:
        """Label each position. Some labels below K may be unused."""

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
