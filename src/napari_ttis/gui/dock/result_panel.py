"""The answer: what the model says, how firm that is, and the patches that speak for and against."""

import numpy as np
from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.evidence import top_evidence_rows
from napari_ttis.core.records.headline import headline
from napari_ttis.core.records.notes import is_warning
from napari_ttis.core.records.provenance import are_unnamed
from napari_ttis.core.records.result import BLEND
from napari_ttis.core.words import percent
from napari_ttis.gui.dock.open_panel import ClassNames
from napari_ttis.gui.dock.pictures import PictureCache, PictureRow
from napari_ttis.gui.kit.bars import PredictionBars
from napari_ttis.gui.kit.patient import PatientPanel
from napari_ttis.gui.kit.verdict import Verdict
from napari_ttis.gui.kit.widgets import (
    SPACING,
    FoldButton,
    column_in,
    hint,
    row,
    show_text,
    small_button,
    text_label,
)
from napari_ttis.overlay.maps import Map
from napari_ttis.wording import captions
from napari_ttis.wording.notes import plain_facts
from napari_ttis.wording.patch_facts import patch_title
from napari_ttis.wording.predictions import owner_in_words
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.messages import notes_on
from napari_ttis.workspace.explore.state import Workspace
from napari_ttis.workspace.hotspot_tour import HOTSPOT_POWER

_PICTURES, _SIDE = 4, 64


class ResultPanel(QWidget):
    def __init__(
        self, workspace: Workspace, inspection: Inspection, ratio: QWidget, pictures: PictureCache
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self.show_set = small_button("Show", "Pick these patches.", inspection.pick_decisive)
        self.verdict = Verdict(inspection.pick_dropped, self.show_set)
        self.patient = PatientPanel(workspace.files.open_other_slide)
        self.classes = ClassNames(workspace.files.rename_classes)
        self._naming = row(text_label("Name its classes", wrap=False), self.classes, stretch=[1])
        self.bars = PredictionBars(inspection.show_evidence_of)
        self.weights, self.summary = text_label(), text_label()
        self.details = FoldButton("Details", self.summary)

        self._numbers: dict[int, str] = {}

        def fly(row: int) -> None:
            if row in self._numbers:
                inspection.visit_hotspot(row)
            else:
                inspection.visit(row, HOTSPOT_POWER)

        self.titles = text_label(), text_label()
        self.strongest = [PictureRow(pictures, _PICTURES, _SIDE, fly) for _ in self.titles]
        self.facts = hint()
        column_in(
            self,
            self.verdict,
            self._naming,
            self.bars,
            self.weights,
            ratio,
            *(part for pair in zip(self.titles, self.strongest, strict=True) for part in pair),
            self.facts,
            self.patient,
            self.details,
            self.summary,
            gap=SPACING,
        )

    def refresh(self) -> None:
        workspace, result = self._workspace, self._workspace.result
        notes = notes_on(workspace.inputs, result)
        self.verdict.show_result(result, notes)
        self.patient.show_result(result)
        # Before a run there are no details, in which the other facts could wait.
        facts = plain_facts(notes) if result else [n for n in notes if not is_warning(n)]
        self.bars.show_result(result, workspace.display.shown_map(result) if result else None)
        show_text(self.facts, "\n".join(facts))
        show_text(self.weights, captions.weights_in_words(result) if result else None)
        is_unnamed = result and workspace.inputs.model and are_unnamed(result.class_names)
        self._naming.setVisible(bool(is_unnamed))
        self.classes.refresh(workspace.inputs.model, result)
        self.details.setVisible(result is not None)
        self.summary.setVisible(result is not None and self.details.isChecked())
        details = [f"{headline(result)}.", captions.method_summary(result)] if result else []
        self.summary.setText("\n".join([*details, *(note for note in notes if note not in facts)]))
        has_pictures = result and result.can_be_overlaid and workspace.inputs.slide
        self._show_strongest(
            workspace.display.evidence(result) if result and has_pictures else None
        )

    def _show_strongest(self, shown: Map | None) -> None:
        if shown is None:
            for part in (*self.titles, *self.strongest):
                part.hide()
            return
        evidence = shown.prediction.evidence(shown.class_index)
        self._numbers = numbers = {label.row: label.text for label in shown.kind.labels(shown)}
        where = "" if shown.whose == BLEND else f" in {owner_in_words(str(shown.whose))}"
        for sign, side, colour, title, pictures in zip(
            (1, -1), shown.sides, shown.colours, self.titles, self.strongest, strict=True
        ):
            values = sign * evidence
            # The hotspots come first, so that their numbers read in order.
            spots = [row for row in numbers if values[row] > 0]
            rows = list(dict.fromkeys([*spots, *top_evidence_rows(values, _PICTURES).tolist()]))
            shares = values[rows] / (np.nansum(values.clip(0)) or 1)
            tips = (f"{percent(s, 1, is_exact=True)} of the evidence {side}" for s in shares)
            described = [
                (
                    row,
                    numbers.get(row, ""),
                    f"{patch_title(shown.result, row)}: {tip}. Click to fly there.",
                )
                for row, tip in zip(rows, tips, strict=True)
            ]
            pictures.show_rows(described, colour)
            show_text(title, f"{'Strongest' if len(rows) else 'Nothing notable'} {side}{where}")
            title.setStyleSheet(f"QLabel {{ font-weight: {'bold' if len(rows) else 'normal'}; }}")
