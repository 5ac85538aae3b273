"""The accelerator path: groups go to the device in as few padded batches as memory allows."""

import numpy as np
import torch
from torch import Tensor

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.method.backend import (
    FLOAT32_RESOLUTION,
    MATRIX_ROWS,
    SAME_POINT,
    sample_size,
    starts_sample,
)
from napari_ttis.core.method.batched.farthest import CHOSEN, farthest_points
from napari_ttis.core.method.batched.kmeans import finish, kmeans
from napari_ttis.core.method.batched.padding import (
    batches,
    centred_points,
    padded_slots,
    squared_distances,
)
from napari_ttis.core.method.groups import Groups

BATCH_VALUES = 1 << 28
"""Values in a batch's largest tensors: 1 GB of float32, so that an 8 GB card has room."""


class BatchedBackend:
    orders_to_the_end = False  # each step of the order is three launches

    def __init__(self, features: Tensor) -> None:
        self._features = features
        # Apple's GPUs have no float64.
        self._precise = torch.float32 if features.device.type == "mps" else torch.float64
        self._floor = SAME_POINT[self._precise.itemsize]

    def sample(self, groups: Groups, firsts: Ints, depths: Ints) -> tuple[Ints, Floats]:
        width = self._features.shape[1]
        picks = np.zeros((len(firsts), len(self._features)), np.int64)
        means = np.empty((len(groups), width), np.float32)
        by_size = groups.largest_first()
        huge, modest = np.split(by_size, [np.count_nonzero(groups.sizes > MATRIX_ROWS)])
        for chosen, route, values in (
            (huge, self._sample_by_products, lambda size: 2 * size * width),
            (modest, self._sample_by_matrix, lambda size: size * size),
        ):
            for batch in batches(groups.sizes[chosen], values, BATCH_VALUES):
                ids = chosen[batch]
                slots, real = padded_slots(groups, ids)
                depth = int(depths[ids].max())
                order, batch_means = route(
                    groups.rows[slots], real, self._tensor(firsts.T[ids]), depth
                )
                reached = real[:, :depth]
                picks[:, slots[:, :depth][reached]] = order.cpu().numpy().T[:, reached]
                means[ids] = batch_means.float().cpu().numpy()
        return picks, means

    def cluster_features(self, groups: Groups, draws: Floats) -> Ints:
        source = self._features
        labels = np.empty(len(source), np.int64)
        starts, k = draws.shape[1:3]
        columns = 2 * source.shape[1] + 2 * starts * k
        pending = groups.largest_first()
        for dtype in dict.fromkeys((torch.float32, self._precise)):
            resolved = np.ones(len(pending), bool)
            for batch in batches(groups.sizes[pending], lambda size: size * columns, BATCH_VALUES):
                ids = pending[batch]
                slots, real = padded_slots(groups, ids)
                rows, mask = groups.rows[slots], self._tensor(real)
                points, _ = centred_points(source, self._tensor(rows), mask, dtype)
                norms, done = torch.linalg.vecdot(points, points), batch.start / len(pending)
                own, counted = self._tensor(draws[ids], self._precise), mask.to(dtype)
                if sample_size(rows.shape[1], k) < rows.shape[1]:
                    chosen, weights = self._samples(norms, groups.sizes[ids], draws[ids])
                    sample = points[torch.arange(len(ids), device=points.device)[:, None], chosen]
                    best, _ = kmeans(sample, weights, own, done)
                    best, explained = finish(points, counted, sample, weights, best, k)
                else:
                    best, explained = kmeans(points, counted, own, done)
                labels[rows[real]] = best.cpu().numpy()[real]
                is_coarse = explained <= (1 - FLOAT32_RESOLUTION) * norms.sum(dim=1)
                resolved[batch] = is_coarse.cpu().numpy() | (groups.sizes[ids] <= k)
            pending = pending[~resolved]
        return labels

    def _samples(self, norms: Tensor, sizes: Ints, draws: Floats) -> tuple[Tensor, Tensor]:
        """Each group's `starts_sample`, padded with rows of no weight."""
        each = zip(norms.cpu().numpy(), sizes, draws, strict=True)
        found = [np.stack(starts_sample(own[:size], drawn)) for own, size, drawn in each]
        longest = max(pair.shape[1] for pair in found)
        padded = np.stack([np.pad(pair, ((0, 0), (0, longest - pair.shape[1]))) for pair in found])
        return self._tensor(padded[:, 0]), self._tensor(padded[:, 1], norms.dtype)

    def _sample_by_matrix(
        self, rows: Ints, real: Array, firsts: Tensor, depth: int
    ) -> tuple[Tensor, Tensor]:
        count, largest = rows.shape
        width, sizes = self._features.shape[1], real.sum(axis=1)
        index, mask = self._tensor(rows), self._tensor(real)
        distances = self._features.new_zeros(count, largest, largest)
        norms, means = (
            self._features.new_zeros(count, largest),
            self._features.new_empty(count, width),
        )
        # The float64 products are the costly part, so they go by size, with little padding.
        for part in batches(sizes, lambda size: 4 * size * (size + width), BATCH_VALUES, 0.6):
            size = int(sizes[part.start])
            points, means[part] = centred_points(
                self._features, index[part, :size], mask[part, :size], self._precise
            )
            norms[part, :size] = exact = torch.linalg.vecdot(points, points)
            distances[part, :size, :size] = squared_distances(points, exact, None, self._floor)
        distances.diagonal(dim1=1, dim2=2).fill_(CHOSEN)

        def distances_from(at: Tensor) -> Tensor:
            return distances.gather(1, at[..., None].expand(-1, -1, largest))

        return farthest_points(distances_from, norms, mask, firsts, depth), means

    def _sample_by_products(
        self, rows: Ints, real: Array, firsts: Tensor, depth: int
    ) -> tuple[Tensor, Tensor]:
        mask = self._tensor(real)
        points, means = centred_points(self._features, self._tensor(rows), mask, self._precise)
        norms = torch.linalg.vecdot(points, points)

        def distances_from(at: Tensor) -> Tensor:
            distances = squared_distances(points, norms, at, self._floor).float()
            return distances.scatter_(2, at[..., None], CHOSEN)

        return farthest_points(distances_from, norms, mask, firsts, depth), means

    def _tensor(self, array: Array, dtype: torch.dtype | None = None) -> Tensor:
        return torch.as_tensor(array, dtype=dtype, device=self._features.device)
