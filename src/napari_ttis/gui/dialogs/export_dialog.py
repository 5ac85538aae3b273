"""The Export dialog: a figure with its preview, a report, GeoJSON or a table."""

import re
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QWidget

from napari_ttis.core import suffixes
from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.result import Result
from napari_ttis.figures import exporting
from napari_ttis.figures.commands import UNSAVED, command_line
from napari_ttis.figures.figure import Figure
from napari_ttis.figures.options import FORMATS, FigureOptions, Region
from napari_ttis.figures.panels import Layers
from napari_ttis.figures.subjects import Subject
from napari_ttis.gui.dialogs.export_form import ExportForm
from napari_ttis.gui.kit.files import ask_for_files, ask_where_to_save
from napari_ttis.gui.kit.jobs import JobDialog
from napari_ttis.gui.kit.preview import Preview
from napari_ttis.gui.kit.text_boxes import CopyBox
from napari_ttis.gui.kit.widgets import button, column_in, row_in, show_text, text_label
from napari_ttis.io.annotations import Annotations
from napari_ttis.io.slides.base import Slide
from napari_ttis.wording.names import Names

_PREVIEW_BOX = (1250, 1600)
_PAUSE_MS = 150
_MOST_NOTE_LETTERS = 330
_ABOUT = {
    ".html": "One file that opens in any browser and prints well, for someone without Python: "
    "predictions, overlays, hotspots, galleries, warnings and provenance.",
    ".geojson": "The patches as tiles with measurements, and the clusters as outlines. Drop the "
    "file on the slide in QuPath.",
    ".csv": "A row for each patch: its position, clusters, scores and the views that kept it.",
}


class ExportDialog(JobDialog):
    """Previews and saves what is made of a result, and shows the command that does the same."""

    def __init__(
        self,
        parent: QWidget | None,
        result: Result,
        slide: Slide | None,
        *,
        result_path: Path | None = None,
        region: Region | None = None,
        annotations: Annotations | None = None,
        shown_map: str | None = None,
        shown_views: tuple[str, ...] = (),
        with_other: bool = False,
    ) -> None:
        """Start from what the viewer shows.

        `region` is the level-0 box on screen, and `result_path` the result's file, if it has one.
        """
        super().__init__(parent, "Export", "Save…")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._subjects: list[Subject] = []
        self._out: Path | None = None
        self._is_ready = False
        self._folder = result_path.absolute().parent if result_path else Path.cwd()
        layers = Layers(shown_map, tuple(shown_views), annotations is not None)
        self.form = ExportForm(exporting.region_on_slide(result, region), layers)
        self.preview, self.about = Preview(), text_label()
        self.caption, self.command = CopyBox("Suggested caption"), CopyBox("Command")
        self.hint, self.locate = text_label(), button("Locate the slide…", "", self._ask_for_slide)
        self._lay_out()

        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS, timeout=self._redraw)
        self.previews.failed.connect(self._refuse)
        self.jobs.failed.connect(partial(show_text, self.error))
        self.form.changed.connect(self._changed)
        self.form.add_results.clicked.connect(self._ask_for_results)
        self.form.remove.clicked.connect(lambda: self._take(self._subjects[:-1]))
        subject = Subject(result, slide=slide, annotations=annotations)
        self._open(lambda _: exporting.first_subjects(subject, result_path, with_other=with_other))

    @property
    def busy(self) -> bool:
        return self._pause.isActive() or self.previews.busy or self.jobs.busy

    def done(self, outcome: int) -> None:
        self._pause.stop()
        self.previews.close()
        self.jobs.close()
        super().done(outcome)

    def save_as(self, path: Path) -> None:
        subjects, options, origin = self._subjects, self.form.options(), self.form.value("origin")

        def saved(_: None) -> None:
            self._out, self._folder = path, path.parent
            self._show_command(options)
            self.status.setText(f"Saved {path}")

        show_text(self.error, None)
        self.jobs.submit(
            "save", "Saving", lambda _: exporting.write(subjects, path, options, origin), saved
        )

    def _lay_out(self) -> None:
        middle, side = QWidget(), QWidget()
        column_in(middle, self.error, self.locate, self.preview, self.about, stretch=[2], gap=6)
        texts = column_in(
            side, self.caption, self.notes, self.command, self.hint, stretch=[2], gap=6
        )
        texts.setStretch(0, 3)
        self.form.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * 44)
        side.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * 38)
        row_in(self.body, self.form, middle, side, stretch=[1], gap=12)
        for widget in (self.locate, self.hint):
            widget.hide()
        self.resize(1220, 670)

    def _open(self, revise: Callable[[list[Subject]], list[Subject]]) -> None:
        """Replace the subjects by what `revise` makes of them, off the main thread."""
        subjects = self._subjects
        self.jobs.submit("open", "Opening", lambda _: revise(subjects), self._take)

    def _take(self, subjects: list[Subject]) -> None:
        self._subjects = subjects
        self.locate.setVisible(any(subject.lacks_slide for subject in subjects))
        self.form.offer(subjects)

    def _changed(self) -> None:
        self.previews.cancel()
        self.status.clear()
        self._out = None
        self.about.setText("Drawing…")
        self._is_ready = False
        self._show_busy(self.jobs.busy)
        self._pause.start()

    def _redraw(self) -> None:
        if not self._subjects:
            return
        try:
            subjects, options = self._subjects, self.form.options()
        except InputError as error:
            self._refuse(str(error))
            return
        self._show_command(options)
        if self.form.suffix not in FORMATS:
            self._show(None, None)
            return

        def draw(_: object) -> tuple[Figure, Pixels]:
            figure = exporting.figure_of(subjects, options)
            return figure, np.asarray(figure.preview(*_PREVIEW_BOX))

        self.previews.submit("preview", "Drawing", draw, lambda drawn: self._show(*drawn))

    def _show(self, figure: Figure | None, pixels: Pixels | None, refusal: str = "") -> None:
        if pixels is None:
            self.preview.show_words(_ABOUT.get(self.form.suffix, ""))
        else:
            self.preview.show_picture(pixels)
        self.about.setText(figure.size_in_words if figure else "")
        self.caption.show_text(figure.caption if figure else "")
        self.caption.setVisible(self.form.suffix in FORMATS)
        suffix, origin = self.form.suffix, self.form.value("origin")
        notes = figure.notes if figure else exporting.notes_on(self._subjects[0], suffix, origin)
        show_text(
            self.notes, textwrap.shorten(" ".join(notes), _MOST_NOTE_LETTERS, placeholder=" …")
        )
        show_text(self.error, refusal)
        self._is_ready = not refusal
        self._show_busy(self.jobs.busy)

    def _refuse(self, message: str) -> None:
        self.command.show_text("")
        self._show(None, None, message)

    def _show_command(self, options: FigureOptions) -> None:
        origin = self.form.value("origin")
        line = command_line(self._subjects, self._suggested_path(), options, origin)
        self.command.show_text(line)
        hint = f"To run it, first save the result, and put its name in place of {UNSAVED}."
        show_text(self.hint, hint if UNSAVED in line else None)

    def _suggested_path(self) -> Path:
        """Give the path just saved, or else a name that does not give away a hidden one."""
        if self._out:
            return self._out
        names = Names(self.form.value("hide_names"))
        (title,) = names.row_titles([self._subjects[0].result])
        prefix = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", f"{title}-") if title else ""
        return self._folder / f"{prefix}ttis{self.form.suffix}"

    def _show_busy(self, busy: bool) -> None:
        super()._show_busy(busy and bool(self._subjects))
        self.go.setEnabled(self._is_ready and not busy)
        for widget in (self.form, self.locate):
            widget.setEnabled(not busy)

    def _dismiss(self) -> None:
        if self._subjects:
            super()._dismiss()
        else:  # cancelling the first opening would leave the dialog empty
            self.reject()

    def _start(self) -> None:
        suggestion = self._suggested_path().with_suffix(self.form.suffix)
        ask_where_to_save(self, "export", suggestion, self.save_as)

    def _ask_for_results(self) -> None:
        def add(*files: Path) -> None:
            self._open(lambda subjects: exporting.with_results(subjects, list(files)))

        ask_for_files(self, "results", suffixes.RESULTS, add, self._folder, several=True)

    def _ask_for_slide(self) -> None:
        def use(path: Path) -> None:
            self._open(lambda subjects: exporting.with_located_slide(subjects, path))

        lost = next(subject for subject in self._subjects if subject.lacks_slide)
        chooser = ask_for_files(self, "slide", suffixes.SLIDES, use, self._folder)
        chooser.setWindowTitle(f"Locate {lost.result.slide_id}")
