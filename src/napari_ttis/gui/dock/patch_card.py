"""The patch inspector: one patch's picture and facts, and the kept patches that stand in for it."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.cluster_table import LEVELS
from napari_ttis.analysis.embedding_space import stand_ins
from napari_ttis.core.records.result import Result
from napari_ttis.gui.dock.pictures import PatchPicture, PictureCache
from napari_ttis.gui.kit.widgets import SPACING, grid_in, row, set_tip, small_button, text_label
from napari_ttis.palettes import INK, VIEW_COLOURS
from napari_ttis.wording.patch_facts import patch_details, patch_title
from napari_ttis.workspace.explore.inspection import SIMILAR, Inspection
from napari_ttis.workspace.explore.state import Workspace

_SURROUNDINGS = 0.5


class PatchCard(QWidget):
    def __init__(
        self, workspace: Workspace, inspection: Inspection, pictures: PictureCache
    ) -> None:
        super().__init__()
        self._workspace, self._inspection = workspace, inspection
        self.picture = PatchPicture(pictures, 144, _SURROUNDINGS, INK)
        self.title, self.facts = text_label(bold=True), text_label()
        self.facts.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.stand_ins = {
            name: PatchPicture(pictures, 46, 0, colour) for name, colour in VIEW_COLOURS.items()
        }
        self.stand_in_note = text_label()
        for picture in (self.picture, *self.stand_ins.values()):
            picture.clicked.connect(inspection.visit)
        self.clusters = {
            level: small_button("", f"Pick all of its {name.lower()}.", partial(self._pick, level))
            for level, name in LEVELS.items()
        }
        self.similar = small_button("Find similar", "", inspection.find_similar)

        grid = grid_in(self, across=2 * SPACING)
        grid.addWidget(self.picture, 0, 0, 2, 1, Qt.AlignmentFlag.AlignTop)
        grid.addWidget(self.title, 0, 1)
        grid.addWidget(self.facts, 1, 1)
        grid.setRowStretch(1, 1)
        self._stand_ins = row(*self.stand_ins.values(), self.stand_in_note, stretch=[3])
        # It keeps its place, so that the gallery below holds still.
        self._stand_ins.setFixedHeight(46)
        grid.addWidget(self._stand_ins, 2, 0, 1, 2)
        grid.addWidget(row(*self.clusters.values(), self.similar), 3, 0, 1, 2)

    def refresh(self) -> None:
        result, focus = self._workspace.result, self._inspection.focus
        self.setVisible(result is not None and focus is not None)
        if result is None or focus is None:
            return
        self.picture.show_row(focus)
        self.title.setText(patch_title(result, focus))
        shown = self._workspace.display.evidence(result)
        self.facts.setText(patch_details(result, focus, shown.whose if shown else None))
        method = f"Evidence: {shown.prediction.evidence_method}. " if shown else ""
        set_tip(self.facts, f"{method}A step counts within the sub-cluster.")
        for level, button in self.clusters.items():
            cluster = getattr(result, level)[focus]
            button.setText(f"{LEVELS[level]} {cluster}")
            button.setVisible(bool(cluster >= 0))
        has_bag = self._workspace.inputs.bag is not None
        self.similar.setEnabled(has_bag)
        set_tip(
            self.similar,
            f"Pick the {SIMILAR} patches nearest to it in embedding space."
            if has_bag
            else "This needs the embeddings, which are not open.",
        )
        self._show_stand_ins(result, focus)

    def _show_stand_ins(self, result: Result, focus: int) -> None:
        bag = self._workspace.inputs.bag
        rows = {} if bag is None else stand_ins(result, bag.features, focus)
        for name, picture in self.stand_ins.items():
            picture.show_row(rows.get(name))
            set_tip(picture, f"Patch {rows.get(name)} stands in for it in the {name} view.")
        note = ""
        if any(row is not None for row in rows.values()):
            note = "The nearest kept patch, in each view that dropped it."
        elif rows:
            note = "Nothing in its sub-cluster was kept to stand in for it."
        elif (
            bag is None
            and result.clusters[focus] >= 0
            and len(result.kept_by(focus)) < len(result.views)
        ):
            note = "Open the embeddings to see which patches stand in for it."
        self.stand_in_note.setText(note)

    def _pick(self, level: str) -> None:
        result, focus = self._workspace.result, self._inspection.focus
        if result is not None and focus is not None:
            self._inspection.pick_clusters(level, [int(getattr(result, level)[focus])])
