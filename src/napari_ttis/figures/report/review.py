"""The tables of a review summary, made ready for the page."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from napari_ttis.figures.names import Names

_SLIDE_COLUMNS = ("slide", "slide_id")
# Only these can mention a slide. Elsewhere, masking a slide called "1" would garble a label.
_FREE_TEXT_COLUMNS = ("note", "comment")
# A blinded review numbers the slides in an order of its own, which would contradict the report's.
_OTHER_ALIASES = "blinded name"
_TOO_WIDE = "fingerprint"

Sheet = tuple[Sequence[str], Sequence[Sequence[Any]]]
"""Headings and rows. A cell is text, a number or None."""


class ReviewColumn(NamedTuple):
    heading: str
    cells: list[str]
    is_free_text: bool


def learn_names(sheet: Sheet, names: Names) -> None:
    """Number the slides in a table, which may list some that the report does not show."""
    for index, heading in enumerate(sheet[0]):
        if heading.lower() in _SLIDE_COLUMNS:
            for row in sheet[1]:
                names.title_of(str(row[index]))


def columns_of(sheet: Sheet, names: Names) -> list[ReviewColumn]:
    """A table's columns as text. Empty ones are left out, since a page is narrow."""
    columns = []
    for index, heading in enumerate(sheet[0]):
        cells, kind = [_text(row[index]) for row in sheet[1]], heading.lower()
        if kind in _SLIDE_COLUMNS:
            heading, cells = "Slide", list(map(names.title_of, cells))
        elif kind in _FREE_TEXT_COLUMNS:
            cells = list(map(names.masked, cells))
        if any(cells) and kind not in (_TOO_WIDE, _OTHER_ALIASES if names.are_hidden else None):
            columns.append(ReviewColumn(heading, cells, kind in _FREE_TEXT_COLUMNS))
    return columns


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{round(cell, 3 if abs(cell) < 100 else 1) + 0.0:.12g}"
    return "" if cell is None else str(cell)
