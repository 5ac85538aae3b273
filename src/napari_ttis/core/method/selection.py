"""Step 2 for all views: where each starts, and which patches it keeps."""

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.method.backend import Backend
from napari_ttis.core.method.clustering import appearance_of
from napari_ttis.core.method.groups import Groups
from napari_ttis.core.method.sampling import order_views
from napari_ttis.core.records.result import Result, View


def select_views(
    backend: Backend,
    rows: Ints,
    subclusters: Groups,
    clusters: Ints,
    scores: dict[str, Floats | None],
    budget: int,
    reuse: Result | None,
) -> tuple[dict[str, View], Floats]:
    """Sample each view, and give the views with the sub-clusters' appearance.

    `rows` are the bag's rows that take part, and all other arrays have one entry for each of them.
    A view starts at the highest of its `scores` in each sub-cluster, or without any, at the most
    typical patch. `reuse` has the same clusters, so its orders hold where they start alike.
    """
    starts = {name: None if own is None else subclusters.best(own) for name, own in scores.items()}
    keeps_all = budget == len(rows)
    orders = {}
    for name, view in reuse.views.items() if reuse else ():
        if name not in starts or not (keeps_all or len(view.order) >= budget):
            continue
        if starts[name] is None or np.array_equal(view.starts, rows[starts[name]]):
            orders[name] = view.order

    missing = [name for name in starts if name not in orders]
    if reuse is not None and not missing:
        appearance = reuse.appearance
    else:
        is_extension = reuse is not None and budget > reuse.budget
        new_starts = [starts[name] for name in missing]
        new, means = order_views(
            backend, subclusters, clusters, new_starts, budget, is_extension=is_extension
        )
        orders.update(zip(missing, rows[new], strict=True))
        appearance = appearance_of(means)

    views = {}
    for name in starts:
        order = orders[name]
        firsts = order[: len(subclusters)]  # every sub-cluster has its turn before any has two
        owners = subclusters.labels[np.searchsorted(rows, firsts)]
        # Counting is quicker than sorting, and the ratio's slider waits for it.
        indices = rows.copy() if keeps_all else np.flatnonzero(np.bincount(order[:budget]))
        views[name] = View(indices=indices, order=order, starts=firsts[np.argsort(owners)])
    return views, appearance
