"""The predictions of a risk or a value: as numbers, and as dots among the training patients'."""

from functools import partial

import numpy as np

from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import decimal
from napari_ttis.figures.distribution import Distribution, distribution_of
from napari_ttis.figures.framing import Box
from napari_ttis.figures.legends import Cell, Key
from napari_ttis.figures.lettering import SMALL, SMALL_BOLD, width_of
from napari_ttis.figures.page import BLACK, GREY, Area, Block, Outline, Page
from napari_ttis.figures.ticks import round_ticks
from napari_ttis.overlay.legends import Swatch
from napari_ttis.palettes import Colour
from napari_ttis.wording.predictions import Predictor, summarise

_PATIENTS: Colour = (205, 207, 214)
_GUIDE: Colour = (232, 232, 232)

# In mm.
_PITCH, _PAD, _TICK, _RADIUS, _HISTOGRAM = 3.0, 1.5, 0.7, 0.85, 5.5
_SHORTEST_AXIS, _WIDEST = 18.0, 85.0


def predictions(result: Result, width: float) -> Cell:
    """List the number from each view, from the blend and from all patches."""
    summary, task = summarise(result), result.task
    assert summary is not None
    assert isinstance(task, Quantity)
    rows, spread = [*summary.views.values(), *summary.overall], distribution_of(result)
    patches = summary.all_patches.title.lower()
    description = f"The {task.noun} from each view, from their blend, and from {patches}"
    if summary.before_excluding:
        description += ", and the blend's before any patch was excluded"
    keys: tuple[Key, ...] = ()
    if spread:
        description += ", as dots under a histogram of the training patients'"
        keys = (Swatch("training patients", _PATIENTS), Swatch("their median", BLACK, "line"))
    elif task.median is not None:
        keys = (Swatch(f"training patients' median: {decimal(task.median)}"),)
    draw = partial(_draw, rows, summary.blend, spread, min(width, _WIDEST))
    return Cell(f"Predicted {task.number_name()}", description, draw, keys)


def _draw(
    rows: list[Predictor],
    blend: Predictor,
    spread: Distribution | None,
    width: float,
    page: Page,
    left: float,
    top: float,
) -> float:
    numbers = [decimal(row.prediction.number()) for row in rows]
    words = max(width_of(row.label) for row in rows) + _PAD
    words += max(width_of(number, SMALL_BOLD) for number in numbers)
    # In a narrow panel, the dots go under the numbers, and share one line.
    is_beside = spread is not None and width - words - _PAD >= _SHORTEST_AXIS
    indent = 0 if is_beside else min(2 * _RADIUS + _TICK, max(0, width - words))
    y, middles = top + (_HISTOGRAM if is_beside else 0), []
    for row, number in zip(rows, numbers, strict=True):
        middles.append(y + SMALL.line / 2)
        if indent >= 2 * _RADIUS:
            page.add(_dot(left + _RADIUS, middles[-1], row.colour))
        below = page.write(left + indent, y, row.label)
        y = y if words <= width else below
        style = SMALL_BOLD if row is blend else SMALL
        page.write(left + min(width, indent + words), y, number, style, align="right")
        y += _PITCH
    if spread is None:
        return y
    box = Box(left + words + _PAD, top, width - words - _PAD, y - top)
    if not is_beside:
        box = Box(left, y + _TICK, width, _HISTOGRAM + _PITCH)
        middles = [box.bottom - _PITCH / 2] * len(rows)
    _draw_histogram(page, box, spread, middles)
    # The blend's dot comes last, so that no other hides it.
    for row, middle in sorted(zip(rows, middles, strict=True), key=lambda pair: pair[0] is blend):
        x = box.left + box.width * spread.place(row.prediction.number())
        page.add(_dot(x, middle, row.colour))
    return _draw_axis(page, box, spread)


def _draw_histogram(page: Page, box: Box, spread: Distribution, middles: list[float]) -> None:
    """Draw it at the top of the box, over a line for each dot, and the median through both."""
    corner, size = np.array([box.left, box.top + _HISTOGRAM]), np.array([box.width, -_HISTOGRAM])
    page.add(Area(corner + size * spread.outline, _PATIENTS))
    guides = [np.array([(box.left, y), (box.right, y)]) for y in middles]
    median = box.left + box.width * spread.place(spread.median)
    page.add(
        Outline(guides, _GUIDE, 0.12, box),
        Outline([np.array([(median, box.top), (median, box.bottom)])], BLACK, 0.2, box),
    )


def _draw_axis(page: Page, box: Box, spread: Distribution) -> float:
    page.add(Block(Box(box.left, box.bottom, box.width, 0), edge=GREY))
    free_from = box.left
    for tick, label in round_ticks(spread.low, spread.high).items():
        x, half = box.left + box.width * spread.place(tick), width_of(label) / 2
        page.add(Block(Box(x, box.bottom, 0, _TICK), edge=GREY))
        if free_from <= x - half and x + half <= box.right:
            page.write(x, box.bottom + _TICK, label, align="center")
            free_from = x + half + _TICK
    return box.bottom + _TICK + SMALL.line


def _dot(x: float, y: float, colour: Colour) -> Area:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    points = np.array([x, y]) + _RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
    return Area(points, colour, BLACK, 0.1)
