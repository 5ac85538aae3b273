"""The numbers of each patch, under the same names in a DataFrame and in every export."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.progress import report
from napari_ttis.core.records.attention import attention_weights, percentiles, score_word
from napari_ttis.core.suffixes import slide_name

if TYPE_CHECKING:
    from napari_ttis.core.records.result import Result

Measurements = dict[str, float | None]

_BLOCK_ROWS = 4096


class _Column(NamedTuple):
    values: Array
    is_gap: Array | None = None
    is_rounded: bool = False
    """Whether a file holds its values to nine digits. Positions keep all of theirs."""

    def listed(self, rows: slice) -> list[Any]:
        values = self.values[rows].tolist()
        if self.is_rounded:
            # Nine digits restore a float32 exactly; more would only lengthen the file.
            values = [float(f"{value:.9g}") for value in values]
        if self.is_gap is not None:
            for index in np.flatnonzero(self.is_gap[rows]).tolist():
                values[index] = None
        return values

    def as_array(self) -> Array:
        if self.is_gap is None or not self.is_gap.any():
            return self.values.copy()
        return np.where(self.is_gap, np.nan, self.values)


def measurements(result: "Result") -> Iterator[Measurements]:
    """Yield a mapping for each row of the bag, all with the same names. None marks a gap."""
    columns = _measured(result)
    for row in _rows(columns):
        yield dict(zip(columns, row, strict=True))


def patch_table(result: "Result") -> tuple[list[str], list[tuple[object, ...]]]:
    """Give the headings and rows of the measurements, with each patch's slide and position."""
    columns = _table(result)
    return list(columns), list(_rows(columns))


def patch_columns(result: "Result") -> dict[str, Array]:
    """Give the columns of `patch_table` as arrays, which is far quicker. NaN marks a gap."""
    return {name: column.as_array() for name, column in _table(result).items()}


def _rows(columns: dict[str, _Column]) -> Iterator[tuple[Any, ...]]:
    count = len(columns["patch"].values)
    for first in range(0, count, _BLOCK_ROWS):
        report(first / count)
        block = slice(first, first + _BLOCK_ROWS)
        yield from zip(*(column.listed(block) for column in columns.values()), strict=True)


def _table(result: "Result") -> dict[str, _Column]:
    def repeated(text: str) -> _Column:
        return _Column(np.array([text], object).repeat(len(result.clusters)))

    measured = _measured(result)
    columns = {"slide_id": repeated(slide_name(result.slide_id)), "patch": measured["patch"]}
    if result.coords is not None:
        columns["x"], columns["y"] = map(_Column, result.coords.T)
        columns["size"] = _Column(np.full(len(result.clusters), result.patch_size))
        columns["unit"] = repeated(result.unit)
    columns |= measured
    if (types := result.tissue_types) is not None:
        titles = [types.names.title(number) for number in range(1, len(types.names.given) + 1)]
        names = np.array(titles, object)[types.numbers - 1]
        columns["type_name"] = _Column(names, measured["type"].is_gap)
    return columns


def _measured(result: "Result") -> dict[str, _Column]:
    """Give the columns of numbers. An excluded patch has only the first two."""
    is_excluded = result.clusters < 0
    columns = {
        "patch": _Column(np.arange(len(is_excluded))),
        "excluded": _Column(is_excluded.astype(np.int64)),
    }
    for name, values in _numbers(result).items():
        if values.dtype.kind == "f":
            columns[name] = _Column(values, is_excluded | ~np.isfinite(values), is_rounded=True)
        else:
            columns[name] = _Column(values.astype(np.int64), is_excluded)
    return columns


def _numbers(result: "Result") -> dict[str, Array]:
    rows = np.arange(len(result.clusters))
    columns: dict[str, Array] = {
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
    if result.tissue_types is not None:
        columns["type"] = result.tissue_types.numbers
    return columns
