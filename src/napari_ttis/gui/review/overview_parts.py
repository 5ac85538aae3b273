"""The overview's pictures: the confusion matrix, the map of slides and the strongest patches."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from qtpy.QtCore import QPointF, QSize, Qt, Signal
from qtpy.QtGui import QColor, QIcon, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from qtpy.QtWidgets import (
    QHeaderView,
    QListWidget,
    QListWidgetItem,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from napari_ttis.core.arrays import Pixels
from napari_ttis.gui.canvas.cards import legend_markup
from napari_ttis.gui.kit.jobs import MainThread, close_with
from napari_ttis.gui.kit.widgets import (
    CompactMenu,
    as_tip,
    column_in,
    hint,
    pixmap_of,
    show_text,
    text_label,
)
from napari_ttis.overlay.legends import Legend
from napari_ttis.palettes import INK, RIGHT, WRONG
from napari_ttis.review.overview import LABEL, PREDICTION, Confusion, Overview, Peak
from napari_ttis.workspace.jobs import Jobs
from napari_ttis.workspace.review.session import Review

_PATCHES, _SIDE, _REACH = 24, 72, 10


class ConfusionTable(QTableWidget):
    chosen = Signal(dict)
    """The filters that a cell stands for."""

    def __init__(self) -> None:
        super().__init__()
        self._classes: list[str] = []
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.setStyleSheet("QHeaderView::section { padding: 2px; }")
        for header in (self.horizontalHeader(), self.verticalHeader()):
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
            header.setMinimumSectionSize(28)
            header.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.verticalHeader().setMaximumWidth(70)
        self.cellClicked.connect(self._on_click)

    def show_counts(self, confusion: Confusion, filters: dict[str, str]) -> None:
        self._classes, counts = confusion
        self.setRowCount(len(counts))
        self.setColumnCount(len(counts))
        self.setHorizontalHeaderLabels(self._classes)
        self.setVerticalHeaderLabels(self._classes)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        for (label, call), count in np.ndenumerate(counts):
            names = self._classes[label], self._classes[call]
            is_chosen = names == (filters.get(LABEL), filters.get(PREDICTION))
            cell = QTableWidgetItem(f"[{count:,}]" if is_chosen else f"{count:,}")
            cell.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
            cell.setToolTip(
                as_tip("Labelled {}, predicted {}. Click to list these.".format(*names))
            )
            opacity = round(170 * shares[label, call] ** 0.5)
            cell.setBackground(QColor(*(RIGHT if label == call else WRONG), opacity))
            self.setItem(label, call, cell)

    def _on_click(self, label: int, call: int) -> None:
        self.chosen.emit({LABEL: self._classes[label], PREDICTION: self._classes[call]})


class _Dots(QWidget):
    def __init__(self, draw: Callable[[QPainter], None], click: Callable[[QPointF], None]) -> None:
        super().__init__(minimumHeight=60)
        self._draw, self._click = draw, click
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def paintEvent(self, event: QPaintEvent) -> None:
        self._draw(painter := QPainter(self))
        painter.end()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._click(event.position())


class SlideMap(QWidget):
    """A dot for each slide. Those whose patches look alike on average lie close."""

    def __init__(self, overview: Overview, go_to: Callable[[int], None]) -> None:
        super().__init__()
        self._overview, self._go_to = overview, go_to
        self._slides: list[int] = []
        self._current: int | None = None
        self._drawn: tuple[object, QPixmap] | None = None
        self.colour = CompactMenu("The column that colours the slides.", lambda _: self._recolour())
        self.colour.offer({title: f"By {title}" for title in overview.columns}, LABEL)
        self.dots, self.legend = _Dots(self._draw, self._click), text_label()
        self.legend.setTextFormat(Qt.TextFormat.RichText)
        column_in(self, self.colour, self.dots, self.legend, stretch=[1], gap=2)

    def show_slides(self, slides: list[int], current: int | None) -> None:
        is_new, self._slides, self._current = slides != self._slides, slides, current
        if is_new:
            self._recolour()
        self.dots.update()

    def _recolour(self) -> None:
        self._drawn, swatches, unknown = None, [], np.isnan(self._overview.points[:, 0]).sum()
        if self.colour.value:
            swatches = self._overview.map(self.colour.value, (16, 16), self._slides)[1]
        remark = f"Not on the map, as their results lack a mean embedding: {unknown:,}."
        self.legend.setText(legend_markup(Legend("", swatches, remark=remark if unknown else "")))
        self.dots.update()

    def _draw(self, painter: QPainter) -> None:
        size = self.dots.width(), self.dots.height()
        if self.colour.value is None:
            return
        if self._drawn is None or self._drawn[0] != size:
            pixels = self._overview.map(self.colour.value, size, self._slides)[0]
            self._drawn = size, pixmap_of(pixels)
        painter.drawPixmap(0, 0, self._drawn[1])
        if self._current is not None:
            place = self._overview.places(size)[self._current]
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(*INK), 2))
            if np.isfinite(place).all():
                painter.drawEllipse(QPointF(*place.tolist()), 7, 7)

    def _click(self, at: QPointF) -> None:
        places = self._overview.places((self.dots.width(), self.dots.height()))[self._slides]
        gaps = np.nan_to_num(np.linalg.norm(places - (at.x(), at.y()), axis=1), nan=np.inf)
        if len(gaps) and gaps.min() <= _REACH:
            self._go_to(self._slides[gaps.argmin()])


class PeakGallery(QWidget):
    """The strongest patch of each listed slide. Pictures are read only while it is on show."""

    def __init__(self, overview: Overview, review: Review, visit: Callable[[Peak], None]) -> None:
        super().__init__()
        self._overview, self._review = overview, review
        self._slides: list[int] = []
        self._asked: object = None
        self.peaks: list[Peak] = []
        self.jobs = Jobs(MainThread(self).post)
        close_with(self, self.jobs)
        digests = (item.digest for item in overview.items if item.digest)
        classes = {name: f"For {name}" for digest in digests for name in digest.class_names}
        self.of = CompactMenu("The class that the patches speak for.", lambda _: self.load())
        self.of.offer({None: "For each slide’s prediction", **classes}, None)
        self.status, self.pictures = hint(), QListWidget(iconSize=QSize(_SIDE, _SIDE))
        self.pictures.setViewMode(QListWidget.ViewMode.IconMode)
        self.pictures.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.pictures.setMovement(QListWidget.Movement.Static)
        self.pictures.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.pictures.setStyleSheet("QListView::item { padding: 0; margin: 0; border: none; }")
        self.pictures.clicked.connect(lambda index: visit(self.peaks[index.row()]))
        self.jobs.failed.connect(partial(show_text, self.status))
        column_in(self, self.of, self.status, self.pictures, stretch=[2], gap=2)

    def show_slides(self, slides: list[int]) -> None:
        self._slides = slides
        self.load()

    def showEvent(self, event: object) -> None:
        self.load()

    def load(self) -> None:
        asked = slides, name, folder = self._slides, self.of.value, self._review.slides_folder
        if asked == self._asked or not self.isVisible():
            return
        self._asked, peaks = asked, self._overview.peaks(slides, name)
        self._show([])
        show_text(self.status, "Reading…")
        self.jobs.cancel()
        self.jobs.submit(
            "pictures",
            "",
            lambda _: self._overview.pictures(peaks, _PATCHES, _SIDE, folder),
            self._show,
        )

    def _show(self, found: Sequence[tuple[Peak, Pixels]]) -> None:
        self.peaks = [peak for peak, _ in found]
        self.pictures.clear()
        for peak, pixels in found:
            picture = QListWidgetItem(QIcon(pixmap_of(pixels)), "", self.pictures)
            picture.setSizeHint(QSize(_SIDE + 2, _SIDE + 2))
            label = f", labelled {peak.item.label}" if peak.item.label else ""
            about = f"{peak.item.slide_id}{label}: {peak.evidence:+.2g} for {peak.class_name}"
            picture.setToolTip(as_tip(about))
        show_text(self.status, None if found else "Pictures need the slides, and their evidence.")
