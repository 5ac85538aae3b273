"""The Models page: a second model's prediction, and where the two agree and differ."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.comparison import (
    Agreement,
    is_matched_by_order,
    model_titles,
    why_no_comparison,
)
from napari_ttis.core import suffixes
from napari_ttis.core.records.headline import verdict
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted
from napari_ttis.gui.dock.open_panel import ClassNames, model_field
from napari_ttis.gui.dock.pictures import PictureCache, PictureRow
from napari_ttis.gui.kit.files import OpenFileField
from napari_ttis.gui.kit.forms import Form
from napari_ttis.gui.kit.widgets import (
    WARNING,
    callout,
    column_in,
    row,
    show_text,
    small_button,
    text_label,
)
from napari_ttis.wording.captions import agreement_groups
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.explore.state import Workspace
from napari_ttis.workspace.hotspot_tour import HOTSPOT_POWER

_PICTURES, _SIDE = 6, 54


class ModelsPage(QWidget):
    def __init__(
        self, workspace: Workspace, inspection: Inspection, pictures: PictureCache
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self._embeddings: Path | None = None
        self.embeddings = OpenFileField(
            "embeddings", suffixes.EMBEDDINGS, self._choose, partial(self._choose, None)
        )
        self.embeddings.text.setPlaceholderText("Only if it needs its own")
        self.model = model_field(workspace, self._request, workspace.comparison.close)
        self.classes = ClassNames(workspace.files.rename_second_classes)
        self._form = form = Form()
        form.add_row("Embeddings", self.embeddings, "Of this slide. Choose them before the model.")
        form.add_row("Second model", self.model, "It is run with the first one's settings.")
        form.add_row("Its classes", self.classes)
        self.verdicts, self.warnings = text_label(bold=True), callout(WARNING)
        self.swap = small_button(
            "Swap", "Explain and question the second model.", workspace.comparison.swap
        )
        fly = partial(inspection.visit, power=HOTSPOT_POWER)
        self.titles = [text_label() for _ in Agreement]
        self.rows = [PictureRow(pictures, _PICTURES, _SIDE, fly) for _ in Agreement]
        groups = (part for pair in zip(self.titles, self.rows, strict=True) for part in pair)
        column_in(
            self, form, row(self.verdicts, self.swap, stretch=[0]), self.warnings, *groups, gap=3
        ).addStretch()

    def refresh(self) -> None:
        second, result = self._workspace.second, self._workspace.result
        other = result.other if result else None
        source = other.model.source if other and other.model else None
        self.model.show_file(source.path if source else None)
        self.model.clear.setEnabled(second is not None)
        self.model.text.setPlaceholderText("Given from Python" if other else "Choose a file")
        has_own = result and other and other.embeddings and other.embeddings != result.embeddings
        self.embeddings.show_file(
            other.embeddings.path if other and other.embeddings and has_own else self._embeddings
        )
        model = second.inputs.model if second else None
        self.classes.refresh(model, other)
        self._form.show_row(self.classes, ClassNames.are_needed(model, other or result))
        self.swap.setVisible(other is not None)
        for part in (self.verdicts, self.warnings, *self.titles, *self.rows):
            part.hide()
        if result and other and second:
            theirs = "running…" if second.is_behind(result) else verdict(other.blend)
            first_title, second_title = model_titles(result)
            ours = verdict(result.blend)
            show_text(self.verdicts, f"{first_title}: {ours}\n{second_title}: {theirs}")
            self._show_evidence(result, other)

    def _show_evidence(self, result: Result, other: Result) -> None:
        warnings = [note for note in other.warnings if note not in result.notes]
        if reason := why_no_comparison(result):
            warnings.append(f"Their evidence is not compared: {reason}.")
        elif is_matched_by_order(result):
            warnings.append(
                "The classes are matched by their order. Name those of both, to be sure."
            )
        show_text(self.warnings, "\n".join(warnings))
        if reason:
            return
        index = self._workspace.display.evidence_class(result)
        groups = agreement_groups(result, index).items()
        for (label, (colour, rows)), title, pictures in zip(
            groups, self.titles, self.rows, strict=True
        ):
            words = (
                f"Evidence for {result.class_names[index]}, {label}: {counted(len(rows), 'patch')}"
            )
            show_text(title, words if len(rows) else None)
            shown = [(one, "", f"Patch {one}") for one in rows[:_PICTURES].tolist()]
            pictures.show_rows(shown, colour)

    def _choose(self, embeddings: Path | None) -> None:
        self._embeddings = embeddings
        self.embeddings.show_file(embeddings)

    def _request(self, model: Any) -> Request:
        embeddings, self._embeddings = self._embeddings, None
        return Request(second_model=model, second_embeddings=embeddings)
