"""The dock widget: a page to open and run, and pages to question the result."""

from typing import Any

import numpy as np
from napari.utils.notifications import show_info
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import (
    QFrame,
    QLayout,
    QScrollArea,
    QSizePolicy,
    QStackedWidget,
    QTabBar,
    QWidget,
)

from napari_ttis.demo.case import DemoCase, demo_case
from napari_ttis.gui.dock.canvas_link import CanvasLink
from napari_ttis.gui.dock.clusters_page import ClustersPage
from napari_ttis.gui.dock.foci_page import FociPage
from napari_ttis.gui.dock.guide_page import GuidePage
from napari_ttis.gui.dock.patches_page import PatchesPage
from napari_ttis.gui.dock.question_box import QuestionBox
from napari_ttis.gui.dock.run_page import RunPage
from napari_ttis.gui.dock.trust_page import TrustPage
from napari_ttis.gui.dock.what_if_bar import WhatIfBar
from napari_ttis.gui.kit.job_progress import JobProgress
from napari_ttis.gui.kit.main_thread import MainThread
from napari_ttis.gui.kit.widgets import callout, column_in, show_text, text_label
from napari_ttis.overlay.captions import headline
from napari_ttis.workspace.explore.examples import Examples
from napari_ttis.workspace.explore.findings import Analyses
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.opening import Request
from napari_ttis.workspace.explore.state import Workspace
from napari_ttis.workspace.explore.warm_up import start_warm_up

_TAB_STYLE = (
    "QTabBar::tab { padding: 2px 4px; min-width: 0; } QTabBar::tab:disabled { color: gray; }"
)


class Dock(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # Layers are told apart by identity, which napari's proxy would hide.
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        post = MainThread(self).post
        self.workspace = workspace = Workspace(post)
        self.inspection = inspection = Inspection(workspace)
        self.findings = findings = Analyses(workspace, post)
        self.link: CanvasLink | None = None

        self.pages: dict[str, Any] = {
            "Run": RunPage(workspace, self.open_demo, lambda: workspace.complete(self._export)),
            "Patches": PatchesPage(workspace, inspection),
            "Clusters": ClustersPage(workspace, inspection, findings),
            "Trust": TrustPage(workspace, findings),
            "Guide": GuidePage(workspace, inspection, Examples(workspace)),
            "Foci": FociPage(workspace, inspection, findings),
        }
        self.tabs, self._stack = QTabBar(styleSheet=_TAB_STYLE, drawBase=False), QStackedWidget()
        self.headline, self.error = text_label(style="font-weight: bold;"), callout("#e0483e")
        self.question, self.what_if = QuestionBox(workspace), WhatIfBar(workspace, inspection)
        self.progress, self._elsewhere = JobProgress(workspace.jobs), QWidget()
        self._lay_out()

        self.tabs.currentChanged.connect(self._refresh)
        for signal in (workspace.changed, inspection.changed, findings.changed):
            signal.connect(self._refresh)
        workspace.saved.connect(lambda path: show_info(f"Saved {path.name}"))
        workspace.jobs.failed.connect(self._show_error)
        workspace.jobs.busy_changed.connect(self._on_busy)
        for jobs in (workspace.jobs, findings.jobs):
            self.destroyed.connect(lambda _=None, jobs=jobs: jobs.close())
        self._refresh()
        self.error.hide()
        start_warm_up()

    @property
    def page(self) -> str:
        return list(self.pages)[self.tabs.currentIndex()]

    def turn_to(self, page: str) -> None:
        self.tabs.setCurrentIndex(list(self.pages).index(page))

    def open_demo(self) -> None:
        def open_and_run(case: DemoCase) -> None:
            self.workspace.files.close("guidance")
            self.workspace.files.open(
                Request(slide=case.slide, embeddings=case.embeddings, model=case.model, run=True)
            )

        self.workspace.cancel_work_on_the_result()
        self.workspace.jobs.submit("open", "Preparing the demo", demo_case, open_and_run)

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
            self.findings.jobs.close()
            self.link.close()
            self.link = None
        elif self.link is None and hasattr(self.window(), "centralWidget"):
            self.link = CanvasLink(self._viewer, self, self.workspace, self.inspection)
            self.link.inspected.connect(self._turn_to_the_patch)
            self.pages["Foci"].framed.connect(self.link.canvas.frame)
            self.link.refresh()

    def _lay_out(self) -> None:
        for title, page in self.pages.items():
            self.tabs.addTab(title)
            page.layout().setSizeConstraint(QLayout.SizeConstraint.SetMinimumSize)  # never squeeze
            scroller = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
            scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            scroller.setWidget(page)
            self._stack.addWidget(scroller)
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        column_in(self._elsewhere, self.progress)  # the first page has its own
        self.progress.shown.connect(self._show_progress)
        parts = (self.tabs, self.headline, self._stack, self.what_if, self._elsewhere)
        layout = column_in(self, *parts, self.error, self.question, stretch=[2])
        layout.setContentsMargins(6, 0, 6, 2)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(self.fontMetrics().horizontalAdvance("n" * 51))

    def _refresh(self) -> None:
        """Hidden pages cost nothing: they catch up when they are turned to."""
        result = self.workspace.result
        if result is None and self.page != "Foci":
            self.turn_to("Run")
        for index, title in enumerate(self.pages):
            self.tabs.setTabEnabled(index, result is not None or title in ("Run", "Foci"))
        self._stack.setCurrentIndex(self.tabs.currentIndex())
        show_text(self.headline, headline(result) if result and self.page != "Run" else None)
        for part in (self.pages[self.page], self.question, self.what_if):
            part.refresh()
        self._show_progress()

    def _show_progress(self) -> None:
        self._elsewhere.setVisible(self.page != "Run" and not self.progress.isHidden())

    def _turn_to_the_patch(self) -> None:
        if self.page != "Guide":  # where a click chooses an example
            self.turn_to("Patches")

    def _on_busy(self, busy: bool) -> None:
        if busy:
            show_text(self.error, None)

    def _show_error(self, message: str) -> None:
        show_text(self.error, message)

    def _export(self) -> None:
        from napari_ttis.gui.dialogs.export_dialog import ExportDialog  # imports matplotlib

        workspace, box = self.workspace, self.link and self.link.canvas.visible_box()
        if workspace.result is not None:
            ExportDialog(
                self,
                workspace.result,
                workspace.inputs.slide,
                result_path=workspace.result_path,
                region=None if box is None else tuple(np.r_[box[0], box[1] - box[0]].tolist()),
                annotations=workspace.inputs.annotations,
                shown_map=workspace.display.map,
                shown_views=workspace.display.views,
            ).show()


def dock_in(viewer: Any) -> Dock:
    """The viewer's dock, opened if need be."""
    holder, dock = viewer.window.add_plugin_dock_widget("napari-ttis", "TTIS")
    holder.show()
    return dock
