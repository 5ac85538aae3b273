"""One-key actions, wherever the focus is, short of a text field."""

from collections.abc import Callable, Iterable
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import (
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLineEdit,
    QPlainTextEdit,
    QTextEdit,
    QWidget,
)

_TEXT_FIELDS = (QLineEdit, QAbstractSpinBox, QPlainTextEdit, QTextEdit)


class Keys(QObject):
    """Runs an action for each key that reaches the widgets that it listens to.

    napari's own bindings lose to the active layer's, where “2” would start moving the slide.
    """

    def __init__(self, parent: QObject, is_active: Callable[[], bool]) -> None:
        super().__init__(parent)
        self.actions: dict[str, Callable[[], object]] = {}
        """By a name such as "H", "Shift+N", "Ctrl+Z" or "Esc"."""
        self._is_active = is_active
        self.unrepeated: set[str] = set()
        """The keys that act once, however long they are held."""

    def listen_to(self, widgets: Iterable[QWidget]) -> None:
        for widget in widgets:
            widget.installEventFilter(self)

    def listen_within(self, dock: QWidget) -> None:
        """Listen to a dock, and to its lists and menus, which would keep letters for searching."""
        lists = [
            view for view in dock.findChildren(QAbstractItemView) if view.window() is dock.window()
        ]
        self.listen_to([dock, *lists, *dock.findChildren(QComboBox)])

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        if event.type() != QEvent.Type.KeyPress or not self._is_active():
            return False
        focus = QApplication.focusWidget()
        if isinstance(focus, _TEXT_FIELDS) or (isinstance(focus, QComboBox) and focus.isEditable()):
            return False
        modifiers = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        if event.text().isdigit():  # some keyboards need Shift for digits
            modifiers &= ~Qt.KeyboardModifier.ShiftModifier
        name = QKeySequence(modifiers.value | event.key()).toString()
        action = self.actions.get(name)
        if action is not None and not (event.isAutoRepeat() and name in self.unrepeated):
            action()
        return action is not None
