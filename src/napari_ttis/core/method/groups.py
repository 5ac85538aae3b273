"""Rows split into groups: the shape in which clusters reach the compute code."""

import numpy as np

from napari_ttis.core.arrays import Array, Ints


class Groups:
    """The rows of each label, for dense 0-based labels. Rows ascend within a group."""

    def __init__(self, labels: Ints) -> None:
        self.labels = labels
        # NumPy has a radix sort for narrow integers.
        self.rows = np.argsort(labels.astype(np.min_scalar_type(labels.max())), kind="stable")
        self.sizes = np.bincount(labels)
        self.offsets = np.cumsum(self.sizes) - self.sizes

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, group: int) -> Ints:
        return self.rows[self.offsets[group] : self.offsets[group] + self.sizes[group]]

    def largest_first(self) -> Ints:
        return np.argsort(-self.sizes, kind="stable")

    def ranks(self) -> Ints:
        """Each row's position within its group."""
        ranks = np.empty_like(self.rows)
        ranks[self.rows] = np.arange(len(ranks)) - np.repeat(self.offsets, self.sizes)
        return ranks

    def best(self, scores: Array) -> Ints:
        """The row with the highest score in each group. Ties go to the lowest row."""
        grouped = scores[self.rows]
        highest = np.repeat(np.maximum.reduceat(grouped, self.offsets), self.sizes)
        return np.minimum.reduceat(
            np.where(grouped == highest, self.rows, len(self.rows)), self.offsets
        )
