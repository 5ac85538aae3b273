"""The figure of a review: accuracy at each step, for each reviewer, against the model's own."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from napari_ttis.core.words import percent
from napari_ttis.figures.framing import Box
from napari_ttis.figures.lettering import TITLE, Style, printable, width_of, wrapped
from napari_ttis.figures.page import BLACK, GREY, Area, Block, Outline, Page, Text
from napari_ttis.palettes import INK, PREDICTION_COLOURS, WHITE, Colour
from napari_ttis.review.assistance import StepOutcome
from napari_ttis.review.log import ReviewStep
from napari_ttis.review.patient_statistics import Interval

_STEPS = {
    ReviewStep.ALONE: "Alone",
    ReviewStep.PREDICTION: "With prediction",
    ReviewStep.EXPLANATION: "With explanation",
}
_BOLD = Style(TITLE.size, bold=True)
_GRID: Colour = (228, 228, 233)
_MODEL = PREDICTION_COLOURS["blend"]

# In mm.
_WIDTH, _MARGIN, _TOP = 150.0, 1.0, 6.0
_WIDEST_NAME, _STEP_WIDTH, _PLOT_RIGHT, _ACCURACY_RIGHT = 30.0, 24.0, 112.0, 135.0
_ROW, _BETWEEN_GROUPS, _RADIUS = 3.7, 2.6, 0.85
_TO_BASELINE = 0.85


class _Axis(NamedTuple):
    left: float
    least: int
    """The percentage at its left end. It always ends at 100."""

    def x(self, share: float) -> float:
        along = (100 * share - self.least) / (100 - self.least)
        return self.left + along * (_PLOT_RIGHT - self.left)


def assistance_page(groups: Mapping[str, Sequence[StepOutcome]]) -> Page:
    """Draw each group's steps beside its title, which must be one that may leave the lab."""
    name_width = min(_WIDEST_NAME, max(width_of(printable(name), _BOLD) for name in groups) + 0.1)
    steps_left = _MARGIN + name_width + 3
    outcomes = [outcome for group in groups.values() for outcome in group]
    lowest = min(min(each.accuracy.low, each.model_accuracy.value) for each in outcomes)
    axis = _Axis(steps_left + _STEP_WIDTH, min(80, 10 * math.floor(10 * lowest)))
    heights = [
        max(len(group) * _ROW, len(wrapped(name, name_width, _BOLD)) * _BOLD.line) + _BETWEEN_GROUPS
        for name, group in groups.items()
    ]
    bottom = _TOP + sum(heights)
    page = Page(_WIDTH, bottom + 10)
    _draw_frame(page, axis, bottom)
    _draw_key(page, axis)
    top = _TOP
    for (name, group), height in zip(groups.items(), heights, strict=True):
        _line(page, (_MARGIN, top), (_WIDTH - _MARGIN, top), _GRID, 0.2)
        first = top + _BETWEEN_GROUPS / 2
        style = _BOLD if group[0].reviewer is None else TITLE
        page.write(_MARGIN, first + 0.3, name, style, width=name_width)
        model = axis.x(group[0].model_accuracy.value)
        _model_line(page, (model, top), (model, top + height))
        for row, outcome in enumerate(group):
            y = first + (row + 0.5) * _ROW
            page.add(Text(steps_left, y + _TO_BASELINE, _STEPS[outcome.step], TITLE))
            _draw_outcome(page, axis, y, outcome, is_hollow=outcome.answers < group[0].answers)
        top += height
    return page


def share_in_words(share: Interval) -> str:
    """Write a share and its interval in whole percentages, as "85 % (70–94)"."""
    return f"{percent(share.value, is_exact=True)} ({100 * share.low:.0f}–{100 * share.high:.0f})"


def _draw_frame(page: Page, axis: _Axis, bottom: float) -> None:
    for tick in range(axis.least, 101, 5 if axis.least >= 70 else 10):
        x = axis.x(tick / 100)
        _line(page, (x, _TOP), (x, bottom), _GRID, 0.15)
        _line(page, (x, bottom), (x, bottom + 1), BLACK, 0.2)
        page.write(x, bottom + 1.4, str(tick), TITLE, align="center")
    _line(page, (axis.left, bottom), (_PLOT_RIGHT, bottom), BLACK, 0.2)
    page.write((axis.left + _PLOT_RIGHT) / 2, bottom + 5.4, "Accuracy (%)", TITLE, align="center")
    page.write(_ACCURACY_RIGHT, 1.8, "Accuracy (95 % CI)", TITLE, align="right", colour=GREY)
    page.write(_WIDTH - _MARGIN, 1.8, "Answers", TITLE, align="right", colour=GREY)


def _draw_key(page: Page, axis: _Axis) -> None:
    _model_line(page, (axis.left, 3.4), (axis.left + 6, 3.4))
    page.write(axis.left + 7.5, 1.8, "The model on the same slides", TITLE, colour=GREY)


def _draw_outcome(page: Page, axis: _Axis, y: float, outcome: StepOutcome, is_hollow: bool) -> None:
    value, low, high = map(axis.x, outcome.accuracy)
    colour = PREDICTION_COLOURS["all patches"] if outcome.step is ReviewStep.ALONE else INK
    page.add(Block(Box(low, y - 0.17, high - low, 0.34), colour))
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    circle = np.column_stack([value + _RADIUS * np.cos(angles), y + _RADIUS * np.sin(angles)])
    page.add(Area(circle, WHITE if is_hollow else colour, colour, 0.25))
    baseline = y + _TO_BASELINE
    page.add(Text(_ACCURACY_RIGHT, baseline, share_in_words(outcome.accuracy), TITLE, "right"))
    page.add(Text(_WIDTH - _MARGIN, baseline, f"{outcome.answers:,}", TITLE, "right"))


def _model_line(page: Page, start: tuple[float, float], end: tuple[float, float]) -> None:
    _line(page, start, end, _MODEL, 0.35, dashes=(1.1, 0.7))


def _line(
    page: Page,
    start: tuple[float, float],
    end: tuple[float, float],
    colour: Colour,
    width: float,
    dashes: tuple[float, ...] = (),
) -> None:
    whole = Box(0, 0, page.width, page.height)
    page.add(Outline([np.array([start, end])], colour, width, whole, dashes))
