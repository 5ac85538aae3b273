"""A mark's text: its size, and a place beside the mark at which it hides nothing."""

from collections.abc import Sequence

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter

from napari_ttis.palettes import INK, Colour

_FLAGS = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
_PAD_X, _PAD_Y = 5, 2
_GAPS = (5, 28)
"""From the mark. The wider gap leaves room for a numbered badge at its corner."""
_MARGIN = 4


def caption_box(painter: QPainter, text: str, panel: QRectF) -> QRectF:
    """Measure a text of one line or several, wrapped so that it fits the panel."""
    room = QRectF(0, 0, panel.width() - 2 * (_PAD_X + _MARGIN), panel.height())
    return painter.boundingRect(room, _FLAGS, text).adjusted(-_PAD_X, -_PAD_Y, _PAD_X, _PAD_Y)


def place_beside(box: QRectF, mark: QRectF, panel: QRectF, taken: Sequence[QRectF]) -> QRectF:
    """Move a box to the side of a mark at which it covers the least of it, and of `taken`."""
    middle, places = mark.center(), []
    for gap in _GAPS:
        down = (mark.height() + box.height()) / 2 + gap
        right = (mark.width() + box.width()) / 2 + gap
        for x, y in ((0, down), (0, -down), (right, 0), (-right, 0)):
            places.append(_within(panel, box, middle + QPointF(x, y)))

    def cost(place: QRectF) -> tuple[float, float]:
        return _overlap(place, mark), sum(_overlap(place, other) for other in taken)

    return min(places, key=cost)


def draw_caption(painter: QPainter, box: QRectF, text: str, colour: Colour) -> None:
    painter.fillRect(box, QColor(*INK))
    painter.setPen(QColor(*colour))
    # One spare pixel a side, or rounding could wrap the longest line once more.
    painter.drawText(box.adjusted(_PAD_X - 1, 0, 1 - _PAD_X, 0), _FLAGS, text)


def _within(panel: QRectF, box: QRectF, middle: QPointF) -> QRectF:
    """Put a box as near to `middle` as the panel allows."""
    room, moved = panel.adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN), QRectF(box)
    moved.moveCenter(middle)
    moved.moveLeft(max(room.left(), min(moved.left(), room.right() - box.width())))
    moved.moveTop(max(room.top(), min(moved.top(), room.bottom() - box.height())))
    return moved


def _overlap(one: QRectF, other: QRectF) -> float:
    shared = one.intersected(other)
    return shared.width() * shared.height()
