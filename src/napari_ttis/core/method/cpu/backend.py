"""The CPU path: which route each group takes, and how groups share the cores."""

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.method.backend import (
    FLOAT32_RESOLUTION,
    MATRIX_ROWS,
    sample_size,
    starts_sample,
)
from napari_ttis.core.method.cpu.farthest import sample_by_fetching, sample_by_matrix
from napari_ttis.core.method.cpu.kernels import centred, mean_of
from napari_ttis.core.method.cpu.lloyd import finish_on_points, lloyd_in_plane, lloyd_on_gram
from napari_ttis.core.method.cpu.seeding import seed_labels
from napari_ttis.core.method.cpu.threads import in_parallel
from napari_ttis.core.method.groups import Groups

_WORKING_BYTES = 1_000_000_000


def label_positions(coords: Floats, draws: Floats) -> Ints:
    """Cluster centred positions. Some labels below K may be unused."""
    coords = np.ascontiguousarray(coords)
    norms = np.vecdot(coords, coords)
    columns = np.ascontiguousarray(coords.T)
    xs, ys = columns.astype(np.float32)
    ones = np.ones(len(coords), np.int64)

    def one_start(draws: Floats) -> tuple[float, Ints]:
        labels = seed_labels(
            lambda at: (coords[at] @ columns, np.arange(len(at))), norms, ones, draws
        )
        explained = lloyd_in_plane(coords, xs, ys, labels, draws.shape[1], norms.sum())
        return explained[0], labels[0]

    starts = in_parallel(one_start, list(draws[0, :, None]))
    return max(starts, key=lambda start: start[0])[1]


class CpuBackend:
    orders_to_the_end = True

    def __init__(self, features: Floats) -> None:
        self._features = features

    def cluster_features(self, groups: Groups, draws: Floats) -> Ints:
        labels = np.empty(len(self._features), np.int64)

        def one_group(group: int) -> None:
            rows = groups[group]
            labels[rows], resolved = self._kmeans(rows, draws[group], np.float32)
            if not resolved:
                labels[rows], _ = self._kmeans(rows, draws[group], np.float64)

        starts, k = draws.shape[1:3]
        largest = int(groups.sizes.max())
        sampled = min(largest, 2 * sample_size(largest, k))
        values = largest * (self._features.shape[1] + k) + sampled * (sampled + starts * k)
        in_parallel(one_group, groups.largest_first().tolist(), _threads_for(4 * values))
        return labels

    def sample(self, groups: Groups, firsts: Ints, depths: Ints) -> tuple[Ints, Floats]:
        features = self._features
        picks = np.zeros((len(firsts), len(features)), np.int64)
        means = np.empty((len(groups), features.shape[1]), np.float32)
        firsts = np.ascontiguousarray(firsts.T)

        def one_group(group: int) -> None:
            rows = groups[group]
            means[group] = mean = mean_of(features, rows)
            if len(rows) > MATRIX_ROWS:
                order = sample_by_fetching(features, rows, mean, firsts[group], depths[group])
            else:
                order = sample_by_matrix(features, rows, mean, firsts[group])
            picks[:, groups.offsets[group] : groups.offsets[group] + order.shape[1]] = order

        if len(groups) == 1:
            one_group(0)  # BLAS then has all the cores
        else:
            size = min(int(groups.sizes.max()), MATRIX_ROWS)
            most = _threads_for(8 * size * (size + features.shape[1]))
            in_parallel(one_group, groups.largest_first().tolist(), most)
        return picks, means

    def _kmeans(self, rows: Ints, draws: Floats, dtype: type) -> tuple[Ints, bool]:
        """The best start's labels, and whether `dtype` was precise enough to find them."""
        k = draws.shape[1]
        points = centred(self._features, rows, mean_of(self._features, rows), dtype)
        norms = np.vecdot(points, points)
        chosen, weights = starts_sample(norms, draws)
        sample = points if len(chosen) == len(rows) else points[chosen]
        gram = sample @ sample.T  # NumPy computes only half of a symmetric product
        starts = seed_labels(lambda at: (gram, at), gram.diagonal().copy(), weights, draws)
        each = lloyd_on_gram(gram, weights, starts, k)
        labels, explained = starts[each.argmax()], each.max()
        if sample is not points:
            members = (labels == np.arange(k)[:, None]) * weights.astype(dtype)
            sizes = members.sum(axis=1, keepdims=True)
            centres, labels = members @ sample / sizes.clip(1), np.empty(len(rows), np.int32)
            explained = finish_on_points(points, centres, sizes[:, 0] > 0, labels)
        total = float(norms.sum(dtype=np.float64))
        return labels, len(rows) <= k or total - explained >= FLOAT32_RESOLUTION * total


def _threads_for(job_bytes: int) -> int:
    return max(1, _WORKING_BYTES // job_bytes)
