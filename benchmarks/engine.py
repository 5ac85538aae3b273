"""Clustering and sampling on the CPU, beside what a researcher would write, and beside faiss."""

import math
import time
from collections.abc import Iterator
from unittest.mock import patch

import faiss
import numpy as np
import torch
from sklearn.cluster import KMeans

import napari_ttis as ttis
from benchmarks.bags import inertia, real_bag, synthetic_bag
from benchmarks.measuring import Table, timed
from napari_ttis.core.method import backend
from napari_ttis.core.method.clustering import spatial_clusters, subclusters_of
from napari_ttis.core.method.cpu.backend import CpuBackend
from napari_ttis.core.method.groups import Groups
from napari_ttis.core.method.sampling import order_views

K = 16
POSITION_SEEDS = 10
FOCUS_SIZES, FOCI, FOCUS_SEEDS = (1, 3, 10), 100, 5
SETTINGS = ttis.Settings(clusters=K)


def measure() -> Iterator[Table]:
    faiss.omp_set_num_threads(torch.get_num_threads())
    bags = [
        ("real", real_bag()),
        *(("synthetic", synthetic_bag(n)) for n in (20_000, 50_000, 200_000)),
    ]
    yield [_compare(kind, bag) for kind, bag in bags if bag is not None]


def measure_foci() -> Iterator[Table]:
    """Are small foci kept as often as with ten starts on all rows?"""
    bag, random, table = synthetic_bag(50_000), np.random.default_rng(0), []
    sizes, spread = np.repeat(FOCUS_SIZES, FOCI), bag.features.std(axis=0)
    for strength in (0.25, 0.5, 1.0):
        kept: dict[int, list[list[bool]]] = {backend.SAMPLE_ROWS: [], len(bag): []}
        for seed in range(FOCUS_SEEDS):
            features, foci = bag.features.copy(), []
            for size, centre in zip(sizes, random.choice(bag.coords, len(sizes)), strict=True):
                foci.append(np.argpartition(np.abs(bag.coords - centre).sum(axis=1), size)[:size])
                features[foci[-1]] += strength * random.normal(0, spread)
            planted, settings = ttis.Bag(features, bag.coords, 256), ttis.Settings(seed=seed)
            for rows, found in kept.items():
                with patch.object(backend, "SAMPLE_ROWS", rows):
                    votes = ttis.run(planted, None, settings, device="cpu").votes
                found.append([votes[focus].any() for focus in foci])
        shares = (np.reshape(k, (FOCUS_SEEDS, -1, FOCI)).mean(axis=(0, 2)) for k in kept.values())
        cells = (f"{100 * a:.1f} ({100 * b:.1f})" for a, b in zip(*shares, strict=True))
        titles = (f"{size} patches: % kept (with full starts)" for size in FOCUS_SIZES)
        table.append({"Shift": str(strength), **dict(zip(titles, cells, strict=True))})
    yield table


def _compare(kind: str, bag: ttis.Bag) -> dict[str, str]:
    features, coords = bag.features, bag.coords.astype(np.float64)
    scores = np.random.default_rng(0).random((2, len(bag)))  # stand for attention and class scores
    engine, moments = CpuBackend(features), {}

    def ours() -> tuple[np.ndarray, np.ndarray]:
        def progress(stage: str, _done: float) -> None:
            moments.setdefault(stage, []).append(time.perf_counter())

        moments.clear()
        clusters = spatial_clusters(len(bag), bag.coords, SETTINGS, progress)
        subclusters = subclusters_of(engine, features, clusters, True, SETTINGS, progress)
        groups = Groups(subclusters)
        starts = [None, *map(groups.best, scores)]
        order_views(engine, groups, clusters, starts, SETTINGS.budget_for(len(bag)))
        return clusters, subclusters

    large = len(bag) > 20_000
    ours()
    seconds, (clusters, subclusters) = timed(ours, 3 if large else 9)
    # The peers' second level gets our spatial clusters, so that the inertias can be compared.
    groups = Groups(clusters)
    members = [groups[group] for group in range(len(groups))]

    def reference() -> float:
        KMeans(K, n_init=10, random_state=0).fit(coords)
        within = 0.0
        for rows in members:
            fit = KMeans(K, n_init=10, random_state=0).fit(features[rows])
            within += inertia(features[rows], fit.labels_)
            for label in range(K):
                own = rows[fit.labels_ == label]
                points = features[own]
                central = np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()
                for first in (central, *scores[:, own].argmax(axis=1)):
                    _farthest_points(points, first)
        return within

    def with_faiss() -> None:
        for points in (coords.astype(np.float32), *(features[rows] for rows in members)):
            peer = faiss.Kmeans(
                points.shape[1],
                K,
                nredo=10,
                min_points_per_centroid=1,
                max_points_per_centroid=len(bag),
            )
            peer.train(points)
            peer.assign(points)

    reference_seconds, within = timed(reference, 1 if large else 3)
    faiss_seconds, _ = timed(with_faiss, 1 if large else 3)
    stages = [np.ptp(moments[f"Clustering {what}"]) for what in ("positions", "embeddings")]
    return {
        "Bag": f"{kind}, {len(bag):,}",
        "Ours": f"{seconds:.2f} s",
        "Reference": f"{reference_seconds:.1f} s ({reference_seconds / seconds:.1f}×)",
        "faiss": f"{faiss_seconds:.1f} s ({faiss_seconds / seconds:.1f}×)",
        "Inertia, positions": _position_inertia(coords),
        "Inertia, embeddings": f"{inertia(features, subclusters) / within - 1:+.2%}",
        "Positions, embeddings, sampling": ", ".join(
            f"{part:.2f}" for part in (*stages, seconds - sum(stages))
        ),
    }


def _position_inertia(coords: np.ndarray) -> str:
    """One clustering in the plane is a matter of luck for both sides, so take several seeds."""
    ours, theirs = np.empty((2, POSITION_SEEDS))
    for seed in range(POSITION_SEEDS):
        settings = ttis.Settings(clusters=K, seed=seed)
        ours[seed] = inertia(coords, spatial_clusters(len(coords), coords, settings, None))
        theirs[seed] = KMeans(K, n_init=10, random_state=seed).fit(coords).inertia_
    each = ours / theirs - 1
    return f"{ours.mean() / theirs.mean() - 1:+.2%} ({each.min():+.2%} to {each.max():+.2%})"


def _farthest_points(points: np.ndarray, first: int) -> list[int]:
    picks, nearest = [first], np.full(len(points), np.inf)
    while len(picks) < math.ceil(SETTINGS.ratio * len(points)):
        nearest = np.minimum(nearest, ((points - points[picks[-1]]) ** 2).sum(axis=1))
        picks.append(int(nearest.argmax()))
    return picks
