"""Patches as points in embedding space: their neighbours, their means and a flat map."""

from collections.abc import Iterator, Mapping

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.progress import report
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.result import Result

_BLOCK_ROWS = 2048
_ROWS_FOR_AXES = 10_000


def nearest_rows(features: Floats, row: int, count: int) -> Ints:
    """Give the row itself, then its `count` nearest by Euclidean distance, which TTIS uses too."""
    distances = np.concatenate([np.vecdot(b, b) for b in _offsets(features, features[row])])
    distances[row] = -1
    return np.argsort(distances, kind="stable")[: count + 1]


def example_vectors(bag: Bag, examples: Mapping[str, Ints]) -> ClassVectors:
    """Class vectors from example patches: each class's mean embedding."""
    means = [bag.features[rows].mean(axis=0, dtype=np.float64) for rows in examples.values()]
    # The source leaves out the slide's name, since captions quote it.
    counts = ", ".join(f"{name}: {len(rows):,}" for name, rows in examples.items())
    return ClassVectors(
        vectors=np.stack(means),
        names=tuple(examples),
        source=f"example patches ({counts})",
        encoder=bag.encoder,
    )


def projection(features: Floats) -> Floats:
    """(N, 2) along the first two principal axes, which a seeded sample of a large bag sets."""
    random = np.random.default_rng(0)
    sample = features[random.permutation(len(features))[:_ROWS_FOR_AXES]]
    centre = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    sample -= centre
    basis = random.standard_normal((features.shape[1], 12), np.float32)
    for _ in range(8):
        basis = np.linalg.qr(sample.T @ np.linalg.qr(sample @ basis).Q).Q
    axes = basis @ np.linalg.svd(sample @ basis, full_matrices=False).Vh[:2].T
    points = np.concatenate([block @ axes for block in _offsets(features, centre)])
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))


def _offsets(features: Floats, origin: Floats) -> Iterator[Floats]:
    for start in range(0, len(features), _BLOCK_ROWS):
        report(start / len(features))
        yield features[start : start + _BLOCK_ROWS] - origin


def stand_ins(result: Result, features: Floats, row: int) -> dict[str, int | None]:
    """Find, for each view that dropped a patch, the nearest that it kept in the same sub-cluster.

    A view that kept nothing there has None. An excluded patch has no stand-ins at all.
    """
    found: dict[str, int | None] = {}
    if (subcluster := result.subclusters[row]) < 0:
        return found
    for name, view in result.views.items():
        kept = view.indices[result.subclusters[view.indices] == subcluster]
        if not len(kept):
            found[name] = None
        elif row not in kept:
            offsets = features[kept] - features[row]
            found[name] = int(kept[np.vecdot(offsets, offsets).argmin()])
    return found
