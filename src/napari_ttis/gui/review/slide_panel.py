"""The slide on screen: its name, what the model said, and its hotspots."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QWidget

from napari_ttis.core.notes import is_warning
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
from napari_ttis.overlay.captions import counted, percent
from napari_ttis.review.findings import title_of
from napari_ttis.review.record import SlideRecord, answer_of
from napari_ttis.workspace.review.session import Review
from napari_ttis.workspace.review.slide_review import SlideReview

_HIDDEN = "Blinded: choose a diagnosis, then commit it to see the result."


class SlidePanel(QWidget):
    hotspot_reached = Signal(int)

    def __init__(self, review: Review) -> None:
        super().__init__()
        self._review = review
        self.name = text_label(bold=True, wrap=False)
        ignore_text_width(self.name)
        self.previous = unfocused_button(
            "← Back", "The previous slide (←)", lambda: review.step(-1)
        )
        self.next = unfocused_button("Next →", "The next slide (→)", lambda: review.step(1))
        self.verdict, self.about = Verdict(), text_label()
        self.hotspot = unfocused_button(
            "", "The next hotspot (Space). Shift+Space goes back.", lambda: self.step_hotspot(1)
        )
        ignore_text_width(self.hotspot)
        title = row(self.previous, self.name, self.next, stretch=[1])
        column_in(self, title, self.verdict, self.about, self.hotspot, gap=SPACING)

    def step_hotspot(self, step: int) -> None:
        slide_review = self._review.slide_review
        if slide_review is not None and (found := slide_review.step_hotspot(step)) is not None:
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
        self.hotspot.setVisible(result is not None)
        if slide_review is None or result is None:
            self.verdict.show_result(None, ())
            show_text(
                self.about, _HIDDEN if slide_review else "Opening…" if review.is_loading else ""
            )
            return
        self.verdict.show_result(result, (*result.notes, *map(_earlier, slide_review.earlier)))
        about = [f"Name: {slide_review.true_name}."] if review.blind else []
        if slide_review.label:
            about.append(f"Label: {slide_review.label}.")
        about += [note for note in result.notes if not is_warning(note)]
        show_text(self.about, " ".join(about))
        slide_review.seek_hotspots(review.display)
        self.hotspot.setText(_hotspot_text(slide_review))
        self.hotspot.setEnabled(bool(slide_review.hotspots))


def _hotspot_text(slide_review: SlideReview) -> str:
    if not slide_review.hotspots:
        return "No hotspots"
    if slide_review.hotspot is None:
        return f"Space  Fly to the {counted(len(slide_review.hotspots), 'hotspot')}"
    share = percent(slide_review.hotspots[slide_review.hotspot].share, is_exact=True)
    place = f"{slide_review.hotspot + 1} of {len(slide_review.hotspots)}"
    return f"Hotspot {place}: {share} of the evidence"


def _earlier(work: SlideRecord) -> str:
    said = [answer_of(work.diagnosis), work.note and f"“{work.note}”"]
    if work.missed:
        said.append("the selection missed something")
    for finding in work.findings.values():
        words = (title_of(finding), finding.data.get("tag"), finding.data.get("comment"))
        said.append(", ".join(filter(None, words)))
    return f"On an earlier result, since recomputed, you entered: {'; '.join(filter(None, said))}."
