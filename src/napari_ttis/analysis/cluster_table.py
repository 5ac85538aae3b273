"""A line of facts for each cluster."""

from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.records.attention import attention_weights
from napari_ttis.core.records.prediction import OWN_LOGIT
from napari_ttis.core.records.result import Result

LEVELS = {"clusters": "Spatial cluster", "subclusters": "Sub-cluster"}


class ClusterTable(NamedTuple):
    """Each array has one entry per cluster id."""

    sizes: Ints
    kept: Ints
    """Patches that at least one view kept."""
    attention: Floats | None
    """Shares that add up to 1."""
    leaning: Ints | None
    """The class with the most evidence."""
    strength: Floats | None
    """That evidence: its sum, or for the patches' own logits their mean."""


def rows_by_cluster(result: Result, level: str) -> list[Ints]:
    """Give the rows of each cluster, by its id."""
    rows = np.flatnonzero(result.clusters >= 0)
    ids = getattr(result, level)[rows]
    return np.split(rows[np.argsort(ids, kind="stable")], np.bincount(ids).cumsum()[:-1])


def cluster_table(result: Result, level: str) -> ClusterTable:
    rows = np.flatnonzero(result.clusters >= 0)
    ids = getattr(result, level)[rows]

    def totals(values: Array) -> Array:
        return np.bincount(ids, values[rows])

    sizes, weights = np.bincount(ids), attention_weights(result)
    leaning = strength = None
    if (explained := result.explained) is not None:
        sums = np.stack([totals(explained.evidence(c)) for c in range(len(result.class_names))])
        leaning = sums.argmax(axis=0)
        strength = sums.max(axis=0)
        if explained.evidence_method == OWN_LOGIT:
            strength /= sizes.clip(1)
    kept = totals(result.votes > 0).astype(np.int64)
    return ClusterTable(
        sizes, kept, None if weights is None else totals(weights), leaning, strength
    )
