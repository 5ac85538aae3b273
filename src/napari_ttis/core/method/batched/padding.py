"""Groups of unequal size as rectangular tensors."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from napari_ttis.core.arrays import Array, Ints
from napari_ttis.core.method.groups import Groups


def batches(
    sizes: Ints, values_per_group: Callable[[int], int], budget: int, least_share: float = 0.0
) -> Iterator[slice]:
    """Cut descending `sizes` into runs that, padded to their first, hold at most `budget` values.

    A run also ends before a size below `least_share` of its first, where padding is mostly waste.
    """
    start = 0
    while start < len(sizes):
        largest = int(sizes[start])
        fitting = max(1, budget // values_per_group(largest))
        stop = min(start + fitting, int(np.count_nonzero(sizes >= least_share * largest)))
        yield slice(start, stop)
        start = stop


def padded_slots(groups: Groups, chosen: Ints) -> tuple[Ints, Array]:
    """Positions in `groups.rows` of the chosen groups, (groups, largest), and which are real."""
    sizes = groups.sizes[chosen, None]
    steps = np.arange(sizes.max())
    return groups.offsets[chosen, None] + np.minimum(steps, sizes - 1), steps < sizes


def centred_points(
    features: Tensor, rows: Tensor, real: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Each group's points about its mean, (groups, n, D) with zeros as padding, and the means."""
    padding = ~real[..., None]
    points = features[rows].to(dtype).masked_fill_(padding, 0)
    means = points.sum(dim=1) / real.sum(dim=1, keepdim=True)
    return points.sub_(means[:, None]).masked_fill_(padding, 0), means


def squared_distances(points: Tensor, norms: Tensor, at: Tensor | None, floor: float) -> Tensor:
    """From the points `at` (groups, m), or from all, to all: (groups, m, n). Rounding becomes 0."""
    sources, source_norms = points, norms
    if at is not None:
        sources = points.gather(1, at[..., None].expand(-1, -1, points.shape[2]))
        source_norms = norms.gather(1, at)
    scale = source_norms[..., None] + norms[:, None]
    distances = torch.baddbmm(scale, sources, points.mT, alpha=-2)
    return distances.masked_fill_(distances <= scale.mul_(floor), 0)
