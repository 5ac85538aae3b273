"""A figure as a list of marks, in mm from its top left. It holds no pixels, and knows no dpi."""

from collections.abc import Callable
from dataclasses import dataclass, field
from string import ascii_lowercase
from typing import Literal, NamedTuple

from napari_ttis.core.arrays import Floats, Pixels
from napari_ttis.figures.framing import Box
from napari_ttis.figures.lettering import (
    LETTER,
    NAME,
    SMALL,
    TITLE,
    Style,
    printable,
    width_of,
    wrapped,
)
from napari_ttis.palettes import Colour

BLACK: Colour = (0, 0, 0)
GREY: Colour = (90, 90, 90)
RULE: Colour = (175, 175, 175)
GAP = 3.0
"""Between panels."""

Align = Literal["left", "center", "right"]
_ASCENT = 0.78
_BELOW_TITLE = 0.6


class Text(NamedTuple):
    x: float
    baseline: float
    text: str
    style: Style = SMALL
    align: Align = "left"
    colour: Colour = BLACK


class Block(NamedTuple):
    box: Box
    fill: Colour | None = None
    edge: Colour | None = None
    opacity: float = 1.0
    line: float = 0.12
    name: str | None = None
    """Its id in an SVG."""


class Outline(NamedTuple):
    lines: list[Floats]
    """Each (points, 2)."""
    colour: Colour
    width: float
    clip: Box
    dashes: tuple[float, ...] = ()


class Area(NamedTuple):
    points: Floats
    """(points, 2) around it."""
    fill: Colour
    edge: Colour | None = None
    line: float = 0.15


class Picture(NamedTuple):
    box: Box
    pixels: Callable[[int, int, float], Pixels]
    """Takes the columns, the rows and the dpi."""
    scale: float | None = None
    """Level-0 pixels per mm, for a slide's panel."""


Mark = Text | Block | Outline | Area | Picture


@dataclass
class Page:
    width: float
    height: float = 0.0
    marks: list[Mark] = field(default_factory=list)
    descriptions: dict[str, str] = field(default_factory=dict)
    """What the caption says of each panel, by its letter."""
    shared_descriptions: dict[str, None] = field(default_factory=dict)
    """The same for panels without a letter, where the letters go to rows."""

    def add(self, *marks: Mark) -> None:
        self.marks.extend(marks)

    def write(
        self,
        x: float,
        top: float,
        text: str,
        style: Style = SMALL,
        *,
        width: float | None = None,
        align: Align = "left",
        colour: Colour = BLACK,
    ) -> float:
        """Write text, wrapped if it is given a width. Like all that draws, give its bottom."""
        for line in (printable(text),) if width is None else wrapped(text, width, style):
            self.add(Text(x, top + _ASCENT * style.line, line, style, align, colour))
            top += style.line
        return top

    def title(
        self, left: float, top: float, width: float, title: str, description: str | None
    ) -> float:
        """Start a panel. With a description, it gets the next letter."""
        indent, top = self._letter(left, top, description, TITLE)
        return self.write(left + indent, top, title, TITLE, width=width - indent) + _BELOW_TITLE

    def heading(
        self, left: float, top: float, width: float, name: str, sentence: str, has_letter: bool
    ) -> float:
        """A slide's name, and a sentence beside it or, for lack of room, below."""
        indent, top = self._letter(left, top, name if has_letter else None, NAME)
        below = self.write(left + indent, top, name, NAME, width=width - indent) if name else top
        indent += width_of(printable(name), NAME) + 2.5
        if name and indent + width_of(printable(sentence)) <= width:
            self.write(left + indent, top + _ASCENT * (NAME.line - SMALL.line), sentence)
            return below + 1
        return self.write(left, below, sentence, width=width) + 1

    def _letter(
        self, left: float, top: float, description: str | None, beside: Style
    ) -> tuple[float, float]:
        """Write the next letter. Gives the indent and top of the text that follows it."""
        if description is None:
            return 0, top
        turn, place = divmod(len(self.descriptions), len(ascii_lowercase))
        letter = ascii_lowercase[place] + (str(turn + 1) if turn else "")
        self.descriptions[letter] = description
        self.write(left, top, letter, LETTER)
        indent = max(width_of(letter, LETTER), width_of("b", LETTER)) + 1.2
        return indent, top + _ASCENT * (LETTER.line - beside.line)
