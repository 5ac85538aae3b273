"""The strip of tools over the canvas: magnifications, the ruler and the freehand region."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFrame, QHBoxLayout, QLabel, QPushButton, QWidget

from napari_ttis.gui.canvas.sketch import REGION, RULER, Sketch
from napari_ttis.gui.kit.widgets import set_tip

MAGNIFICATIONS = (2, 5, 10, 20, 40)

_STYLE = """
QFrame { background: rgb(84, 90, 100); border-radius: 4px; color: white; }
QPushButton { background: transparent; color: white; padding: 1px 5px; min-height: 16px; }
QPushButton:hover { background: rgb(110, 118, 130); }
QPushButton:checked { background: #0a6fc2; }
QPushButton:disabled { background: transparent; border: none; color: rgb(150, 155, 165); }
"""


class CanvasTools(QFrame):
    magnified = Signal(int)
    """0 for the whole slide."""

    def __init__(self, canvas: QWidget, sketch: Sketch) -> None:
        super().__init__(canvas, styleSheet=_STYLE)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self._sketch = sketch
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(6, 2, 2, 2)
        self._row.setSpacing(0)
        self.magnification = QLabel(styleSheet="font-weight: bold;")
        self.magnification.setMinimumWidth(self.fontMetrics().horizontalAdvance("0.000 % ..."))
        self._row.addWidget(self.magnification)
        self.steps = {}
        for key, step in enumerate((0, *MAGNIFICATIONS)):
            self.steps[step] = self._add(f"{step}×" if step else "Fit", f"Key {key}")
            self.steps[step].clicked.connect(lambda _, step=step: self.magnified.emit(step))
        self.tools = {
            RULER: self._add("Ruler", "Drag to measure (R). Esc removes the line."),
            REGION: self._add("Draw", "Drag around a region (D). With Shift, it is added."),
        }
        for name, button in self.tools.items():
            button.setCheckable(True)
            button.clicked.connect(lambda _, name=name: self.toggle(name))
        sketch.tool_changed.connect(self._show_tool)
        self.adjustSize()
        self.hide()

    def toggle(self, tool: str) -> None:
        self._sketch.set_tool(None if self._sketch.tool == tool else tool)

    def show_zoom(self, zoom: float, mpp: float | None) -> None:
        value, unit = (magnification(zoom, mpp), "×") if mpp else (100 * zoom, " %")
        self.magnification.setText(f"{value:.2g}{unit}" if value < 10 else f"{value:.0f}{unit}")
        set_tip(
            self.magnification,
            "At 10×, one screen pixel is 1 µm."
            if mpp
            else "The magnification is unknown until µm/px is set, under “More settings”.",
        )
        for step in MAGNIFICATIONS:
            self.steps[step].setEnabled(mpp is not None)

    def _add(self, text: str, tip: str) -> QPushButton:
        button = QPushButton(text, focusPolicy=Qt.FocusPolicy.NoFocus)
        set_tip(button, tip)
        self._row.addWidget(button)
        return button

    def _show_tool(self) -> None:
        for name, button in self.tools.items():
            button.setChecked(name == self._sketch.tool)


def magnification(zoom: float, mpp: float) -> float:
    """Scanners call 0.5 µm/px 20×, and the screen follows them."""
    return 10 * zoom / mpp
