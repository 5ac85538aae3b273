"""A text field with no Save button."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QPlainTextEdit

from napari_ttis.gui.kit.widgets import TEXT_BOX_STYLE

_SAVE_EVERY_MS = 800


class Draft(QPlainTextEdit):
    """Text that saves itself as it is typed, to whatever it was about when typing began."""

    left = Signal()

    def __init__(self, placeholder: str, lines: int) -> None:
        super().__init__(placeholderText=placeholder, tabChangesFocus=True)
        self.document().setDocumentMargin(1)
        self.setFixedHeight(lines * self.fontMetrics().lineSpacing() + 12)
        self.setStyleSheet(TEXT_BOX_STYLE)
        self._about: object = None
        self._save: Callable[[str], object] | None = None
        self._timer = QTimer(self, singleShot=True, interval=_SAVE_EVERY_MS)
        self._timer.timeout.connect(self._write)
        self.textChanged.connect(self._on_edit)
        self.installEventFilter(self)

    def bind(self, about: object, text: str, save: Callable[[str], object] | None) -> None:
        is_other = about != self._about
        if is_other:
            self.flush()
        self._about, self._save = about, save
        self.setEnabled(save is not None)
        if is_other or (not self._timer.isActive() and text != self._text()):
            self.blockSignals(True)
            self.setPlainText(text)
            self.moveCursor(self.textCursor().MoveOperation.End)
            self.blockSignals(False)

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
