"""Harrell's concordance, for a cohort and for thousands of resamples of its patients at once."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from napari_ttis.core.arrays import Array, Floats


def concordance(times: Floats, has_event: Array, risks: Floats, weights: Floats) -> Floats:
    """Give the share of pairs in which the higher risk had the event first, for each weighting.

    `weights` is (weightings, patients), and says how often each patient counts. As in lifelines
    and scikit-survival, a tie in risk is half right, two events at one time are no pair, and a
    patient who is censored at the time of an event has outlived it. Without a pair, it is NaN.
    """
    ranks = np.unique(risks, return_inverse=True)[1].tolist()
    counts = np.ascontiguousarray(weights.T, np.float64)
    later = _CountsByRank(len(risks), len(weights))
    twice_right, pairs = np.zeros(len(weights)), np.zeros(len(weights))
    # From the latest time back, and at each time the censored first.
    order = np.lexsort((has_event, -times)).tolist()
    for (_, is_event), alike in groupby(order, lambda row: (times[row], has_event[row])):
        rows = list(alike)
        if is_event:
            for row in rows:
                lower, no_higher = later.below(ranks[row]), later.below(ranks[row] + 1)
                twice_right += counts[row] * (lower + no_higher)
                pairs += counts[row] * later.total
        for row in rows:
            later.add(ranks[row], counts[row])
    with np.errstate(invalid="ignore"):
        return twice_right / (2 * pairs)


class _CountsByRank:
    """Count patients by the rank of their risk, in a Fenwick tree with a column a weighting."""

    def __init__(self, ranks: int, weightings: int) -> None:
        self._tree = np.zeros((ranks + 1, weightings))
        self.total = np.zeros(weightings)

    def add(self, rank: int, counts: Floats) -> None:
        self.total += counts
        node = rank + 1
        while node < len(self._tree):
            self._tree[node] += counts
            node += node & -node

    def below(self, rank: int) -> Floats:
        return sum(self._nodes_below(rank), self._tree[0])

    def _nodes_below(self, node: int) -> Iterator[Floats]:
        while node:
            yield self._tree[node]
            node -= node & -node
