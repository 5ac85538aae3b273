"""The tables of a review summary, made ready for the page."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

from napari_ttis.review.record import UNSURE
from napari_ttis.review.summary import COMPARED_WITH
from napari_ttis.wording.names import Names

# The columns whose text the product wrote. One that is on no list counts as typed.
_OWN_COLUMNS = (
    *("TTIS", "All patches", "Confidence", "Blinded confidence", "Selection missed something"),
    *("Answers", "What", "Unit", "Time (UTC)", "Result"),
)
_LABEL_COLUMNS = ("Diagnosis", "Blinded diagnosis", "Label")
_FREE_TEXT_COLUMNS = ("Note", "Comment")
_TOO_WIDE = "Fingerprint"

Sheet = tuple[Sequence[str], Sequence[Sequence[Any]]]
"""Headings and rows. A cell is text, a number or None."""


class ReviewColumn(NamedTuple):
    heading: str
    cells: list[str]
    is_free_text: bool


def columns_of(sheet: Sheet, names: Names) -> list[ReviewColumn]:
    """Give a table's columns as text. Empty ones are left out, since a page is narrow."""
    columns = []
    for index, heading in enumerate(sheet[0]):
        cells = [_text(heading, row[index], names) for row in sheet[1]]
        if any(cells) and heading != _TOO_WIDE:
            title = "Slide" if heading == "slide_id" else heading
            columns.append(ReviewColumn(title, cells, heading in _FREE_TEXT_COLUMNS))
    return columns


def _text(heading: str, cell: Any, names: Names) -> str:
    if cell is None or cell == "":
        return ""
    if heading == "slide_id":
        return names.title_of(str(cell))
    if isinstance(cell, float):
        return f"{round(cell, 3 if abs(cell) < 100 else 1) + 0.0:.12g}"
    if isinstance(cell, Real) or heading in _OWN_COLUMNS:
        return str(cell)
    if heading in _LABEL_COLUMNS:
        return cell if cell == UNSURE else names.label(cell)
    if heading == "Compared with" and cell in COMPARED_WITH:
        return cell
    if heading in ("Reviewer", "Compared with"):
        return names.reviewer(cell)
    if heading == "Tag":
        return names.tag(cell)
    return names.typed(cell) or ""
