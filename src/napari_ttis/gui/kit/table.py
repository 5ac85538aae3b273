"""A read-only table that sorts by values, not by their text."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from qtpy.QtCore import QAbstractTableModel, QItemSelectionModel, QModelIndex, Qt, Signal
from qtpy.QtWidgets import QHeaderView, QTableView

from napari_ttis.gui.kit.widgets import as_tip


class Column(NamedTuple):
    title: str
    values: Sequence[Any]
    text: Callable[[Any], str] = str
    tip: str = ""
    keys: Sequence[Any] | None = None
    """By which it sorts, in place of the values."""


class _Model(QAbstractTableModel):
    columns: Sequence[Column] = ()
    order: Sequence[int] = ()

    def rowCount(self, _parent: Any = None) -> int:
        return len(self.order)

    def columnCount(self, _parent: Any = None) -> int:
        return len(self.columns)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignCenter
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        column = self.columns[index.column()]
        text = column.text(column.values[self.order[index.row()]])
        return text if role == Qt.ItemDataRole.DisplayRole else as_tip(text)

    def headerData(self, section: int, orientation: Any, role: int = 0) -> str | None:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        column = self.columns[section]
        texts = {Qt.ItemDataRole.DisplayRole: column.title, Qt.ItemDataRole.ToolTipRole: column.tip}
        return texts.get(role)


class TableView(QTableView):
    chosen = Signal(list)
    """The selected entries, by their places in the columns as given."""
    sorted = Signal()

    def __init__(self) -> None:
        super().__init__(showGrid=False, wordWrap=False)
        self._model, self._is_following = _Model(self), False
        self.setModel(self._model)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 4)
        header = self.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setResizeContentsPrecision(30)
        header.setStretchLastSection(True)
        header.setHighlightSections(False)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorShown(True)
        header.sortIndicatorChanged.connect(self._sort)
        self.setStyleSheet("QHeaderView::section { padding: 2px 0; }")

    def show_columns(self, columns: Sequence[Column], selected: Sequence[int] = ()) -> None:
        header, model, self._is_following = self.horizontalHeader(), self._model, True
        order = list(range(len(columns[0].values) if columns else 0))
        if 0 <= (by := header.sortIndicatorSection()) < len(columns):
            descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
            order.sort(key=(columns[by].keys or columns[by].values).__getitem__, reverse=descending)
        if order != model.order or len(columns) != len(model.columns):
            model.beginResetModel()
            model.columns, model.order = columns, order
            model.endResetModel()
        model.columns = columns
        if set(selected) != set(self._selected()):
            self.clearSelection()
            flags = QItemSelectionModel.SelectionFlag
            for entry in selected:
                self.selectionModel().select(
                    model.index(order.index(entry), 0), flags.Select | flags.Rows
                )
        self.viewport().update()
        self._is_following = False

    @property
    def order(self) -> Sequence[int]:
        """The entries from the top down."""
        return self._model.order

    def reveal(self, entry: int) -> None:
        """Scroll to it, but not sideways."""
        left = self.horizontalScrollBar().value()
        self.scrollTo(self._model.index(self._model.order.index(entry), 0))
        self.horizontalScrollBar().setValue(left)

    def selectionChanged(self, selected: Any, deselected: Any) -> None:
        super().selectionChanged(selected, deselected)
        if not self._is_following:
            self.chosen.emit(self._selected())

    def _selected(self) -> list[int]:
        return [self._model.order[index.row()] for index in self.selectionModel().selectedRows()]

    def _sort(self) -> None:
        self.show_columns(self._model.columns, self._selected())
        self.sorted.emit()
