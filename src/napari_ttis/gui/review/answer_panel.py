"""The diagnosis, and what else a reviewer says of a whole slide."""

from functools import partial
from itertools import product

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QCheckBox, QWidget

from napari_ttis.gui.kit.lists import ChoiceButtons
from napari_ttis.gui.kit.text_boxes import AutosaveBox
from napari_ttis.gui.kit.widgets import (
    ACCENT,
    SPACING,
    CompactMenu,
    callout,
    column_in,
    row,
    set_tip,
    show_text,
    text_label,
    unfocused_button,
)
from napari_ttis.review.log import ReviewStep
from napari_ttis.review.record import CONFIDENCES, SlideRecord, answer_of
from napari_ttis.workspace.review.session import Review
from napari_ttis.workspace.review.slide_review import SlideReview

DIGITS, UNSURE_KEY = "123456789", "U"
_STEP_TITLES = {ReviewStep.ALONE: "You alone", ReviewStep.PREDICTION: "After the prediction"}


def class_keys(count: int) -> list[str]:
    """One digit for each class, or two once there are over nine. Classes past 81 have none."""
    keys = DIGITS if count <= len(DIGITS) else map("".join, product(DIGITS, repeat=2))
    return [*keys, *[""] * count][:count]


class AnswerPanel(QWidget):
    def __init__(self, review: Review) -> None:
        super().__init__()
        self._review = review
        self.diagnoses = ChoiceButtons(self._on_button, height=26)
        self.reveal = unfocused_button("", "Your answer at this step is then final.", review.reveal)
        self.reveal.installEventFilter(self)
        self.earlier_answers, self.differs = text_label(), callout(ACCENT)
        self._typed: tuple[object, str] = None, ""
        self.confidence = CompactMenu("How sure you are (C). Optional.", self._set_confidence)
        self.missed = QCheckBox("TTIS missed something", focusPolicy=Qt.FocusPolicy.NoFocus)
        self.missed.clicked.connect(self.toggle_missed)
        set_tip(self.missed, "The selection left out tissue that matters (M).")
        self.note = AutosaveBox("Note on this slide (N)", lines=2)
        extras = row(self.confidence, self.missed, stretch=[0])
        column_in(
            self,
            self.diagnoses,
            self.differs,
            self.reveal,
            self.earlier_answers,
            extras,
            self.note,
            gap=SPACING,
        )

    def diagnose(self, index: int | None) -> None:
        """Give the class of this index as the diagnosis, or with None, “unsure”."""
        slide_review = self._review.slide_review
        if slide_review is not None and (index is None or index < len(slide_review.classes)):
            slide_review.diagnose(None if index is None else slide_review.classes[index])

    def type_digit(self, digit: str) -> None:
        if (slide_review := self._review.slide_review) is None:
            return
        keys, (typed_on, typed) = class_keys(len(slide_review.classes)), self._typed
        typed = (typed if typed_on == self._review.current else "") + digit
        is_partial = typed not in keys and any(key.startswith(typed) for key in keys)
        self._typed = self._review.current, typed if is_partial else ""
        if typed in keys:
            self.diagnose(keys.index(typed))

    def next_confidence(self) -> None:
        if (slide_review := self._review.slide_review) is not None:
            cycle = (None, *CONFIDENCES, None)
            slide_review.say("confidence", cycle[cycle.index(slide_review.work.confidence) + 1])

    def toggle_missed(self) -> None:
        if (slide_review := self._review.slide_review) is not None:
            slide_review.say("missed", not slide_review.work.missed)

    def refresh(self) -> None:
        slide_review = self._review.slide_review
        self.setEnabled(slide_review is not None)
        following = slide_review.next_step if slide_review else ReviewStep.PREDICTION
        self.reveal.setVisible(self._review.blind and following is not None)
        if following is not None:
            self.reveal.setText(f"Enter  Show the {following.name.lower()}")
        work = slide_review.work if slide_review else SlideRecord("", "")
        self.note.bind(
            slide_review, work.note, partial(slide_review.say, "note") if slide_review else None
        )
        levels = {level: f"Confidence: {level}" for level in CONFIDENCES}
        self.confidence.offer({None: "Confidence", **levels}, work.confidence)
        self.missed.setChecked(work.missed)
        if slide_review is None:
            self.diagnoses.clear_choice()
            show_text(self.earlier_answers, None)
            show_text(self.differs, None)
            return
        answers = [*slide_review.classes, None]
        offered = zip(slide_review.classes, class_keys(len(slide_review.classes)), strict=True)
        is_offered = work.diagnosis is not None and work.diagnosis.data["value"] in answers
        self.diagnoses.offer(
            [*offered, *([] if slide_review.has_value else [("Unsure", UNSURE_KEY)])],
            answers.index(work.diagnosis.data["value"]) if work.diagnosis and is_offered else None,
        )
        self.confidence.setVisible(not slide_review.has_value)
        differs = self._review.agrees(self._review.current or "") is False
        show_text(self.differs, "Your diagnosis differs from the model's." if differs else None)
        self.reveal.setEnabled(work.diagnosis is not None)
        self.missed.setEnabled(not slide_review.is_hidden)
        show_text(self.earlier_answers, _earlier_answers(slide_review))

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        # A double click must not skip a step.
        return event.type() == QEvent.Type.MouseButtonDblClick

    def _on_button(self, index: int) -> None:
        slide_review = self._review.slide_review
        self.diagnose(index if slide_review and index < len(slide_review.classes) else None)
        self.refresh()  # a second click must not leave the button up

    def _set_confidence(self, level: str | None) -> None:
        if (slide_review := self._review.slide_review) is not None:
            slide_review.say("confidence", level)


def _earlier_answers(slide_review: SlideReview) -> str:
    given = slide_review.work.diagnoses
    return " ".join(
        f"{title}: {answer_of(given[step])}."
        for step, title in _STEP_TITLES.items()
        if step in given and step < slide_review.step
    )
