"""Giving a slide's patches their tissue types, and telling what each type holds."""

from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.tissue_types import Members


class SlideCensus(NamedTuple):
    """Holds one slide's row of each array of a `TypeCensus`."""

    shares: Floats
    kept: Floats
    evidence: Floats
    typical_rows: Ints
    typical_distances: Floats


def squared_distances(features: Floats, centres: Floats) -> Floats:
    """Give the (N, K) squared distances of patches from centres."""
    # From the centres' middle, or float32 products would lose the differences between centres.
    middle = centres.mean(axis=0)
    offsets = centres - middle
    products = features @ np.column_stack([offsets.T, middle])
    from_middle = np.vecdot(features, features) - 2 * products[:, -1] + middle @ middle
    constants = np.vecdot(offsets, offsets + 2 * middle.astype(np.float64))
    return constants - 2 * products[:, :-1] + from_middle[:, None]


def nearest_centres(features: Floats, centres: Floats) -> tuple[Ints, Floats]:
    """Give the index of each patch's nearest centre, and its squared distance."""
    distances = squared_distances(features, centres)
    return distances.argmin(axis=1), distances.min(axis=1)


def census_of(result: Result, types: Ints, distances: Floats, count: int) -> SlideCensus:
    """Sum up a slide by the patches' types, which count from 0. Excluded patches take no part."""
    rows = result.rows
    own = types[rows]

    def total(values: Floats) -> Floats:
        return np.bincount(own, values[rows], count).astype(float)

    by_distance = rows[np.argsort(distances[rows], kind="stable")]
    present, firsts = np.unique(types[by_distance], return_index=True)
    typical = np.full(count, -1)
    typical[present] = by_distance[firsts]
    return SlideCensus(
        shares=np.bincount(own, minlength=count) / len(rows),
        kept=total(result.votes / len(result.views)) / len(rows),
        evidence=np.column_stack([total(column) for column in evidence_by_class(result).T]),
        typical_rows=typical,
        typical_distances=np.where(typical < 0, np.inf, distances[typical]),
    )


def evidence_by_type(result: Result, class_index: int) -> dict[int, float]:
    """Give each merged type's evidence for a class in the blend, by its number, the most first."""
    assert result.tissue_types is not None
    numbers = result.tissue_types.numbers[result.rows]
    totals = np.bincount(numbers, result.evidence(class_index)[result.rows])
    present = np.unique(numbers).tolist()
    return {number: float(totals[number]) for number in sorted(present, key=lambda n: -totals[n])}


def evidence_by_class(result: Result) -> Floats:
    """Give the blend's evidence as (N, C)."""
    return np.column_stack([result.evidence(index) for index in range(len(result.class_names))])


def summed_over(values: Floats, members: Members) -> Floats:
    """Add up a census's (slides, types, ...) values over the members of a merged type."""
    return values[:, np.subtract(members, 1)].sum(axis=1)
