"""The overview's tab of tissue types: the button that finds them, or their table and notes."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QWidget

from napari_ttis.core.words import counted
from napari_ttis.gui.kit.files import ask_for_folder
from napari_ttis.gui.kit.jobs import JobProgress
from napari_ttis.gui.kit.widgets import (
    ERROR,
    PRIMARY,
    WARNING,
    button,
    callout,
    column_in,
    row,
    set_tip,
    show_text,
    text_label,
    unfocused_button,
)
from napari_ttis.gui.review.types_table import TypesTable
from napari_ttis.workspace.review.session import Review

_ABOUT = "Group the patches of all slides by how they look, and see which groups the model uses."
_MOST_LEFT_OUT = 20


class TypesTab(QWidget):
    def __init__(self, review: Review) -> None:
        super().__init__()
        self._review, self._types = review, review.types
        self.about, self.notes, self.table = text_label(_ABOUT), text_label(), TypesTable(review)
        self.about.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.find = button("Find tissue types", "It needs the embeddings.", self._count, PRIMARY)
        self.find.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.again = unfocused_button("", "The names stay.", self._count)
        self.embeddings = unfocused_button(
            "Choose the embeddings’ folder…", "Count with the files in it.", self._ask_for_folder
        )
        self.error, self.left_out = callout(ERROR), callout(WARNING)
        self.progress = JobProgress(self._types.jobs)
        self.progress.cancel.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._footer = row(self.notes, self.again, stretch=[0])
        messages = self.progress, self.error, self.left_out, self.embeddings
        parts = self.find, *messages, self.about, self.table, self._footer
        column_in(self, *parts, stretch=[5, 6], gap=2)
        self._types.changed.connect(self.refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        types, review = self._types, self._review
        if not self.isVisible():
            return
        types.open(review.worklist, review.slides_folder)
        found, is_busy = types.found, types.jobs.busy
        self.find.setVisible(found is None and not is_busy)
        self.about.setVisible(found is None)
        self.embeddings.setVisible(types.may_lack_embeddings and not is_busy)
        show_text(self.error, types.trouble)
        self._show_left_out()
        for part in (self.table, self._footer):
            part.setVisible(found is not None)
            part.setEnabled(not is_busy)  # a count may give the numbers to other types
        if found is not None:
            self.table.refresh()
            self.notes.setText(" ".join(found.notes))
            self.again.setText("Count again" if types.lacks_slides else "Measure the removals")
            self.again.setVisible(types.lacks_slides or bool(found.unmeasured))

    def dispose(self) -> None:
        """Save a name that is being typed, and stop following the types, which outlive the tab."""
        self.table.flush()
        self._types.changed.disconnect(self.refresh)
        self.progress.let_go()

    def _show_left_out(self) -> None:
        lines = [f"{slide_id}: {reason}" for slide_id, reason in self._types.left_out.items()]
        words = f"Left out: {counted(len(lines), 'slide')}. {lines[0]}" if lines else None
        show_text(self.left_out, words)
        set_tip(self.left_out, "\n".join(lines[:_MOST_LEFT_OUT]))

    def _count(self) -> None:
        self.table.flush()
        self._types.count()

    def _ask_for_folder(self) -> None:
        self.table.flush()
        ask_for_folder(self, "The folder that holds the embeddings", self._types.count)
