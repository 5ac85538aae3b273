"""Numbers in discs, as they stand on the slide, on pictures and in plots."""

from typing import Any

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QFontMetrics, QPainter, QPen

from napari_ttis.overlay.legends import Label
from napari_ttis.palettes import INK, WHITE, ink_on


def label_radius(metrics: QFontMetrics) -> float:
    return metrics.height() / 2 + 1.5


def draw_label(painter: QPainter, middle: Any, label: Label) -> QRectF:
    """Draw a label, and give the box that it takes."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    font = painter.font()
    font.setBold(True)
    painter.setFont(font)
    radius = label_radius(painter.fontMetrics())
    box = QRectF(
        0, 0, max(2 * radius, painter.fontMetrics().horizontalAdvance(label.text) + 6), 2 * radius
    )
    box.moveCenter(QPointF(*map(float, middle)))
    painter.setPen(QPen(QColor(*(INK if label.colour == WHITE else WHITE)), 1.2))
    painter.setBrush(QColor(*label.colour))
    painter.drawRoundedRect(box, radius, radius)
    painter.setPen(QColor(*ink_on(label.colour)))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, label.text)
    painter.restore()
    return box
