"""Step 1: spatial clusters, and sub-clusters of similar patches within each."""

import math

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.method.backend import Backend
from napari_ttis.core.method.cpu.backend import label_positions
from napari_ttis.core.method.cpu.threads import one_blas_thread
from napari_ttis.core.method.groups import Groups
from napari_ttis.core.progress import Progress, stage
from napari_ttis.core.records.settings import Settings


def spatial_clusters(
    count: int, coords: Array | None, settings: Settings, progress: Progress | None
) -> Ints:
    """Give each of `count` rows its spatial cluster.

    This runs on the CPU whatever the device. On a grid distances tie, so another code path would
    break the ties otherwise, and keep other patches.
    """
    k, whole = settings.clusters_for(count), np.zeros(count, np.int64)
    if k == 1 or coords is None:
        return whole
    with stage(progress, "Clustering positions"):
        labels = label_positions(coords - coords.mean(axis=0), _draws(settings, k, 1))
        return _numbered_by_centre(_filled_up(labels, Groups(whole), coords, k), coords)


def subclusters_of(
    backend: Backend,
    features: Floats,
    clusters: Ints,
    has_positions: bool,
    settings: Settings,
    progress: Progress | None,
) -> Ints:
    """Give each row its sub-cluster, numbered over the whole slide."""
    if (k := settings.clusters_for(len(features))) == 1:
        return clusters.copy()
    with stage(progress, "Clustering embeddings"):
        groups = Groups(clusters)
        # The positions have taken the seed's first draws.
        draws = _draws(settings, k, has_positions + len(groups))[int(has_positions) :]
        labels = _filled_up(backend.cluster_features(groups, draws), groups, features, k)
        return _numbered_by_first_row(clusters * k + labels, clusters)


def _draws(settings: Settings, k: int, groups: int) -> Floats:
    shape = groups, settings.n_init, k, 2 + int(math.log(k))
    return np.random.default_rng(settings.seed).random(shape)


@one_blas_thread()
def appearance_of(means: Floats) -> Floats:
    """Project mean embeddings onto their first three principal axes, by subspace iteration."""
    centred = means - means.mean(axis=0, dtype=np.float64)
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], 8))
    for _ in range(6):
        basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
    left, scales, _ = np.linalg.svd(centred @ basis, full_matrices=False)
    components = (left * scales)[:, :3]
    # An axis has no sign of its own; fixing one keeps colours alike from run to run.
    components *= np.where((components**3).sum(axis=0) < 0, -1, 1)
    return np.pad(components, ((0, 0), (0, 3 - components.shape[1]))).astype(np.float32)


def _filled_up(labels: Ints, groups: Groups, points: Array, k: int) -> Ints:
    """Give each unused label to the point farthest from its centre, while points differ.

    This is rare: Lloyd may empty a cluster, and dot products cannot tell near-twins apart.
    """
    used = np.zeros((len(groups), k), bool)
    used[groups.labels, labels] = True
    for group in np.flatnonzero(used.sum(axis=1) < np.minimum(groups.sizes, k)).tolist():
        rows = groups[group]
        for unused in np.flatnonzero(~used[group]):
            distances = np.zeros(len(rows))
            for label in np.unique(labels[rows]):
                inside = labels[rows] == label
                members = points[rows[inside]]
                if (members != members[0]).any():
                    offsets = members - members.mean(axis=0, dtype=np.float64)
                    distances[inside] = np.vecdot(offsets, offsets)
            if not distances.any():
                break
            twins = (points[rows] == points[rows[distances.argmax()]]).all(axis=1)
            labels[rows[twins]] = unused
    return labels


def _numbered_by_centre(labels: Ints, coords: Array) -> Ints:
    dense = _dense(labels)
    x, y = (np.bincount(dense, axis) / np.bincount(dense) for axis in coords.T)
    return np.argsort(np.lexsort((x, y)))[dense]


def _numbered_by_first_row(labels: Ints, clusters: Ints) -> Ints:
    groups = Groups(_dense(labels))
    first_rows = groups.rows[groups.offsets]
    return np.argsort(np.lexsort((first_rows, clusters[first_rows])))[groups.labels]


def _dense(labels: Ints) -> Ints:
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
