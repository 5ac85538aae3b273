"""A small plot of lines and bands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_ttis.core.arrays import Floats
from napari_ttis.palettes import Colour

_BAND, _GRID = QColor(128, 128, 128, 80), QColor(128, 128, 128, 50)


class Line(NamedTuple):
    name: str
    colour: Colour | None
    """None for that of the text."""
    values: Floats
    is_dashed: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Curves:
    title: str
    """Under the x axis."""
    x: Floats
    lines: Sequence[Line]
    band: tuple[str, Floats]
    """A name, and (draws, x) values whose range is shaded."""
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    """The least and the greatest are the ends of the axis, as for x."""
    scale: Callable[[float], float] = float
    """Of the x axis."""
    marked: tuple[float, float] | None = None


class Plot(QWidget):
    def __init__(self) -> None:
        super().__init__(minimumHeight=190)
        self.curves: Curves | None = None

    def show_curves(self, curves: Curves | None) -> None:
        self.curves = curves
        self.setVisible(curves is not None)
        self.update()

    def point(self, x: float, y: float) -> QPointF:
        assert self.curves is not None
        curves, line = self.curves, self.fontMetrics().height()
        area = QRectF(self.rect()).adjusted(self._left_margin(curves), 2 * line, -line, -2.5 * line)
        ends = [curves.scale(end([*curves.x_ticks, *curves.x])) for end in (min, max)]
        across = np.interp(curves.scale(x), ends, (0, area.width()))
        up = np.interp(y, (min(curves.y_ticks), max(curves.y_ticks)), (0, area.height()))
        return area.bottomLeft() + QPointF(float(across), -float(up))

    def paintEvent(self, event: QPaintEvent) -> None:
        if (curves := self.curves) is None:
            return
        painter, x, draws = QPainter(self), curves.x, curves.band[1]
        self._draw_axes(painter, curves)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_BAND)
        painter.drawPolygon(self._line(np.r_[x, x[::-1]], np.r_[draws.min(0), draws.max(0)[::-1]]))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for _, colour, values, is_dashed in reversed(curves.lines):
            style = Qt.PenStyle.DashLine if is_dashed else Qt.PenStyle.SolidLine
            painter.setPen(QPen(self._colour(colour), 2 if is_dashed else 2.5, style))
            painter.drawPolyline(self._line(x, values))
        if curves.marked is not None:
            painter.drawEllipse(self.point(*curves.marked), 5, 5)
        painter.end()

    def _left_margin(self, curves: Curves) -> float:
        metrics = self.fontMetrics()
        widest = max(map(metrics.horizontalAdvance, curves.y_ticks.values()))
        return max(2.6 * metrics.height(), widest + 0.6 * metrics.height())

    def _colour(self, colour: Colour | None) -> QColor:
        return QColor(*colour) if colour else self.palette().windowText().color()

    def _line(self, x: Floats, y: Floats) -> QPolygonF:
        return QPolygonF(list(map(self.point, x.tolist(), y.tolist())))

    def _draw_axes(self, painter: QPainter, curves: Curves) -> None:
        line, ink = self.fontMetrics().height(), self.palette().windowText().color()

        def label(text: str, at: QPointF) -> None:
            box = QRectF(0, 0, self.width(), line)
            box.moveCenter(at)
            painter.setPen(ink)
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)

        left, right = (end([*curves.x_ticks, *curves.x]) for end in (min, max))
        for y, text in curves.y_ticks.items():
            painter.setPen(_GRID)
            painter.drawLine(self.point(left, y), self.point(right, y))
            label(
                text, self.point(left, y) - QPointF(self._left_margin(curves) / 2 + 0.1 * line, 0)
            )
        for x, text in curves.x_ticks.items():
            label(text, self.point(x, min(curves.y_ticks)) + QPointF(0, 0.8 * line))
        label(curves.title, QPointF(self.width() / 2, self.height() - 0.6 * line))
        keys = [(each.name, self._colour(each.colour), 3) for each in curves.lines]
        at = 1.0 * line
        for name, colour, thickness in [*keys, (curves.band[0], _BAND, 10)]:
            painter.fillRect(QRectF(at, 0.7 * line - thickness / 2, line, thickness), colour)
            painter.drawText(QPointF(at + 1.3 * line, line), name)
            at += 2 * line + self.fontMetrics().horizontalAdvance(name)
