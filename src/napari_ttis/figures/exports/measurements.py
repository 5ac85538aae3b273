"""The numbers of each patch, under the same names in every format."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.progress import report
from napari_ttis.core.result import Result
from napari_ttis.figures.names import Names
from napari_ttis.io.tables import Sheet
from napari_ttis.overlay.maps import maps_of

if TYPE_CHECKING:
    from pandas import DataFrame

Measurements = dict[str, float | None]

_BLOCK_ROWS = 4096
_OF_EXCLUDED_PATCHES = ("patch", "excluded")


def measurements(result: Result) -> Iterator[Measurements]:
    """One mapping for each row of the bag, all with the same names. None is a missing value."""
    columns, count = _columns(result), len(result.clusters)
    for first in range(0, count, _BLOCK_ROWS):
        report(first / count)
        block = [_listed(column[first : first + _BLOCK_ROWS]) for column in columns.values()]
        for values in zip(*block, strict=True):
            row = dict(zip(columns, values, strict=True))
            if row["excluded"]:
                row = dict.fromkeys(row) | {name: row[name] for name in _OF_EXCLUDED_PATCHES}
            yield row


def patch_table(result: Result) -> Sheet:
    """The measurements, with each patch's slide and position."""
    slide_id = Names(are_hidden=False).title_of(result.slide_id)
    rows = []
    for patch, values in enumerate(measurements(result)):
        row: dict[str, object] = {"slide_id": slide_id, "patch": patch}
        if result.coords is not None:
            x, y = result.coords[patch].tolist()
            row |= {"x": x, "y": y, "size": result.patch_size, "unit": result.unit}
        row |= values
        rows.append(tuple(row.values()))
    return list(row), rows


def as_dataframe(result: Result) -> "DataFrame":
    from pandas import DataFrame  # slow to import

    columns, rows = patch_table(result)
    return DataFrame(rows, columns=columns)


def _columns(result: Result) -> dict[str, Array]:
    rows = np.arange(len(result.clusters))
    columns: dict[str, Array] = {
        "patch": rows,
        "excluded": result.clusters < 0,
        "cluster": result.clusters,
        "subcluster": result.subclusters,
        "views": result.votes,
    }
    for name, view in result.views.items():
        columns[f"kept_{name}"] = np.isin(rows, view.indices)
    for name, view in result.views.items():
        columns[f"start_{name}"] = np.isin(rows, np.intersect1d(view.starts, view.indices))
    for each in maps_of(result).values():
        columns |= each.kind.columns(each)
    return columns


def _listed(values: Array) -> list[float | None]:
    if values.dtype.kind != "f":
        return values.astype(np.int64).tolist()
    # Nine digits restore a float32 exactly; more would only lengthen the file.
    return [float(f"{value:.9g}") if math.isfinite(value) else None for value in values.tolist()]
