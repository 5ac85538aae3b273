"""Cards that float over the canvas: the legend, and the facts of the patch under the cursor."""

import html
from bisect import bisect_left

from qtpy.QtCore import QEvent, QObject, QPoint, Qt
from qtpy.QtWidgets import QLabel, QWidget

from napari_ttis.gui.kit.widgets import CARD_STYLE
from napari_ttis.overlay.legends import Legend, round_below
from napari_ttis.palettes import Colour

_MARGIN = 8
_SCALE_BAR_WIDTH = 225
_RAMP_STEPS = 24
_BAR_STYLE = "background: rgba(255, 255, 255, 200); color: black; border-bottom: 3px solid black;"


class CanvasCards(QObject):
    def __init__(self, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._canvas = canvas
        self.legend = self._card(Qt.TextFormat.RichText)
        self.hover = self._card(Qt.TextFormat.PlainText)
        self.pixel_bar = self._card(Qt.TextFormat.PlainText)
        self.pixel_bar.setStyleSheet(_BAR_STYLE)
        self.pixel_bar.setAlignment(Qt.AlignmentFlag.AlignCenter)
        canvas.installEventFilter(self)

    def show_legends(self, legends: list[Legend]) -> None:
        self.legend.setText("<br>".join(map(legend_markup, legends)))
        self.legend.setVisible(bool(legends))
        self._place_legend()

    def show_pixel_bar(self, zoom: float | None) -> None:
        """A scale bar for a slide without µm/px, where napari's own would count in "kpixel"."""
        bar = self.pixel_bar
        bar.setVisible(zoom is not None)
        if zoom is not None:
            pixels = round_below((_SCALE_BAR_WIDTH - 3 * _MARGIN) / zoom)
            bar.setText(f"{pixels:,.7g} px")
            bar.setFixedSize(round(pixels * zoom), bar.fontMetrics().height() + 6)
            self._place_legend()

    def show_hover(self, text: str | None, at: QPoint) -> None:
        card, canvas = self.hover, self._canvas
        card.setVisible(bool(text))
        if text:
            card.setText(text)
            card.adjustSize()
            x, y = at.x() + 2 * _MARGIN, at.y() + 2 * _MARGIN
            if x + card.width() > canvas.width():
                x = at.x() - _MARGIN - card.width()
            if y + card.height() > canvas.height():
                y = at.y() - _MARGIN - card.height()
            card.move(x, y)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._place_legend()
        elif event.type() == QEvent.Type.Leave:
            self.hover.hide()
        return False

    def close(self) -> None:
        for part in (self.legend, self.hover, self.pixel_bar, self):
            part.deleteLater()

    def _card(self, text_format: Qt.TextFormat) -> QLabel:
        card = QLabel(self._canvas)
        card.setTextFormat(text_format)
        card.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        card.setStyleSheet(CARD_STYLE)
        card.hide()
        return card

    def _place_legend(self) -> None:
        legend, bar = self.legend, self.pixel_bar
        bar.move(
            self._canvas.rect().bottomRight() - bar.rect().bottomRight() - QPoint(_MARGIN, _MARGIN)
        )
        legend.setWordWrap(False)
        width = min(legend.sizeHint().width(), max(200, self._canvas.width() - _SCALE_BAR_WIDTH))
        legend.setWordWrap(True)
        height = legend.heightForWidth(width)
        # Wrapped lines need less than the whole width, and the rest would only cover tissue.
        widths = range(min(width, legend.minimumSizeHint().width()), width + 1)
        narrowest = bisect_left(widths, True, key=lambda w: legend.heightForWidth(w) <= height)
        legend.resize(widths[narrowest], height)
        legend.move(_MARGIN, self._canvas.height() - legend.height() - _MARGIN)


def legend_markup(legend: Legend) -> str:
    def block(colour: Colour, width: int) -> str:
        return f"<span style='background-color: rgb{colour}'>{'&nbsp;' * width}</span>"

    def words(text: str) -> str:
        return html.escape(text).replace(" ", "&nbsp;")

    parts = [f"<b>{html.escape(legend.title)}</b>"] if legend.title else []
    if legend.ramp:
        ramp = legend.ramp.colours
        steps = (ramp[i * (len(ramp) - 1) // (_RAMP_STEPS - 1)] for i in range(_RAMP_STEPS))
        low, high = words(legend.ramp.low), words(legend.ramp.high)
        parts.append(f"{low}&nbsp;{''.join(block(colour, 1) for colour in steps)}&nbsp;{high}")
    parts += [
        f"{block(colour, 3)}&nbsp;{words(name)}" if colour else words(name)
        for name, colour, _ in legend.swatches
    ]
    remark = legend.remark and f"<i>{html.escape(legend.remark)}</i>"
    return "&nbsp; ".join(filter(None, [*parts, remark]))
