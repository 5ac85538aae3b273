"""A figure: laid out from results, then saved or previewed."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.figures.caption import caption_of
from napari_ttis.figures.layout import Layout
from napari_ttis.figures.lettering import MM_PER_INCH, missing_letters
from napari_ttis.figures.options import FigureOptions, format_of
from napari_ttis.figures.page import Page, Picture, Text
from napari_ttis.figures.panels import chosen_panels
from napari_ttis.figures.rendering import (
    PageFigure,
    as_matplotlib,
    matplotlib_context,
    pixel_size,
    rasterised,
    save_page,
)
from napari_ttis.figures.subjects import Subject, paired
from napari_ttis.io.files import written_atomically
from napari_ttis.wording.names import Names

MAX_PIXELS = 100_000_000
MAX_RESULTS = 50


@dataclass(frozen=True, eq=False)
class Figure:
    page: Page
    dpi: int
    caption: str
    notes: list[str]
    """What its maker should know before using it."""
    inputs: list[Path]

    @property
    def size_in_words(self) -> str:
        columns, rows = pixel_size(self.page, self.dpi)
        return (
            f"{self.page.width:g} × {self.page.height:.0f} mm at {self.dpi:,} dpi, "
            f"{columns:,} × {rows:,} px"
        )

    def preview(self, width: int, height: int) -> Image.Image:
        """The figure, as large as fits in this many pixels."""
        dpi = MM_PER_INCH * min(width / self.page.width, height / self.page.height)
        return rasterised(self.page, dpi)

    def as_matplotlib(self) -> PageFigure:
        inches = self.page.width / MM_PER_INCH, self.page.height / MM_PER_INCH
        drawn = as_matplotlib(self.page, self.dpi, inches)
        drawn.caption, drawn.inputs = self.caption, self.inputs
        return drawn

    def save(self, path: Path) -> None:
        kind = format_of(path)
        with written_atomically(path) as scratch:
            scratch.touch()  # a place that cannot be written is refused before the drawing
            save_page(self.page, scratch, kind, self.dpi, self.caption)


def lay_out(subjects: list[Subject], options: FigureOptions) -> Figure:
    """Arrange the figure and write its caption. This is quick, for it reads no pixels."""
    check_count(len(subjects))
    subjects = paired(subjects)
    panels = chosen_panels(subjects, options)
    allowed = Names(options.hide_names)
    names = allowed.row_titles([subject.result for subject in subjects])
    drawn = [replace(subject, result=allowed.shown(subject.result)) for subject in subjects]
    with matplotlib_context():
        page = Layout(drawn, names, panels, options).page()
    notes = [note for subject in subjects for note in _notes(subject, options, len(subjects) > 1)]
    # Two models' results of one slide share most of their notes.
    notes = [*dict.fromkeys(notes), *letter_notes(page)]
    inputs = [file for subject in subjects for file in subject.files]
    caption = caption_of(subjects, names, panels, page, options)
    return Figure(page, printed_dpi(page, options), caption, notes, inputs)


def check_count(results: int) -> None:
    if results > MAX_RESULTS:
        raise InputError(
            f"There are {results:,} results, but a figure takes at most {MAX_RESULTS}. Make "
            "several figures, or a report."
        )


def _notes(subject: Subject, options: FigureOptions, is_one_of_many: bool) -> list[str]:
    result, notes = subject.result, list(subject.notes)
    if subject.lacks_slide and options.needs_slide:
        notes.append(NoteKind.NO_TISSUE_SHOWN())
    return [f"{result.slide_id}: {note}" if is_one_of_many else note for note in notes]


def letter_notes(page: Page) -> list[str]:
    """Name the letters on a page that no font can draw, if there are any."""
    with matplotlib_context():
        missing = missing_letters("".join(m.text for m in page.marks if isinstance(m, Text)))
    return [NoteKind.LETTERS_MISSING(letters=missing)] if missing else []


def printed_dpi(page: Page, options: FigureOptions) -> int:
    """Give the dpi that the options ask for, unless that makes too many pixels."""
    dpi, remedy = options.dpi, "Lower the dpi or the width."
    scales = [mark.scale for mark in page.marks if isinstance(mark, Picture) and mark.scale]
    if (
        options.full_resolution
        and (needed := math.ceil(max(scales, default=0) * MM_PER_INCH)) > dpi
    ):
        dpi, remedy = needed, "Choose a smaller region, or do without full resolution."
    columns, rows = pixel_size(page, dpi)
    if columns * rows > MAX_PIXELS:
        raise InputError(
            f"At {dpi:,} dpi the figure would be {columns:,} × {rows:,} px. The limit is "
            f"{MAX_PIXELS // 10**6} million pixels. {remedy}"
        )
    return dpi
