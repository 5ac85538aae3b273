"""What the Embed and Text prompts dialogs share: checking the form, and running an encoder."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.encoding.embedding import ExistingFileError
from napari_ttis.encoding.presets import MISSING_EXTRA, has_extra
from napari_ttis.gui.kit.jobs import JobDialog
from napari_ttis.gui.kit.widgets import show_text
from napari_ttis.workspace.explore.state import Workspace

Work = tuple[Callable[[Progress], Any], Callable[[Any], None]]
"""What runs in a thread, and what then takes its outcome."""


class EncodingDialog(JobDialog):
    def __init__(self, parent: QWidget, workspace: Workspace, title: str, action: str) -> None:
        super().__init__(parent, title, action)
        self._workspace, self._action, self._may_replace = workspace, action, False
        self._controls = self.body
        """What is disabled while the work goes on."""
        for index, label in enumerate((self.notes, self.error), start=1):
            self.layout().insertWidget(index, label)

    def present(self) -> None:
        if not self.jobs.busy:
            self._follow_workspace()
            self.revise()
        self.show()
        self.raise_()

    def revise(self) -> None:
        """Check the form after a change, and show whether the work can start."""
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
        self.status.clear()
        show_text(self.error, None)
        self.jobs.submit("encode", "Starting", work, finish, self._refuse)

    def _refuse(self, error: InputError) -> None:
        self.status.clear()
        show_text(self.error, str(error))
        if isinstance(error, ExistingFileError):
            self._may_replace = True
            self.go.setText("Replace it")

    def _dismiss(self) -> None:
        if self.jobs.busy:
            self.status.setText(f"Cancelled. “{self._action}” goes on from here.")
        super()._dismiss()

    def _show_busy(self, busy: bool) -> None:
        super()._show_busy(busy)
        for widget in (self._controls, self.go):
            widget.setEnabled(not busy)
