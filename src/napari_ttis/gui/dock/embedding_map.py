"""The embedding map, with a lasso."""

from typing import Any

import numpy as np
import shapely
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QPolygonF
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_ttis.core.arrays import Floats
from napari_ttis.gui.canvas.sketch import enclosed, has_shift
from napari_ttis.gui.kit.widgets import pixmap_of
from napari_ttis.overlay.scatter import fitted, scatter
from napari_ttis.palettes import INK
from napari_ttis.workspace.explore.findings import Findings
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.state import Workspace

_CLICK_REACH = 6


class EmbeddingMap(QWidget):
    def __init__(self, workspace: Workspace, inspection: Inspection, findings: Findings) -> None:
        super().__init__(minimumHeight=150)
        self._workspace, self._inspection, self._findings = workspace, inspection, findings
        self._picture, self._lasso = QPixmap(), list[tuple[float, float]]()
        self._drawn: Any = None
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def places(self) -> Floats | None:
        """Where each patch lies in this widget."""
        points = self._findings.projection() if self._workspace.result else None
        return None if points is None else fitted(points, (self.width(), self.height()))

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, places = QPainter(self), self.places()
        result, display = self._workspace.result, self._workspace.display
        if result is None or places is None:
            has_bag = self._workspace.inputs.bag is not None
            text = "Projecting…" if has_bag else "This needs the embeddings, which are not open."
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, text)
            painter.end()
            return
        if self._drawn != (drawn := (result, display, self.size())):
            views = display.shown_views(result)
            size, shown = (self.width(), self.height()), display.patch_map(result)
            self._picture = pixmap_of(scatter(result, places, size, shown, views, display.picked))
            self._drawn = drawn
        painter.drawPixmap(0, 0, self._picture)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for colour, width in ((QColor("white"), 4), (QColor(*INK), 2)):
            painter.setPen(QPen(colour, width))
            painter.drawPolygon(QPolygonF([QPointF(*point) for point in self._lasso]))
            if self._inspection.focus is not None:
                painter.drawEllipse(QPointF(*places[self._inspection.focus].tolist()), 7, 7)
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._lasso = []
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._lasso.append((event.position().x(), event.position().y()))
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        lasso, self._lasso = self._lasso, []
        result, places = self._workspace.result, self.places()
        self.update()
        if result is None or places is None or not lasso:
            return
        shown = np.flatnonzero(result.clusters >= 0)
        if np.ptp(lasso, axis=0).max() > _CLICK_REACH / 2:
            inside = shapely.contains_xy(enclosed(lasso), *places[shown].T)
            self._inspection.pick_rows("Lassoed patches", shown[inside], add=has_shift(event))
            return
        gaps = np.hypot(*(places[shown] - lasso[0]).T)
        if gaps.min() <= _CLICK_REACH:
            self._inspection.visit(int(shown[gaps.argmin()]))
        else:
            self._inspection.set_pick(None)
