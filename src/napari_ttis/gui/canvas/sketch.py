"""Lines over the slide, and the tools that draw them: the ruler and the freehand region."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QApplication, QWidget

from napari_ttis.core.arrays import Array, Floats
from napari_ttis.gui.canvas import framing
from napari_ttis.gui.canvas.captions import caption_box, draw_caption, place_beside
from napari_ttis.gui.kit.labels import draw_label, label_radius
from napari_ttis.overlay.legends import Label, placed
from napari_ttis.palettes import INK, WHITE, Colour

RULER, REGION = "ruler", "region"


class Mark(NamedTuple):
    geometry: Any
    """A shapely geometry in level-0 pixels, of which the outline is drawn."""
    colour: Colour = WHITE
    text: str = ""
    """It may have several lines."""
    least_width: float = 0
    """While it is narrower than this on screen, its text is left out so as to hide no tissue."""


def length_text(pixels: float, mpp: float | None) -> str:
    return f"{pixels * mpp / 1000:.3f} mm" if mpp else f"{pixels:,.0f} px (µm/px unknown)"


def enclosed(points: Sequence[Any]) -> Any:
    """The area within a freehand line, which may cross itself."""
    if len(points) < 3:
        return shapely.Polygon()
    return shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)


class Sketch(QWidget):
    """Lies over the canvas, and takes the mouse only while a tool is in hand."""

    clicked = Signal(float, float, bool)
    """A level-0 point, and whether Shift was held."""
    measured = Signal(object)
    drawn = Signal(object, bool)
    tool_changed = Signal()

    def __init__(self, viewer: Any, canvas: QWidget, slide_layer: Callable[[], Any]) -> None:
        super().__init__(canvas)
        self._viewer, self._slide_layer = viewer, slide_layer
        self._groups: dict[str, list[Mark]] = {}
        self._labels: list[tuple[Label, Floats]] = []
        self._stroke: list[Floats] = []
        self._pressed_at = QPointF()
        self.mpp: float | None = None
        self.keep_clear_of: Sequence[QWidget] = ()
        """The canvas's strips and cards, which would hide a mark's text."""
        self.tool: str | None = None
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.resize(canvas.size())
        self.hide()
        canvas.installEventFilter(self)

    def set_marks(self, group: str, marks: list[Mark]) -> None:
        if marks != self.marks(group):
            self._groups[group] = marks
            self._show_if_needed()

    def set_labels(self, labels: list[Label], coords: Array, patch_size: float) -> None:
        self._labels = [(one, coords[one.row] + np.array([[0], [patch_size]])) for one in labels]
        self._show_if_needed()

    def placed_labels(self) -> list[tuple[Label, Floats]]:
        """The labels that have room, with the middle of each in a panel's pixels."""
        if (layer := self._slide_layer()) is None or not self._labels:
            return []
        box, zoom = framing.visible_box(self._viewer, layer), framing.zoom_of(self._viewer, layer)
        patches = [(label, (corners - box[0]) * zoom) for label, corners in self._labels]
        return placed(patches, framing.panel_size(self._viewer), label_radius(self.fontMetrics()))

    def marks(self, group: str) -> list[Mark]:
        return self._groups.get(group, [])

    def set_tool(self, tool: str | None) -> None:
        self.tool, self._stroke = tool, []
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents, tool is None)
        self._show_if_needed()
        self.tool_changed.emit()

    def eventFilter(self, canvas: QObject, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self.resize(event.size())
        elif event.type() == QEvent.Type.MouseButtonPress:
            self._pressed_at = event.position()
        elif event.type() == QEvent.Type.MouseButtonRelease and self._is_usable(event):
            moved = (event.position() - self._pressed_at).manhattanLength()
            if moved < QApplication.startDragDistance() / 2:
                self.clicked.emit(*self._slide_point(event), has_shift(event))
        return False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._is_usable(event):
            self._pressed_at = event.position()
            self._stroke = [self._slide_point(event)]

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._stroke:
            kept = self._stroke[:1] if self.tool == RULER else self._stroke
            self._stroke = [*kept, self._slide_point(event)]
            self.set_marks(self.tool or "", [self._stroke_mark()])

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        stroke, tool = self._stroke, self.tool
        if not stroke:
            return
        self.set_tool(None)
        if tool == RULER:
            self.measured.emit(shapely.LineString(stroke))
            return
        self.set_marks(REGION, [])
        if not (region := enclosed(stroke)).is_empty:
            self.drawn.emit(region, has_shift(event))

    def paintEvent(self, event: QPaintEvent) -> None:
        if (layer := self._slide_layer()) is None:
            return
        box, zoom = framing.visible_box(self._viewer, layer), framing.zoom_of(self._viewer, layer)
        marks = [mark for group in self._groups.values() for mark in group]
        # Only what is in view, at the screen's detail: an annotation can have a million vertices.
        reach = (box + np.array([[-8], [8]]) / zoom).ravel()
        clipped = shapely.clip_by_rect([_outline(mark.geometry) for mark in marks], *reach)
        lines = shapely.simplify(clipped, 0.3 / zoom, preserve_topology=False)
        painter, labels = QPainter(self), self.placed_labels()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for corner in framing.panel_corners(self._viewer):
            panel = QRectF(*corner, *framing.panel_size(self._viewer))
            painter.setClipRect(panel)
            for mark, line in zip(marks, lines, strict=True):
                for part in shapely.get_parts(line):
                    points = (shapely.get_coordinates(part) - box[0]) * zoom + corner
                    _draw_line(painter, points, mark.colour)
            taken = [QRectF(part.geometry()) for part in self.keep_clear_of if part.isVisible()]
            taken += [draw_label(painter, middle + corner, label) for label, middle in labels]
            for mark, line in zip(marks, lines, strict=True):
                if mark.text and not line.is_empty:
                    seen = shapely.clip_by_rect(mark.geometry, *reach)
                    near, far = (np.reshape(seen.bounds, (2, 2)) - box[0]) * zoom + corner
                    _draw_text(painter, mark, QRectF(*near, *far - near), panel, taken)
        painter.end()

    def _show_if_needed(self) -> None:
        # Even when empty, a transparent widget is blended into every frame.
        self.setVisible(bool(self.tool or self._labels or any(self._groups.values())))
        self.update()

    def _is_usable(self, event: QMouseEvent) -> bool:
        return event.button() == Qt.MouseButton.LeftButton and self._slide_layer() is not None

    def _slide_point(self, event: QMouseEvent) -> Floats:
        """The level-0 point under the mouse. A drag stays with the panel in which it began."""
        layer, corners = self._slide_layer(), framing.panel_corners(self._viewer)
        began = corners <= (self._pressed_at.x(), self._pressed_at.y())
        corner = corners[max(np.flatnonzero(began.all(axis=1)), default=0)]
        offset = (event.position().x(), event.position().y()) - corner
        zoom = framing.zoom_of(self._viewer, layer)
        return framing.visible_box(self._viewer, layer)[0] + offset / zoom

    def _stroke_mark(self) -> Mark:
        line = shapely.LineString(self._stroke)
        return Mark(line, text=length_text(line.length, self.mpp) if self.tool == RULER else "")


def has_shift(event: QMouseEvent) -> bool:
    return bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)


def _outline(geometry: Any) -> Any:
    return geometry.boundary if geometry.area else geometry


def _draw_line(painter: QPainter, points: Floats, colour: Colour) -> None:
    """Draw a mark's line. A dark rim keeps any colour visible on any tissue."""
    line = QPolygonF([QPointF(x, y) for x, y in points.tolist()])
    for own, width in ((INK, 4), (colour, 2)):
        painter.setPen(QPen(QColor(*own), width))
        painter.drawPolyline(line)


def _draw_text(
    painter: QPainter, mark: Mark, bounds: QRectF, panel: QRectF, taken: list[QRectF]
) -> None:
    """Write a mark's text beside its bounds on screen, or on the middle of a long line."""
    if bounds.width() < mark.least_width:
        return
    box = caption_box(painter, mark.text, panel)
    box.moveCenter(bounds.center())
    if mark.geometry.area or max(bounds.width(), bounds.height()) < 2 * box.width():
        box = place_beside(box, bounds, panel, taken)
    draw_caption(painter, box, mark.text, mark.colour)
