"""Step 2: one ordering of the patches per view, of which any ratio keeps a prefix."""

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.method.backend import MATRIX_ROWS, Backend
from napari_ttis.core.method.groups import Groups


def order_views(
    backend: Backend,
    subclusters: Groups,
    clusters: Ints,
    starts: list[Ints | None],
    budget: int,
    *,
    is_extension: bool = False,
) -> tuple[Ints, Floats]:
    """Order the rows from each view's starting rows; None starts at the centroids.

    Returns the orderings (views, length), and the sub-clusters' mean embeddings. An ordering
    reaches at least as far as `budget` needs. Unless a sub-cluster is huge, it is complete if that
    costs little, or if it `is_extension` of one that fell short, so that a slider waits once.
    """
    groups, steps = _queue(subclusters, clusters)
    # Keeping every patch needs no ordering beyond the starts.
    needed = np.bincount(
        groups[: budget if budget < len(groups) else 0], minlength=len(subclusters)
    )
    depths = np.maximum(needed, 1)
    if backend.orders_to_the_end or is_extension:
        depths = np.where(subclusters.sizes > MATRIX_ROWS, depths, subclusters.sizes)

    ranks = subclusters.ranks()
    firsts = [np.full(len(subclusters), -1) if rows is None else ranks[rows] for rows in starts]
    picks, means = backend.sample(subclusters, np.stack(firsts), depths)

    reached = np.logical_and.accumulate(steps < depths[groups])
    offsets = subclusters.offsets[groups[reached]]
    return subclusters.rows[offsets + picks[:, offsets + steps[reached]]], means


def _queue(subclusters: Groups, clusters: Ints) -> tuple[Ints, Ints]:
    """The (sub-cluster, step) pairs by priority step / size, the same for every view.

    Ties go to the larger sub-cluster, and then round-robin over the spatial clusters.
    """
    sizes = subclusters.sizes
    parents = clusters[subclusters.rows[subclusters.offsets]]
    turns = Groups(np.unique_inverse(parents * (sizes.max() + 1) + sizes).inverse_indices).ranks()
    by_tie = np.lexsort((parents, turns, -sizes))
    sizes = sizes[by_tie]
    groups = np.repeat(by_tie, sizes)
    steps = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    by_priority = np.argsort(steps / np.repeat(sizes, sizes), kind="stable")
    return groups[by_priority], steps[by_priority]
