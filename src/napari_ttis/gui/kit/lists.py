"""Choosing one of several things that are all in sight: as buttons, or as rows."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from qtpy.QtCore import QSize, Qt, QTimer, Signal
from qtpy.QtGui import QResizeEvent
from qtpy.QtWidgets import (
    QFrame,
    QHeaderView,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from napari_ttis.gui.kit.widgets import (
    ACCENT,
    SPACING,
    ancestors,
    as_tip,
    grid_in,
    ignore_text_width,
    unfocused_button,
)

_CHOSEN = f"background: {ACCENT}; color: white;"
_PADDING, _MOST_LINES, _MANY = 14, 12, 9


class ChoiceButtons(QScrollArea):
    """Buttons that show their keys, of which at most one is down. Long names wrap; many scroll."""

    def __init__(self, choose: Callable[[int], object], height: int) -> None:
        super().__init__(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._choose, self._height = choose, height
        self._offered: list[tuple[str, str]] = []
        self.buttons: list[QPushButton] = []
        self._arranged_width = 0
        # A choice can make other parts appear, which move the buttons.
        self._scroll_timer = QTimer(self, interval=0, singleShot=True, timeout=self._show_chosen)
        self.setWidget(QWidget())
        self._grid = grid_in(self.widget())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self.width() != self._arranged_width:
            self._arrange()

    def offer(self, names_and_keys: list[tuple[str, str]], chosen: int | None) -> None:
        if names_and_keys != self._offered:
            self._offered = names_and_keys
            self._build()
        for index, made in enumerate(self.buttons):
            if index == chosen and not made.isChecked():
                self._scroll_timer.start()
            made.setChecked(index == chosen)

    def clear_choice(self) -> None:
        self.offer(self._offered, None)

    def _show_chosen(self) -> None:
        holders = [each for each in ancestors(self) if isinstance(each, QScrollArea)]
        for chosen in filter(QPushButton.isChecked, self.buttons):
            for holder in holders:
                holder.ensureWidgetVisible(chosen, 0, 0)

    def _build(self) -> None:
        for old in self.buttons:
            old.setParent(None)
            old.deleteLater()
        self.buttons = []
        for index, (name, _) in enumerate(self._offered):
            made = unfocused_button("", name, partial(self._choose, index))
            made.setStyleSheet(
                f"QPushButton {{ padding: 1px 4px; }}QPushButton:checked {{ {_CHOSEN} }}"
            )
            made.setCheckable(True)
            ignore_text_width(made)
            self.buttons.append(made)
        self._arrange()

    def _arrange(self) -> None:
        """As many columns as the longest name allows."""
        for made in self.buttons:
            made.setParent(self.widget())
            made.ensurePolished()  # the theme sets its font
        metrics, self._arranged_width = self.fontMetrics(), self.width()
        texts = [f"{key}  {' '.join(name.split())}".strip() for name, key in self._offered]
        room = self.width() - self.verticalScrollBar().sizeHint().width()
        widest = max(map(metrics.horizontalAdvance, texts), default=0) + _PADDING
        is_many = len(texts) > _MANY
        columns = max(2 if is_many else 1, min(2 if len(texts) == 4 else 3, room // widest))
        for index, (made, text) in enumerate(zip(self.buttons, texts, strict=True)):
            lines = next(
                wrapped
                for letters in range(len(text), 0, -1)
                if max(map(metrics.horizontalAdvance, wrapped := textwrap.wrap(text, letters)))
                <= room / columns - _PADDING
                or letters == 1
            )
            made.setText("\n".join(lines).replace("&", "&&"))
            self._grid.addWidget(made, *divmod(index, columns))
            made.show()
            made.setFixedHeight(
                max(
                    0 if is_many else self._height, made.fontMetrics().size(0, made.text()).height()
                )
                + 4
            )
        rows = [self.buttons[start : start + columns] for start in range(0, len(texts), columns)]
        height = sum(max(made.maximumHeight() for made in row) + SPACING for row in rows)
        self.setFixedHeight(min(height, _MOST_LINES * metrics.height()))
        is_cut = height > self.maximumHeight()
        bars = Qt.ScrollBarPolicy
        self.setVerticalScrollBarPolicy(
            bars.ScrollBarAlwaysOn if is_cut else bars.ScrollBarAlwaysOff
        )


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
