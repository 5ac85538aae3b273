"""The colours, labels, buttons, menus and layouts that every panel uses."""

import html
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QColor, QIcon, QImage, QPixmap
from qtpy.QtWidgets import (
    QAbstractButton,
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFrame,
    QGridLayout,
    QLabel,
    QPushButton,
    QSizePolicy,
    QWidget,
)

from napari_ttis.core.arrays import Pixels
from napari_ttis.palettes import VIEW_COLOURS, Colour

Choose = Callable[[Any], object]

SPACING = 3
ACCENT, WARNING, ERROR = "#0a6fc2", "#e0a020", "#e0483e"
# Mid-grey in both themes, so that the white and the ink swatches both show.
CARD_STYLE = "background: rgba(84, 90, 100, 235); color: white; padding: 4px; border-radius: 4px;"
PRIMARY = f"QPushButton:enabled {{ background: {ACCENT}; color: white; font-weight: bold; }}"
"""The style of the button that starts the work."""
_FOLD_STYLE = (
    "QPushButton, QPushButton:checked { background: transparent; text-align: left; padding: 1px; }"
)


def text_label(text: str = "", *, bold: bool = False, wrap: bool = True) -> QLabel:
    """A label that never reads its text as markup, since that may hold the user's names."""
    label = QLabel(text, textFormat=Qt.TextFormat.PlainText)
    if bold:
        label.setStyleSheet("QLabel { font-weight: bold; }")
    if wrap:
        label.setWordWrap(True)
        label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        label.setMinimumWidth(1)  # a long path must not widen the dock
    return label


def hint(text: str = "", *, wrap: bool = True) -> QLabel:
    label = text_label(text, wrap=wrap)
    label.setStyleSheet("QLabel { font-style: italic; }")
    return label


def callout(colour: str) -> QLabel:
    """A tinted label, readable in both themes. It is hidden until `show_text` fills it."""
    label, (red, green, blue, _) = text_label(), QColor(colour).getRgb()
    tint = f"background: rgba({red}, {green}, {blue}, 45);"
    label.setStyleSheet(f"QLabel {{ {tint} border-left: 3px solid {colour}; padding: 2px; }}")
    label.hide()
    return label


def show_text(label: QLabel, text: str | None) -> None:
    """Set a label's text, and hide the label if there is none."""
    label.setText(text or "")
    label.setVisible(bool(text))


def as_tip(text: str) -> str:
    """Plain text as a tooltip, which Qt reads as markup."""
    return text and f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>"


def set_tip(widget: QWidget, text: str) -> None:
    widget.setToolTip(as_tip(text))


def rule() -> QFrame:
    return QFrame(minimumHeight=1, maximumHeight=1, styleSheet="background: #6e808080;")


def heading(title: str, *buttons: QWidget) -> QWidget:
    return row(text_label(title, bold=True, wrap=False), rule(), *buttons, stretch=[1])


def button(text: str, tip: str, action: Callable[[], object], style: str = "") -> QPushButton:
    # Not a default button, which Enter in a dialog's number box would press.
    made = QPushButton(text, styleSheet=style, autoDefault=False)
    made.clicked.connect(lambda: action())
    set_tip(made, tip)
    return made


def small_button(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    return button(text, tip, action, "QPushButton { padding: 1px 6px; min-height: 14px; }")


def unfocused_button(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    """A small button that leaves the focus alone, so that Space does not press it again."""
    made = small_button(text, tip, action)
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return made


def swatch_icon(on: QAbstractButton, colour: Colour) -> None:
    swatch = QPixmap(4, 12)
    swatch.fill(QColor(*colour))
    on.setIcon(QIcon(swatch))
    on.setIconSize(swatch.size())


class FoldButton(QPushButton):
    """A line of text that shows and hides a panel."""

    def __init__(self, text: str, panel: QWidget) -> None:
        super().__init__(checkable=True, styleSheet=_FOLD_STYLE)
        self._text = text
        self.toggled.connect(panel.setVisible)
        self.toggled.connect(lambda: self.show_title(self._text))
        panel.hide()
        self.show_title(text)

    def show_title(self, text: str) -> None:
        self._text = text
        self.setText(f"{'▾' if self.isChecked() else '▸'} {text}".replace("&", "&&"))


def view_boxes(on_click: Callable[[], None]) -> dict[str, QCheckBox]:
    """A check box for each view, with its colour."""
    boxes = {name: QCheckBox(name) for name in VIEW_COLOURS}
    for name, box in boxes.items():
        swatch_icon(box, VIEW_COLOURS[name])
        box.clicked.connect(on_click)
    return boxes


class Menu(QComboBox):
    """A drop-down list of titles that stand for values. Long titles do not widen the dock."""

    def __init__(self, tip: str, choose: Choose | None = None, letters: int = 6) -> None:
        """`choose` gets the value that the user picks, and `letters` is the least width."""
        super().__init__(minimumContentsLength=letters)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._titles: dict[Any, str] = {}
        if choose is not None:
            self.activated.connect(lambda: choose(self.value))
        set_tip(self, tip)

    @property
    def value(self) -> Any:
        return list(self._titles)[self.currentIndex()] if self._titles else None

    def offer(self, titles: Mapping[Any, str], current: Any) -> None:
        """List these, and show `current`, or else the first."""
        if list(titles.items()) != list(self._titles.items()):
            self._titles = dict(titles)
            self.clear()
            self.addItems(list(titles.values()))
        self.setCurrentIndex(list(titles).index(current) if current in titles else 0)


class CompactMenu(Menu):
    """A low menu that a click does not focus, and that the wheel does not change."""

    def __init__(self, tip: str, choose: Choose | None = None) -> None:
        super().__init__(tip, choose)
        self.setStyleSheet("QComboBox { padding: 1px 6px; }")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        ignore_text_width(self)

    def wheelEvent(self, event: QEvent) -> None:
        event.ignore()  # scrolling the dock must not change an answer


def ancestors(widget: QWidget | None) -> list[QWidget]:
    """List a widget and all that hold it, from the inside out."""
    return [] if widget is None else [widget, *ancestors(widget.parentWidget())]


def ignore_text_width(widget: QWidget) -> None:
    """Give a widget the width that its layout has left, however long its text."""
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)


def row(*widgets: QWidget, stretch: Iterable[int] = ()) -> QWidget:
    """One line of widgets, of which those at the indices in `stretch` grow."""
    holder = QWidget()
    # Text that wraps is as tall as its width makes it, which no fixed height can foresee.
    row_in(holder, *widgets, stretch=stretch)
    wraps = any(label.wordWrap() for label in holder.findChildren(QLabel))
    height = QSizePolicy.Policy.Preferred if wraps else QSizePolicy.Policy.Fixed
    holder.setSizePolicy(QSizePolicy.Policy.Expanding, height)
    return holder


def row_in(
    holder: QWidget, *widgets: QWidget, stretch: Iterable[int] = (), gap: int = SPACING + 1
) -> QBoxLayout:
    """Lay out widgets from left to right."""
    layout = column_in(holder, *widgets, stretch=stretch, gap=gap)
    layout.setDirection(QBoxLayout.Direction.LeftToRight)
    return layout


def column_in(
    holder: QWidget, *widgets: QWidget, stretch: Iterable[int] = (), gap: int = SPACING + 1
) -> QBoxLayout:
    """Lay out widgets from top to bottom."""
    layout = QBoxLayout(QBoxLayout.Direction.TopToBottom, holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(gap)
    for widget in widgets:
        layout.addWidget(widget)
    for index in stretch:
        layout.setStretch(index, 1)
    return layout


def grid_in(holder: QWidget, across: int = SPACING, down: int = SPACING) -> QGridLayout:
    grid = QGridLayout(holder)
    grid.setContentsMargins(0, 0, 0, 0)
    grid.setHorizontalSpacing(across)
    grid.setVerticalSpacing(down)
    return grid


def pixmap_of(pixels: Pixels) -> QPixmap:
    """RGB or RGBA pixels as a picture for Qt."""
    pixels = np.ascontiguousarray(pixels)
    height, width, channels = pixels.shape
    layout = QImage.Format.Format_RGB888 if channels == 3 else QImage.Format.Format_RGBA8888
    return QPixmap.fromImage(QImage(pixels.data, width, height, width * channels, layout).copy())
