"""The dock widget: Open, Run, Result."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari.utils.notifications import show_info
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import (
    QFileDialog,
    QFrame,
    QLayout,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_ttis.demo.case import DemoCase, demo_case
from napari_ttis.gui.canvas_link import CanvasLink
from napari_ttis.gui.main_thread import MainThread
from napari_ttis.gui.open_panel import OpenPanel, ask_for_file
from napari_ttis.gui.result_panel import ResultPanel
from napari_ttis.gui.run_panel import RunPanel
from napari_ttis.gui.widgets import SPACING, callout, row, set_tip, show_text, text_label
from napari_ttis.io import suffixes
from napari_ttis.workspace.state import Workspace
from napari_ttis.workspace.warm_up import start_warm_up


class Dock(QScrollArea):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        # Layers are told apart by identity, which napari's proxy would hide.
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.workspace = workspace = Workspace(MainThread(self).post)
        self.link: CanvasLink | None = None

        self.open_panel, self.run_panel = OpenPanel(workspace), RunPanel(workspace)
        self.result_panel = ResultPanel(workspace)
        self.error, self.notes = callout("#e0483e"), callout("#e0a020")
        self.demo = _small_button("Demo", "Open a synthetic slide and model.", self.open_demo)
        self.reopen = _small_button("Saved result…", "Open a .ttis file.", self._ask_for_result)
        self.save = _small_button(
            "Save…", "Save the result as a .ttis file.", self._ask_where_to_save
        )
        self._lay_out()

        workspace.changed.connect(self._refresh)
        workspace.saved.connect(lambda path: show_info(f"Saved {path.name}"))
        workspace.jobs.failed.connect(self._show_error)
        workspace.jobs.busy_changed.connect(self._on_busy)
        self.destroyed.connect(lambda: workspace.jobs.close())
        self._refresh()
        self.error.hide()
        start_warm_up()

    def open_demo(self) -> None:
        workspace = self.workspace

        def open_and_run(case: DemoCase) -> None:
            workspace.close_inputs("slide", "bag", "model")
            workspace.open(case.slide, case.embeddings, case.model)
            workspace.run()

        workspace.jobs.cancel("run", "ratio")
        workspace.jobs.submit("open", "Preparing the demo", demo_case, open_and_run)

    def sizeHint(self) -> QSize:
        return QSize(self.minimumWidth(), 700)

    def event(self, event: QEvent) -> bool:
        # napari gives no signal for docking or closing, but reparents the widget for both.
        if event.type() in (QEvent.Type.ParentChange, QEvent.Type.Polish, QEvent.Type.Show):
            self._follow_parent()
        return super().event(event)

    def _follow_parent(self) -> None:
        if self.parentWidget() is None and self.link is not None:
            self.workspace.jobs.close()
            self.link.close()
            self.link = None
        elif self.link is None and hasattr(window := self.window(), "centralWidget"):
            self.link = CanvasLink(self._viewer, window, self, self.workspace)
            self.link.refresh()

    def _lay_out(self) -> None:
        def heading(title: str, *buttons: QWidget) -> QWidget:
            rule = QFrame(maximumHeight=1, styleSheet="background: rgba(128, 128, 128, 110);")
            return row(
                text_label(title, "font-weight: bold;", wrap=False), rule, *buttons, stretch=[1]
            )

        content = QWidget()
        layout = QVBoxLayout(content)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetMinimumSize)  # scroll, never squeeze
        layout.setContentsMargins(6, 2, 6, 2)
        layout.setSpacing(SPACING + 1)
        for widget in (
            heading("1  Open", self.demo, self.reopen),
            self.open_panel,
            heading("2  Run"),
            self.run_panel,
            self.error,
            heading("3  Result", self.save),
            self.result_panel,
            self.notes,
        ):
            layout.addWidget(widget)
        layout.addStretch()
        self.setWidget(content)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("n" * 51))

    def _refresh(self) -> None:
        for panel in (self.open_panel, self.run_panel, self.result_panel):
            panel.refresh()
        show_text(self.notes, "\n".join(self.workspace.notes()))
        self.save.setEnabled(self.workspace.result is not None)

    def _on_busy(self, busy: bool) -> None:
        if busy:
            show_text(self.error, None)

    def _show_error(self, message: str) -> None:
        show_text(self.error, message)

    def _ask_for_result(self) -> None:
        if path := ask_for_file(self, "result", suffixes.RESULTS, None):
            self.workspace.open_result(path)

    def _ask_where_to_save(self) -> None:
        if (result := self.workspace.result) is not None:
            dialog = QFileDialog(
                self, "Save result", f"{result.slide_id}.ttis", "TTIS result (*.ttis)"
            )
            dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
            dialog.setDefaultSuffix("ttis")
            dialog.fileSelected.connect(lambda name: self.workspace.save_result(Path(name)))
            dialog.finished.connect(dialog.deleteLater)
            dialog.open()


def dock_in(viewer: Any) -> Dock:
    """The viewer's dock, opened if need be."""
    holder, dock = viewer.window.add_plugin_dock_widget("napari-ttis", "TTIS")
    holder.show()
    return dock


def _small_button(text: str, tip: str, action: Callable[[], None]) -> QPushButton:
    button = QPushButton(text, styleSheet="QPushButton { padding: 1px 6px; min-height: 14px; }")
    button.clicked.connect(action)
    set_tip(button, tip)
    return button
