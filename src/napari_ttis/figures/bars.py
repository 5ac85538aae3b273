"""The views' weights and the predictions, as bars."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import percent
from napari_ttis.figures.framing import Box
from napari_ttis.figures.legends import Cell, Key
from napari_ttis.figures.lettering import SMALL, SMALL_BOLD, printable, width_of
from napari_ttis.figures.page import Block, Page
from napari_ttis.overlay.legends import Swatch
from napari_ttis.palettes import PREDICTION_COLOURS, Colour
from napari_ttis.wording.predictions import summarise

_TRACK: Colour = (238, 238, 238)
_PITCH, _BAR, _PAD, _BETWEEN = 3.0, 2.5, 1.0, 3.5
_LEAST_COLUMN, _WIDEST_COLUMN = 14.0, 70.0
_SHORTEST_TRACK = 5.0
_MOST_CLASSES = 12


class _Row(NamedTuple):
    label: str
    colour: Colour
    shares: Floats
    predicted: int | None = None
    """The class whose number is bold."""


def weights(result: Result, width: float) -> Cell:
    rows = [
        _Row(name.capitalize(), PREDICTION_COLOURS[name], np.array([view.weight]))
        for name, view in result.views.items()
    ]

    def draw(page: Page, left: float, top: float) -> float:
        return _draw_table(page, left, top, width, rows, {0: "Share of the blend"})

    return Cell("Weights", "Each view's weight in the blend", draw)


def predictions(result: Result, width: float, *, is_brief: bool = False) -> Cell:
    """The probabilities as bars. If brief, of only as many classes as fit side by side."""
    summary = summarise(result)
    assert summary is not None
    rows = [
        _Row(each.label, each.colour, each.prediction.output, each.prediction.class_index)
        for each in (*summary.views.values(), *summary.overall)
    ]
    most = _columns(width, rows, result.class_names) if is_brief else _MOST_CLASSES
    ranked = np.argsort(-summary.blend.prediction.output, kind="stable").tolist()
    # With a threshold, the predicted class need not be the likeliest.
    shown = sorted(list(dict.fromkeys([result.class_index(), *ranked]))[:most])
    headers = {int(index): result.class_names[index] for index in shown}
    keys: tuple[Key, ...] = ()
    if len(result.class_names) > max(2, len(shown)):
        count = f"{len(shown)} " if len(shown) > 1 else ""
        keys = (Swatch(f"the {count}likeliest of {len(result.class_names)} classes"),)

    def draw(page: Page, left: float, top: float) -> float:
        return _draw_table(page, left, top, width, rows, headers)

    patches = summary.all_patches.title.lower()
    description = f"Class probabilities from each view, from their blend, and from {patches}"
    if summary.before_excluding:
        description += ", and the blend's before any patch was excluded"
    return Cell("Predictions", description, draw, keys)


def _label_width(rows: list[_Row]) -> float:
    return max(width_of(row.label) for row in rows) + _PAD


def _track_width(column: float) -> float:
    """Give the length of a full bar, which shares its column with the percentage."""
    return column - width_of(">99 %") - 0.6


def _columns(width: float, rows: list[_Row], headers: Iterable[str]) -> int:
    """How many columns leave each a bar, and room for the longest word above it."""
    words = [word for header in headers for word in printable(header).split()]
    least = max([_LEAST_COLUMN, *(width_of(word, SMALL_BOLD) for word in words)])
    return max(1, int((width - _label_width(rows) + _BETWEEN) / (least + _BETWEEN)))


def _draw_table(
    page: Page, left: float, top: float, width: float, rows: list[_Row], headers: dict[int, str]
) -> float:
    """Draw a column of bars for each header, in as many bands as that takes."""
    bands = math.ceil(len(headers) / _columns(width, rows, headers.values()))
    columns = math.ceil(len(headers) / bands)
    # Where a label beside its bar would leave no room for the bar, it goes above.
    is_stacked = _track_width(width - _label_width(rows)) < _SHORTEST_TRACK
    indent = 0 if is_stacked else _label_width(rows)
    pitch = min(_WIDEST_COLUMN, (width - indent + _BETWEEN) / columns)
    indices = list(headers)
    for start in range(0, len(indices), columns):
        band = {
            i: left + indent + n * pitch for n, i in enumerate(indices[start : start + columns])
        }
        top += _PAD if start else 0
        top = 0.3 + max(
            page.write(x, top, headers[i], SMALL_BOLD, width=pitch - _BETWEEN)
            for i, x in band.items()
        )
        for row in rows:
            below = page.write(left, top, row.label)
            top = below if is_stacked else top
            for index, x in band.items():
                _draw_bar(page, x, top, pitch - _BETWEEN, row, index)
            top += _PITCH
    return top


def _draw_bar(page: Page, left: float, top: float, width: float, row: _Row, index: int) -> None:
    share = float(row.shares[index])
    track = Box(left, top + (SMALL.line - _BAR) / 2, _track_width(width), _BAR)
    page.add(Block(track, _TRACK), Block(track._replace(width=share * track.width), row.colour))
    is_weight = len(row.shares) == 1
    style = SMALL_BOLD if index == row.predicted else SMALL
    page.write(left + width, top, percent(share, is_exact=is_weight), style, align="right")
