"""The keys under a panel, and scale bars."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats, Pixels
from napari_ttis.figures.lettering import SMALL, width_of
from napari_ttis.figures.page import BLACK, RULE, Block, Box, Outline, Page, Picture
from napari_ttis.overlay.palettes import EXCLUDED, INK, WHITE, Colour

_SWATCH, _STROKE, _RAMP = 1.9, 3.5, 20.0
_PAD, _BETWEEN, _ABOVE = 0.7, 1.8, 0.7
_BAR = 0.5
SCALE_BAR_HEIGHT = SMALL.line + _BAR


class Swatch(NamedTuple):
    label: str
    colour: Colour | None
    """None for words alone."""
    has_dot: bool = False


class Stroke(NamedTuple):
    """An annotation's outline, or in ink a cluster's border."""

    label: str
    colour: Colour = INK
    dashes: tuple[float, ...] = ()

    def along(self, lines: list[Floats], clip: Box) -> list[Outline]:
        """Cased in ink, to show on tissue and on glass alike."""
        if self.colour == INK:
            return [Outline(lines, INK, 0.2, clip)]
        return [
            Outline(lines, INK, 0.5, clip),
            Outline(lines, self.colour, 0.28, clip, self.dashes),
        ]


class Ramp(NamedTuple):
    low: str
    colours: tuple[Colour, ...]
    high: str


Key = Swatch | Stroke | Ramp


class Cell(NamedTuple):
    """A panel of a known size."""

    title: str
    description: str
    """For the caption."""
    draw: Callable[[Page, float, float], float]
    """Takes the left and the top, and gives the bottom."""
    keys: tuple[Key, ...] = ()


def draw_legend(page: Page, left: float, top: float, width: float, keys: tuple[Key, ...]) -> float:
    """Keys flow like words."""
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


class ScaleBar(NamedTuple):
    length: float
    label: str

    @classmethod
    def of_at_most(cls, longest: float, microns_per_mm: float) -> "ScaleBar":
        power = 10.0 ** math.floor(math.log10(longest * microns_per_mm))
        microns = power * max(n for n in (1, 2, 5) if n * power <= longest * microns_per_mm * 1.001)
        label = f"{microns / 1000:g} mm" if microns >= 1000 else f"{microns:g} µm"
        return cls(microns / microns_per_mm, label)

    @property
    def width(self) -> float:
        return max(self.length, width_of(self.label))

    def draw(self, page: Page, left: float, top: float) -> None:
        """With its label above."""
        middle = left + self.width / 2
        self._draw_bar(
            page, middle - self.length / 2, page.write(middle, top, self.label, align="center")
        )

    def draw_in_line(self, page: Page, right: float, top: float) -> float:
        self._draw_bar(page, right - self.length, top + (SMALL.line - _BAR) / 2)
        return page.write(right - self.length - _PAD, top, self.label, align="right")

    def _draw_bar(self, page: Page, left: float, top: float) -> None:
        name = f"scale-bar-{len(page.marks)}"
        page.add(Block(Box(left, top, self.length, _BAR), BLACK, name=name))


def _width(key: Key) -> float:
    if isinstance(key, Ramp):
        return _RAMP + sum(width_of(end) + _PAD for end in (key.low, key.high) if end)
    return _indent(key) + width_of(key.label)


def _indent(key: Swatch | Stroke) -> float:
    return _STROKE + _PAD if isinstance(key, Stroke) else _SWATCH + _PAD if key.colour else 0


def _draw_sample(page: Page, left: float, top: float, key: Swatch | Stroke) -> float:
    if isinstance(key, Stroke):
        box = Box(left, top, _STROKE, _SWATCH)
        line = [np.array([(left, top), (box.right, top)]) + np.array([0, _SWATCH / 2])]
        page.add(*key.along(line, box))
    elif key.colour == EXCLUDED:
        box = Box(left, top, _SWATCH, _SWATCH)
        stripe = np.array([(left, box.bottom), (box.right, top)])
        stripes = [stripe + np.array([shift, 0]) for shift in (-1, 0, 1)]
        page.add(Block(box, EXCLUDED, opacity=0.3), Outline(stripes, EXCLUDED, 0.2, box))
    elif key.colour:
        box = Box(left, top, _SWATCH, _SWATCH)
        page.add(Block(box, key.colour), *[Block(box.grown(-_SWATCH / 3.3), WHITE)] * key.has_dot)
    return _indent(key)


def _draw_ramp(page: Page, left: float, top: float, width: float, key: Ramp) -> float:
    """Between its labels, or above them where the panel is narrow."""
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
