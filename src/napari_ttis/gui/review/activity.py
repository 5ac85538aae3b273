"""Runs the stopwatch of the slide under review while the reviewer works in the window."""

from collections.abc import Callable

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QApplication, QWidget

from napari_ttis.workspace.review.session import Review

_INPUT = {
    QEvent.Type.KeyPress,
    QEvent.Type.MouseMove,
    QEvent.Type.MouseButtonPress,
    QEvent.Type.Wheel,
    QEvent.Type.NativeGesture,
    QEvent.Type.TouchUpdate,
    QEvent.Type.TabletMove,
}


class Activity(QObject):
    def __init__(self, page: QWidget, review: Review, is_timed: Callable[[], bool]) -> None:
        super().__init__(page)
        self._review, self._is_timed = review, is_timed
        self._is_in_front = True
        # All input passes through the native window, whichever widget it is meant for.
        page.window().winId()
        page.window().windowHandle().installEventFilter(self)
        QApplication.instance().applicationStateChanged.connect(self._on_state)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in _INPUT:
            self._note()
        return False

    def _on_state(self, state: Qt.ApplicationState) -> None:
        self._is_in_front = state == Qt.ApplicationState.ApplicationActive
        self._note()

    def _note(self) -> None:
        if (slide_review := self._review.slide_review) is None:
            return
        if self._is_in_front and self._is_timed():
            slide_review.stopwatch.note_activity()
        else:
            slide_review.stopwatch.pause()
