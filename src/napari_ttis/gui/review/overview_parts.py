"""The overview's pictures: the confusion matrix and the map of slides."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import QPointF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from qtpy.QtWidgets import (
    QHeaderView,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from napari_ttis.gui.canvas.cards import legend_markup
from napari_ttis.gui.kit.widgets import (
    CompactMenu,
    as_tip,
    column_in,
    pixmap_of,
    text_label,
)
from napari_ttis.overlay.legends import Legend
from napari_ttis.palettes import INK, RIGHT, WRONG
from napari_ttis.review.overview import LABEL, PREDICTION, Confusion, Overview

_REACH = 10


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
