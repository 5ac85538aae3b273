"""The CPU path: which route each group takes, and how groups share the cores."""

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.backend import FLOAT32_RESOLUTION, MATRIX_ROWS
from napari_ttis.core.cpu.farthest import sample_by_fetching, sample_by_matrix
from napari_ttis.core.cpu.kernels import centred, mean_of
from napari_ttis.core.cpu.lloyd import lloyd_in_plane, lloyd_on_gram, lloyd_on_points
from napari_ttis.core.cpu.seeding import seed_labels
from napari_ttis.core.cpu.threads import in_parallel
from napari_ttis.core.groups import Groups

GRAM_ROWS = 8192
"""Larger groups do without a Gram matrix, whose size grows with the square of theirs."""
_WORKING_BYTES = 1_000_000_000


class CpuBackend:
    def __init__(self, features: Floats) -> None:
        self._features = features

    def cluster_positions(self, coords: Floats, draws: Floats) -> Ints:
        coords = np.ascontiguousarray(coords)
        norms = np.vecdot(coords, coords)
        columns = np.ascontiguousarray(coords.T)
        xs, ys = columns.astype(np.float32)

        def one_start(draws: Floats) -> tuple[float, Ints]:
            labels = seed_labels(
                lambda at: (coords[at] @ columns, np.arange(len(at))), norms, draws
            )
            explained = lloyd_in_plane(coords, xs, ys, labels, draws.shape[1], norms.sum())
            return explained[0], labels[0]

        starts = in_parallel(one_start, list(draws[0, :, None]))
        return max(starts, key=lambda start: start[0])[1]

    def cluster_features(self, groups: Groups, draws: Floats) -> Ints:
        labels = np.empty(len(self._features), np.int64)

        def one_group(group: int) -> None:
            rows = groups[group]
            labels[rows], resolved = self._kmeans(rows, draws[group], np.float32)
            if not resolved:
                labels[rows], _ = self._kmeans(rows, draws[group], np.float64)

        starts, k = draws.shape[1:3]
        sizes = groups.sizes
        columns = self._features.shape[1] + 2 * starts * k + np.where(sizes > GRAM_ROWS, 0, sizes)
        in_parallel(one_group, groups.largest_first().tolist(), _threads_for(4 * sizes * columns))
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
            sizes = np.minimum(groups.sizes, MATRIX_ROWS)
            most = _threads_for(8 * sizes * (sizes + features.shape[1]))
            in_parallel(one_group, groups.largest_first().tolist(), most)
        return picks, means

    def _kmeans(self, rows: Ints, draws: Floats, dtype: type) -> tuple[Ints, bool]:
        """The best start's labels, and whether `dtype` was precise enough to find them."""
        k = draws.shape[1]
        points = centred(self._features, rows, mean_of(self._features, rows), dtype)
        if len(rows) <= GRAM_ROWS and dtype is np.float32:
            gram = points @ points.T  # NumPy computes only half of a symmetric product
            norms = gram.diagonal().copy()
            total = float(norms.sum(dtype=np.float64))
            labels = seed_labels(lambda at: (gram, at), norms, draws)
            explained = lloyd_on_gram(gram, labels, k)
        else:
            norms = np.vecdot(points, points)
            total = float(norms.sum(dtype=np.float64))
            labels = seed_labels(
                lambda at: (points[at] @ points.T, np.arange(len(at))), norms, draws
            )
            explained = lloyd_on_points(points, labels, k, total)
        resolved = len(rows) <= k or total - explained.max() >= FLOAT32_RESOLUTION * total
        return labels[explained.argmax()], resolved


def _threads_for(job_bytes: Ints) -> int:
    return max(1, _WORKING_BYTES // int(job_bytes.max()))
