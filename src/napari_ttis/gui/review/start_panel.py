"""Who reviews, whether blinded, and the Open button."""

import getpass
from contextlib import suppress
from pathlib import Path

import platformdirs
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QCheckBox, QLineEdit, QMenu, QMessageBox, QWidget

from napari_ttis.core.errors import InputError
from napari_ttis.gui.kit.files import ask_for_files, ask_for_folder
from napari_ttis.gui.kit.widgets import (
    ACCENT,
    SPACING,
    callout,
    column_in,
    row,
    set_tip,
    show_text,
    text_label,
    unfocused_button,
)
from napari_ttis.io.files import written_atomically
from napari_ttis.io.tables import TABLES
from napari_ttis.review.log import MAX_NAME
from napari_ttis.workspace.review.session import Opened


class StartPanel(QWidget):
    open_wanted = Signal(object, object)
    """A worklist's path; and whether to blind it, or None to leave that as it was."""
    demo_wanted = Signal()
    confirmed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._worklist: Path | None = None
        self._reviewer = ""
        self.is_confirmed = False
        """Whether the name is known to be the reviewer's, and not just the last one used here."""
        self.name = QLineEdit(_usual_name(), maxLength=MAX_NAME, placeholderText="Your name")
        self.name.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.name.returnPressed.connect(self.accept)
        self.name.editingFinished.connect(self._on_name)
        set_tip(self.name, "Each reviewer has a file of their own.")
        self.blind = QCheckBox("Blinded", focusPolicy=Qt.FocusPolicy.NoFocus)
        self.blind.clicked.connect(self._on_blind)
        set_tip(self.blind, "Hide names, labels and results until you have given a diagnosis.")
        self.open = unfocused_button("Open…", "Open a worklist.", self._offer_kinds)
        self.kinds = QMenu(self)
        self.kinds.addAction("A folder of results…", self._ask_for_folder)
        self.kinds.addAction("A table of slides (Excel or CSV)…", self._ask_for_table)
        self.kinds.addAction("The synthetic demo", self.demo_wanted.emit)
        label = text_label("Reviewer", wrap=False)
        self.question = callout(ACCENT)
        self.confirm = unfocused_button("Enter  That is me", "Go on under this name.", self.accept)
        self.confirm.hide()
        top = row(label, self.name, self.blind, self.open, stretch=[1])
        column_in(self, top, self.question, self.confirm, gap=SPACING)

    def show_review(self, opened: Opened | None) -> None:
        self._worklist = opened.worklist.path if opened else None
        is_asked = opened is not None and not self.is_confirmed
        if opened is not None:
            self._reviewer = opened.journal.log.reviewer
            self.name.setText(self._reviewer)
            self.blind.setChecked(opened.blind)
        self.blind.setEnabled(not (opened and opened.blind and opened.is_blinded_pack))
        question = f"Are you “{self._reviewer}”? If not, type your name above."
        show_text(self.question, question if is_asked else None)
        self.confirm.setVisible(is_asked)

    def accept(self) -> None:
        """Take the name on show for the reviewer's."""
        if self.name.isModified():
            self._on_name()
        elif not self.is_confirmed:
            self.is_confirmed = True
            self.confirmed.emit()

    def request_open(self, path: Path) -> None:
        self.open_wanted.emit(path, self.blind.isChecked() or None)

    def _on_name(self) -> None:
        if not self.name.text().strip():
            self.name.setText(self._reviewer)
        elif self.name.isModified():
            self.name.setModified(False)
            self.is_confirmed = True
            with suppress(InputError), written_atomically(_name_file()) as scratch:
                scratch.parent.mkdir(parents=True, exist_ok=True)
                scratch.write_text(self.name.text(), "utf-8")
            if self._worklist is not None:
                self.request_open(self._worklist)

    def _on_blind(self, is_checked: bool) -> None:
        if self._worklist is None:
            return
        question = (
            "Show all names and results? Answers on slides that you then open are not blinded."
        )
        buttons = QMessageBox.StandardButton
        if is_checked or buttons.Yes == QMessageBox.question(
            self, "End blinding", question, buttons.Yes | buttons.No, buttons.No
        ):
            self.open_wanted.emit(self._worklist, is_checked)
        else:
            self.blind.setChecked(True)

    def _offer_kinds(self) -> None:
        self.kinds.popup(self.open.mapToGlobal(self.open.rect().bottomLeft()))

    def _ask_for_folder(self) -> None:
        ask_for_folder(self, "Open a folder of results", self.request_open)

    def _ask_for_table(self) -> None:
        ask_for_files(self, "a table of slides", tuple(TABLES), self.request_open)


def _usual_name() -> str:
    with suppress(OSError, ValueError):
        if name := _name_file().read_text("utf-8").strip():
            return name
    with suppress(OSError, KeyError):  # a container's user may have no name
        return getpass.getuser()
    return ""


def _name_file() -> Path:
    return platformdirs.user_config_path("napari-ttis") / "reviewer.txt"
