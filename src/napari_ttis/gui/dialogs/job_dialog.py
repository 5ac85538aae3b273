"""A dialog whose button starts long work, which its other button cancels."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QDialog, QProgressBar, QPushButton, QVBoxLayout, QWidget

from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.encoding.embedding import ExistingFileError
from napari_ttis.encoding.presets import MISSING_EXTRA, has_extra
from napari_ttis.gui.kit.main_thread import MainThread
from napari_ttis.gui.kit.widgets import callout, row, show_text, text_label
from napari_ttis.workspace.jobs import Jobs

Work = tuple[Callable[[Progress], Any], Callable[[Any], None]]
"""What runs in a thread, and what then takes its outcome."""

_GO_STYLE = "QPushButton:enabled { background: #0a6fc2; color: white; font-weight: bold; }"


class JobDialog(QDialog):
    """It has its own queue, so that the viewer stays usable for however long the work takes."""

    def __init__(self, parent: QWidget, title: str, action: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self._action, self._may_replace = action, False
        self.post = MainThread(self).post
        self.jobs = jobs = Jobs(self.post)
        self.body, self.status = QWidget(), text_label()
        self._controls = self.body
        self.notes, self.error = callout("#e0a020"), callout("#e0483e")
        self.progress = QProgressBar(textVisible=False, maximumHeight=8)
        self.go, self.dismiss = QPushButton(action, styleSheet=_GO_STYLE), QPushButton("Close")
        self.go.setMinimumWidth(self.fontMetrics().horizontalAdvance("n" * 16))

        layout = QVBoxLayout(self)
        layout.addWidget(self.body, stretch=1)
        for widget in (self.notes, self.error, self.progress):
            layout.addWidget(widget)
            widget.hide()
        layout.addWidget(row(self.status, self.go, self.dismiss, stretch=[0]))
        self.go.clicked.connect(self._start)
        self.dismiss.clicked.connect(self._dismiss)
        jobs.progressed.connect(self._show_progress)
        jobs.busy_changed.connect(self._show_busy)
        self.destroyed.connect(lambda: jobs.close())

    def present(self) -> None:
        for button in self.findChildren(QPushButton):
            button.setAutoDefault(False)  # Enter in a number's box must not press one
        if not self.jobs.busy:
            self._follow_workspace()
            self.revise()
        self.show()
        self.raise_()

    def revise(self) -> None:
        """The form has changed."""
        self._may_replace = False
        self.go.setText(self._action)
        self.status.clear()
        try:
            is_ready, fault = self._check(), None
        except InputError as error:
            is_ready, fault = False, str(error)
        self.go.setEnabled(is_ready and has_extra() and not self.jobs.busy)
        show_text(self.error, fault if has_extra() else MISSING_EXTRA)

    def reject(self) -> None:
        self.jobs.cancel()
        super().reject()

    def _follow_workspace(self) -> None:
        raise NotImplementedError

    def _check(self) -> bool:
        """Bring the form up to date, and say whether the work can start."""
        raise NotImplementedError

    def _work(self, overwrite: bool) -> Work:
        raise NotImplementedError

    def _start(self) -> None:
        try:
            work, take = self._work(self._may_replace)
        except InputError as error:
            self._refuse(error)
            return

        def finish(outcome: Any) -> None:
            take(outcome)
            self.accept()

        self._may_replace = False
        self.go.setText(self._action)
        show_text(self.error, None)
        self.jobs.submit("encode", "Starting", work, finish, self._refuse)

    def _refuse(self, error: InputError) -> None:
        self.status.clear()
        show_text(self.error, str(error))
        if isinstance(error, ExistingFileError):
            self._may_replace = True
            self.go.setText("Replace it")

    def _dismiss(self) -> None:
        if not self.jobs.busy:
            self.reject()
            return
        self.jobs.cancel()
        self.status.setText(f"Cancelled. “{self._action}” goes on from here.")

    def _show_progress(self, stage: str, done: float) -> None:
        self.status.setText(stage)
        self.progress.setValue(round(100 * done))

    def _show_busy(self, busy: bool) -> None:
        self.progress.setVisible(busy)
        self.dismiss.setText("Cancel" if busy else "Close")
        for widget in (self._controls, self.go):
            widget.setEnabled(not busy)
