"""The strip of tools over the canvas: magnifications, the ruler and the freehand region."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QFrame, QPushButton, QWidget

from napari_ttis.gui.canvas.sketch import REGION, RULER, Sketch
from napari_ttis.gui.kit.widgets import ACCENT, button, row_in, set_tip, text_label

MAGNIFICATIONS = (2, 5, 10, 20, 40)

_STYLE = f"""
QFrame {{ background: rgb(84, 90, 100); border-radius: 4px; color: white; }}
QPushButton {{ background: transparent; color: white; padding: 1px 5px; min-height: 16px; }}
QPushButton:hover {{ background: rgb(110, 118, 130); }}
QPushButton:checked {{ background: {ACCENT}; }}
"""


class Strip(QFrame):
    """A line of buttons that floats over the canvas."""

    def __init__(self, canvas: QWidget) -> None:
        super().__init__(canvas, styleSheet=_STYLE)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        row_in(self, gap=0).setContentsMargins(2, 2, 2, 2)
        self.hide()

    def add(
        self, text: str, tip: str, action: Callable[[], object], is_checkable: bool = False
    ) -> QPushButton:
        made = button(text.replace("&", "&&"), tip, action)
        made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        made.setCheckable(is_checkable)
        self.layout().addWidget(made)
        made.show()
        return made

    def clear(self) -> None:
        for old in self.findChildren(QPushButton):
            old.setParent(None)
            old.deleteLater()


class CanvasTools(Strip):
    magnified = Signal(int)
    """0 for the whole slide."""

    def __init__(self, canvas: QWidget, sketch: Sketch) -> None:
        super().__init__(canvas)
        self._sketch = sketch
        self.magnification = text_label(bold=True, wrap=False)
        self.magnification.setMinimumWidth(self.fontMetrics().horizontalAdvance("0.00 % "))
        self.magnification.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.layout().addWidget(self.magnification)
        self.steps = {0: self.add("Fit", "The whole tissue (0).", partial(self.magnified.emit, 0))}
        for step in MAGNIFICATIONS:
            tip = "+ and − step through the magnifications."
            self.steps[step] = self.add(f"{step}×", tip, partial(self.magnified.emit, step))
        self.tools = {
            name: self.add(text, tip, partial(self.toggle, name), is_checkable=True)
            for name, text, tip in (
                (RULER, "Ruler", "Drag to measure (R). Esc removes the line."),
                (REGION, "Draw", "Drag around a region (D). With Shift, it is added."),
            )
        }
        sketch.tool_changed.connect(self._show_tool)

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
            self.steps[step].setVisible(mpp is not None)
        self.adjustSize()

    def _show_tool(self) -> None:
        for name, tool in self.tools.items():
            tool.setChecked(name == self._sketch.tool)


def magnification(zoom: float, mpp: float) -> float:
    """The magnification on screen. Scanners call 0.5 µm/px 20×, and the screen follows them."""
    return 10 * zoom / mpp
