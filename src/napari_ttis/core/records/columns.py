"""The numbers of each patch, under the same names in a DataFrame and in every export."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.progress import report
from napari_ttis.core.records.attention import attention_weights, percentiles, score_word
from napari_ttis.core.suffixes import slide_name

if TYPE_CHECKING:
    from napari_ttis.core.records.result import Result

Measurements = dict[str, float | None]

_BLOCK_ROWS = 4096
_OF_EXCLUDED_PATCHES = ("patch", "excluded")


def measurements(result: "Result") -> Iterator[Measurements]:
    """Yield a mapping for each row of the bag, all with the same names. None marks a gap."""
    columns, count = _columns(result), len(result.clusters)
    for first in range(0, count, _BLOCK_ROWS):
        report(first / count)
        block = [_listed(column[first : first + _BLOCK_ROWS]) for column in columns.values()]
        for values in zip(*block, strict=True):
            row = dict(zip(columns, values, strict=True))
            if row["excluded"]:
                row = dict.fromkeys(row) | {name: row[name] for name in _OF_EXCLUDED_PATCHES}
            yield row


def patch_table(result: "Result") -> tuple[list[str], list[tuple[object, ...]]]:
    """Give the headings and rows of the measurements, with each patch's slide and position."""
    slide_id, rows = slide_name(result.slide_id), []
    for patch, values in enumerate(measurements(result)):
        row: dict[str, object] = {"slide_id": slide_id, "patch": patch}
        if result.coords is not None:
            x, y = result.coords[patch].tolist()
            row |= {"x": x, "y": y, "size": result.patch_size, "unit": result.unit}
        row |= values
        rows.append(tuple(row.values()))
    return list(row), rows


def patch_columns(result: "Result") -> dict[str, Array]:
    """Give the columns of `patch_table` as arrays, which is far quicker. NaN marks a gap."""
    count, is_excluded = len(result.clusters), result.clusters < 0
    columns: dict[str, Array] = {
        "slide_id": np.array([slide_name(result.slide_id)], object).repeat(count),
        "patch": np.arange(count),
    }
    if result.coords is not None:
        columns["x"], columns["y"] = result.coords.T.copy()
        columns["size"] = np.full(count, result.patch_size)
        columns["unit"] = np.array([result.unit], object).repeat(count)
    for name, values in _columns(result).items():
        is_gap = ~np.isfinite(values) | (is_excluded & (name not in _OF_EXCLUDED_PATCHES))
        if is_gap.any():
            columns[name] = np.where(is_gap, np.nan, values)
        else:
            columns[name] = values.astype(values.dtype if values.dtype.kind == "f" else np.int64)
    return columns


def _columns(result: "Result") -> dict[str, Array]:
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
    if result.attention is not None:
        score = score_word(result)
        columns[score] = result.attention
        columns[f"{score}_percentile"] = percentiles(result, rows)
    if (weights := attention_weights(result)) is not None:
        columns["attention_share"] = weights
    for heading, prediction in (
        ("evidence", result.blend),
        ("evidence_all_patches", result.baseline),
    ):
        if prediction is not None and prediction.evidence_method is not None:
            for index, name in enumerate(result.class_names):
                columns[f"{heading}({name})"] = prediction.evidence(index)
    if result.unfamiliarity is not None:
        columns["unfamiliarity"] = result.unfamiliarity
    for name, values in result.scores.items():
        columns[f"score({name})"] = values
    return columns


def _listed(values: Array) -> list[float | None]:
    if values.dtype.kind != "f":
        return values.astype(np.int64).tolist()
    # Nine digits restore a float32 exactly; more would only lengthen the file.
    return [float(f"{value:.9g}") if math.isfinite(value) else None for value in values.tolist()]
