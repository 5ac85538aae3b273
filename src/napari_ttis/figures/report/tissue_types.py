"""The report's section on a cohort's tissue types."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_ttis.core.records.tissue_types import TypeRow
from napari_ttis.figures.report.pictures import data_uri
from napari_ttis.figures.type_table import (
    PATCH_SHARE,
    WRONG,
    EvidenceChart,
    TypeTable,
    row_title,
    share_texts,
)
from napari_ttis.overlay.legends import scale_bar
from napari_ttis.palettes import Colour
from napari_ttis.review.tissue_types import TissueTypes
from napari_ttis.wording.names import Names
from napari_ttis.wording.tissue_types import removal_in_words

_PATCHES, _PATCHES_BESIDE_MANY_CHARTS, _PIXELS = 4, 3, 224
_CHARTS_WIDTH, _CHARTS_WIDTH_OF_MANY, _CHARTS_WIDTH_WITHOUT_PICTURES = 34, 47, 56
"""As percentages of the table's."""
_NUMBER_WIDTH = 4.2
"""In the same unit."""


class Bar(NamedTuple):
    label: str
    length: float
    """As a share of the chart's width."""
    is_leftward: bool
    colour: Colour
    is_hollow: bool


class TypeLine(NamedTuple):
    row: TypeRow
    title: str
    pictures: list[tuple[str, str | None]]
    """Each with its slide's name, if that may go."""
    shares: tuple[str, str]
    bars: list[list[Bar]]
    """By chart."""
    changes: tuple[str, str] | None
    """Without the type, and without as many random patches."""


def type_values(
    types: TissueTypes, names: Names, slides: Path | None, has_pictures: bool
) -> dict[str, Any]:
    """Give the values of tissue_types.html."""
    table = TypeTable(types)
    are_many = len(table.charts) > 3
    count = _PATCHES_BESIDE_MANY_CHARTS if are_many else _PATCHES
    width = _CHARTS_WIDTH_OF_MANY if are_many else _CHARTS_WIDTH
    if has_pictures:
        table = table.with_patches(count, _PIXELS, slides)
    if not table.patches:
        width = _CHARTS_WIDTH_WITHOUT_PICTURES
    chart_width = width / len(table.charts)
    number_width = _NUMBER_WIDTH
    if types.census.measure:  # whose numbers may have any length
        longest = max(len(table.bar_label(reach)) for reach in table.charts[0].reach)
        number_width = min(chart_width / 2, _NUMBER_WIDTH * longest / len("+0.00"))
    scale = table.bar_scale(1, number_width / chart_width)
    microns = table.patch_microns
    removals = {row_title(row): removal_in_words(row, types.census) for row in types.rows}
    return {
        "table": table,
        "lines": [_line(table, index, scale.unit, names) for index in range(len(types.rows))],
        "chart_width": chart_width,
        "zeros": scale.zeros,
        "pictures": count,
        "patch_share": PATCH_SHARE,
        "bar": microns and scale_bar(1, microns / PATCH_SHARE),
        "removals": {title: words for title, words in removals.items() if words},
    }


def _line(table: TypeTable, index: int, unit: float, names: Names) -> TypeLine:
    row = table.types.rows[index]
    pictures = [
        (data_uri(patch.pixels), None if names.are_hidden else names.title_of(patch.item.slide_id))
        for patch in table.patches.get(row.number, ())
    ]

    def bar(chart: EvidenceChart, name: str) -> Bar:
        value = float(chart.series[name][index])
        length = float(np.nan_to_num(abs(value) * unit))
        label, colour = table.bar_label(value), chart.colour_of(value)
        return Bar(label, length, chart.is_leftward(value), colour, is_hollow=name == WRONG)

    bars = [[bar(chart, name) for name in chart.series] for chart in table.charts]
    changes = table.removal_labels(row.removal) if row.removal else None
    return TypeLine(row, row_title(row), pictures, share_texts(row), bars, changes)
