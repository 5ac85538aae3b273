"""Clustering on a GPU, beside fast-pytorch-kmeans."""

from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np
import torch

import napari_ttis as ttis
from benchmarks.bags import inertia, synthetic_bag
from benchmarks.measuring import Table, timed
from napari_ttis.core.method.batched.backend import BatchedBackend
from napari_ttis.core.method.clustering import spatial_clusters, subclusters_of

SIZES = (50_000, 200_000)
SETTINGS = ttis.Settings(clusters=16)


def measure_peer() -> Iterator[Table]:
    if not (torch.cuda.is_available() and find_spec("fast_pytorch_kmeans")):
        yield [{"Clustering beside fast-pytorch-kmeans": "not measured: it or a GPU is missing"}]
    else:
        yield [beside_peer(synthetic_bag(count), "cuda") for count in SIZES]


def beside_peer(bag: ttis.Bag, device: str) -> dict[str, str]:
    """Cluster at both levels, with the best of ten starts, from features on the device."""
    from fast_pytorch_kmeans import KMeans

    features = torch.tensor(bag.features, device=device)
    coords = torch.tensor(bag.coords - bag.coords.mean(axis=0), dtype=torch.float32, device=device)

    def ours() -> np.ndarray:
        clusters = spatial_clusters(len(bag), bag.coords, SETTINGS, None)
        backend = BatchedBackend(features)
        return subclusters_of(backend, bag.features, clusters, True, SETTINGS, None)

    def best_labels(points: torch.Tensor) -> torch.Tensor:
        starts = []
        for _ in range(SETTINGS.n_init):
            peer = KMeans(16, max_iter=300, init_method="kmeans++")
            labels = peer.fit_predict(points)
            starts.append((float((points - peer.centroids[labels]).square().sum()), labels))
        return min(starts, key=lambda start: start[0])[1]

    def theirs() -> np.ndarray:
        clusters = best_labels(coords)
        labels = 16 * clusters
        for cluster in clusters.unique().tolist():
            labels[clusters == cluster] += best_labels(features[clusters == cluster])
        return labels.cpu().numpy()

    (our_seconds, own), (seconds, other) = timed(ours, 5), timed(theirs, 3)
    return {
        "Patches": f"{len(bag):,}",
        "Ours": f"{our_seconds:.3f} s",
        "fast-pytorch-kmeans": f"{seconds:.2f} s ({seconds / our_seconds:.0f}×)",
        "Our inertia": f"{inertia(bag.features, own) / inertia(bag.features, other) - 1:+.2%}",
    }
