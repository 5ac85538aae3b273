"""k-means for all groups and all starts together.

Sums are matrix products or integer scans, never atomic additions, so that results repeat exactly.
"""

import numpy as np
import torch
from torch import Tensor

from napari_ttis.core.method.backend import MAX_ROUNDS, OVERSHOOTS, SAME_POINT, SETTLED_SHIFT
from napari_ttis.core.method.batched.padding import squared_distances
from napari_ttis.core.progress import report

ROUNDS_PER_CHECK = 10
"""Asking which starts have settled makes the host wait for the device, so it is done seldom."""


def kmeans(points: Tensor, weights: Tensor, draws: Tensor, done: float) -> tuple[Tensor, Tensor]:
    """Cluster centred points (groups, n, D), reporting `done` as the progress.

    A point counts as many times as its weight says, and padding has none. Gives the best start's
    labels (groups, n) and explained variance.
    """
    k = draws.shape[2]
    norms = torch.linalg.vecdot(points, points)
    totals = torch.linalg.vecdot(norms, weights)
    tolerances = SETTLED_SHIFT * totals / (weights.sum(dim=1) * points.shape[2])
    labels = _seed_labels(points, norms, weights, draws)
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
        labels[at], explained[at], shifts = _lloyd(points[g], weights[g], labels[at], k)
        unsettled[groups[:, None], starts] &= (shifts > tolerances[g, None]).cpu().numpy()

    most, best = explained.max(dim=1)
    return labels[torch.arange(len(best), device=best.device), best], most


def finish(
    points: Tensor, real: Tensor, sample: Tensor, weights: Tensor, labels: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """Go on from the labels of a sample to those of all points, and their explained variance."""
    centres, sizes = _centres(sample, weights, labels[:, None], k)
    for overshoot in OVERSHOOTS:
        labels = _nearest(points, centres, sizes, k)
        means, sizes = _centres(points, real, labels, k)
        centres = centres.lerp(means, 1 + overshoot)
    return labels[:, 0], (means.square() * sizes).sum(dim=(1, 2))


def _seed_labels(points: Tensor, norms: Tensor, weights: Tensor, draws: Tensor) -> Tensor:
    """Greedy k-means++: each point's nearest seed, (groups, starts, n)."""
    groups, starts, k, trials = draws.shape
    floor = SAME_POINT[points.element_size()]
    last = weights.count_nonzero(dim=1)[:, None, None] - 1
    first = (draws[:, :, 0, :1] * (last + 1)).long().minimum(last)
    nearest = squared_distances(points, norms, first[..., 0], floor) * weights[:, None]
    labels = torch.zeros_like(nearest, dtype=torch.long)
    for label in range(1, k):
        largest = nearest.amax(dim=2, keepdim=True).clamp_min(torch.finfo(points.dtype).tiny)
        running = (nearest / largest * 2**30).long().cumsum(dim=2)
        targets = (draws[:, :, label] * running[..., -1:]).long()
        candidates = torch.searchsorted(running, targets, right=True).minimum(last)
        distances = squared_distances(points, norms, candidates.flatten(1), floor)
        distances *= weights[:, None]
        options = distances.view(groups, starts, trials, -1).minimum(nearest[:, :, None])
        best = options.sum(dim=3).argmin(dim=2)
        adopted = options.take_along_dim(best[..., None, None], dim=2)[:, :, 0]
        labels.masked_fill_(adopted < nearest, label)
        nearest = adopted
    return labels


def _lloyd(
    points: Tensor, weights: Tensor, labels: Tensor, k: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Run some rounds. Gives labels, explained variance, and the centres' last squared shift."""
    by_start = *labels.shape[:2], -1
    centres, sizes = _centres(points, weights, labels, k)
    for _ in range(ROUNDS_PER_CHECK):
        labels = _nearest(points, centres, sizes, k)
        previous, (centres, sizes) = centres, _centres(points, weights, labels, k)
    explained = (centres.square() * sizes).view(by_start).sum(dim=2)
    return labels, explained, (centres - previous).square().view(by_start).sum(dim=2)


def _centres(points: Tensor, weights: Tensor, labels: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The means (groups, starts × k, D) of labels (groups, starts, n), and the clusters' sizes."""
    ids = torch.arange(k, device=points.device)[:, None]
    members = ((labels[:, :, None] == ids) * weights[:, None, None]).flatten(1, 2)
    sizes = members.sum(dim=2, keepdim=True)
    return torch.bmm(members, points).div_(sizes.clamp_min(1)), sizes


def _nearest(points: Tensor, centres: Tensor, sizes: Tensor, k: int) -> Tensor:
    """The labels (groups, starts, n). A cluster that has emptied stays empty."""
    offsets = centres.square().sum(dim=2, keepdim=True).masked_fill_(sizes == 0, torch.inf)
    values = torch.baddbmm(offsets, centres, points.mT, alpha=-2)
    return values.unflatten(1, (-1, k)).argmin(dim=2)
