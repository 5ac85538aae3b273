"""Fonts, and measuring and wrapping text. Sizes are in points, and lengths in mm."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

MM_PER_INCH = 25.4
MM_PER_POINT = MM_PER_INCH / 72

# Journals ask for Arial. DejaVu comes with matplotlib, and the rest supply East Asian letters.
_FAMILIES = (
    "Arial",
    "Liberation Sans",
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Arial Unicode MS",
)
_WORDS = re.compile(r"[^ _/-]*[ _/-]*")


class Style(NamedTuple):
    size: float
    bold: bool = False

    @property
    def line(self) -> float:
        """The distance between baselines."""
        return 1.25 * self.size * MM_PER_POINT

    def font(self) -> FontProperties:
        weight = "bold" if self.bold else "normal"
        return FontProperties(
            family=font_families(),
            style="normal",
            variant="normal",
            weight=weight,
            stretch="normal",
            size=self.size,
        )


SMALL, SMALL_BOLD = Style(6), Style(6, bold=True)
TITLE, NAME, LETTER = Style(7), Style(8, bold=True), Style(9, bold=True)


@lru_cache(4096)
def width_of(text: str, style: Style = SMALL) -> float:
    points, _, _ = text_to_path.get_text_width_height_descent(text, style.font(), ismath=False)
    return points * MM_PER_POINT


@lru_cache(1024)
def wrapped(text: str, width: float, style: Style = SMALL) -> tuple[str, ...]:
    """Lines no wider than `width`. Nothing is cut: a word too long for a line is broken."""
    lines = [""]
    for word in _WORDS.findall(printable(text)):
        for piece in [word] if width_of(word.rstrip(), style) <= width else word:
            if lines[-1] and width_of((lines[-1] + piece).rstrip(), style) > width:
                lines.append("")
            lines[-1] += piece
    return tuple(line.strip(" ") for line in lines)


def printable(text: str) -> str:
    """The text on one line, without the control characters that would spoil an SVG."""
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def font_families() -> list[str]:
    """List the fonts in the order in which they are searched for a letter."""
    # The generic name is for programs that open an SVG without these fonts.
    return [*_installed(), "sans-serif"]


def missing_letters(text: str) -> str:
    """The letters that none of the fonts can draw."""
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in _installed()]
    letters = dict.fromkeys(text)
    return "".join(c for c in letters if not any(font.get_char_index(ord(c)) for font in fonts))


@cache
def _installed() -> tuple[str, ...]:
    names = set(fontManager.get_font_names())
    return tuple(family for family in _FAMILIES if family in names)
