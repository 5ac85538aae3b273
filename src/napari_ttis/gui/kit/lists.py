"""Choosing one of several things that are all in sight: as buttons, or as rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtWidgets import (
    QHeaderView,
    QPushButton,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from napari_ttis.gui.kit.widgets import ACCENT, as_tip, grid_in, ignore_text_width, unfocused_button

_CHOSEN = f"background: {ACCENT}; color: white;"


class ChoiceButtons(QWidget):
    """Buttons that show their keys, of which at most one is down."""

    def __init__(self, choose: Callable[[int], object], height: int) -> None:
        super().__init__()
        self._choose, self._height = choose, height
        self._offered: list[tuple[str, str]] = []
        self.buttons: list[QPushButton] = []
        self._grid = grid_in(self)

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
            made = unfocused_button(text, name, partial(self._choose, index))
            made.setStyleSheet(
                f"QPushButton {{ padding: 1px 4px; min-height: {self._height}px; }}"
                f"QPushButton:checked {{ {_CHOSEN} }}"
            )
            made.setCheckable(True)
            ignore_text_width(made)
            self._grid.addWidget(made, *divmod(index, columns))
            self.buttons.append(made)


class RowList(QTreeWidget):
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
            f"QTreeView::item:selected {{ {_CHOSEN} }}"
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
                    item.setToolTip(column, as_tip(row[2]))
        self.setCurrentItem(None if current is None else self.topLevelItem(current))

    def _on_click(self, item: QTreeWidgetItem) -> None:
        self.chosen.emit(self.indexOfTopLevelItem(item))
