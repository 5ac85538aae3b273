"""The Export dialog: a figure with its preview, a report, GeoJSON or a table."""

import re
import textwrap
from functools import partial
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import (
    QDialog,
    QFileDialog,
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.result import Result
from napari_ttis.figures import exporting
from napari_ttis.figures.commands import UNSAVED, SavedSubject, command_line
from napari_ttis.figures.figure import Figure
from napari_ttis.figures.options import FORMATS, FigureOptions, Region
from napari_ttis.figures.panels import Layers
from napari_ttis.figures.subjects import Subject
from napari_ttis.gui.dialogs.export_form import ExportForm, OnScreen
from napari_ttis.gui.dialogs.export_parts import CopyBox, Preview, ask_for_files
from napari_ttis.gui.kit.main_thread import MainThread
from napari_ttis.gui.kit.widgets import callout, row, show_text, text_label
from napari_ttis.io import suffixes
from napari_ttis.io.annotations import Annotations
from napari_ttis.io.slides.base import Slide
from napari_ttis.workspace.jobs import Jobs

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


class ExportDialog(QDialog):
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
    ) -> None:
        """`region` is the level-0 box on screen, and `result_path` the saved result, if any."""
        super().__init__(parent)
        self.setWindowTitle("Export")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._entries: list[SavedSubject] = []
        self._out: Path | None = None
        self._is_ready = False
        self._folder = result_path.absolute().parent if result_path else Path.cwd()
        layers = Layers(shown_map, tuple(shown_views), annotations is not None)
        self.form = ExportForm(OnScreen(exporting.region_on_slide(result, region), layers))
        self.preview, self.about = Preview(), text_label()
        self.caption, self.command = CopyBox("Suggested caption"), CopyBox("Command")
        self.hint, self.status = text_label(), text_label()
        self.notes, self.error = callout("#e0a000"), callout("#e04040")
        self.locate, self.save = QPushButton("Locate the slide…"), QPushButton("Save…")
        self.dismiss, self.progress = QPushButton("Close"), QProgressBar(textVisible=False)
        self._arrange()

        post = MainThread(self).post
        self._previews, self._files = Jobs(post), Jobs(post)
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS, timeout=self._redraw)
        self._previews.failed.connect(self._refuse)
        self._files.failed.connect(partial(show_text, self.error))
        self._files.progressed.connect(self._show_progress)
        self._files.busy_changed.connect(self._show_busy)
        self.form.changed.connect(self._changed)
        self.form.add.clicked.connect(self._ask_for_results)
        self.form.remove.clicked.connect(self._remove_result)
        self.locate.clicked.connect(self._ask_for_slide)
        self.save.clicked.connect(self._ask_where_to_save)
        self.dismiss.clicked.connect(self._dismiss)
        subject = Subject(result, slide=slide, annotations=annotations)
        self._files.submit(
            "open",
            "Opening",
            lambda _: [SavedSubject.of(exporting.with_known_slide(subject), result_path)],
            self._take,
        )

    @property
    def busy(self) -> bool:
        return self._pause.isActive() or self._previews.busy or self._files.busy

    def done(self, outcome: int) -> None:
        self._pause.stop()
        self._previews.close()
        self._files.close()
        super().done(outcome)

    def add_results(self, files: list[Path]) -> None:
        known = self._entries
        self._files.submit(
            "open", "Opening", lambda _: exporting.with_results(known, files), self._take
        )

    def use_slide(self, path: Path) -> None:
        known = self._entries
        self._files.submit(
            "open", "Opening", lambda _: exporting.with_located_slide(known, path), self._take
        )

    def save_as(self, path: Path) -> None:
        entries, options, origin = (
            self._entries,
            self.form.options(),
            self.form.origin.currentData(),
        )

        def saved(_: None) -> None:
            self._out, self._folder = path, path.parent
            self._show_command(options)
            self.status.setText(f"Saved {path}")

        show_text(self.error, None)
        self._files.submit(
            "save", "Saving", lambda _: exporting.write(entries, path, options, origin), saved
        )

    def _arrange(self) -> None:
        middle, side = QVBoxLayout(), QWidget()
        for widget in (self.error, self.locate, self.preview, self.about):
            middle.addWidget(widget, stretch=widget is self.preview)
        words = QVBoxLayout(side)
        words.setContentsMargins(0, 0, 0, 0)
        for widget, stretch in (
            (self.caption, 3),
            (self.notes, 0),
            (self.command, 1),
            (self.hint, 0),
        ):
            words.addWidget(widget, stretch)
        self.form.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * 44)
        side.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * 38)
        columns = QHBoxLayout()
        columns.setSpacing(12)
        columns.addWidget(self.form)
        columns.addLayout(middle, 1)
        columns.addWidget(side)
        whole = QVBoxLayout(self)
        whole.addLayout(columns, 1)
        whole.addWidget(row(self.status, self.progress, self.save, self.dismiss, stretch=[0]))
        for button in self.findChildren(QPushButton):
            button.setAutoDefault(False)  # Enter in a number's box must not press one
        for widget in (self.error, self.notes, self.locate, self.hint):
            widget.hide()
        self.resize(1220, 670)

    def _take(self, entries: list[SavedSubject]) -> None:
        self._entries = entries
        self.locate.setVisible(any(entry.subject.lacks_slide for entry in entries))
        self.form.offer([entry.subject for entry in entries])

    def _changed(self) -> None:
        self._previews.cancel()
        self.status.clear()
        self._out = None
        self.about.setText("Drawing…")
        self._is_ready = False
        self._show_busy(self._files.busy)
        self._pause.start()

    def _redraw(self) -> None:
        if not self._entries:
            return
        try:
            entries, options = self._entries, self.form.options()
        except InputError as error:
            self._refuse(str(error))
            return
        self._show_command(options)
        if self.form.suffix not in FORMATS:
            self._show(None, None)
            return

        def draw(_: object) -> tuple[Figure, Pixels]:
            figure = exporting.figure_of(entries, options)
            return figure, np.asarray(figure.preview(*_PREVIEW_BOX))

        self._previews.submit("preview", "Drawing", draw, lambda drawn: self._show(*drawn))

    def _show(self, figure: Figure | None, pixels: Pixels | None, refusal: str = "") -> None:
        if pixels is None:
            self.preview.show_words(_ABOUT.get(self.form.suffix, ""))
        else:
            self.preview.show_picture(pixels)
        self.about.setText(figure.size_in_words if figure else "")
        self.caption.show_text(figure.caption if figure else "")
        self.caption.setVisible(self.form.suffix in FORMATS)
        suffix, origin = self.form.suffix, self.form.origin.currentData()
        notes = figure.notes if figure else exporting.notes_on(self._entries[0], suffix, origin)
        show_text(
            self.notes, textwrap.shorten(" ".join(notes), _MOST_NOTE_LETTERS, placeholder=" …")
        )
        show_text(self.error, refusal)
        self._is_ready = not refusal
        self._show_busy(self._files.busy)

    def _refuse(self, message: str) -> None:
        self.command.show_text("")
        self._show(None, None, message)

    def _show_command(self, options: FigureOptions) -> None:
        origin = self.form.origin.currentData()
        self.command.show_text(command_line(self._entries, self._suggested_path(), options, origin))
        hint = f"To run it, first save the result, and put its name in place of {UNSAVED}."
        show_text(self.hint, None if self._entries[0].file else hint)

    def _suggested_path(self) -> Path:
        """What was just saved, or else a name that does not give away a hidden one."""
        suffix, hides = self.form.suffix, self.form.hide_names.isChecked()
        if self._out:
            return self._out
        name = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", self._entries[0].subject.result.slide_id)
        return self._folder / f"{'' if hides else name + '-'}ttis{suffix}"

    def _show_progress(self, _: str, done: float) -> None:
        self.progress.setValue(round(100 * done))

    def _show_busy(self, busy: bool) -> None:
        self.progress.setVisible(busy)
        self.dismiss.setText("Cancel" if busy and self._entries else "Close")
        self.save.setEnabled(self._is_ready and not busy)
        for widget in (self.form, self.locate):
            widget.setEnabled(not busy)

    def _dismiss(self) -> None:
        if self._files.busy and self._entries:
            self._files.cancel()
        else:
            self.reject()

    def _remove_result(self) -> None:
        self._take(self._entries[:-1])

    def _ask_for_results(self) -> None:
        mode = QFileDialog.FileMode.ExistingFiles
        ask_for_files(self, "Add results", suffixes.RESULTS, self._folder, mode, self.add_results)

    def _ask_for_slide(self) -> None:
        lost = next(entry.subject for entry in self._entries if entry.subject.lacks_slide)
        title, mode = f"Locate {lost.result.slide_id}", QFileDialog.FileMode.ExistingFile
        ask_for_files(
            self, title, suffixes.SLIDES, self._folder, mode, lambda f: self.use_slide(*f)
        )

    def _ask_where_to_save(self) -> None:
        known, mode = (self.form.suffix,), QFileDialog.FileMode.AnyFile
        ask_for_files(
            self, "Export", known, self._suggested_path(), mode, lambda f: self.save_as(*f)
        )
