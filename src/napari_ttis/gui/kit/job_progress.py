"""A progress bar with its Cancel button, shown while work goes on."""

from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import QProgressBar, QPushButton, QWidget

from napari_ttis.gui.kit.widgets import form_in, row
from napari_ttis.workspace.jobs import Jobs

# Quicker work shows no progress bar, which would only flicker as the slider moves.
_DELAY_MS = 250


class JobProgress(QWidget):
    shown = Signal(bool)

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self.bar = QProgressBar(alignment=Qt.AlignmentFlag.AlignCenter)
        self.cancel = QPushButton("Cancel")
        self.cancel.clicked.connect(self._cancel)
        form_in(self).addRow(row(self.bar, self.cancel, stretch=[0]))
        self._delay = QTimer(self, singleShot=True, interval=_DELAY_MS)
        self._delay.timeout.connect(self._show)
        jobs.busy_changed.connect(self._on_busy)
        jobs.progressed.connect(self._on_progress)
        self.hide()

    def _show(self, busy: bool = True) -> None:
        self.setVisible(busy)
        self.shown.emit(busy)

    def _cancel(self) -> None:
        self._jobs.cancel()
        self.bar.setFormat("Cancelling…")

    def _on_busy(self, busy: bool) -> None:
        if busy:
            self._delay.start()
        else:
            self._delay.stop()
            self._show(False)

    def _on_progress(self, stage: str, done: float) -> None:
        self.bar.setFormat(f"{stage}…")
        self.bar.setValue(round(100 * done))
