"""A small map of the whole slide, which shows where you are."""

import numpy as np
from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from qtpy.QtWidgets import QWidget

from napari_ttis.core.arrays import Floats
from napari_ttis.gui.canvas.backdrop import Backdrop
from napari_ttis.gui.kit.widgets import pixmap_of
from napari_ttis.palettes import INK

_SIDE = 150
_LEAST_MARK = 6


class Minimap(QWidget):
    chosen = Signal(object)
    """A level-0 point."""

    def __init__(self, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._backdrop: Backdrop | None = None
        self._picture, self._scale, self._view = QPixmap(), 1.0, QRectF()
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.hide()

    def show_view(self, backdrop: Backdrop | None, box: Floats | None) -> None:
        """Mark the box on screen. The map hides while much of the slide is in view."""
        if backdrop is None or box is None:
            self._backdrop = None
            self.hide()
            return
        seen = np.diff(box.clip(0, backdrop.size), axis=0).prod() / np.prod(
            backdrop.size, dtype=float
        )
        if seen < 0.25 and backdrop is not self._backdrop:
            self._load(backdrop)
        self.setVisible(bool(seen < 0.25))
        sides = np.maximum((box[1] - box[0]) * self._scale, _LEAST_MARK)
        self._view = QRectF(*(box.mean(axis=0) * self._scale - sides / 2), *sides)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawPixmap(self.rect(), self._picture)
        painter.setPen(QColor("gray"))
        painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
        for colour, width in ((QColor("white"), 4), (QColor(*INK), 2)):
            painter.setPen(QPen(colour, width))
            painter.drawRect(self._view)
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.chosen.emit(np.array([event.position().x(), event.position().y()]) / self._scale)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons():
            self.mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        event.accept()  # or the canvas would take it for a click on a patch

    def _load(self, backdrop: Backdrop) -> None:
        self._backdrop, self._scale = backdrop, _SIDE / max(backdrop.size)
        width, height = np.ceil(np.divide(backdrop.size, 2 ** (len(backdrop.levels) - 1)))
        self._picture = pixmap_of(backdrop.levels[-1][: int(height), : int(width)])
        self.resize(*(max(1, round(side * self._scale)) for side in backdrop.size))
