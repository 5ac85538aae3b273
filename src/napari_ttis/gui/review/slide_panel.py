"""The slide on screen: its name, what the model said, and its hotspots."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.evidence import dropped_evidence
from napari_ttis.core.records.result import ALL_PATCHES
from napari_ttis.core.words import counted
from napari_ttis.gui.kit.bars import PredictionBars
from napari_ttis.gui.kit.dock import TURN_KEY
from napari_ttis.gui.kit.patient import PatientPanel
from napari_ttis.gui.kit.verdict import Verdict
from napari_ttis.gui.kit.widgets import (
    SPACING,
    column_in,
    ignore_text_width,
    row,
    set_tip,
    show_text,
    text_label,
    unfocused_button,
)
from napari_ttis.review.findings import title_of
from napari_ttis.review.log import ReviewStep
from napari_ttis.review.record import SlideRecord, answer_of
from napari_ttis.wording.notes import plain_facts
from napari_ttis.workspace.hotspot_tour import HotspotTour
from napari_ttis.workspace.review.session import Review

_ASKED = {
    ReviewStep.ALONE: "Step 1 of 3: give your own diagnosis.",
    ReviewStep.PREDICTION: "Step 2 of 3: this is the model's prediction. Keep your diagnosis, or "
    "choose again.",
    ReviewStep.EXPLANATION: "Step 3 of 3: your last answer.",
}


class SlidePanel(QWidget):
    hotspot_reached = Signal(int)
    explanation_wanted = Signal()

    def __init__(self, review: Review) -> None:
        super().__init__()
        self._review = review
        self.name = text_label(bold=True, wrap=False)
        ignore_text_width(self.name)
        self.previous = unfocused_button(
            "← Back", "The previous slide (←)", lambda: review.step(-1)
        )
        self.next = unfocused_button("Next →", "The next slide (→)", lambda: review.step(1))
        self.verdict, self.about = Verdict(self._show_dropped), text_label()
        self.patient = PatientPanel(review.go_to)
        self.hotspot = unfocused_button(
            "", "The next hotspot (Space). Shift+Space goes back.", lambda: self.step_hotspot(1)
        )
        ignore_text_width(self.hotspot)
        self.explain = unfocused_button(
            f"{TURN_KEY}  Explain this slide",
            "Open it in the TTIS panel, for what-ifs and figures. The same key leads back.",
            self.explanation_wanted.emit,
        )
        self.bars, self.effect = PredictionBars(self._show_evidence_of), text_label()
        title = row(self.previous, self.name, self.next, stretch=[1])
        about = row(self.about, self.explain, stretch=[0])
        parts = title, self.verdict, self.bars, self.hotspot, self.effect, about, self.patient
        column_in(self, *parts, gap=SPACING)

    def step_hotspot(self, step: int) -> None:
        slide_review = self._review.slide_review
        if slide_review is None:
            return
        if (found := slide_review.step_hotspot(self._review.display, step)) is not None:
            assert slide_review.result is not None
            self._review.show(self._review.display.with_hotspots(slide_review.result))
            self.hotspot_reached.emit(found)

    def refresh(self) -> None:
        review, slide_review = self._review, self._review.slide_review
        name = review.name_of(review.current or "")
        self.name.setText(name)
        # A long name loses its end, and not both ends.
        is_cut, flags = self.name.sizeHint().width() > self.name.width(), Qt.AlignmentFlag
        self.name.setAlignment(flags.AlignVCenter if is_cut else flags.AlignCenter)
        set_tip(self.name, name)
        result = slide_review.result if slide_review else None
        for part in (self.hotspot, self.explain):
            part.setVisible(result is not None)
        self.bars.show_result(result, review.display.shown_map(result) if result else None)
        self.patient.show_result(result)
        self.effect.hide()
        asked = [_ASKED[slide_review.step]] if slide_review and review.blind else []
        if slide_review is None or result is None:
            self.verdict.show_only(slide_review.prediction if slide_review else None)
            set_tip(self.about, "")
            self.about.setText("Opening…" if review.is_loading else "".join(asked))
            return
        self.verdict.show_result(result, (*result.notes, *map(_earlier, slide_review.earlier)))
        label = [f"Label: {slide_review.label}."] if slide_review.label else []
        self.about.setText(" ".join([*asked, *label, *plain_facts(result.notes)]))
        set_tip(self.about, "\n".join(result.notes))
        tour = slide_review.tour(review.display)
        self.hotspot.setText(_hotspot_text(tour, slide_review.hotspot).replace("&", "&&"))
        show_text(self.effect, " ".join(tour.effect(slide_review.hotspot)) if tour else None)
        self.hotspot.setEnabled(bool(tour and tour.spots))

    def _show_evidence_of(self, whose: str, class_index: int) -> None:
        review, slide_review = self._review, self._review.slide_review
        if slide_review is not None and slide_review.result is not None:
            slide_review.hotspot = None
            review.show(review.display.with_evidence_of(slide_review.result, whose, class_index))

    def _show_dropped(self) -> None:
        review, slide_review = self._review, self._review.slide_review
        result = slide_review.result if slide_review else None
        if slide_review and result and (dropped := dropped_evidence(result)):
            review.show(review.display.with_evidence_of(result, ALL_PATCHES, dropped.class_index))
            slide_review.hotspot = None
            slide_review.select_patches("patch", row := int(dropped.rows[0]))
            self.hotspot_reached.emit(row)


def _hotspot_text(tour: HotspotTour | None, row: int | None) -> str:
    if tour is None or not tour.spots:
        return "No hotspots"
    return tour.label(row) or f"Space  Fly to the {counted(len(tour.spots), 'hotspot')}"


def _earlier(work: SlideRecord) -> str:
    said = [answer_of(work.diagnosis), work.note and f"“{work.note}”"]
    if work.missed:
        said.append("the selection missed something")
    for finding in work.findings.values():
        words = (title_of(finding), finding.data.get("tag"), finding.data.get("comment"))
        said.append(", ".join(filter(None, words)))
    return f"On an earlier result, since recomputed, you entered: {'; '.join(filter(None, said))}."
