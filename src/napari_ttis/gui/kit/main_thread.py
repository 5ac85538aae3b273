"""Calling functions on Qt's main thread."""

from collections.abc import Callable
from contextlib import suppress

from qtpy.QtCore import QObject, Qt, Signal


class MainThread(QObject):
    _posted = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def post(self, function: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the window has just been closed
            self._posted.emit(function)

    def _call(self, function: Callable[[], None]) -> None:
        function()
