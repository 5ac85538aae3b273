"""The Trust page: does the prediction hold at other ratios and seeds, and beat luck?"""

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.stability import DRAWS, SEEDS, Stability
from napari_ttis.core.arrays import Floats
from napari_ttis.core.result import Result
from napari_ttis.gui.dock.bars import class_titles
from napari_ttis.gui.kit.widgets import Menu, button, column_in, hint, row, show_text, text_label
from napari_ttis.overlay.palettes import PREDICTION_COLOURS
from napari_ttis.workspace.explore.findings import Analyses
from napari_ttis.workspace.explore.state import Workspace

_BLEND, _ALL = (QColor(*PREDICTION_COLOURS[name]) for name in ("blend", "all patches"))
_BAND, _GRID = QColor(128, 128, 128, 80), QColor(128, 128, 128, 50)
_TICKS = (0.02, 0.05, 0.1, 0.2, 0.5, 1)


class RatioPlot(QWidget):
    """A class's probability, from 0 to 1, against the ratio on a logarithmic axis."""

    def __init__(self) -> None:
        super().__init__(minimumHeight=300)
        self._shown: tuple[Stability, Result, int] | None = None

    def show_class(self, found: Stability, result: Result, class_index: int) -> None:
        self._shown = found, result, class_index
        self.update()

    def point(self, ratio: float, probability: float) -> QPointF:
        line = self.fontMetrics().height()
        area = QRectF(self.rect()).adjusted(2.4 * line, 2 * line, -line, -2.5 * line)
        least = self._shown[0].ratios[0] if self._shown else _TICKS[0]
        across = 1 - float(np.log(ratio) / np.log(least))
        return area.bottomLeft() + QPointF(across * area.width(), -probability * area.height())

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._shown is None:
            return
        found, result, index = self._shown
        assert result.baseline is not None
        assert result.probabilities is not None
        ratios, random, painter = found.ratios, found.random[..., index], QPainter(self)
        self._draw_axes(painter, ratios[0])
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_BAND)
        there_and_back = np.r_[ratios, ratios[::-1]]
        painter.drawPolygon(self._line(there_and_back, np.r_[random.min(1), random.max(1)[::-1]]))
        painter.setPen(QPen(_ALL, 2, Qt.PenStyle.DashLine))
        everything = np.full(len(ratios), result.baseline.probabilities[index])
        painter.drawPolyline(self._line(ratios, everything))
        painter.setPen(QPen(_BLEND, 2.5))
        painter.drawPolyline(self._line(ratios, found.ttis[:, index]))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawEllipse(
            self.point(result.settings.ratio, float(result.probabilities[index])), 5, 5
        )
        painter.end()

    def _line(self, ratios: Floats, probabilities: Floats) -> QPolygonF:
        return QPolygonF(list(map(self.point, ratios.tolist(), probabilities.tolist())))

    def _draw_axes(self, painter: QPainter, least: float) -> None:
        line, ink = self.fontMetrics().height(), self.palette().windowText().color()

        def label(text: str, at: QPointF) -> None:
            box = QRectF(0, 0, self.width(), line)
            box.moveCenter(at)
            painter.setPen(ink)
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)

        for share in (0, 0.25, 0.5, 0.75, 1):
            painter.setPen(_GRID)
            painter.drawLine(self.point(least, share), self.point(1, share))
            label(f"{share:g}", self.point(least, share) - QPointF(1.3 * line, 0))
        for ratio in _TICKS:
            label(f"{100 * ratio:g}", self.point(ratio, 0) + QPointF(0, 0.8 * line))
        label("Patches kept, %", QPointF(self.width() / 2, self.height() - 0.6 * line))
        left = 2 * line
        for name, colour in (("TTIS", _BLEND), ("all patches", _ALL), ("random subsets", _BAND)):
            thickness = 10 if colour is _BAND else 3
            painter.fillRect(QRectF(left, 0.7 * line - thickness / 2, line, thickness), colour)
            painter.drawText(QPointF(left + 1.3 * line, line), name)
            left += 2 * line + self.fontMetrics().horizontalAdvance(name)


class TrustPage(QWidget):
    def __init__(self, workspace: Workspace, analyses: Analyses) -> None:
        super().__init__()
        self._workspace, self._analyses = workspace, analyses
        self._shown: Stability | None = None
        self.check = button("Check this prediction", "", analyses.check_stability)
        self.shown_class, self.plot = Menu("", lambda _: self.refresh()), RatioPlot()
        self.summary, self.obstacle = text_label(), hint()
        about = hint(
            f"This runs TTIS at other ratios and with {SEEDS} seeds. The band spans {DRAWS} random "
            "subsets as large as one view. It shows how steady the prediction is, not whether it "
            "is right."
        )
        buttons = row(self.check, self.shown_class, stretch=[0, 1])
        column_in(self, buttons, self.obstacle, self.plot, self.summary, about).addStretch()

    def refresh(self) -> None:
        result, found = self._workspace.result, self._analyses.stability()
        obstacle = self._workspace.why_no_rerun("Checking")
        if result is None or result.probabilities is None:
            obstacle = "Without a model there is no prediction to check."
        show_text(self.obstacle, obstacle)
        self.check.setEnabled(obstacle is None)
        for widget in (self.shown_class, self.plot, self.summary):
            widget.setVisible(found is not None)
        if found is None or result is None or result.probabilities is None:
            return
        index = self.shown_class.value if found is self._shown else result.probabilities.argmax()
        self._shown = found
        self.shown_class.offer(class_titles(result), int(index))
        self.plot.show_class(found, result, self.shown_class.value)
        self.summary.setText(found.in_words(result.class_names))
