"""Background jobs in Qt: the way back to the main thread, their progress, and their dialog."""

from collections.abc import Callable
from contextlib import suppress

from qtpy.QtCore import QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QDialog, QProgressBar, QWidget

from napari_ttis.gui.kit.widgets import (
    ERROR,
    PRIMARY,
    WARNING,
    button,
    callout,
    column_in,
    row,
    row_in,
    text_label,
)
from napari_ttis.workspace.jobs import Jobs

# Quicker work shows no progress bar, which would only flicker as the slider moves.
_DELAY_MS, _PACE_MS = 250, 200


class MainThread(QObject):
    """Calls functions on Qt's main thread."""

    _posted = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def post(self, function: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the window has just been closed
            self._posted.emit(function)

    def _call(self, function: Callable[[], None]) -> None:
        function()


def close_with(owner: QObject, *queues: Jobs) -> None:
    """Cancel the queues' work when their owner is destroyed."""
    for jobs in queues:
        owner.destroyed.connect(lambda _=None, jobs=jobs: jobs.close())


class JobProgress(QWidget):
    """A progress bar with its Cancel button, shown while work goes on."""

    shown = Signal(bool)

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self.bar = QProgressBar(alignment=Qt.AlignmentFlag.AlignCenter)
        self.cancel = button("Cancel", "", self.stop)
        row_in(self, self.bar, self.cancel, stretch=[0])
        self._delay = QTimer(self, singleShot=True, interval=_DELAY_MS, timeout=self._show)
        # A new value repaints the window at once, which would slow the work that it reports.
        self._pace = QTimer(self, singleShot=True, interval=_PACE_MS, timeout=self._draw)
        self._latest = "", 0.0
        jobs.idle_changed.connect(self._on_idle)
        jobs.progressed.connect(self._on_progress)
        self.hide()
        if not jobs.idle:
            self._delay.start()

    def let_go(self) -> None:
        """Stop following jobs that outlive this widget."""
        self._jobs.idle_changed.disconnect(self._on_idle)
        self._jobs.progressed.disconnect(self._on_progress)

    def stop(self) -> None:
        self._jobs.cancel()
        self._pace.stop()
        self.bar.setFormat("Cancelling…")

    def _show(self, busy: bool = True) -> None:
        self.setVisible(busy)
        self.shown.emit(busy)

    def _on_idle(self, idle: bool) -> None:
        if not idle:
            self._delay.start()
        else:
            self._delay.stop()
            self._show(False)

    def _on_progress(self, stage: str, done: float) -> None:
        self._latest = stage, done
        if self.isHidden():
            self._draw()
        elif not self._pace.isActive():
            self._pace.start()

    def _draw(self) -> None:
        self.bar.setFormat(f"{self._latest[0]}…")
        self.bar.setValue(round(100 * self._latest[1]))


class JobDialog(QDialog):
    """A dialog whose one button starts long work, which its other button cancels.

    It has queues of its own, so that the viewer stays usable for however long the work takes.
    """

    def __init__(self, parent: QWidget | None, title: str, action: str) -> None:
        super().__init__(parent, windowTitle=title)
        post = MainThread(self).post
        self.jobs, self.previews = Jobs(post), Jobs(post)
        self.body, self.status, self.progress = QWidget(), text_label(), JobProgress(self.jobs)
        self.notes, self.error = callout(WARNING), callout(ERROR)
        self.go = button(action, "", self._start, PRIMARY)
        self.go.setMinimumWidth(self.fontMetrics().horizontalAdvance("n" * 16))
        self.dismiss = button("Close", "", self._dismiss)
        self.progress.cancel.hide()
        self.progress.shown.connect(self.status.setHidden)
        footer = row(self.status, self.progress, self.go, self.dismiss, stretch=[0, 1])
        column_in(self, self.body, footer, stretch=[0], gap=6).setContentsMargins(10, 10, 10, 10)
        self.jobs.busy_changed.connect(self._show_busy)
        close_with(self, self.jobs, self.previews)

    def _start(self) -> None:
        raise NotImplementedError

    def _dismiss(self) -> None:
        if self.jobs.busy:
            self.progress.stop()
        else:
            self.reject()

    def _show_busy(self, busy: bool) -> None:
        self.dismiss.setText("Cancel" if busy else "Close")
