"""Boxes of several lines of text: to edit, to copy, and one that saves itself."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QEvent, QObject, QSignalBlocker, Qt, QTimer, Signal
from qtpy.QtGui import QTextOption
from qtpy.QtWidgets import QApplication, QPlainTextEdit, QWidget

from napari_ttis.gui.kit.widgets import ACCENT, column_in, row, small_button, text_label

# napari's themes give a text box the window's own colour, and no edge.
TEXT_BOX_STYLE = (
    "QPlainTextEdit { background: rgba(128, 128, 128, 30); padding: 1px; border: "
    f"1px solid transparent; }} QPlainTextEdit:focus {{ border-color: {ACCENT}; }}"
)
_SAVE_EVERY_MS = 800


class CopyBox(QWidget):
    """Read-only text under a title, with a Copy button."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.text = QPlainTextEdit(readOnly=True)
        self.text.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.copy = small_button("Copy", f"Copy the {title.lower()}.", self._copy)
        column_in(self, row(text_label(title, bold=True), self.copy, stretch=[0]), self.text)

    def show_text(self, text: str) -> None:
        self.text.setPlainText(text)
        self.copy.setEnabled(bool(text))

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.text.toPlainText())


class AutosaveBox(QPlainTextEdit):
    """Text that saves itself as it is typed, to whatever it was about when typing began."""

    left = Signal()

    def __init__(self, placeholder: str, lines: int) -> None:
        super().__init__(placeholderText=placeholder, tabChangesFocus=True)
        self.document().setDocumentMargin(1)
        self.setFixedHeight(lines * self.fontMetrics().lineSpacing() + 12)
        self.setStyleSheet(TEXT_BOX_STYLE)
        self._about: object = None
        self._save: Callable[[str], object] | None = None
        self._timer = QTimer(self, singleShot=True, interval=_SAVE_EVERY_MS, timeout=self._write)
        self.textChanged.connect(self._on_edit)
        self.installEventFilter(self)

    def bind(self, about: object, text: str, save: Callable[[str], object] | None) -> None:
        is_other = about != self._about
        if is_other:
            self.flush()
        self._about, self._save = about, save
        self.setEnabled(save is not None)
        if is_other or (not self._timer.isActive() and text != self._text()):
            with QSignalBlocker(self):
                self.setPlainText(text)
                self.moveCursor(self.textCursor().MoveOperation.End)

    def flush(self) -> None:
        if self._timer.isActive():
            self._timer.stop()
            self._write()

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        if event.type() == QEvent.Type.FocusOut:
            self.flush()
        elif event.type() == QEvent.Type.KeyPress:
            is_enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
            has_shift = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            if event.key() == Qt.Key.Key_Escape or (is_enter and not has_shift):
                self.flush()
                self.left.emit()
                return True
        return False

    def _text(self) -> str:
        # toPlainText would turn no-break spaces into plain ones.
        return self.document().toRawText().replace("\u2029", "\n").replace("\u2028", "\n")

    def _on_edit(self) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def _write(self) -> None:
        if self._save is not None:
            self._save(self._text())
