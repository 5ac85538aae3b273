"""k-means for all groups and all starts together.

Sums are matrix products or integer scans, never atomic additions, so that results repeat exactly.
"""

import numpy as np
import torch
from torch import Tensor

from napari_ttis.core.backend import FLOAT32_RESOLUTION, MAX_ROUNDS, SAME_POINT, SETTLED_SHIFT
from napari_ttis.core.batched.padding import squared_distances
from napari_ttis.core.progress import report

ROUNDS_PER_CHECK = 10
"""Asking which starts have settled makes the host wait for the device, so it is done seldom."""


def kmeans(points: Tensor, real: Tensor, draws: Tensor, done: float) -> tuple[Tensor, Tensor]:
    """Cluster centred, padded points (groups, n, D), reporting `done` as the progress.

    Gives the best start's labels (groups, n), and whether the precision sufficed in each group.
    """
    k = draws.shape[2]
    norms = torch.linalg.vecdot(points, points)
    totals = norms.sum(dim=1)
    tolerances = SETTLED_SHIFT * totals / (real.sum(dim=1) * points.shape[2])
    labels = _seed_labels(points, norms, real, draws)
    explained = points.new_zeros(labels.shape[:2])

    unsettled = np.ones(labels.shape[:2], bool)
    for _ in range(MAX_ROUNDS // ROUNDS_PER_CHECK):
        report(done)
        # Only unsettled starts go on, with as few settled ones as keep the batch rectangular.
        groups = np.flatnonzero(unsettled.any(axis=1))
        if not len(groups):
            break
        starts = np.argsort(~unsettled[groups], kind="stable")[:, : unsettled.sum(axis=1).max()]
        g, s = (torch.as_tensor(index, device=points.device) for index in (groups, starts))
        at = g[:, None], s
        labels[at], explained[at], shifts = _lloyd(points[g], real[g], labels[at], k)
        unsettled[groups[:, None], starts] &= (shifts > tolerances[g, None]).cpu().numpy()

    most, best = explained.max(dim=1)
    resolved = (real.sum(dim=1) <= k) | (totals - most >= FLOAT32_RESOLUTION * totals)
    return labels[torch.arange(len(best), device=best.device), best], resolved


def _seed_labels(points: Tensor, norms: Tensor, real: Tensor, draws: Tensor) -> Tensor:
    """Greedy k-means++: each point's nearest seed, (groups, starts, n), with -1 for padding."""
    groups, starts, k, trials = draws.shape
    floor = SAME_POINT[points.element_size()]
    last = real.sum(dim=1)[:, None, None] - 1
    first = (draws[:, :, 0, :1] * (last + 1)).long().minimum(last)
    nearest = squared_distances(points, norms, first[..., 0], floor) * real[:, None]
    labels = torch.where(real, 0, -1)[:, None].repeat(1, starts, 1)
    for label in range(1, k):
        largest = nearest.amax(dim=2, keepdim=True).clamp_min(torch.finfo(points.dtype).tiny)
        running = (nearest / largest * 2**30).long().cumsum(dim=2)
        targets = (draws[:, :, label] * running[..., -1:]).long()
        candidates = torch.searchsorted(running, targets, right=True).minimum(last)
        distances = squared_distances(points, norms, candidates.flatten(1), floor)
        options = distances.view(groups, starts, trials, -1).minimum(nearest[:, :, None])
        best = options.sum(dim=3).argmin(dim=2)
        adopted = options.take_along_dim(best[..., None, None], dim=2)[:, :, 0]
        labels.masked_fill_(adopted < nearest, label)
        nearest = adopted
    return labels


def _lloyd(points: Tensor, real: Tensor, labels: Tensor, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """Run some rounds. Gives labels, explained variance, and the centres' last squared shift."""
    groups, starts, count = labels.shape
    ids = torch.arange(k, device=points.device)[:, None]
    padding = ~real[:, None]
    members = points.new_empty(groups, starts, k, count)

    def centres_of(labels: Tensor) -> tuple[Tensor, Tensor]:
        flat = torch.eq(labels[:, :, None], ids, out=members).view(groups, starts * k, count)
        sizes = flat.sum(dim=2, keepdim=True)
        return torch.bmm(flat, points).div_(sizes.clamp_min(1)), sizes

    centres, sizes = centres_of(labels)
    for _ in range(ROUNDS_PER_CHECK):
        offsets = centres.square().sum(dim=2, keepdim=True).masked_fill_(sizes == 0, torch.inf)
        values = torch.baddbmm(offsets, centres, points.mT, alpha=-2)
        labels = values.view(groups, starts, k, count).argmin(dim=2).masked_fill_(padding, -1)
        previous, (centres, sizes) = centres, centres_of(labels)
    explained = (centres.square() * sizes).view(groups, starts, -1).sum(dim=2)
    return labels, explained, (centres - previous).square().view(groups, starts, -1).sum(dim=2)
