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
QPushButton:disabled {{ background: transparent; border: none; color: rgb(150, 155, 165); }}
"""


class CanvasTools(QFrame):
    magnified = Signal(int)
    """0 for the whole slide."""

    def __init__(self, canvas: QWidget, sketch: Sketch) -> None:
        super().__init__(canvas, styleSheet=_STYLE)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self._sketch = sketch
        self.magnification = text_label(bold=True, wrap=False)
        self.magnification.setMinimumWidth(self.fontMetrics().horizontalAdvance("0.000 % ..."))
        row_in(self, self.magnification, gap=0).setContentsMargins(6, 2, 2, 2)
        self.steps = {}
        for key, step in enumerate((0, *MAGNIFICATIONS)):
            text = f"{step}×" if step else "Fit"
            self.steps[step] = self._add(text, f"Key {key}", partial(self.magnified.emit, step))
        self.tools = {}
        for name, text, tip in (
            (RULER, "Ruler", "Drag to measure (R). Esc removes the line."),
            (REGION, "Draw", "Drag around a region (D). With Shift, it is added."),
        ):
            self.tools[name] = self._add(text, tip, partial(self.toggle, name))
            self.tools[name].setCheckable(True)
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

    def _add(self, text: str, tip: str, action: Callable[[], object]) -> QPushButton:
        made = button(text, tip, action)
        made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.layout().addWidget(made)
        return made

    def _show_tool(self) -> None:
        for name, tool in self.tools.items():
            tool.setChecked(name == self._sketch.tool)


def magnification(zoom: float, mpp: float) -> float:
    """The magnification on screen. Scanners call 0.5 µm/px 20×, and the screen follows them."""
    return 10 * zoom / mpp
