"""How the views' selections came about, and how they differ."""

import numpy as np

from napari_ttis.core.arrays import Ints
from napari_ttis.core.method.groups import Groups
from napari_ttis.core.records.attention import percentiles
from napari_ttis.core.records.result import Result


def picks_in(result: Result, subcluster: int) -> dict[str, Ints]:
    """Each view's rows of one sub-cluster, in the order in which it picked them."""
    picks = {}
    for name, view in result.views.items():
        order = view.order[: result.budget]
        picks[name] = order[result.clustered.subclusters[order] == subcluster]
    return picks


def example_subcluster(result: Result) -> int:
    """One to watch the sampling in: with different starts, several picks and much attention."""
    ids, count = result.subclusters[result.rows], len(result.appearance)
    starts = np.sort([view.starts for view in result.views.values()], axis=0)
    different = 1 + np.count_nonzero(np.diff(starts, axis=0), axis=0)
    sizes = weights = np.bincount(ids, minlength=count)
    if result.attention is not None:
        weights = np.bincount(ids, percentiles(result, result.rows), count) / sizes.clip(1)
    return int(np.lexsort([weights, different, sizes * result.settings.ratio >= 3, sizes > 0])[-1])


def typical_patches(result: Result) -> Ints:
    """For each sub-cluster, the row nearest its mean embedding, where the centroid view starts.

    Without that view, it is where the first view starts.
    """
    return result.views.get("centroid", next(iter(result.views.values()))).starts


def central_patches(result: Result) -> dict[int, int]:
    """For each spatial cluster, the row nearest to its middle, which itself may lie on glass."""
    assert result.coords is not None
    ids, labels = np.unique(result.clusters[result.rows], return_inverse=True)
    groups, corners = Groups(labels), result.coords[result.rows]
    means = np.array([corners[groups[index]].mean(axis=0) for index in range(len(groups))])
    rows = result.rows[groups.best(-np.hypot(*(corners - means[labels]).T))]
    return dict(zip(ids.tolist(), rows.tolist(), strict=True))
