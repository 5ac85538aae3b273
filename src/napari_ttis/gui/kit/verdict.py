"""What the model says of a slide and how firm that is, for both docks."""

from collections.abc import Callable, Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.headline import headline
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import Result
from napari_ttis.gui.kit.widgets import (
    WARNING,
    callout,
    column_in,
    hint,
    row,
    set_tip,
    show_text,
    text_label,
    unfocused_button,
)
from napari_ttis.wording.captions import changed_class, dissenting_views, standing_in_words
from napari_ttis.wording.notes import plain_warnings
from napari_ttis.wording.robustness import doubts, dropped_in_words, rests_on, seed_range
from napari_ttis.wording.tissue_types import mostly_from

_BOLD = "QLabel { font-weight: bold; }"
_UNCHECKED_TIP = (
    "A model answers confidently even for tissue that it has never seen, and this one has no "
    "summary of its training slides. The command 'napari-ttis domain' makes one."
)


class Verdict(QWidget):
    def __init__(self, show_dropped: Callable[[], object], *beside_basis: QWidget) -> None:
        super().__init__()
        self.name, self.probability = text_label(), text_label(wrap=False)
        size = round(1.7 * self.fontMetrics().ascent())
        for label in (self.name, self.probability):
            label.setStyleSheet(f"QLabel {{ font-weight: bold; font-size: {size}px; }}")
        self.seeds, self.basis, self.warnings = text_label(), text_label(), callout(WARNING)
        self.seeds.setAlignment(Qt.AlignmentFlag.AlignRight)
        set_tip(self.seeds, "The clustering starts at random, so another seed keeps other patches.")
        self._class = row(self.name, self.probability, stretch=[0])
        self._basis = row(self.basis, *beside_basis, stretch=[0])
        self.unchecked = hint("This slide's familiarity could not be checked.")
        set_tip(self.unchecked, _UNCHECKED_TIP)
        self.changed_class, self.dropped = callout(WARNING), text_label()
        self.changed_class.setStyleSheet(self.changed_class.styleSheet() + _BOLD)
        self.show_dropped = unfocused_button(
            "Show", "Show them in the evidence from all patches.", show_dropped
        )
        self._dropped = row(self.dropped, self.show_dropped, stretch=[0])
        self.types, self.standing = text_label(), text_label(bold=True)
        answer = self.changed_class, self._class, self.standing, self.seeds, self._basis, self.types
        column_in(self, *answer, self._dropped, self.unchecked, self.warnings, gap=2)

    def show_only(self, prediction: Prediction | None) -> None:
        """Show a class and its probability, with nothing that explains them."""
        self.show_result(None, ())
        if prediction is not None:
            self._show_answer(prediction)

    def show_result(self, result: Result | None, notes: Sequence[str]) -> None:
        """Show a result, with those of the notes that are warnings."""
        basis = rests_on(result) if result else None
        if result is not None and result.blend is not None:
            self._show_answer(result.blend)
        else:
            self._show_class("No model, no prediction" if result else "", "")
        set_tip(self._class, headline(result) if result else "")
        show_text(self.standing, standing_in_words(result.blend) if result else None)
        show_text(self.seeds, seed_range(result) if result else None)
        self.basis.setText(basis or "")
        self._basis.setVisible(basis is not None)
        show_text(self.types, mostly_from(result) if result else None)
        self.unchecked.setVisible(bool(result and result.model and result.unfamiliarity is None))
        show_text(self.changed_class, changed_class(result) if result else None)
        dropped = dropped_in_words(result) if result else None
        self.dropped.setText(dropped or "")
        self._dropped.setVisible(dropped is not None)
        own = [dissenting_views(result), *doubts(result)] if result else []
        show_text(self.warnings, "\n".join(filter(None, [*own, *plain_warnings(notes)])))

    def _show_answer(self, prediction: Prediction) -> None:
        task = prediction.task
        name = task.title if isinstance(task, Quantity) else prediction.class_name
        self._show_class(name, task.number_in_words(prediction.number()))

    def _show_class(self, name: str, probability: str) -> None:
        self.name.setText(name)
        self.probability.setText(probability)
        self._class.setVisible(bool(name))
