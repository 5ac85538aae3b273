"""The page of one open review: its panels, their keys, and the canvas."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import shapely
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_ttis.gui.canvas.keys import Keys
from napari_ttis.gui.canvas.sketch import RULER, Mark
from napari_ttis.gui.canvas.slide_canvas import SlideCanvas, Viewpoint
from napari_ttis.gui.kit.dock import TURN_KEY
from napari_ttis.gui.kit.widgets import (
    ACCENT,
    ERROR,
    SPACING,
    WARNING,
    ancestors,
    callout,
    column_in,
    rule,
    show_text,
)
from napari_ttis.gui.review.activity import Activity
from napari_ttis.gui.review.answer_panel import DIGITS, UNSURE_KEY, AnswerPanel
from napari_ttis.gui.review.list_panel import ListPanel
from napari_ttis.gui.review.marks_panel import TAG_KEYS, MarksPanel
from napari_ttis.gui.review.meeting import Meeting
from napari_ttis.gui.review.overview import OverviewPanel
from napari_ttis.gui.review.slide_panel import SlidePanel
from napari_ttis.palettes import ANNOTATION, WHITE
from napari_ttis.review.findings import title_of
from napari_ttis.review.log import Entry
from napari_ttis.review.tissue_types import TypicalPatch
from napari_ttis.workspace.hotspot_tour import HOTSPOT_POWER
from napari_ttis.workspace.review.session import Review
from napari_ttis.workspace.review.slide_review import SlideReview

_OTHER_IMAGE = (
    "Another image is open in this window, and could be taken for this slide. Remove its layers, "
    "or close the panel that opened it."
)


class ReviewPage(QWidget):
    exclusion_wanted = Signal(int)
    """The user asked what this slide would give without this tissue type."""

    def __init__(self, viewer: Any, holder: QWidget, review: Review) -> None:
        super().__init__(holder)
        self._viewer, self.review = viewer, review
        self._is_refreshing = self._is_stale = self._is_waiting = False
        self._last_view: Viewpoint | None = None
        self._confirm_name: Callable[[], object] | None = None
        self.save_error, self.notice = callout(ERROR), callout(WARNING)
        self.closing = callout(ACCENT)
        self.list, self.slide = ListPanel(review, self.show_overview), SlidePanel(review)
        self.overview: OverviewPanel | None = None
        self._wanted_patch: TypicalPatch | None = None
        self.answer, self.marks = AnswerPanel(review), MarksPanel(review)
        parts = (self.save_error, self.list, self.closing, self.notice, self.slide, self.answer)
        column_in(self, *parts, rule(), self.marks, stretch=[1], gap=2 * SPACING)

        self.canvas = canvas = SlideCanvas(viewer, self, review.report_damage)
        self.meeting = Meeting(canvas, review)
        self._bind_keys()
        self._activity = Activity(self, review, self._is_timed)
        canvas.display_wanted.connect(review.show)
        canvas.patch_clicked.connect(self._on_click)
        canvas.sketch.measured.connect(self._on_measured)
        canvas.sketch.drawn.connect(self._on_drawn)
        self.slide.hotspot_reached.connect(lambda row: canvas.fly_to_patch(row, HOTSPOT_POWER))
        self.marks.finding_wanted.connect(self._fly_to_finding)
        self.marks.star_wanted.connect(self._star)
        self.marks.meeting_wanted.connect(self.meeting.start)
        for box in (self.answer.note, self.marks.comment):
            box.left.connect(canvas.widget.setFocus)
        review.changed.connect(self.refresh)
        self.refresh()
        canvas.widget.setFocus()

    def show_overview(self, is_wanted: bool) -> None:
        is_wanted = is_wanted and not self.review.blind
        self.list.overview.setChecked(is_wanted)
        if is_wanted and self.overview is None:
            self.overview = panel = OverviewPanel(self.review)
            panel.types.table.type_shown.connect(partial(self.canvas.magnify, 0))
            panel.types.table.patch_wanted.connect(self._visit)
            panel.types.table.exclusion_wanted.connect(self.exclusion_wanted)
            panel.types.table.typing_ended.connect(self.canvas.widget.setFocus)
            self._viewer.window.add_dock_widget(panel, area="bottom", name="Overview")
            panel.closed.connect(partial(self.show_overview, False))
            self._keys.listen_within(panel)
            panel.filter({})
        elif not is_wanted and self._close_overview():
            self.review.follow(None)

    def wait_for_name(self, confirm: Callable[[], object] | None) -> None:
        """Take no entries while Enter is to `confirm` the reviewer's name."""
        self._confirm_name = confirm
        self.refresh()
        self.canvas.widget.setFocus()

    def set_waiting(self, is_waiting: bool) -> None:
        """Leave the canvas to the TTIS dock, or come back to the same field of view."""
        if is_waiting == self._is_waiting:
            return
        if is_waiting:
            self.flush()
            self._last_view = self.canvas.viewpoint()
        self._is_waiting = is_waiting
        if self.overview is not None:
            self.overview.parentWidget().setVisible(not is_waiting)
        self.refresh()
        self.canvas.return_to(self._last_view)
        self.canvas.widget.setFocus()

    def flush(self) -> None:
        self.review.note_time()
        self.answer.note.flush()
        self.marks.comment.flush()
        if self.overview is not None:
            self.overview.types.table.flush()

    def dispose(self) -> None:
        """Save what is being typed, close the review, and take its layers off the canvas."""
        self.flush()
        self.meeting.stop()
        self._close_overview()
        self.review.changed.disconnect(self.refresh)
        self.review.close()
        self.canvas.close()
        self._keys.actions.clear()
        self.hide()
        self.deleteLater()

    def refresh(self) -> None:
        # A note that is saved on the way asks for another refresh.
        self._is_stale = True
        if self._is_refreshing:
            return
        self._is_refreshing = True
        try:
            while self._is_stale:
                self._is_stale = False
                self._refresh()
        finally:
            self._is_refreshing = False

    def _refresh(self) -> None:
        review, opened = self.review, self.review.slide_review
        is_blocked = self._is_waiting or self._has_other_image()
        show_text(self.save_error, review.journal.trouble)
        show_text(self.notice, _OTHER_IMAGE if is_blocked else review.notice)
        show_text(self.closing, review.closing_words())
        for panel in (self.list, self.slide, self.answer, self.marks):
            panel.refresh()
        self.marks.setEnabled(self._confirm_name is None)
        if is_blocked or self._confirm_name is not None:
            self.answer.setEnabled(False)
        if is_blocked:
            opened = None
        if is_blocked or not review.is_loading:  # the layers wait for the next slide
            slide, result = (opened.slide, opened.result) if opened else (None, None)
            self.canvas.show(slide, result, review.display)
        self.canvas.sketch.set_marks("review", [] if opened is None else self._marks(opened))
        self.meeting.refresh()
        if self.overview is not None:
            self.overview.refresh()
        if (patch := self._wanted_patch) and not review.is_loading:
            self._wanted_patch = None
            if opened and review.current == patch.item.slide_id:
                self._arrive_at(opened, patch.row)

    def _arrive_at(self, opened: SlideReview, row: int) -> None:
        display, types = self.review.display, opened.result and opened.result.tissue_types
        if types and display.tissue_type is not None:  # or the patch might be among the paled
            self.review.show(display.with_type(int(types.numbers[row])))
        opened.select_patches("patch", row)
        self.canvas.fly_to_patch(row, HOTSPOT_POWER)

    def _visit(self, patch: TypicalPatch) -> None:
        self.canvas.widget.setFocus()  # which ends the typing of a name
        self.review.go_to(patch.item.slide_id)
        self._wanted_patch = patch
        self.refresh()

    def _close_overview(self) -> bool:
        """Whether it was open."""
        panel, self.overview = self.overview, None
        if panel is not None:
            panel.closed.disconnect()
            panel.dispose()
            if panel.parentWidget() is not None:
                self._viewer.window.remove_dock_widget(panel)
            panel.deleteLater()
        return panel is not None

    def _has_other_image(self) -> bool:
        images = (layer for layer in self._viewer.layers if hasattr(layer, "rgb"))
        return not all(map(self.canvas.scene.owns, images))

    def _marks(self, slide_review: SlideReview) -> list[Mark]:
        shown = {} if self.review.display.hidden else dict(slide_review.work.findings)
        # Even with the overlays hidden, one must see what was just drawn.
        if (chosen := slide_review.selection) is not None and not self.meeting.is_on:
            shown[chosen.subject] = chosen
        return [
            Mark(
                slide_review.shape_of(finding),
                ANNOTATION if subject == slide_review.selected else WHITE,
                title_of(finding) if finding.kind == "ruler" else finding.data.get("tag") or "",
            )
            for subject, finding in shown.items()
            if finding.kind != "star"
        ]

    def _bind_keys(self) -> None:
        review, canvas, answer, marks = self.review, self.canvas, self.answer, self.marks
        browsing: dict[tuple[str, ...], Callable[[], object]] = {
            ("Right", "PgDown"): partial(review.step, 1),
            ("Left", "PgUp"): partial(review.step, -1),
            ("Space",): partial(self.slide.step_hotspot, 1),
            ("Shift+Space",): partial(self.slide.step_hotspot, -1),
            (TURN_KEY,): self.slide.explanation_wanted.emit,
            ("Return", "Enter"): lambda: (self._confirm_name or review.reveal)(),
        }
        entering: dict[tuple[str, ...], Callable[[], object]] = {
            (UNSURE_KEY,): partial(answer.diagnose, None),
            ("C",): answer.next_confidence,
            ("M",): answer.toggle_missed,
            ("N",): answer.note.setFocus,
            ("Shift+N",): marks.comment.setFocus,
            ("S",): self._star,
            ("Del",): marks.remove_selected,
            **{(key,): partial(answer.type_digit, key) for key in DIGITS},
            **{(key,): partial(marks.tag, i) for i, key in enumerate(TAG_KEYS)},
        }
        self._keys = keys = Keys(self, self._takes_keys)
        keys.listen_to(ancestors(canvas.widget))
        keys.listen_within(self)
        keys.unrepeated |= {"Return", "Enter", TURN_KEY}
        for names, action in browsing.items():
            keys.actions |= dict.fromkeys(names, action)
        for names, action in entering.items():
            keys.actions |= dict.fromkeys(names, partial(self._enter, action))

    def _is_timed(self) -> bool:
        """Tell whether work in the window is on this slide. The TTIS dock's is at the last step."""
        slide_review = self.review.slide_review
        is_elsewhere = self._is_waiting and slide_review is not None and slide_review.is_hidden
        return not (self.meeting.is_on or is_elsewhere)

    @property
    def _takes_entries(self) -> bool:
        return self._confirm_name is None and not self.meeting.is_on

    def _enter(self, action: Callable[[], object]) -> None:
        if self._takes_entries:
            action()

    def _takes_keys(self) -> bool:
        active = self._viewer.layers.selection.active
        is_ours = active is None or self.canvas.scene.owns(active)
        return is_ours and self.isVisible() and not (self.meeting.is_on or self._has_other_image())

    def _star(self) -> None:
        slide_review, box = self.review.slide_review, self.canvas.visible_box()
        if slide_review and box is not None:
            slide_review.add_star(box)

    def _on_click(self, row: int | None) -> None:
        if not self.meeting.is_on:
            self.marks.select_patches(row)

    def _on_measured(self, line: Any) -> None:
        if (slide_review := self.review.slide_review) and line.length and self._takes_entries:
            self.canvas.sketch.set_marks(RULER, [])
            slide_review.add_ruler(shapely.get_coordinates(line))

    def _on_drawn(self, region: Any) -> None:
        slide_review = self.review.slide_review
        if slide_review and region.area >= 1 and self._takes_entries:
            slide_review.add_region(region)

    def _fly_to_finding(self, finding: Entry) -> None:
        box = np.array(finding.data["box"], float)
        if finding.data.get("target") == "patch":
            self.canvas.fly_close_to(box.mean(axis=0), HOTSPOT_POWER)
        else:
            self.canvas.frame(box)
