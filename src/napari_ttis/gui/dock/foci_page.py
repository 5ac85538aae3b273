"""The Foci page: annotations, and whether the views kept a patch of each focus."""

from collections.abc import Collection

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.foci import Focus
from napari_ttis.gui.kit.table import Column, TableView
from napari_ttis.gui.kit.widgets import WARNING, callout, column_in, hint, show_text, text_label
from napari_ttis.workspace.explore.findings import Findings
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.state import Workspace


class FociPage(QWidget):
    framed = Signal(object)
    """A level-0 box to fly to."""

    def __init__(self, workspace: Workspace, inspection: Inspection, findings: Findings) -> None:
        super().__init__()
        self._workspace, self._inspection, self._findings = workspace, inspection, findings
        self._foci: list[Focus] = []
        self._chosen: list[int] = []
        self.notes, self.summary, self.table = callout(WARNING), text_label(), TableView()
        self.table.chosen.connect(self._choose)
        about = hint(
            "A focus is a connected region of the outlines. Chance is how often a "
            "random subset, as large as one view, would hold one of its patches."
        )
        column_in(self, self.notes, self.summary, self.table, about, stretch=[3])

    def refresh(self) -> None:
        annotations, result = self._workspace.inputs.annotations, self._workspace.result
        show_text(self.notes, "\n".join(annotations.notes if annotations else ()))
        found = self._findings.foci()
        self._foci = foci = found or []
        if self._inspection.pick is None or len(foci) <= max(self._chosen, default=0):
            self._chosen = []
        self.table.show_columns(_columns(foci, result.views if result else ()), self._chosen)
        tiled = sum(len(focus.rows) > 0 for focus in foci)
        kept = sum(bool(focus.kept_by) for focus in foci)
        counts = f"Foci: {len(foci):,}. Under a patch: {tiled:,}. Kept by some view: {kept:,}."
        waiting = "Run TTIS to see which foci it keeps." if annotations and not result else None
        show_text(self.summary, waiting if found is None else counts)

    def _choose(self, places: list[int]) -> None:
        self._chosen, chosen = places, [self._foci[place] for place in places]
        if chosen:
            bounds = np.array([focus.geometry.bounds for focus in chosen])
            box = np.array([bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)])
            self.framed.emit(box + np.ptp(box, axis=0).max() * np.array([[-0.3], [0.3]]))
            rows = np.unique(np.concatenate([focus.rows for focus in chosen]))
            self._inspection.pick_rows("Annotated focus", rows)


def _columns(foci: list[Focus], views: Collection[str]) -> list[Column]:
    def kept_by(names: tuple[str, ...]) -> str:
        return "all" if len(names) == len(views) > 1 else ", ".join(names) or "none"

    size = Column("Ø px", [focus.diameter for focus in foci], "{:,.0f}".format, "Largest diameter")
    if foci and foci[0].diameter_mm is not None:
        size = Column("Ø mm", [focus.diameter_mm for focus in foci], "{:.2f}".format, size.tip)
    return [
        Column("Label", [focus.label for focus in foci]),
        size,
        Column("Patches", [len(focus.rows) for focus in foci], tip="Patches that overlap it"),
        Column("Chance", [100 * focus.chance for focus in foci], "{:.0f} %".format),
        Column(
            "Kept by", [kept_by(focus.kept_by) for focus in foci], tip="Views with such a patch"
        ),
    ]
