"""The dock widget: a page to open and run, and pages to question the result."""

from enum import StrEnum
from typing import Any

import numpy as np
from napari.utils.notifications import show_info
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QStackedWidget, QTabBar, QWidget

from napari_ttis.demo.case import DemoCase, demo_case
from napari_ttis.gui.dock.canvas_link import CanvasLink
from napari_ttis.gui.dock.clusters_page import ClustersPage
from napari_ttis.gui.dock.foci_page import FociPage
from napari_ttis.gui.dock.guide_page import GuidePage
from napari_ttis.gui.dock.open_panel import QuestionBox
from napari_ttis.gui.dock.patches_page import PatchesPage
from napari_ttis.gui.dock.run_page import RunPage
from napari_ttis.gui.dock.trust_page import TrustPage
from napari_ttis.gui.dock.what_if_bar import WhatIfBar
from napari_ttis.gui.kit.dock import BaseDock, open_dock, scrolling
from napari_ttis.gui.kit.jobs import JobProgress, close_with
from napari_ttis.gui.kit.widgets import column_in, show_text, text_label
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


class Page(StrEnum):
    RUN = "Run"
    PATCHES = "Patches"
    CLUSTERS = "Clusters"
    TRUST = "Trust"
    GUIDE = "Guide"
    FOCI = "Foci"


class Dock(BaseDock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.workspace = workspace = Workspace(self._post)
        self.inspection = inspection = Inspection(workspace)
        self.analyses = analyses = Analyses(workspace, self._post)
        self.link: CanvasLink | None = None

        self.pages: dict[Page, Any] = {
            Page.RUN: RunPage(
                workspace, inspection, self.open_demo, lambda: workspace.complete(self._export)
            ),
            Page.PATCHES: PatchesPage(workspace, inspection),
            Page.CLUSTERS: ClustersPage(workspace, inspection, analyses),
            Page.TRUST: TrustPage(workspace, analyses),
            Page.GUIDE: GuidePage(workspace, inspection, Examples(workspace)),
            Page.FOCI: FociPage(workspace, inspection, analyses),
        }
        self.tabs, self._stack = QTabBar(styleSheet=_TAB_STYLE, drawBase=False), QStackedWidget()
        self.headline = text_label(bold=True)
        self.question, self.what_if = QuestionBox(workspace), WhatIfBar(workspace, inspection)
        self.progress, self._progress_holder = JobProgress(workspace.jobs), QWidget()
        self._lay_out()

        self.tabs.currentChanged.connect(self._refresh)
        for signal in (workspace.changed, inspection.changed, analyses.changed):
            signal.connect(self._refresh)
        workspace.saved.connect(lambda path: show_info(f"Saved {path.name}"))
        workspace.jobs.failed.connect(self._show_error)
        workspace.jobs.busy_changed.connect(self._on_busy)
        close_with(self, workspace.jobs, analyses.jobs)
        self._refresh()
        start_warm_up()

    @property
    def page(self) -> Page:
        return list(self.pages)[self.tabs.currentIndex()]

    def turn_to(self, page: Page) -> None:
        self.tabs.setCurrentIndex(list(self.pages).index(page))

    def open_demo(self) -> None:
        def open_and_run(case: DemoCase) -> None:
            self.workspace.files.close("guidance")
            self.workspace.files.open(
                Request(slide=case.slide, embeddings=case.embeddings, model=case.model, run=True)
            )

        self.workspace.cancel_work_on_the_result()
        self.workspace.jobs.submit("open", "Preparing the demo", demo_case, open_and_run)

    def event(self, event: QEvent) -> bool:
        # napari gives no signal for docking or closing, but reparents the widget for both.
        if event.type() in (QEvent.Type.ParentChange, QEvent.Type.Polish, QEvent.Type.Show):
            self._follow_parent()
        return super().event(event)

    def _follow_parent(self) -> None:
        if self.parentWidget() is None and self.link is not None:
            self.workspace.jobs.close()
            self.analyses.jobs.close()
            self.link.close()
            self.link = None
        elif self.link is None and hasattr(self.window(), "centralWidget"):
            self.link = CanvasLink(self._viewer, self, self.workspace, self.inspection)
            self.link.inspected.connect(self._turn_to_the_patch)
            self.pages[Page.FOCI].framed.connect(self.link.canvas.frame)
            self.link.refresh()

    def _lay_out(self) -> None:
        for title, page in self.pages.items():
            self.tabs.addTab(title)
            self._stack.addWidget(scrolling(page))
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        column_in(self._progress_holder, self.progress)  # the first page has its own
        self.progress.shown.connect(self._show_progress)
        parts = (self.tabs, self.headline, self._stack, self.what_if, self._progress_holder)
        layout = column_in(self, *parts, self.error, self.question, stretch=[2])
        layout.setContentsMargins(6, 0, 6, 2)

    def _refresh(self) -> None:
        """Bring the page on show up to date. The others catch up when they are turned to."""
        result = self.workspace.result
        if result is None and self.page != Page.FOCI:
            self.turn_to(Page.RUN)
        for index, title in enumerate(self.pages):
            self.tabs.setTabEnabled(index, result is not None or title in (Page.RUN, Page.FOCI))
        self._stack.setCurrentIndex(self.tabs.currentIndex())
        show_text(self.headline, headline(result) if result and self.page != Page.RUN else None)
        for part in (self.pages[self.page], self.question, self.what_if):
            part.refresh()
        self._show_progress()

    def _show_progress(self) -> None:
        self._progress_holder.setVisible(self.page != Page.RUN and not self.progress.isHidden())

    def _turn_to_the_patch(self) -> None:
        if self.page != Page.GUIDE:  # where a click chooses an example
            self.turn_to(Page.PATCHES)

    def _on_busy(self, busy: bool) -> None:
        if busy:
            self._show_error(None)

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
    return open_dock(viewer, "TTIS")
