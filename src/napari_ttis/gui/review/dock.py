"""The Review dock: it opens worklists, and shows the page of the one that is open."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtWidgets import QMessageBox, QWidget

from napari_ttis.core.progress import Progress
from napari_ttis.demo.worklist import demo_worklist
from napari_ttis.gui.canvas.keys import Keys
from napari_ttis.gui.kit.dock import BaseDock, open_dock, scrolling
from napari_ttis.gui.kit.jobs import JobProgress, close_with
from napari_ttis.gui.kit.widgets import SPACING, column_in, show_text, text_label
from napari_ttis.gui.review.page import ReviewPage
from napari_ttis.gui.review.start_panel import StartPanel
from napari_ttis.io.tissue_types import TYPES_FILE
from napari_ttis.review.worklist import results_of_study
from napari_ttis.workspace.display import Step
from napari_ttis.workspace.jobs import Jobs
from napari_ttis.workspace.review.session import Opened, Review, open_review

_SYNC_EVERY_MS = 2000
_WELCOME = (
    "Open a worklist: a folder of results, or an Excel or CSV table of "
    "slides. Everything that you enter is saved at once. For research, not diagnosis."
)


class ReviewDock(BaseDock):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self.jobs = jobs = Jobs(self._post)
        self.page: ReviewPage | None = None
        self._opened: Opened | None = None
        self._slides: Path | None = None
        self._wants_overview = False
        self.start, self.progress, self.hint = StartPanel(), JobProgress(jobs), text_label(_WELCOME)
        self.hint.setAlignment(Qt.AlignmentFlag.AlignTop)
        parts = (self.start, self.progress, self.error, self.hint)
        layout = column_in(content := QWidget(), *parts, stretch=[3], gap=SPACING)
        layout.setContentsMargins(6, 2, 6, 2)
        self.scroller = scrolling(content)
        self.scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        column_in(self, self.scroller)

        self.start.open_wanted.connect(self._open_from_panel)
        self.start.demo_wanted.connect(self.open_demo)
        self.start.confirmed.connect(self._show_opened)
        self._keys = Keys(self, lambda: self.start.confirm.isVisible())
        self._keys.actions |= dict.fromkeys(("Return", "Enter"), self.start.accept)
        self._keys.listen_to([self])
        jobs.failed.connect(self._show_error)
        close_with(self, jobs)
        self._sync_timer = QTimer(self, interval=_SYNC_EVERY_MS, timeout=self._sync)
        self._layers_timer = QTimer(self, interval=0, singleShot=True, timeout=self._refresh)
        self._viewer.layers.events.inserted.connect(self._on_layers)
        self._viewer.layers.events.removed.connect(self._on_layers)

    @property
    def is_busy(self) -> bool:
        return self.jobs.busy or (self.page is not None and self.page.review.is_loading)

    @property
    def has_open_review(self) -> bool:
        return self.page is not None

    def open(
        self,
        path: Path,
        reviewer: str | None = None,
        blind: bool | None = None,
        slides: Path | None = None,
        overview: bool = False,
    ) -> None:
        """Open a worklist, and a study with its overview. A name that is not given is asked for."""
        name = self.start.name.text() if reviewer is None else reviewer
        if not self._may_leave():
            self.start.show_review(self._opened)
            return

        def read(_: Progress) -> tuple[Opened, bool]:
            whole = overview or results_of_study(path.expanduser()) is not None
            return open_review(path, name, blind, whole=whole), whole

        def show(found: tuple[Opened, bool]) -> None:
            if reviewer is None and self.start.name.text() != name:  # it was typed meanwhile
                self.open(path, None, blind, slides, overview)
                return
            (self._opened, self._wants_overview), self._slides = found, slides
            self.start.is_confirmed |= reviewer is not None
            self._show_opened()

        self._close_page()
        self.error.hide()
        self.jobs.cancel("open")
        self.jobs.submit("open", "Reading the results", read, show)

    def open_demo(self) -> None:
        self.jobs.submit("demo", "Preparing the demo", demo_worklist, self.start.request_open)

    def event(self, event: QEvent) -> bool:
        # napari gives no signal for closing a dock, but takes the widget out of it.
        if event.type() == QEvent.Type.ParentChange and self.parentWidget() is None:
            self.jobs.cancel()
            self._close_page()
        return super().event(event)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close and watched.isWidgetType():
            if not self._may_leave():
                event.ignore()
                return True
            # While any layer is open, napari warns as though work would be lost.
            page, layers = self.page, self._viewer.layers
            if event.spontaneous() and page and all(map(page.canvas.scene.owns, layers)):
                self._close_page()
        return super().eventFilter(watched, event)

    def _open_from_panel(self, path: Path, blind: bool | None) -> None:
        if self._opened is not None and path == self._opened.worklist.path:
            self.open(path, None, blind, self._slides, self._wants_overview)
        else:
            self.open(path, None, blind)

    def _show_opened(self) -> None:
        opened, is_named = self._opened, self.start.is_confirmed
        if opened is None:
            return
        self.start.show_review(opened)
        self.hint.setText("")
        # Under another's name, a blinded reviewer could see answers, labels and revealed slides.
        if self.page is None and opened.may_be_blinded and not is_named:
            self.setFocus()
            return
        if self.page is None:
            self._open_page(opened)
        assert self.page is not None
        self.page.wait_for_name(None if is_named else self.start.accept)

    def _open_page(self, opened: Opened) -> None:
        review = Review(opened, self._slides, self._post)
        self.page = ReviewPage(self._viewer, self.scroller.widget(), review)
        self.page.slide.explanation_wanted.connect(self._explain)
        self.page.exclusion_wanted.connect(self._explain)
        review.types.replaced.connect(self._pass_on_types)
        self.scroller.widget().layout().addWidget(self.page, 1)
        self.hint.hide()
        self.window().installEventFilter(self)
        self._sync_timer.start()
        self.page.show_overview(self._wants_overview)

    def _explain(self, without_type: int | None = None) -> None:
        from napari_ttis.gui.dock.dock import dock_in  # most reviews never need its many pages

        assert self.page is not None
        review, viewpoint = self.page.review, self.page.canvas.viewpoint()
        if review.slide_review is not None and (request := review.slide_review.request):
            explorer = dock_in(self._viewer)
            if without_type is None:
                explorer.explain(request, review.display, viewpoint)
            else:
                explorer.explain(request, review.display.with_step(Step.EVIDENCE), viewpoint)
                explorer.workspace.what_ifs.exclude_type(without_type)

    def _pass_on_types(self) -> None:
        found = self.page.review.types.found if self.page else None
        if found is not None and (other := self.other_dock()) is not None:
            other.renew_types(found.folder / TYPES_FILE)

    def _follow_turn(self) -> None:
        if self.page is not None:
            self.page.set_waiting(self.is_waiting)

    def _may_leave(self) -> bool:
        if self.page is None:
            return True
        self.page.meeting.stop()  # or napari would remember the full screen
        self.page.flush()
        review, buttons = self.page.review, QMessageBox.StandardButton
        review.sync()
        is_safe = review.journal.is_safe and not review.types.unsaved
        return is_safe or buttons.Discard == QMessageBox.warning(
            self,
            "Entries not saved",
            "Your latest entries could not be saved. If you leave now, they are lost.",
            buttons.Discard | buttons.Cancel,
            buttons.Cancel,
        )

    def _close_page(self) -> None:
        page, self.page, self._opened = self.page, None, None
        if page is not None:
            page.dispose()
            if (other := self.other_dock()) is not None:
                other.close_handed_over()  # the next reviewer may not have seen that slide
            self._sync_timer.stop()
        self.start.show_review(None)
        show_text(self.hint, _WELCOME)

    def _on_layers(self) -> None:
        self._layers_timer.start()

    def _refresh(self) -> None:
        if self.page is not None:
            self.page.refresh()

    def _sync(self) -> None:
        if self.page is not None:
            self.page.review.sync()


def review_dock_in(viewer: Any) -> ReviewDock:
    """The viewer's Review dock, opened if need be."""
    return open_dock(viewer, "Review")
