"""The tables of a review summary, made ready for the page."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

from napari_ttis.review.record import UNSURE
from napari_ttis.review.summary import COMPARED_WITH
from napari_ttis.review.worklist import REVIEWED
from napari_ttis.wording.names import Names

# The columns whose text the product wrote. One that is on no list counts as typed.
_OWN_COLUMNS = (
    *("TTIS", "All patches", "Confidence", "Blinded confidence", "Selection missed something"),
    *("Answers", "What", "Unit", "Time (UTC)", "Result"),
    *("Confidence after prediction", "Confidence after explanation"),
)
_LABEL_COLUMNS = (
    *("Diagnosis", "Blinded diagnosis", "Label"),
    *("Diagnosis after prediction", "Diagnosis after explanation"),
)
_FREE_TEXT_COLUMNS = ("Note", "Comment")
_TOO_WIDE = "Fingerprint"
# A step's diagnosis, confidence and seconds share one column.
_STEPS = {
    "Blinded diagnosis": ("Blinded confidence", "Seconds alone"),
    "Diagnosis after prediction": ("Confidence after prediction", "Seconds with prediction"),
    "Diagnosis after explanation": ("Confidence after explanation", "Seconds with explanation"),
}

Sheet = tuple[Sequence[str], Sequence[Sequence[Any]]]
"""Headings and rows. A cell is text, a number or None."""


class ReviewColumn(NamedTuple):
    heading: str
    cells: list[str]
    is_free_text: bool


def columns_of(sheet: Sheet, names: Names) -> list[ReviewColumn]:
    """Give a table's columns as text. Empty ones are left out, since a page is narrow."""
    texts = {
        heading: [_text(heading, row[index], names) for row in sheet[1]]
        for index, heading in enumerate(sheet[0])
    }
    for heading, details in _STEPS.items():
        if heading in texts:
            parts = [texts[heading], *(texts.pop(each) for each in details if each in texts)]
            texts[heading] = [", ".join(filter(None, row)) for row in zip(*parts, strict=True)]
    columns = []
    for heading, cells in texts.items():
        if any(cells) and heading != _TOO_WIDE:
            title = "Slide" if heading == "slide_id" else heading
            columns.append(ReviewColumn(title, cells, heading in _FREE_TEXT_COLUMNS))
    return columns


def _text(heading: str, cell: Any, names: Names) -> str:
    if cell is None or cell == "":
        return ""
    if heading == "slide_id":
        return names.title_of(str(cell))
    if heading.startswith("Seconds "):
        return f"{cell:,.0f}\xa0s"
    if isinstance(cell, float):
        return f"{round(cell, 3 if abs(cell) < 100 else 1) + 0.0:.12g}"
    if isinstance(cell, Real) or heading in _OWN_COLUMNS:
        return str(cell)
    if heading in _LABEL_COLUMNS:
        return cell if cell in (UNSURE, REVIEWED) else names.label(cell)
    if heading == "Compared with" and cell in COMPARED_WITH:
        return cell
    if heading in ("Reviewer", "Compared with"):
        return names.reviewer(cell)
    if heading == "Tag":
        return names.tag(cell)
    return names.typed(cell) or ""
