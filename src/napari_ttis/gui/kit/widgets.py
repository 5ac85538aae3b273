"""Small building blocks of the dock."""

import html
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QImage, QPixmap
from qtpy.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_ttis.core.arrays import Pixels
from napari_ttis.overlay.palettes import VIEW_COLOURS

SPACING = 3
# napari's themes give a text box the window's own colour, and no edge.
TEXT_BOX_STYLE = (
    "QPlainTextEdit { background: rgba(128, 128, 128, 30); padding: 1px; border: "
    "1px solid transparent; } QPlainTextEdit:focus { border-color: #0a6fc2; }"
)


def text_label(text: str = "", style: str = "", *, wrap: bool = True) -> QLabel:
    """A label that never reads its text as markup, since that may hold the user's names."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setStyleSheet(f"QLabel {{ {style} }}")
    if wrap:
        label.setWordWrap(True)
        label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        label.setMinimumWidth(1)  # a long path must not widen the dock
    return label


def callout(colour: str) -> QLabel:
    """A tinted label, readable in both themes."""
    red, green, blue, _ = QColor(colour).getRgb()
    tint = f"background: rgba({red}, {green}, {blue}, 45);"
    return text_label(style=f"{tint} border-left: 3px solid {colour}; padding: 2px;")


def show_text(label: QLabel, text: str | None) -> None:
    label.setText(text or "")
    label.setVisible(bool(text))


def as_tip(text: str) -> str:
    return text and f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>"


def set_tip(widget: QWidget, text: str) -> None:
    widget.setToolTip(as_tip(text))


def row(*widgets: QWidget, stretch: Iterable[int] = ()) -> QWidget:
    holder = QWidget()
    holder.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    _fill(QHBoxLayout(holder), widgets, stretch)
    return holder


def column_in(holder: QWidget, *widgets: QWidget, stretch: Iterable[int] = ()) -> QVBoxLayout:
    _fill(layout := QVBoxLayout(holder), widgets, stretch)
    return layout


def _fill(layout: QBoxLayout, widgets: Iterable[QWidget], stretch: Iterable[int]) -> None:
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(SPACING + 1)
    for widget in widgets:
        layout.addWidget(widget)
    for index in stretch:
        layout.setStretch(index, 1)


def form_in(holder: QWidget) -> QFormLayout:
    form = QFormLayout(holder)
    form.setContentsMargins(0, 0, 0, 0)
    form.setVerticalSpacing(SPACING)
    form.setHorizontalSpacing(2 * SPACING)
    form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return form


def add_field(form: QFormLayout, name: str, field: QWidget, tip: str = "") -> None:
    """Add a row whose label is as wide as those of the other forms."""
    label = text_label(name, wrap=False)
    label.setMinimumWidth(label.fontMetrics().horizontalAdvance("Embeddings "))
    for widget in (label, field):
        set_tip(widget, tip)
    form.addRow(label, field)


def view_boxes() -> dict[str, QCheckBox]:
    """A check box for each view, with its colour."""
    boxes = {name: QCheckBox(name) for name in VIEW_COLOURS}
    for name, box in boxes.items():
        swatch = QPixmap(4, 12)
        swatch.fill(QColor(*VIEW_COLOURS[name]))
        box.setIcon(QIcon(swatch))
        box.setIconSize(swatch.size())
    return boxes


def small_button(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    button = QPushButton(text, styleSheet="QPushButton { padding: 1px 6px; min-height: 14px; }")
    button.clicked.connect(lambda: action())
    set_tip(button, tip)
    return button


def pixmap_of(pixels: Pixels) -> QPixmap:
    """Of RGB or RGBA pixels."""
    pixels = np.ascontiguousarray(pixels)
    height, width, channels = pixels.shape
    layout = QImage.Format.Format_RGB888 if channels == 3 else QImage.Format.Format_RGBA8888
    return QPixmap.fromImage(QImage(pixels.data, width, height, width * channels, layout).copy())


def heading(title: str, *buttons: QWidget) -> QWidget:
    rule = QFrame(maximumHeight=1, styleSheet="background: rgba(128, 128, 128, 110);")
    return row(text_label(title, "font-weight: bold;", wrap=False), rule, *buttons, stretch=[1])


def hint(text: str = "") -> QLabel:
    return text_label(text, "font-style: italic;")


def narrow_menu(**properties: Any) -> QComboBox:
    """Long names in it do not widen the dock."""
    menu = QComboBox(minimumContentsLength=6, **properties)
    menu.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    return menu


def set_choices(menu: QComboBox, choices: Iterable[str]) -> None:
    if (wanted := list(choices)) != [menu.itemText(index) for index in range(menu.count())]:
        menu.clear()
        menu.addItems(wanted)
