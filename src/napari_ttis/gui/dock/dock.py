"""The dock widget: a page with the answer, and pages to question it."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils.notifications import show_info
from qtpy.QtCore import QEvent, QSignalBlocker, Qt
from qtpy.QtWidgets import QStackedWidget, QTabBar

from napari_ttis.core.errors import QuestionError
from napari_ttis.core.records.headline import headline
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.run_inputs import Aspect, same_run
from napari_ttis.demo.case import DemoCase, demo_case
from napari_ttis.gui.canvas.slide_canvas import Viewpoint
from napari_ttis.gui.dock.answer_page import AnswerPage
from napari_ttis.gui.dock.canvas_link import CanvasLink
from napari_ttis.gui.dock.clusters_page import ClustersPage
from napari_ttis.gui.dock.foci_page import FociPage
from napari_ttis.gui.dock.guide_page import GuidePage
from napari_ttis.gui.dock.models_page import ModelsPage
from napari_ttis.gui.dock.open_panel import QuestionBox
from napari_ttis.gui.dock.patches_page import PatchesPage
from napari_ttis.gui.dock.pictures import PictureCache
from napari_ttis.gui.dock.sampling_page import SamplingPage
from napari_ttis.gui.dock.trust_page import TrustPage
from napari_ttis.gui.dock.what_if_bar import WhatIfBar
from napari_ttis.gui.kit.dock import TURN_KEY, BaseDock, open_dock, scrolling
from napari_ttis.gui.kit.jobs import JobProgress, close_with
from napari_ttis.gui.kit.widgets import (
    column_in,
    ignore_text_width,
    show_text,
    text_label,
    unfocused_button,
)
from napari_ttis.workspace.display import Display, Step
from napari_ttis.workspace.explore.examples import Examples
from napari_ttis.workspace.explore.findings import Findings
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.explore.state import Workspace
from napari_ttis.workspace.explore.warm_up import start_warm_up

_TAB_STYLE = "QTabBar::tab { padding: 2px 4px; min-width: 0; }"


class DockPage(StrEnum):
    ANSWER = "Answer"
    PATCHES = "Patches"
    CLUSTERS = "Clusters"
    SAMPLING = "Sampling"
    TRUST = "Trust"
    MODELS = "Models"
    GUIDE = "Guide"
    FOCI = "Foci"


class Dock(BaseDock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.workspace = workspace = Workspace(self._post)
        self.inspection = inspection = Inspection(workspace)
        self.findings = findings = Findings(workspace, self._post)
        self.link: CanvasLink | None = None
        self._was_docked = False
        self._explained: tuple[Request, str] | None = None

        self.pictures, self._examples = PictureCache(self), Examples(workspace)
        self._page = DockPage.ANSWER
        self.pages: dict[DockPage, Any] = {
            DockPage.ANSWER: AnswerPage(
                workspace,
                inspection,
                self.pictures,
                open_demo=self.open_demo,
                turn_to=self.turn_to,
                export=lambda: workspace.complete(self._export),
            ),
            DockPage.PATCHES: PatchesPage(workspace, inspection, self.pictures),
            DockPage.CLUSTERS: ClustersPage(workspace, inspection, findings, self.pictures),
            DockPage.SAMPLING: SamplingPage(workspace, inspection, findings, self.pictures),
            DockPage.TRUST: TrustPage(workspace, findings),
            DockPage.MODELS: ModelsPage(workspace, inspection, self.pictures),
            DockPage.GUIDE: GuidePage(workspace, inspection, self._examples),
            DockPage.FOCI: FociPage(workspace, inspection, findings),
        }
        self.tabs, self._stack = QTabBar(styleSheet=_TAB_STYLE, drawBase=False), QStackedWidget()
        self.headline = text_label(bold=True)
        self.question, self.what_if = QuestionBox(workspace), WhatIfBar(workspace, inspection)
        self.progress = JobProgress(workspace.jobs)
        self.back = unfocused_button(
            f"{TURN_KEY}  Back to the review", "Your place in the list is kept.", self._go_back
        )
        ignore_text_width(self.back)
        self.back.hide()
        self._resume_other: Callable[[], object] | None = None
        self._lay_out()

        self.tabs.currentChanged.connect(lambda index: self.turn_to(list(self.pages)[index]))
        self.pages[DockPage.CLUSTERS].watch_wanted.connect(partial(self.turn_to, DockPage.SAMPLING))
        for signal in (workspace.changed, inspection.changed, findings.changed):
            signal.connect(self._refresh)
        workspace.saved.connect(lambda path: show_info(f"Saved {path.name}"))
        workspace.jobs.failed.connect(self._show_error)
        workspace.jobs.busy_changed.connect(self._on_busy)
        close_with(self, workspace.jobs, findings.jobs)
        self._refresh()
        self._post(self._warm_up)
        workspace.changed.connect(self._warm_up)

    @property
    def page(self) -> DockPage:
        return self._page

    def turn_to(self, page: DockPage) -> None:
        earlier, self._page = self._page, DockPage(page)
        if page == DockPage.SAMPLING != earlier:
            self.inspection.watch()
        elif earlier == DockPage.SAMPLING != page and self.workspace.display.sampling:
            self.pages[DockPage.SAMPLING].stop()
            self.inspection.set_pick(self.inspection.pick if page == DockPage.CLUSTERS else None)
        if page == DockPage.MODELS != earlier:
            self.workspace.show(self.workspace.display.with_step(Step.MODELS))
        if page == DockPage.CLUSTERS != earlier:
            is_open = self.inspection.picked_cluster("clusters") is not None
            step = Step.SUBCLUSTERS if is_open else Step.CLUSTERS
            self.workspace.show(self.workspace.display.with_step(step))
        self._refresh()

    def open_demo(self) -> None:
        workspace = self.workspace

        def show_tissue(case: DemoCase) -> None:
            workspace.files.close("guidance", "model")
            workspace.files.open(Request(slide=case.slide, embeddings=case.embeddings, pair=False))
            workspace.jobs.submit("open", "Preparing the demo model", demo_case, run)

        def run(case: DemoCase) -> None:
            # With its embeddings, in case the user has opened others meanwhile.
            workspace.files.open(Request(embeddings=case.embeddings, model=case.model, run=True))

        workspace.cancel_work_on_the_result()
        tissue = partial(demo_case, with_model=False)
        workspace.jobs.submit("open", "Preparing the demo", tissue, show_tissue)

    def event(self, event: QEvent) -> bool:
        # napari gives no signal for docking or closing, but reparents the widget for both.
        if event.type() in (QEvent.Type.ParentChange, QEvent.Type.Polish, QEvent.Type.Show):
            self._follow_parent()
        return super().event(event)

    def explain(self, request: Request, display: Display, viewpoint: Viewpoint | None) -> None:
        """Take over from a review, with its result, its map and its field of view."""
        assert self.link is not None
        assert isinstance(request.result, Result)
        workspace, earlier = self.workspace, self._request_on_show()
        self.inspection.set_pick(None)  # the review's display would not show it
        workspace.show(display)
        # The what-ifs on a slide outlast a look at the list.
        is_still_open = same_run(workspace.result, request.result, Aspect.BAG | Aspect.MODEL)
        if is_still_open and earlier is not None and earlier.brings_result_of(request):
            self.link.canvas.return_to(viewpoint)
            return
        self._explained = request, request.alias or request.result.slide_id
        self.turn_to(DockPage.ANSWER)
        self.link.show_next_result_from(viewpoint)
        workspace.files.open(request)

    def close_handed_over(self) -> None:
        if self.is_waiting and self._request_on_show() is not None:
            self.workspace.files.close_all()

    def renew_types(self, near: Path) -> None:
        request = self._request_on_show()
        if request is None or request.alias is None:  # a blinded review's slide gets no types
            self.workspace.renew_types(near)

    def _request_on_show(self) -> Request | None:
        """Give what a review handed over, unless another slide has been opened since."""
        if self._explained is None or (result := self.workspace.result) is None:
            return None
        request, slide_id = self._explained
        return request if slide_id == result.slide_id else None

    def _go_back(self) -> None:
        if self._resume_other is not None:
            self._resume_other()

    def _follow_turn(self) -> None:
        other = None if self.is_waiting else self.other_dock()
        self._resume_other = other.parentWidget().show if other and other.has_open_review else None
        self.back.setVisible(self._resume_other is not None)
        self._follow_parent()

    def _follow_parent(self) -> None:
        is_closed = self.parentWidget() is None
        if (is_closed or self.is_waiting) and self.link is not None:
            self.link.close()
            self.link = None
        if is_closed and self._was_docked:
            self._was_docked = False
            self.workspace.jobs.close()
            self.findings.jobs.close()
            self._go_back()
        elif not (self.link or self.is_waiting) and hasattr(self.window(), "centralWidget"):
            self._was_docked = True
            self.link = CanvasLink(self._viewer, self, self.workspace, self.inspection)
            self.link.canvas.keys.actions[TURN_KEY] = self._go_back
            self.link.canvas.keys.unrepeated.add(TURN_KEY)
            self.link.inspected.connect(self._turn_to_the_patch)
            self.link.cluster_opened.connect(self._turn_to_the_cluster)
            self.pages[DockPage.FOCI].framed.connect(self.link.canvas.frame)
            self.link.refresh()

    def _lay_out(self) -> None:
        for title, page in self.pages.items():
            self.tabs.addTab(title)
            self._stack.addWidget(scrolling(page))
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        parts = (self.back, self.tabs, self.headline, self._stack, self.what_if, self.progress)
        layout = column_in(self, *parts, self.error, self.question, stretch=[3])
        layout.setContentsMargins(6, 0, 6, 2)

    def _refresh(self) -> None:
        """Bring the page on show up to date. The others catch up when they are turned to."""
        result, pages = self.workspace.result, self._pages_with_content()
        if self._page not in pages:
            self._page = DockPage.ANSWER
        with QSignalBlocker(self.tabs):
            for index, page in enumerate(self.pages):
                if self.tabs.isTabVisible(index) != (page in pages):
                    self.tabs.setTabVisible(index, page in pages)
            for holder in (self.tabs, self._stack):
                holder.setCurrentIndex(list(self.pages).index(self._page))
        self.tabs.setVisible(len(pages) > 1)
        show_text(
            self.headline, headline(result) if result and self.page != DockPage.ANSWER else None
        )
        self.pictures.follow(self.workspace.inputs.slide, result)
        question, fault = self.workspace.question, self.workspace.jobs.fault
        if question and isinstance(fault, QuestionError) and question.text == fault.question:
            self._show_error(None)  # the question says the same, with a button for each answer
        for part in (self.pages[self.page], self.question, self.what_if):
            part.refresh()

    def _pages_with_content(self) -> set[DockPage]:
        result, inputs = self.workspace.result, self.workspace.inputs
        if result is None:
            return {DockPage.ANSWER}
        is_shown = {
            DockPage.TRUST: result.blend is not None,
            DockPage.MODELS: result.model and (self._page == DockPage.MODELS or result.other),
            DockPage.GUIDE: self._page == DockPage.GUIDE or inputs.guidance or self._examples.rows,
            DockPage.FOCI: inputs.annotations,
        }
        return {page for page in DockPage if is_shown.get(page, True)}

    def _turn_to_the_patch(self) -> None:
        # On these pages a click has its own meaning.
        if self.page not in (DockPage.GUIDE, DockPage.SAMPLING, DockPage.MODELS):
            self.turn_to(DockPage.PATCHES)

    def _turn_to_the_cluster(self) -> None:
        if self.page not in (DockPage.GUIDE, DockPage.PATCHES):
            self.turn_to(DockPage.CLUSTERS)

    def _warm_up(self) -> None:
        """Not while a slide is on its way to the screen, which loading torch would hold up."""
        if self.workspace.jobs.idle or self.workspace.inputs.bag:
            start_warm_up()

    def _on_busy(self, busy: bool) -> None:
        if busy:
            self._show_error(None)

    def _export(self) -> None:
        from napari_ttis.gui.dialogs.export_dialog import ExportDialog  # imports matplotlib

        workspace, box = self.workspace, self.link and self.link.canvas.visible_box()
        if workspace.result is not None:
            shown = workspace.display.shown_map(workspace.result)
            ExportDialog(
                self,
                workspace.result,
                workspace.inputs.slide,
                result_path=workspace.first.saved_as,
                region=None if box is None else tuple(np.r_[box[0], box[1] - box[0]].tolist()),
                annotations=workspace.inputs.annotations,
                shown_map=shown.name if shown else None,
                with_other=workspace.display.step(workspace.result) is Step.MODELS,
                shown_views=workspace.display.shown_views(workspace.result),
            ).show()


def dock_in(viewer: Any) -> Dock:
    """The viewer's dock, opened if need be."""
    return open_dock(viewer, "TTIS")
