"""Drawing the keys under a panel, and scale bars."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats, Pixels
from napari_ttis.figures.framing import Box
from napari_ttis.figures.lettering import SMALL, width_of
from napari_ttis.figures.page import BLACK, RULE, Block, Outline, Page, Picture
from napari_ttis.overlay.legends import Ramp, ScaleBar, Swatch
from napari_ttis.palettes import INK, WHITE, Colour

_SWATCH, _STROKE, _RAMP = 1.9, 3.5, 20.0
_PAD, _BETWEEN, _ABOVE = 0.7, 1.8, 0.7
_BAR = 0.5
SCALE_BAR_HEIGHT = SMALL.line + _BAR


class Stroke(NamedTuple):
    """The key of an annotation's outline."""

    label: str
    colour: Colour
    dashes: tuple[float, ...] = ()

    def along(self, lines: list[Floats], clip: Box) -> list[Outline]:
        """Lines in this style, cased in ink to show on tissue and on glass alike."""
        return [
            Outline(lines, INK, 0.5, clip),
            Outline(lines, self.colour, 0.28, clip, self.dashes),
        ]


Key = Swatch | Stroke | Ramp


class Cell(NamedTuple):
    """A panel that is sized, and waits for its place on the page."""

    title: str
    description: str
    """For the caption."""
    draw: Callable[[Page, float, float], float]
    """Takes the left and the top, and gives the bottom."""
    keys: tuple[Key, ...] = ()


def draw_legend(page: Page, left: float, top: float, width: float, keys: tuple[Key, ...]) -> float:
    """Draw the keys in a row that wraps like words, and give its bottom."""
    x, y, bottom = left, top + _ABOVE, top
    for key in keys:
        if x > left and x + _width(key) > left + width:
            x, y = left, bottom + 0.2
        if isinstance(key, Ramp):
            bottom = max(bottom, _draw_ramp(page, x, y, width, key))
        else:
            indent = _draw_sample(page, x, y + (SMALL.line - _SWATCH) / 2, key)
            bottom = max(bottom, page.write(x + indent, y, key.label, width=width - indent))
        x += _width(key) + _BETWEEN
    return bottom


def draw_bar(page: Page, left: float, top: float, bar: ScaleBar) -> None:
    page.add(Block(Box(left, top, bar.length, _BAR), BLACK, name=f"scale-bar-{len(page.marks)}"))


def draw_bar_in_line(page: Page, right: float, top: float, bar: ScaleBar) -> float:
    """Draw a scale bar after its label, and give their bottom."""
    draw_bar(page, right - bar.length, top + (SMALL.line - _BAR) / 2, bar)
    return page.write(right - bar.length - _PAD, top, bar.label, align="right")


def _width(key: Key) -> float:
    if isinstance(key, Ramp):
        return _RAMP + sum(width_of(end) + _PAD for end in (key.low, key.high) if end)
    return _indent(key) + width_of(key.label)


def _indent(key: Swatch | Stroke) -> float:
    if isinstance(key, Stroke) or key.style == "line":
        return _STROKE + _PAD
    return _SWATCH + _PAD if key.colour else 0


def _draw_sample(page: Page, left: float, top: float, key: Swatch | Stroke) -> float:
    box, wide = Box(left, top, _SWATCH, _SWATCH), Box(left, top, _STROKE, _SWATCH)
    line = [np.array([(left, top), (wide.right, top)]) + np.array([0, _SWATCH / 2])]
    if isinstance(key, Stroke):
        page.add(*key.along(line, wide))
    elif key.colour and key.style == "line":
        page.add(Outline(line, key.colour, 0.2, wide))
    elif key.colour and key.style == "hatch":
        stripe = np.array([(left, box.bottom), (box.right, top)])
        stripes = [stripe + np.array([shift, 0]) for shift in (-1, 0, 1)]
        page.add(Block(box, key.colour, opacity=0.3), Outline(stripes, key.colour, 0.2, box))
    elif key.colour:
        page.add(Block(box, key.colour))
        if key.style == "dot":
            page.add(Block(box.grown(-_SWATCH / 3.3), WHITE))
    return _indent(key)


def _draw_ramp(page: Page, left: float, top: float, width: float, key: Ramp) -> float:
    """Draw a ramp between its labels, or above them where the panel is narrow."""
    length = _RAMP - max(0, _width(key) - width)
    is_in_line = length >= _RAMP / 2
    start = left + (width_of(key.low) + _PAD if key.low and is_in_line else 0)
    box = Box(start, top + (SMALL.line - _SWATCH) / 2, length if is_in_line else width, _SWATCH)
    page.add(Picture(box, partial(_ramp_pixels, key.colours)), Block(box, edge=RULE))
    if is_in_line:
        if key.low:
            page.write(left, top, key.low)
        return page.write(box.right + _PAD, top, key.high)
    top += SMALL.line
    if not key.low:
        return page.write(left, top, key.high, width=width)
    half = width / 2 - _PAD
    low = page.write(left, top, key.low, width=half)
    return max(low, page.write(box.right, top, key.high, width=half, align="right"))


def _ramp_pixels(colours: tuple[Colour, ...], columns: int, rows: int, _: float) -> Pixels:
    line = np.array(colours, np.uint8)[np.arange(columns) * len(colours) // columns]
    return np.broadcast_to(line, (rows, columns, 3))
