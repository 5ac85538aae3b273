"""Probabilities and ensemble weights, as bars with their numbers."""

from collections.abc import Callable

from qtpy.QtCore import QEvent, QObject, QRect, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QLabel, QWidget

from napari_ttis.core.records.headline import placed_verdict
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import ALL_PATCHES, BLEND, Result
from napari_ttis.gui.kit.widgets import ACCENT, CompactMenu, grid_in, set_tip, text_label
from napari_ttis.overlay.maps import Map
from napari_ttis.palettes import PREDICTION_COLOURS, VIEW_COLOURS, Colour
from napari_ttis.wording.predictions import in_full

_CLEAR = "QLabel { background: transparent; }"
_TIPS = {
    BLEND: "The prediction of TTIS: the views together, each by its weight.",
    ALL_PATCHES: "The model's usual prediction, without TTIS.",
}


def class_titles(result: Result) -> dict[int, str]:
    """The entries of a menu that chooses whose probability is shown."""
    indices = range(len(result.class_names)) if result.has_classes else [result.class_index()]
    return {index: result.task.number_name(index) for index in indices}


class Bar(QLabel):
    """A share from 0 to 1: a bar, and its number to the right."""

    def __init__(self, colour: Colour) -> None:
        super().__init__(
            styleSheet=_CLEAR, alignment=Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        )
        self._colour = QColor(*colour)
        self._share: float | None = 0.0

    def set_share(self, share: float) -> None:
        self._share = share
        self.setText(f"{share:.3f}")

    def set_number(self, text: str) -> None:
        """Show a number that is no share, and so has no bar to be taken for a probability."""
        self._share = None
        self.setText(text)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._share is None:
            self._paint_swatch()
            return
        length = self.width() - self.fontMetrics().horizontalAdvance(" 0.000 ")
        painter = QPainter(self)
        painter.fillRect(0, 2, length, self.height() - 4, QColor(128, 128, 128, 50))
        painter.fillRect(0, 2, round(length * self._share), self.height() - 4, self._colour)
        painter.end()

    def _paint_swatch(self) -> None:
        painter = QPainter(self)
        painter.fillRect(0, 2, self.height() - 4, self.height() - 4, self._colour)
        painter.end()


class PredictionBars(QWidget):
    """Has a line for each prediction, and lights up the one whose evidence is on the slide."""

    def __init__(self, show_evidence_of: Callable[[str, int], object]) -> None:
        """Take what to call with a clicked prediction's name and the class of the bars."""
        super().__init__()
        self._show_evidence_of = show_evidence_of
        self.lit: str | None = None
        self._result: Result | None = None
        self.shown_class = CompactMenu(
            "The class whose probability the bars show.", lambda _: self._fill()
        )
        self._weight = weight = text_label("ensemble weight", wrap=False)
        set_tip(weight, "How much each view counts in the blend. A surer view counts more.")

        grid = grid_in(self, across=8, down=1)
        grid.setContentsMargins(5, 0, 0, 0)
        grid.setColumnStretch(1, 5)
        grid.setColumnStretch(2, 4)
        for column, widget in enumerate((self.shown_class, weight), start=1):
            grid.addWidget(widget, 0, column)
        self.probabilities = {name: Bar(colour) for name, colour in PREDICTION_COLOURS.items()}
        self.weights = {name: Bar(colour) for name, colour in VIEW_COLOURS.items()}
        self._rows: dict[str, list[QWidget]] = {}
        for line, name in enumerate(PREDICTION_COLOURS, start=1):
            title = f"{name} view" if name in VIEW_COLOURS else name
            cells = [text_label(title.capitalize(), bold=name == BLEND, wrap=False)]
            cells[0].setStyleSheet(cells[0].styleSheet() + _CLEAR)
            cells += [
                self.probabilities[name],
                *([self.weights[name]] if name in self.weights else []),
            ]
            self._rows[name] = cells
            for column, cell in enumerate(cells):
                grid.addWidget(cell, line, column)
                cell.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.MouseButtonRelease:
            whose = next(name for name, cells in self._rows.items() if watched in cells)
            self._show_evidence_of(whose, self.shown_class.value)
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.lit is None:
            return
        title = self._rows[self.lit][0].geometry()
        line, painter = QRect(0, title.top(), self.width(), title.height()), QPainter(self)
        tint = QColor(ACCENT)
        painter.fillRect(0, line.top(), 3, line.height(), tint)
        tint.setAlpha(70)
        painter.fillRect(line, tint)
        painter.end()

    def show_result(self, result: Result | None, shown: Map | None) -> None:
        if result is not self._result and result is not None and result.blend is not None:
            # The bars follow the predicted class, unless the user has chosen another.
            earlier, index = self._result, result.class_index()
            is_alike = earlier and earlier.class_names == result.class_names
            if (
                earlier
                and is_alike
                and result.has_classes
                and self.shown_class.value != earlier.class_index()
            ):
                index = self.shown_class.value
            self.shown_class.offer(class_titles(result), index)
        self._result, self.lit = result, shown.whose if shown else None
        self._fill()
        self.update()

    def _fill(self) -> None:
        result = self._result
        self.setVisible(result is not None and result.baseline is not None)
        if result is None or not (predictions := result.predictions):
            return
        for name, view in result.views.items():
            self.weights[name].set_share(view.weight or 0)
        for name, cells in self._rows.items():
            for cell in cells:
                cell.setVisible(name in predictions)
            if name in predictions:
                self._fill_line(name, predictions[name])
        # A number has no classes to choose from, and its views count equally.
        for part in (self.shown_class, self._weight):
            part.setVisible(result.has_classes)
        for bar in () if result.has_classes else self.weights.values():
            bar.hide()

    def _fill_line(self, name: str, prediction: Prediction) -> None:
        bar, cells = self.probabilities[name], self._rows[name]
        task, index = prediction.task, self.shown_class.value
        if task.has_classes:
            bar.set_share(prediction.number(index))
            pairs = zip(task.class_names, prediction.output, strict=True)
            numbers = [f"{label}: {p:.6f}" for label, p in pairs]
        else:
            bar.set_number(in_full(prediction, index))
            numbers = [placed_verdict(prediction)]
        has_evidence = prediction.evidence_method is not None
        click = "Click to see its evidence." if has_evidence else "Its evidence is not known."
        about = _TIPS.get(name, "The model on the patches that this view kept.")
        set_tip(cells[0], f"{about} {click}")
        set_tip(bar, "\n".join([*numbers, click]))
        shapes = Qt.CursorShape
        for cell in cells:
            cell.setCursor(shapes.PointingHandCursor if has_evidence else shapes.ArrowCursor)
