"""The overview of a worklist. While it is open, the review follows its slides and their order."""

from collections.abc import Callable

from qtpy.QtCore import QEvent, QSize, Qt, Signal
from qtpy.QtWidgets import QTabWidget, QWidget

from napari_ttis.gui.kit.table import Column, TableView
from napari_ttis.gui.kit.widgets import (
    CompactMenu,
    column_in,
    row,
    row_in,
    text_label,
    unfocused_button,
)
from napari_ttis.gui.review.overview_parts import ConfusionTable, PeakGallery, SlideMap
from napari_ttis.review.overview import LABEL, OUTCOME, PREDICTION, RESTS_ON, Overview, Peak
from napari_ttis.workspace.review.session import Review

_TIPS = {RESTS_ON: "How many patches hold 90 % of the evidence for the prediction."}
_LONGEST_NAME = 24


class OverviewPanel(QWidget):
    closed = Signal()

    def __init__(self, review: Review, visit: Callable[[Peak], None]) -> None:
        super().__init__()
        self._review, self._overview = review, Overview(review.worklist)
        self._ids = [item.slide_id for item in review.worklist.items]
        self._listed: list[int] = []
        self._columns: list[Column] = []
        self._current: str | None = None
        self.filters: dict[str, str] = {}

        self.column = CompactMenu("The column to filter by.", lambda _: self._offer_kinds())
        self.column.offer({title: title for title in self._overview.columns}, OUTCOME)
        self.kind = CompactMenu("Filters on several columns add up.", self._choose_kind)
        self.clear = unfocused_button("Show all", "Drop the filters.", lambda: self.filter({}))
        self.count, self.table = text_label(), TableView()
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.table.setSelectionMode(TableView.SelectionMode.SingleSelection)
        self.table.horizontalHeader().setStyleSheet("QHeaderView::section { padding: 2px 4px; }")
        self.table.chosen.connect(self._choose_entry)
        self.table.sorted.connect(self._lead)
        menus = row(self.column, self.kind, self.clear, stretch=[0, 1])
        column_in(listing := QWidget(), menus, self.count, self.table, stretch=[2], gap=2)

        self.confusion = ConfusionTable()
        self.confusion.chosen.connect(self._choose_cell)
        title = text_label("Labels (rows) by predictions")
        column_in(matrix := QWidget(), title, self.confusion, stretch=[1], gap=2)
        self.map = SlideMap(self._overview, self._go_to)
        self.gallery = PeakGallery(self._overview, review, visit)
        self.tabs = QTabWidget(focusPolicy=Qt.FocusPolicy.NoFocus)
        self.tabs.addTab(self.map, "Map of slides")
        self.tabs.addTab(self.gallery, "Strongest patches")
        layout = row_in(self, listing, matrix, self.tabs, gap=8)
        layout.setContentsMargins(6, 0, 6, 2)
        for place, stretch in enumerate((5, 2, 3)):
            layout.setStretch(place, stretch)
        matrix.setVisible(OUTCOME in self._overview.columns)

    def sizeHint(self) -> QSize:
        return QSize(900, 250)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and self.parentWidget() is None:
            self.closed.emit()  # napari takes the widget out of a dock that is closed
        return super().event(event)

    def filter(self, filters: dict[str, str]) -> None:
        overview, self.filters = self._overview, filters
        self._listed = listed = overview.matching(filters)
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
        words = "; ".join(f"{title}: {kind}" for title, kind in filters.items())
        self.count.setText(f"{len(listed):,} of {len(self._ids):,} slides. {words}".strip())
        self.clear.setEnabled(bool(filters))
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
        self.gallery.show_slides(self._listed)
        if current != self._current:
            self._current = current
            entries = [self._listed.index(number)] if number in self._listed else []
            self.table.show_columns(self._columns, entries)
            for entry in entries:
                self.table.reveal(entry)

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
