"""Small building blocks of the Review dock."""

import html
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt, Signal
from qtpy.QtWidgets import (
    QComboBox,
    QGridLayout,
    QHeaderView,
    QPushButton,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from napari_ttis.gui.kit.widgets import SPACING, set_tip, small_button

_CHOSEN = "QPushButton:checked { background: #0a6fc2; color: white; }"


def stack(holder: QWidget, *widgets: QWidget) -> QVBoxLayout:
    layout = QVBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(SPACING)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def button(text: str, tip: str, action: Callable[[], object]) -> QPushButton:
    """It leaves the focus alone, or Space would press it again."""
    made = small_button(text, tip, action)
    made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return made


class Menu(QComboBox):
    chosen = Signal(object)

    def __init__(self, tip: str) -> None:
        super().__init__(styleSheet="QComboBox { padding: 1px 6px; }")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._options: dict[Any, str] = {}
        self.activated.connect(self._on_activated)
        set_tip(self, tip)

    def offer(self, options: dict[Any, str], current: Any) -> None:
        if options != self._options:
            self._options = options
            self.clear()
            self.addItems(list(options.values()))
        self.setCurrentIndex(list(options).index(current) if current in options else 0)

    def wheelEvent(self, event: QEvent) -> None:
        event.ignore()  # scrolling the dock must not change an answer

    def _on_activated(self, index: int) -> None:
        self.chosen.emit(list(self._options)[index])


class Choices(QWidget):
    """Buttons that show their keys, of which at most one is down."""

    def __init__(self, choose: Callable[[int], object], height: int) -> None:
        super().__init__()
        self._choose, self._height = choose, height
        self._offered: list[tuple[str, str]] = []
        self.buttons: list[QPushButton] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(SPACING)

    def offer(self, names_and_keys: list[tuple[str, str]], chosen: int | None) -> None:
        if names_and_keys != self._offered:
            self._offered = names_and_keys
            self._build()
        for index, made in enumerate(self.buttons):
            made.setChecked(index == chosen)

    def clear_choice(self) -> None:
        self.offer(self._offered, None)

    def _build(self) -> None:
        for old in self.buttons:
            old.setParent(None)
            old.deleteLater()
        self.buttons = []
        is_short = all(len(name) <= 10 for name, _ in self._offered)
        columns = 3 if is_short and len(self._offered) != 4 else 2
        for index, (name, key) in enumerate(self._offered):
            text = f"{key}  {name}".strip().replace("&", "&&")
            made = button(text, name, lambda index=index: self._choose(index))  # type: ignore[misc]
            made.setStyleSheet(
                f"QPushButton {{ padding: 1px 4px; min-height: {self._height}px; }} {_CHOSEN}"
            )
            made.setCheckable(True)
            made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            self._grid.addWidget(made, *divmod(index, columns))
            self.buttons.append(made)


class Rows(QTreeWidget):
    """A list of two columns. Its rows are changed in place, so that it keeps its scroll."""

    chosen = Signal(int)

    def __init__(self, least_rows: int, stretched: int) -> None:
        super().__init__(columnCount=2, headerHidden=True, rootIsDecorated=False)
        self.setUniformRowHeights(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(least_rows * (self.fontMetrics().height() + 2) + 4)
        self.setStyleSheet(
            "QTreeView { background: rgba(128, 128, 128, 30); border: none; }"
            "QTreeView::item { padding: 1px; margin: 0; border: none; }"
            "QTreeView::item:selected { background: #0a6fc2; color: white; }"
        )
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(stretched, QHeaderView.ResizeMode.Stretch)
        self.rows: list[Sequence[str]] = []
        self.itemClicked.connect(self._on_click)

    def sizeHint(self) -> QSize:
        return QSize(1, self.minimumHeight())

    def show_rows(self, rows: Iterable[Sequence[str]], current: int | None) -> None:
        """Each row is two cells and a tooltip."""
        earlier, self.rows = self.rows, list(rows)
        if len(earlier) != len(self.rows):
            earlier = []
            self.clear()
            self.addTopLevelItems([QTreeWidgetItem() for _ in self.rows])
        for index, row in enumerate(self.rows):
            if not earlier or row != earlier[index]:
                item = self.topLevelItem(index)
                for column in (0, 1):
                    item.setText(column, " ".join(row[column].split()))
                    item.setToolTip(column, plain_tip(row[2]))
        self.setCurrentItem(None if current is None else self.topLevelItem(current))

    def _on_click(self, item: QTreeWidgetItem) -> None:
        self.chosen.emit(self.indexOfTopLevelItem(item))


def plain_tip(text: str) -> str:
    return text and f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>"
