"""A grid of patch pictures, each with a stripe for every view that kept it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractListModel, QModelIndex, QRect, QSize, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPen
from qtpy.QtWidgets import QListView, QStyle, QStyledItemDelegate

from napari_ttis.core.arrays import Ints
from napari_ttis.core.records.result import Result
from napari_ttis.gui.dock.pictures import PictureCache
from napari_ttis.gui.kit.labels import draw_label, label_radius
from napari_ttis.gui.kit.widgets import as_tip
from napari_ttis.overlay.legends import Label
from napari_ttis.palettes import VIEW_COLOURS
from napari_ttis.wording.patch_facts import patch_summary

SIDE, _STRIPE, _GAP = 76, 5, 3


class _Rows(QAbstractListModel):
    result: Result | None = None
    rows: Ints = np.array([], np.int64)
    labels: Sequence[Label] = ()
    """One for each picture, in place of the stripes."""

    def rowCount(self, _parent: Any = None) -> int:
        return len(self.rows)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role == Qt.ItemDataRole.ToolTipRole and self.result is not None:
            return as_tip(patch_summary(self.result, int(self.rows[index.row()])))
        return None


class _Tile(QStyledItemDelegate):
    def __init__(self, view: QListView, rows: _Rows, pictures: PictureCache) -> None:
        super().__init__(view)
        self._rows, self._pictures = rows, pictures

    def sizeHint(self, _option: Any, _index: QModelIndex) -> QSize:
        return QSize(SIDE + 2 * _GAP, SIDE + _STRIPE + 2 * _GAP)

    def paint(self, painter: QPainter, option: Any, index: QModelIndex) -> None:
        row, result = int(self._rows.rows[index.row()]), self._rows.result
        box = QRect(option.rect.x() + _GAP, option.rect.y() + _GAP, SIDE, SIDE)
        painter.save()
        picture = self._pictures.get(row, round(SIDE * painter.device().devicePixelRatioF()))
        if picture is not None:
            painter.drawPixmap(box, picture)
        else:
            painter.fillRect(box, QColor(128, 128, 128, 60))
            painter.setPen(QColor("gray"))
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, str(row))
        if labels := self._rows.labels:
            corner, label = label_radius(painter.fontMetrics()) + 2, labels[index.row()]
            painter.fillRect(box.x(), box.bottom() + 1, SIDE, _STRIPE, QColor(*label.colour))
            draw_label(painter, (box.x() + 1.4 * corner, box.y() + corner), label)
        for place, (name, colour) in enumerate(() if labels else VIEW_COLOURS.items()):
            if result is not None and name in result.kept_by(row):
                left, right = (box.x() + SIDE * step // 3 for step in (place, place + 1))
                painter.fillRect(left, box.bottom() + 1, right - left, _STRIPE, QColor(*colour))
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(QPen(option.palette.text().color(), 2))
            painter.drawRect(option.rect.adjusted(1, 1, -1, -1))
        painter.restore()


class Gallery(QListView):
    chosen = Signal(int)

    def __init__(self, pictures: PictureCache) -> None:
        super().__init__(uniformItemSizes=True, flow=QListView.Flow.LeftToRight, isWrapping=True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setLayoutMode(QListView.LayoutMode.Batched)
        self.setBatchSize(2000)
        self.setMinimumHeight(SIDE + _STRIPE + 4 * _GAP)
        self._model, self._is_following = _Rows(self), False
        self.setModel(self._model)
        self.setItemDelegate(_Tile(self, self._model, pictures))
        pictures.loaded.connect(self.viewport().update)

    @property
    def rows(self) -> Ints:
        return self._model.rows

    def show_rows(
        self, result: Result | None, rows: Ints, current: int | None, labels: Sequence[Label] = ()
    ) -> None:
        model, self._is_following = self._model, True
        model.result, model.labels = result, labels
        if not np.array_equal(rows, model.rows):
            model.beginResetModel()
            model.rows = rows
            model.endResetModel()
        places = np.flatnonzero(rows == current)
        self.setCurrentIndex(model.index(int(places[0])) if len(places) else QModelIndex())
        self.viewport().update()
        self._is_following = False

    def selectionChanged(self, selected: Any, deselected: Any) -> None:
        super().selectionChanged(selected, deselected)
        if selected.indexes() and not self._is_following:
            self.chosen.emit(int(self.rows[selected.indexes()[0].row()]))
