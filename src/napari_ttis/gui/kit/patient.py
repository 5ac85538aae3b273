"""The prediction for a slide's patient, with a line for each of their slides, for both docks."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QResizeEvent
from qtpy.QtWidgets import QWidget

from napari_ttis.core.records.headline import placed_verdict
from napari_ttis.core.records.result import Result
from napari_ttis.gui.kit.widgets import (
    CompactMenu,
    grid_in,
    hint,
    ignore_text_width,
    rule,
    set_tip,
    show_text,
    text_label,
    unfocused_button,
)
from napari_ttis.wording.patients import (
    TRAINED_ON_PATIENTS,
    SlidePart,
    patient_headline,
    patient_predictions,
    slide_parts,
)

_LINES = 3
_SHARE_TIP = "This slide's part of the evidence for the patient's prediction, or against it."
_BUTTON_PADDING = 18


class PatientPanel(QWidget):
    """Shows nothing for a patient with one slide. Slides beyond the weightiest go in a menu."""

    def __init__(self, open_slide: Callable[[str], object]) -> None:
        super().__init__()
        self._open_slide = open_slide
        self._result: Result | None = None
        self._shown: list[SlidePart] = []
        self.title, self.lone = text_label(bold=True), hint(TRAINED_ON_PATIENTS)
        self.more = CompactMenu("Open another of the patient's slides.", self._open_chosen)
        grid = grid_in(self, across=8, down=1)
        grid.setColumnStretch(0, 1)
        grid.addWidget(rule(), 0, 0, 1, 3)
        grid.addWidget(self.title, 1, 0, 1, 3)
        self.lines = []
        for line in range(_LINES):
            name = unfocused_button("", "", partial(self._open_line, line))
            ignore_text_width(name)
            alone, share = text_label(wrap=False), text_label(wrap=False)
            set_tip(alone, "What the model says of this slide alone.")
            set_tip(share, _SHARE_TIP)
            self.lines.append((name, alone, share))
            for column, cell in enumerate(self.lines[-1]):
                grid.addWidget(cell, line + 2, column)
        grid.addWidget(self.more, _LINES + 2, 0, 1, 3)
        grid.addWidget(self.lone, _LINES + 3, 0, 1, 3)

    def show_result(self, result: Result | None) -> None:
        self._result = result
        patient = result.patient if result else None
        is_lone = bool(result and result.model and result.model.joins_slides and not patient)
        self.setVisible(patient is not None or is_lone)
        self.lone.setVisible(is_lone)
        self._shown, others = _shown_and_others(result) if result and patient else ([], [])
        title = None
        if result and patient:
            blend = placed_verdict(patient_predictions(result)[0])
            title = f"The patient, from {len(patient.slides)} slides: {blend}"
            set_tip(self.title, f"{patient.name or 'The patient'}: {patient_headline(result)}.")
        show_text(self.title, title)
        for line, cells in enumerate(self.lines):
            for cell in cells:
                cell.setVisible(line < len(self._shown))
        for part, (name, alone, share) in zip(self._shown, self.lines, strict=False):
            is_open = result is not None and part.slide_id == result.slide_id
            name.setEnabled(not is_open)
            set_tip(name, part.slide_id if is_open else f"Open {part.slide_id}.")
            alone.setText(part.verdict)
            share.setText(part.share_in_words)
        self._show_names()
        titles = {p.slide_id: f"{p.slide_id}: {p.verdict}, {p.share_in_words}" for p in others}
        self.more.offer({None: f"{len(others)} more…"} | titles, None)
        self.more.setVisible(bool(others))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._show_names()

    def _show_names(self) -> None:
        if self._result is None or self._result.patient is None:
            return
        self.layout().activate()
        for part, (name, _, _) in zip(self._shown, self.lines, strict=False):
            # What tells the slides apart comes after the patient's name.
            text = part.slide_id.removeprefix(self._result.patient.name).lstrip("-_. ")
            if part.slide_id == self._result.slide_id:
                text = "This slide"
            room = name.width() - _BUTTON_PADDING
            text = self.fontMetrics().elidedText(
                text or part.slide_id, Qt.TextElideMode.ElideRight, room
            )
            name.setText(text.replace("&", "&&"))

    def _open_line(self, line: int) -> None:
        self._open_slide(self._shown[line].slide_id)

    def _open_chosen(self, slide_id: str | None) -> None:
        if slide_id is not None:
            self._open_slide(slide_id)


def _shown_and_others(result: Result) -> tuple[list[SlidePart], list[SlidePart]]:
    """Choose the open slide and the weightiest ones for the lines, in the patient's own order."""
    parts = slide_parts(result)
    ranked = sorted(parts, key=lambda p: (p.slide_id != result.slide_id, -abs(p.share or 0)))
    return sorted(ranked[:_LINES], key=parts.index), ranked[_LINES:]
