"""The slide on screen: its name, what the model said, and its hotspots."""

from dataclasses import replace

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QWidget

from napari_ttis.gui.kit.widgets import (
    SPACING,
    WARNING,
    CompactMenu,
    callout,
    column_in,
    ignore_text_width,
    row,
    set_tip,
    show_text,
    text_label,
    unfocused_button,
)
from napari_ttis.overlay.captions import disagreement, headline, percent
from napari_ttis.overlay.firmness import cautions, rests_on, seed_range
from napari_ttis.overlay.maps import map_titles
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
        self._wanted_class: str | None = None
        self.name = text_label(bold=True, wrap=False)
        self.name.setAlignment(Qt.AlignmentFlag.AlignCenter)
        ignore_text_width(self.name)
        self.previous = unfocused_button(
            "← Back", "The previous slide (←)", lambda: review.step(-1)
        )
        self.next = unfocused_button("Next →", "The next slide (→)", lambda: review.step(1))
        self.prediction, self.warnings = text_label(), callout(WARNING)
        self.hotspot = unfocused_button(
            "", "The next hotspot (Space). Shift+Space goes back.", lambda: self.step_hotspot(1)
        )
        ignore_text_width(self.hotspot)
        self.hotspot_class = CompactMenu(
            "The class whose strongest evidence the hotspots show.", self._choose_class
        )
        self.map = CompactMenu(
            "What is drawn under the selections. H hides all overlays.",
            lambda name: review.show(replace(review.display, map=name, hidden=False)),
        )
        self._tools = row(self.hotspot, self.hotspot_class, self.map, stretch=[0, 1, 2])
        title = row(self.previous, self.name, self.next, stretch=[1])
        column_in(self, title, self.prediction, self.warnings, self._tools, gap=SPACING)

    def step_hotspot(self, step: int) -> None:
        slide_review = self._review.slide_review
        if slide_review is not None and (found := slide_review.step_hotspot(step)) is not None:
            self.hotspot_reached.emit(found)

    def refresh(self) -> None:
        review, slide_review = self._review, self._review.slide_review
        name = review.name_of(review.current or "")
        self.name.setText(name)
        set_tip(self.name, name)
        result = slide_review.result if slide_review else None
        self._tools.setVisible(result is not None)
        if slide_review is None or result is None:
            self.prediction.setText(
                _HIDDEN if slide_review else "Opening…" if review.is_loading else ""
            )
            show_text(self.warnings, None)
            for menu in (self.hotspot_class, self.map):
                menu.offer({}, None)
            return
        about = [f"Name: {slide_review.true_name}."] if review.blind else []
        if slide_review.label:
            about.append(f"Label: {slide_review.label}.")
        lines = (f"{headline(result)}.", rests_on(result), seed_range(result), " ".join(about))
        self.prediction.setText("\n".join(filter(None, lines)))
        earlier = map(_earlier, slide_review.earlier)
        warnings = (disagreement(result), *cautions(result), *result.notes, *earlier)
        show_text(self.warnings, "\n".join(filter(None, warnings)))

        slide_review.seek_hotspots(self._wanted_class)
        self.hotspot.setText(_hotspot_text(slide_review))
        self.hotspot.setEnabled(bool(slide_review.hotspots))
        self.hotspot_class.offer(
            {name: f"for {name}" for name in result.class_names}, slide_review.hotspot_class
        )
        self.hotspot_class.setEnabled(slide_review.hotspot_class is not None)
        self.map.offer({None: "No map", **map_titles(result)}, review.display.map)

    def _choose_class(self, name: str) -> None:
        self._wanted_class = name
        self.refresh()


def _hotspot_text(slide_review: SlideReview) -> str:
    if not slide_review.hotspots:
        return "No hotspots"
    if slide_review.hotspot is None:
        return "Space  Hotspots"
    share = percent(slide_review.hotspots[slide_review.hotspot].share, is_exact=True)
    return f"Hotspot {slide_review.hotspot + 1} of {len(slide_review.hotspots)}: {share}"


def _earlier(work: SlideRecord) -> str:
    said = [answer_of(work.diagnosis), work.note and f"“{work.note}”"]
    if work.missed:
        said.append("the selection missed something")
    for finding in work.findings.values():
        words = (title_of(finding), finding.data.get("tag"), finding.data.get("comment"))
        said.append(", ".join(filter(None, words)))
    return f"On an earlier result, since recomputed, you entered: {'; '.join(filter(None, said))}."
