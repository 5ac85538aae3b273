"""The cells of a tissue type's row that can be worked: its name and buttons, and its pictures."""

from collections.abc import Callable, Sequence
from functools import partial

from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QFrame, QLineEdit, QMenu, QWidget

from napari_ttis.core.records.tissue_types import LONGEST_NAME, Members, TypeRow
from napari_ttis.core.words import listed
from napari_ttis.gui.kit.widgets import (
    ACCENT,
    column_in,
    hint,
    ignore_text_width,
    pixmap_of,
    row,
    row_in,
    set_tip,
    show_text,
    unfocused_button,
)
from napari_ttis.palettes import INK, type_colours
from napari_ttis.review.tissue_types import SURROUNDINGS, TypicalPatch
from napari_ttis.workspace.display import Step
from napari_ttis.workspace.review.cohort_types import PICTURES
from napari_ttis.workspace.review.session import Review

SIDE = 66
_GAP = 2
_NAME_TIP = "Type its name, and press Enter. Types of one name are merged."
_DOWN = f"QPushButton:checked {{ background: {ACCENT}; color: white; }}"


class NameBox(QLineEdit):
    """A name that is saved when it is complete, since half of it may be another type's."""

    left = Signal()

    def __init__(self, save: Callable[[str], object]) -> None:
        super().__init__(maxLength=LONGEST_NAME)
        self._save = save
        self.editingFinished.connect(self.flush)
        set_tip(self, _NAME_TIP)

    def show_name(self, name: str) -> None:
        if not self.isModified() and name != self.text():
            self.setText(name)
            self.setCursorPosition(0)

    def flush(self) -> None:
        """Save what was typed, and give the keys back to the review."""
        if self.hasFocus():
            self.left.emit()
        if self.isModified():
            self.setModified(False)
            self._save(self.text())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Escape):
            self.flush()
        else:
            super().keyPressEvent(event)
        event.accept()  # napari's own bindings would get what a line of text has no use for


class NameCell(QWidget):
    """A type's colour and name, with what can be done with it."""

    shown = Signal()
    richest_wanted = Signal(int)
    exclusion_wanted = Signal(int)

    def __init__(self, review: Review, number: int, flush: Callable[[], None]) -> None:
        """`flush` saves whichever name is being typed, which a click on a button must not lose."""
        super().__init__()
        self._review, self._types, self._number = review, review.types, number

        def flushing(action: Callable[[], object]) -> Callable[[], None]:
            def act() -> None:
                flush()
                action()

            return act

        self._swatch, self.name = QFrame(), NameBox(partial(self._types.rename, number))
        self._swatch.setFixedWidth(8)
        self.show_it = unfocused_button(
            "Show", "Show it on this slide, and on the next.", flushing(self._toggle)
        )
        self.show_it.setCheckable(True)
        self.show_it.setStyleSheet(self.show_it.styleSheet() + _DOWN)
        self.richest = unfocused_button(
            "Slides",
            "List the slides that are richest in it.",
            flushing(lambda: self.richest_wanted.emit(number)),
        )
        self.exclude = unfocused_button(
            "Exclude", "", flushing(lambda: self.exclusion_wanted.emit(number))
        )
        self.merge = unfocused_button(
            "Merge…", "Merge it with another type, or part it again.", flushing(self._show_menu)
        )
        self.menu, self.parts = QMenu(self), hint(wrap=False)
        ignore_text_width(self.parts)
        buttons = row(self.show_it, self.richest, self.exclude, self.merge)
        column_in(lines := QWidget(), self.name, buttons, self.parts, gap=_GAP).addStretch()
        row_in(self, self._swatch, lines, stretch=[1]).setContentsMargins(0, _GAP, 2 * _GAP, _GAP)

    def show_row(self, own: TypeRow) -> None:
        found, number = self._types.found, self._number
        assert found is not None
        colour = type_colours(len(found.names.given))[number]
        self._swatch.setStyleSheet(f"background: rgb{colour};")
        self.name.setPlaceholderText(f"type {number}: name it")
        self.name.show_name(self._types.unsaved.get(number, found.names.given[number - 1]))
        is_merged = len(own.members) > 1
        self.merge.setText("Merge or part…" if is_merged else "Merge…")
        show_text(self.parts, f"Merged: {_in_words(own.members)}" if is_merged else None)

    def show_slide(self) -> None:
        """Follow the slide on screen."""
        review = self._review
        result = review.slide_review.result if review.slide_review else None
        types = result.tissue_types if result else None
        self.show_it.setChecked(self._is_on_show())
        is_here = types is not None and self._number in types.numbers
        self.exclude.setEnabled(is_here)
        tip = "What if this slide had none of it? It opens in the TTIS panel."
        set_tip(self.exclude, tip if is_here else "This slide has none of it.")

    def _is_on_show(self) -> bool:
        display, found = self._review.display, self._types.found
        members = found.names.members.get(self._number, ()) if found else ()
        return display.tissue_type in members and not display.hidden

    def _toggle(self) -> None:
        display = self._review.display
        if self._is_on_show():
            self._review.show(display.with_step(Step.TYPES))
        else:
            self._review.show(display.with_type(self._number))
            self.shown.emit()

    def _show_menu(self) -> None:
        found, number, menu = self._types.found, self._number, self.menu
        if found is None or number not in found.names.members:
            return

        def add(text: str, action: Callable[[], None]) -> None:
            menu.addAction(text.replace("&", "&&")).triggered.connect(lambda: action())

        menu.clear()
        if len(members := found.names.members[number]) > 1:
            part = partial(self._types.rename, number, "")
            add(f"Part into {_in_words(members)}, without names", part)
            menu.addSeparator()
        for other in found.rows:
            if other.number != number:
                add(f"Merge with {other.title}", partial(self._types.merge, number, other.number))
        menu.popup(self.merge.mapToGlobal(self.merge.rect().bottomLeft()))


class _Picture(QWidget):
    def __init__(self, patch: TypicalPatch, visit: Callable[[TypicalPatch], object]) -> None:
        super().__init__()
        self.patch, self._visit, self._pixmap = patch, visit, pixmap_of(patch.pixels)
        self.setFixedSize(SIDE, SIDE)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        label = f", labelled {patch.item.label}" if patch.item.label else ""
        set_tip(self, f"{patch.item.slide_id}{label}. Click to fly there.")

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, inset = QPainter(self), SIDE * SURROUNDINGS / (1 + 2 * SURROUNDINGS)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawPixmap(self.rect(), self._pixmap)
        painter.setPen(QPen(QColor(*INK), 1))
        painter.drawRect(QRectF(self.rect()).adjusted(inset, inset, -inset, -inset))
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._visit(self.patch)


class PicturesCell(QWidget):
    """A type's typical patches, each framed within its surroundings."""

    def __init__(self, visit: Callable[[TypicalPatch], object]) -> None:
        super().__init__()
        self._visit = visit
        self._patches: Sequence[TypicalPatch] | None = None
        self.status, self.pictures = hint("Reading…"), list[_Picture]()
        self._layout = row_in(self, self.status, gap=_GAP)
        self._layout.addStretch()
        self.setFixedWidth(PICTURES * (SIDE + _GAP))

    def show_patches(self, patches: Sequence[TypicalPatch] | None) -> None:
        """Show these, or with None that they are being read."""
        if patches is self._patches:
            return
        for old in self.pictures:
            old.hide()
            old.deleteLater()
        self._patches = patches
        self.pictures = [_Picture(patch, self._visit) for patch in patches or ()]
        for place, picture in enumerate(self.pictures):
            self._layout.insertWidget(place, picture)
        self.status.setText("Reading…" if patches is None else "Pictures need the slides.")
        self.status.setVisible(not patches)


def _in_words(members: Members) -> str:
    return f"types {listed(list(map(str, members)))}"
