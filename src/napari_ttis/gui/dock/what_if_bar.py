"""What if: leave out the picked patches, or keep only them, and see what the model then says."""

from qtpy.QtWidgets import QWidget

from napari_ttis.core.arrays import Ints
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted
from napari_ttis.gui.kit.widgets import column_in, row, set_tip, show_text, small_button, text_label
from napari_ttis.wording.captions import before_and_after
from napari_ttis.wording.patch_facts import with_type
from napari_ttis.wording.tissue_types import type_of
from napari_ttis.workspace.explore.inspection import Inspection, Pick
from napari_ttis.workspace.explore.state import Workspace

_AFRESH = (
    "Cluster and sample the remaining patches anew. That moves the prediction by chance too, as "
    "another seed does."
)


class WhatIfBar(QWidget):
    def __init__(self, workspace: Workspace, inspection: Inspection) -> None:
        super().__init__()
        self._workspace, self._inspection = workspace, inspection
        self.picked, self.outcome = text_label(), text_label()
        self.exclude = small_button("Exclude", "", inspection.exclude)
        self.keep_only = small_button("Keep only", "", lambda: inspection.exclude(keep_only=True))
        self.clear = small_button("×", "Pick nothing (Esc).", inspection.clear)
        self.undo = small_button("Undo", "", workspace.what_ifs.undo)
        self.restore = small_button("Restore all", "", workspace.what_ifs.restore_all)
        self.afresh = small_button("Run afresh", "", workspace.what_ifs.run_afresh)
        self._pick = row(self.picked, self.exclude, self.keep_only, self.clear, stretch=[0])
        self._outcome = QWidget()
        column_in(self._outcome, self.outcome, row(self.undo, self.restore, self.afresh))
        column_in(self, self._pick, self._outcome)

    def refresh(self) -> None:
        workspace, pick = self._workspace, self._inspection.pick
        result, rows = workspace.result, self._inspection.chosen_rows()
        has_excluded = result is not None and len(result.excluded) > 0
        self._pick.setVisible(rows is not None)
        self._outcome.setVisible(has_excluded or bool(workspace.first.before_exclusions))
        self.setVisible(not (self._pick.isHidden() and self._outcome.isHidden()))
        if result is not None and rows is not None:
            self.picked.setText(_chosen(result, pick, rows))
        made_of = type_of(result, result.excluded) if result else None
        show_text(self.outcome, before_and_after(result, made_of) if result else None)
        obstacle = workspace.first.why_no_rerun()
        for button, is_possible, tip in (
            (
                self.exclude,
                True,
                "What if these were not there? They are taken out of the views' selections.",
            ),
            (
                self.keep_only,
                True,
                "What if there were only these? All others are taken out of the views' selections.",
            ),
            (self.undo, workspace.first.before_exclusions, "Take back the last step (Ctrl+Z)."),
            (self.restore, has_excluded, "Put all patches back."),
            (self.afresh, result and result.held, _AFRESH),
        ):
            button.setEnabled(bool(is_possible) and obstacle is None)
            set_tip(button, obstacle or tip)


def _chosen(result: Result, pick: Pick | None, rows: Ints) -> str:
    if pick is None:
        words = f"Patch {rows[0]}" if len(rows) == 1 else f"Hotspot: {len(rows)} patches"
        return with_type(words, result, rows)
    if pick.title == type_of(result, rows):
        return f"{counted(len(rows), 'patch')} of {pick.title}"
    return with_type(f"{pick.title}: {len(rows):,}", result, rows)
