"""The overview of a worklist. While it is open, the review follows its slides and their order."""

from functools import partial

from qtpy.QtCore import QEvent, QSize, Qt, Signal
from qtpy.QtWidgets import QMainWindow, QTabWidget, QWidget

from napari_ttis.core.words import percent
from napari_ttis.gui.kit.table import Column, TableView
from napari_ttis.gui.kit.widgets import (
    CompactMenu,
    column_in,
    row,
    row_in,
    text_label,
    unfocused_button,
)
from napari_ttis.gui.review.overview_parts import ConfusionTable, SlideMap
from napari_ttis.gui.review.types_tab import TypesTab
from napari_ttis.review.overview import HIGHER_THAN, LABEL, OUTCOME, PREDICTION, RESTS_ON, Overview
from napari_ttis.workspace.review.session import Review

_TIPS = {
    RESTS_ON: "How many patches hold 90 % of the evidence for the prediction.",
    HIGHER_THAN: "The share of the training patients whose risk or value is lower.",
}
_LONGEST_NAME = 24
_SHARE_COLUMN = 1
_HEIGHT_FOR_TYPES = 0.5
"""The part of the window's height that the table of types asks for."""


class OverviewPanel(QWidget):
    closed = Signal()

    def __init__(self, review: Review) -> None:
        super().__init__()
        self._review, self._overview = review, Overview(review.worklist)
        self._ids = [item.slide_id for item in review.worklist.items]
        self._listed: list[int] = []
        self._columns: list[Column] = []
        self._current: str | None = None
        self.filters: dict[str, str] = {}
        self._rich_in: int | None = None
        """The tissue type whose slides are listed."""
        self._is_wide, self._other_height = False, 0

        self.column = CompactMenu("The column to filter by.", lambda _: self._offer_kinds())
        self.column.offer({title: title for title in self._overview.columns}, OUTCOME)
        self.kind = CompactMenu("Filters on several columns add up.", self._choose_kind)
        self.clear = unfocused_button("Show all", "Drop the filters.", self._show_all)
        self.count, self.table = text_label(), TableView()
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.table.setSelectionMode(TableView.SelectionMode.SingleSelection)
        self.table.horizontalHeader().setStyleSheet("QHeaderView::section { padding: 2px 4px; }")
        self.table.chosen.connect(self._choose_entry)
        self.table.sorted.connect(self._lead)
        menus = row(self.column, self.kind, self.clear, stretch=[0, 1])
        self._listing, self._matrix = QWidget(), QWidget()
        column_in(self._listing, menus, self.count, self.table, stretch=[2], gap=2)

        self.confusion = ConfusionTable()
        self.confusion.chosen.connect(self._choose_cell)
        title = text_label("Labels (rows) by predictions")
        column_in(self._matrix, title, self.confusion, stretch=[1], gap=2)
        self.map = SlideMap(self._overview, self._go_to)
        self.types = TypesTab(review)
        self.types.table.richest_wanted.connect(self._list_richest)
        self.tabs = QTabWidget(focusPolicy=Qt.FocusPolicy.NoFocus)
        self.tabs.addTab(self.map, "Map of slides")
        self.tabs.addTab(self.types, "Tissue types")
        # At the right, they stay under the mouse when the types take the whole width.
        self.tabs.setStyleSheet("QTabWidget::tab-bar { alignment: right; }")
        self.tabs.currentChanged.connect(lambda _: self._share_room())
        layout = row_in(self, self._listing, self._matrix, self.tabs, gap=8)
        layout.setContentsMargins(6, 0, 6, 2)
        for place, stretch in enumerate((5, 2, 3)):
            layout.setStretch(place, stretch)
        self._matrix.setVisible(OUTCOME in self._overview.columns)
        review.types.replaced.connect(self._follow_types)

    def sizeHint(self) -> QSize:
        return QSize(900, 250)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and self.parentWidget() is None:
            self.closed.emit()  # napari takes the widget out of a dock that is closed
        return super().event(event)

    def filter(self, filters: dict[str, str]) -> None:
        overview, self.filters = self._overview, filters
        rich_in, shares = self._shares()
        listed = overview.matching(filters)
        if rich_in:
            listed = [n for n in listed if shares.get(self._ids[n])]
        self._listed = listed
        self._columns = [Column("Slide", [self._ids[n] for n in listed], _shortened)] + [
            Column(
                t,
                [own.texts[n] for n in listed],
                _shortened,
                _TIPS.get(t, ""),
                [own.keys[n] for n in listed],
            )
            for t, own in overview.columns.items()
        ]
        conditions = [f"{title}: {kind}" for title, kind in filters.items()]
        if rich_in:
            values, text = [shares[self._ids[n]] for n in listed], partial(percent, is_exact=True)
            column = Column(_shortened(rich_in), values, text, "Its share of the slide's patches.")
            self._columns.insert(_SHARE_COLUMN, column)
            conditions.append(f"With {rich_in}")
        words = "; ".join(conditions)
        self.count.setText(f"{len(listed):,} of {len(self._ids):,} slides. {words}".strip())
        self.clear.setEnabled(bool(conditions))
        self._offer_kinds()
        # Its own filters would leave one cell, and no other to click.
        others = {t: kind for t, kind in filters.items() if t not in (LABEL, PREDICTION)}
        if confusion := overview.confusion(overview.matching(others)):
            self.confusion.show_counts(confusion, filters)
        self.table.show_columns(self._columns)
        self._lead()

    def refresh(self) -> None:
        current = self._review.current
        number = self._ids.index(current) if current else None
        self.map.show_slides(self._listed, number)
        self.types.refresh()
        if current != self._current:
            self._current = current
            entries = [self._listed.index(number)] if number in self._listed else []
            self.table.show_columns(self._columns, entries)
            for entry in entries:
                self.table.reveal(entry)

    def dispose(self) -> None:
        self._review.types.replaced.disconnect(self._follow_types)
        self.types.dispose()

    def _shares(self) -> tuple[str | None, dict[str, float]]:
        """Give the title of the type whose slides are listed, and its share of each."""
        found, number = self._review.types.found, self._rich_in
        if found is None or number is None or number not in found.names.members:
            return None, {}
        return found.names.title(number), found.shares_of(number)

    def _list_richest(self, number: int) -> None:
        self._rich_in = number
        self._review.show(self._review.display.with_type(number))
        self.tabs.setCurrentWidget(self.map)
        self.filter(self.filters)
        self.table.horizontalHeader().setSortIndicator(_SHARE_COLUMN, Qt.SortOrder.DescendingOrder)
        self._choose_entry(list(self.table.order[:1]))

    def _show_all(self) -> None:
        if self._rich_in is not None:  # its column goes, by which the table may be sorted
            self._rich_in = None
            self.table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.filter({})

    def _follow_types(self) -> None:
        self._share_room()
        if self._shares()[0]:
            self.filter(self.filters)
        elif self._rich_in is not None:  # it has been merged into another
            self._show_all()

    def _share_room(self) -> None:
        """Give the table of types the whole width and more height, while it is on show."""
        is_wide = self.tabs.currentWidget() is self.types and self._review.types.found is not None
        if is_wide == self._is_wide or (holder := self.parentWidget()) is None:
            return
        self._is_wide, window, height = is_wide, self.window(), self._other_height
        self._listing.setVisible(not is_wide)
        self._matrix.setVisible(not is_wide and OUTCOME in self._overview.columns)
        if is_wide:
            self._other_height = holder.height()
            height = max(holder.height(), round(_HEIGHT_FOR_TYPES * window.height()))
        if isinstance(window, QMainWindow):  # which it is not while the overview floats
            window.resizeDocks([holder], [height], Qt.Orientation.Vertical)

    def _lead(self) -> None:
        self._current = None
        self._review.follow([self._ids[self._listed[entry]] for entry in self.table.order])

    def _go_to(self, number: int) -> None:
        self._review.go_to(self._ids[number])

    def _choose_entry(self, entries: list[int]) -> None:
        if entries:
            self._go_to(self._listed[entries[0]])

    def _offer_kinds(self) -> None:
        title = self.column.value
        kinds = self._overview.columns[title].choices if title else []
        self.kind.offer({None: "Any", **{kind: kind for kind in kinds}}, self.filters.get(title))

    def _choose_kind(self, kind: str | None) -> None:
        filters = self.filters | {self.column.value: kind}
        self.filter({title: own for title, own in filters.items() if own is not None})

    def _choose_cell(self, cell: dict[str, str]) -> None:
        """A second click drops its filter."""
        others = {title: kind for title, kind in self.filters.items() if title not in cell}
        self.filter(others if cell.items() <= self.filters.items() else others | cell)


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"
