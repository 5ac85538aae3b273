"""The table of tissue types: one row a type, the one with most evidence first."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from napari_ttis.core.records.tissue_types import TypeRow
from napari_ttis.core.words import counted, fixed, percent
from napari_ttis.gui.kit.widgets import WARNING, as_tip
from napari_ttis.gui.review.type_cells import SIDE, NameCell, PicturesCell
from napari_ttis.review.tissue_types import TissueTypes
from napari_ttis.wording.tissue_types import removal_changes, removal_in_words
from napari_ttis.workspace.review.session import Review

_NAME, _PICTURES, _FIRST_FACT = range(3)
_LONGEST_CLASS, _FLAG_LETTERS, _TINT = 120, 22, 45
_STYLE = "QHeaderView::section { padding: 2px 4px; }"


class _Fact(NamedTuple):
    text: str
    tip: str = ""
    is_bold: bool = False
    is_warning: bool = False


class TypesTable(QTableWidget):
    type_shown = Signal()
    patch_wanted = Signal(object)
    richest_wanted = Signal(int)
    exclusion_wanted = Signal(int)
    typing_ended = Signal()

    def __init__(self, review: Review) -> None:
        super().__init__(wordWrap=False)
        self._review = review
        self._shown: TissueTypes | None = None
        self.names: dict[int, NameCell] = {}
        """By the types' numbers, from the top down, as are the `pictures`."""
        self.pictures: dict[int, PicturesCell] = {}
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.setVerticalScrollMode(QTableWidget.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollMode(QTableWidget.ScrollMode.ScrollPerPixel)
        self.setStyleSheet(_STYLE)
        self.verticalHeader().hide()
        self.setTabKeyNavigation(False)  # so that Tab leads from name to name
        header = self.horizontalHeader()
        header.setSectionsClickable(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setStretchLastSection(True)
        self.cellClicked.connect(lambda index, _: list(self.names.values())[index].show_it.click())

    def refresh(self) -> None:
        types = self._review.types
        if (found := types.found) is None:
            return
        if found is not self._shown:
            self._shown = found
            self._fill(found)
        for own in found.rows:
            self.names[own.number].show_slide()
            self.pictures[own.number].show_patches(types.pictures.get(own.members))

    def flush(self) -> None:
        """Save the name that is being typed."""
        for cell in list(self.names.values()):
            cell.name.flush()

    def _fill(self, found: TissueTypes) -> None:
        self._show_headings(found)
        # The cells stay while they can, or a click from one name to the next would lose its box.
        if (numbers := [own.number for own in found.rows]) != list(self.names):
            self._make_cells(numbers)
        for index, own in enumerate(found.rows):
            self.names[own.number].show_row(own)
            for column, fact in enumerate(_facts(found, own), _FIRST_FACT):
                self.setItem(index, column, self._item(fact))
        heights = (cell.sizeHint().height() for cell in self.names.values())
        self.verticalHeader().setDefaultSectionSize(max(SIDE + 2, *heights) + 1)

    def _show_headings(self, found: TissueTypes) -> None:
        metrics, cut = self.fontMetrics(), Qt.TextElideMode.ElideRight
        measure = found.census.measure
        called = "" if measure else ", and on those that were rightly and wrongly called {}"
        changed = measure.noun if measure else "log-odds"
        headings = [
            _Fact("Type"),
            _Fact("Typical patches", "Each is from another patient, and framed."),
            _Fact("Tissue", "Its mean share of a slide's patches, and the slides that have it."),
            _Fact("Kept", "How much of it a view of TTIS keeps, on average."),
            *(
                _Fact(
                    f"For {metrics.elidedText(name, cut, _LONGEST_CLASS)}",
                    f"Its mean evidence for {name} on all slides{called.format(name)}.",
                )
                for name in found.class_names
            ),
            _Fact("If removed", f"The measured change of the {changed}, for the leading types."),
            _Fact("Doubts"),
        ]
        self.setColumnCount(len(headings))
        for column, heading in enumerate(headings):
            self.setHorizontalHeaderItem(column, self._item(heading))

    def _make_cells(self, numbers: list[int]) -> None:
        typed_in = [number for number, cell in self.names.items() if cell.name.hasFocus()]
        if typed_in:
            self.typing_ended.emit()
        self.names, self.pictures = {}, {}
        self.setRowCount(len(numbers))
        for index, number in enumerate(numbers):
            name = self.names[number] = NameCell(self._review, number, self.flush)
            name.shown.connect(self.type_shown)
            name.richest_wanted.connect(self.richest_wanted)
            name.exclusion_wanted.connect(self.exclusion_wanted)
            name.name.left.connect(self.typing_ended)
            self.pictures[number] = PicturesCell(self.patch_wanted.emit)
            self.setCellWidget(index, _NAME, name)
            self.setCellWidget(index, _PICTURES, self.pictures[number])
            if number in typed_in:  # or the next name's letters would be the review's keys
                name.name.setFocus()

    def _item(self, fact: _Fact) -> QTableWidgetItem:
        item = QTableWidgetItem(fact.text)
        item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
        item.setToolTip(as_tip(fact.tip))
        if fact.is_bold:
            font = self.font()
            font.setBold(True)
            item.setFont(font)
        if fact.is_warning:
            tint = QColor(WARNING)
            tint.setAlpha(_TINT)
            item.setBackground(tint)
        return item


def _facts(found: TissueTypes, own: TypeRow) -> Iterator[_Fact]:
    yield _Fact(
        f"{percent(own.share, is_exact=True)}\n{counted(own.slides, 'slide')}",
        f"Its overlap with the most similar type of other seeds is {own.stability:.2f}.",
    )
    yield _Fact("–" if np.isnan(own.kept) else percent(own.kept, is_exact=True))
    decimals = found.census.decimals
    for index, evidence in enumerate(own.evidence):
        lines = [fixed(evidence, decimals, signed=True)]
        if np.any(found.called):
            lines.append(f"right {fixed(own.when_right[index], decimals, signed=True)}")
            lines.append(f"wrong {fixed(own.when_wrong[index], decimals, signed=True)}")
        yield _Fact("\n".join(lines), is_bold=index == own.class_index)
    yield _removal(found, own)
    # A line is short, so that the table fits a laptop's screen.
    lines = [line for flag in own.flags for line in textwrap.wrap(flag, _FLAG_LETTERS)]
    yield _Fact("\n".join(lines), "\n".join(own.flags), is_warning=bool(own.flags))


def _removal(found: TissueTypes, own: TypeRow) -> _Fact:
    if (test := own.removal) is None:
        is_due = any(each is own for each in found.unmeasured)
        return _Fact("not yet measured" if is_due else "")
    census = found.census
    change, random = removal_changes(test, census)
    lines = [
        f"{change} for {found.class_names[test.class_index]}",
        f"{test.turned:,} of {counted(test.slides, 'slide')} turn",
        f"random: {random}, {round(test.random_turned):,} turn",
    ]
    if census.measure:
        lines = [f"{census.measure.noun} {change}", f"random: {random}"]
    return _Fact("\n".join(lines), removal_in_words(own, census) or "")
