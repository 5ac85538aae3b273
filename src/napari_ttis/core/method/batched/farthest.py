"""Farthest-point sampling in all sub-clusters and views together."""

from collections.abc import Callable

import torch
from torch import Tensor

from napari_ttis.core.progress import report

_STEPS_PER_REPORT = 256
CHOSEN = -1.0
"""A point's distance from itself, below every true one, so that it is never picked again."""


def farthest_points(
    distances_from: Callable[[Tensor], Tensor],
    norms: Tensor,
    real: Tensor,
    firsts: Tensor,
    depth: int,
) -> Tensor:
    """Pick `depth` points: (depth, groups, views). Picks beyond a group's size mean nothing.

    `distances_from` takes a point of each group and view, and gives float32 squared distances
    (groups, views, n). A negative entry of `firsts` starts at the point of lowest norm.
    """
    central = norms.float().masked_fill(~real, torch.inf).argmin(dim=1, keepdim=True)
    picks = firsts.new_empty(depth, *firsts.shape)
    picks[0] = torch.where(firsts < 0, central, firsts)
    nearest = torch.where(real, torch.inf, CHOSEN).float()[:, None].repeat(1, firsts.shape[1], 1)
    by_step = picks.unbind()
    for step in range(1, depth):
        if step % _STEPS_PER_REPORT == 0:
            report(step / depth)
        torch.minimum(nearest, distances_from(by_step[step - 1]), out=nearest)
        torch.argmax(nearest, dim=2, out=by_step[step])  # the first of equal maxima
    return picks
