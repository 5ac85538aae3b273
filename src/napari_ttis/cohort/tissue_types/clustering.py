"""Cluster a cohort's sample into tissue types: the common ones, and rare ones that matter."""

from typing import NamedTuple

import numpy as np

from napari_ttis.analysis.tissue_types import nearest_centres, squared_distances
from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.method.clustering import subclusters_of
from napari_ttis.core.method.cpu.backend import CpuBackend
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.settings import Settings

_CANDIDATES, _ROUNDS = (2, 5, 16), 4
_LEAST_EVIDENCE = 0.02
"""Rare tissue gets a type if it holds this share of the cohort's evidence."""
_LEAST_GAP = 4
"""Rare tissue within so many standard deviations of a type is only that type's tail."""


class Sample(NamedTuple):
    """Hold three sets of (n, D) embeddings."""

    even: Floats
    """Every slide gives as many of these."""
    proposing: Floats
    """These are drawn by their evidence, and propose rare types."""
    confirming: Floats
    """These are drawn likewise, but are other patches, since a few always lie near their mean."""


def type_centres(sample: Sample, count: int, seed: int, progress: Progress | None) -> Floats:
    """Give up to `count` centres. Up to a third are of rare tissue, and the others share the rest.

    Weighing all patches by their evidence would instead cut one common tissue into many types.
    """
    centres = _kmeans(sample.even, count, seed, progress)
    if not (len(sample.proposing) and len(sample.confirming)):
        return centres
    # At several scales, since a fine one cuts a few patches into single ones.
    candidates = np.vstack([_kmeans(sample.proposing, k, seed, progress) for k in _CANDIDATES])
    rare = 0
    while rare < max(1, count // 3):
        if (found := _rare_centre(sample, centres, candidates)) is None:
            break
        centres, rare = np.vstack([found, centres]), rare + 1
    if not rare:
        return centres
    rest = sample.even[nearest_centres(sample.even, centres)[0] >= rare]
    return np.vstack([centres[:rare], _kmeans(rest, count - rare, seed, progress)])


def overlaps(one: Ints, other: Ints, count: int) -> Floats:
    """Give the Jaccard index of each of one clustering's `count` clusters with its best match."""
    shared = np.zeros((count, other.max() + 1))
    np.add.at(shared, (one, other), 1)
    either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
    return (shared / either.clip(1)).max(axis=1)


def _kmeans(points: Floats, count: int, seed: int, progress: Progress | None) -> Floats:
    whole, settings = np.zeros(len(points), np.int64), Settings(clusters=count, seed=seed)
    labels = subclusters_of(CpuBackend(points), points, whole, False, settings, progress)
    return _means(points, labels[:, None] == np.arange(labels.max() + 1))


def _rare_centre(sample: Sample, centres: Floats, candidates: Floats) -> Floats | None:
    """Give the candidate that fits the evidence best, of those that lie apart from all types."""
    # Each patch counts once in a mean, or the strongest one's noise would be most of it.
    distinct = sample.proposing[np.unique(sample.proposing.sum(axis=1), return_index=True)[1]]
    for _ in range(_ROUNDS):
        is_taken = _gains(candidates, distinct, centres) > 0
        candidates = _means(distinct, is_taken[:, is_taken.any(axis=0)])
    # The mean of a few wide embeddings is mostly noise, and may fit their like better from halfway.
    halfway = (candidates + centres[nearest_centres(candidates, centres)[0]]) / 2
    candidates = np.vstack([candidates, halfway])
    pool = np.concatenate([sample.confirming, sample.even])
    types, gains = nearest_centres(pool, centres)[0], _gains(candidates, pool, centres)
    is_strong = np.arange(len(pool)) < len(sample.confirming)
    for index in np.argsort(-gains[is_strong].sum(axis=0), kind="stable"):
        is_taken = gains[:, index] > 0
        if is_taken[is_strong].mean() < _LEAST_EVIDENCE:
            continue
        host = np.bincount(types[is_taken & is_strong]).argmax()
        places = pool @ (axis := candidates[index] - centres[host])
        taken, left = places[is_taken & is_strong], places[~is_taken & (types == host)]
        # A rare host has too few patches to tell its own spread.
        usual_spread = (places - (centres @ axis)[types])[~is_strong].std()
        if len(left) and taken.mean() - left.mean() > _LEAST_GAP * max(left.std(), usual_spread):
            return candidates[index]
    return None


def _gains(candidates: Floats, points: Floats, centres: Floats) -> Floats:
    """Give, as (points, candidates), by how much a candidate is nearer than the nearest centre."""
    distances = squared_distances(points, np.vstack([centres, candidates]))
    own, others = np.split(distances, [len(centres)], axis=1)
    return (own.min(axis=1, keepdims=True) - others).clip(0)


def _means(points: Floats, is_member: Array) -> Floats:
    return (is_member / is_member.sum(axis=0)).astype(np.float32).T @ points
