"""The Guide page: the example patches or text prompts that the class view starts from."""

from contextlib import suppress
from pathlib import Path

from qtpy.QtWidgets import QPushButton, QWidget

from napari_ttis.core.class_scores import fits
from napari_ttis.core.errors import InputError
from napari_ttis.gui.dialogs.prompts_dialog import PromptsDialog
from napari_ttis.gui.kit.file_field import ask_for_file, ask_where_to_save
from napari_ttis.gui.kit.widgets import (
    column_in,
    heading,
    hint,
    narrow_menu,
    row,
    set_choices,
    set_tip,
    small_button,
    text_label,
)
from napari_ttis.io import suffixes
from napari_ttis.io.class_vectors import load_class_vectors
from napari_ttis.overlay.maps import MAP_KINDS
from napari_ttis.workspace.explore.examples import Examples
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.opening import Request
from napari_ttis.workspace.explore.state import Workspace


class GuidePage(QWidget):
    def __init__(self, workspace: Workspace, inspection: Inspection, examples: Examples) -> None:
        super().__init__()
        self._workspace, self._inspection, self._examples = workspace, inspection, examples
        self.name, self.mark = narrow_menu(editable=True), QPushButton()
        self.name.lineEdit().setPlaceholderText("Class name")
        self.name.setInsertPolicy(self.name.InsertPolicy.NoInsert)
        self.name.editTextChanged.connect(self._enable_marking)
        self.mark.clicked.connect(self._mark)
        self.marked, self.source = text_label(), text_label()
        self.light_up = small_button("Show", "Pick this class's examples.", self._light_up)
        self.clear = small_button("Clear", "Forget all examples.", examples.clear)
        self.guide = QPushButton("Run with these examples")
        self.guide.clicked.connect(lambda: examples.guide())
        set_tip(self.guide, "In each sub-cluster, the class view starts at the most similar patch.")
        self.stop = QPushButton()
        self.stop.clicked.connect(lambda: examples.stop_guiding())
        self.save = small_button("Save…", "Save the class vectors for other slides.", self._save)
        self.open = small_button("Open…", "Run with saved class vectors.", self._open)
        self.prompts, self.similarity = QPushButton("Describe the classes…"), narrow_menu()
        self.prompts.clicked.connect(self._describe)
        self.prompts_dialog: PromptsDialog | None = None
        self.similarity.activated.connect(self._show_similarity)
        self.aligned = small_button(
            "Aligned…",
            "Match the class vectors with a second embedding file of the same patches.",
            self._open_aligned,
        )
        about = hint(
            "Click a typical patch on the slide, or pick several (Shift+click, or Draw), and mark "
            "them as examples of a class. The mean of each class's examples guides the class view."
        )
        column_in(
            self,
            heading("Examples", self.light_up, self.clear),
            about,
            row(self.name, self.mark, stretch=[0]),
            self.marked,
            self.guide,
            heading("Text prompts"),
            self.prompts,
            heading("Class view", self.open, self.aligned, self.save),
            self.source,
            self.similarity,
            self.stop,
        ).addStretch()

    def refresh(self) -> None:
        workspace, rows = self._workspace, self._examples.rows
        result, can_run = workspace.result, workspace.why_no_rerun() is None
        typed = self.name.currentText()
        set_choices(self.name, dict.fromkeys([*(result.class_names if result else ()), *rows]))
        if self.name.findText(typed) >= 0:
            self.name.setCurrentIndex(self.name.findText(typed))
        self._enable_marking()
        counts = "\n".join(f"{name}: {len(own):,}" for name, own in rows.items())
        self.marked.setText(workspace.why_no_rerun("Guiding") or counts or "No examples yet.")
        for button in (self.light_up, self.clear, self.guide):
            button.setEnabled(bool(rows) and can_run)
        for button in (self.open, self.prompts):
            button.setEnabled(can_run)
        self.aligned.setEnabled(can_run and workspace.inputs.guidance is not None)
        maps = self._similarity_maps()
        set_choices(self.similarity, ["Show a class's similarity…", *maps.values()])
        shown = workspace.display.map
        self.similarity.setCurrentIndex(list(maps).index(shown) + 1 if shown in maps else 0)
        self.similarity.setVisible(bool(maps))
        self.save.setEnabled(bool(rows) or workspace.inputs.guidance is not None)
        has_model = workspace.inputs.model is not None
        self.stop.setText("Go back to the model's own evidence" if has_model else "Stop guiding")
        self.stop.setVisible(workspace.inputs.guidance is not None and can_run)
        source = result and result.class_source
        self.source.setText(f"It starts from {source}." if source else "This result has none.")

    def _enable_marking(self) -> None:
        rows = self._inspection.chosen_rows()
        count = 0 if rows is None else len(rows)
        self.mark.setText(f"Mark {count:,} patches" if count > 1 else "Mark this patch")
        has_bag = self._workspace.inputs.bag is not None
        self.mark.setEnabled(bool(count and has_bag and self.name.currentText().strip()))

    def _mark(self) -> None:
        if (rows := self._inspection.chosen_rows()) is not None:
            self._examples.mark(self.name.currentText().strip(), rows)
            self._inspection.set_pick(None)

    def _light_up(self) -> None:
        name = self.name.currentText().strip()
        if name in self._examples.rows:
            self._inspection.pick_rows(f"Examples of {name}", self._examples.rows[name])

    def _save(self) -> None:
        ask_where_to_save(self, "class vectors", "classes.vectors", self._examples.save)

    def _open(self) -> None:
        if path := ask_for_file(self, "class vectors", suffixes.CLASS_VECTORS, None):
            bag, aligned = self._workspace.inputs.bag, None
            with suppress(InputError):  # which opening them then shows
                if bag is not None and not fits(bag, load_class_vectors(path)):
                    aligned = self._ask_for_aligned()
            self._workspace.files.open(Request(vectors=path, aligned=aligned, run=True))

    def _open_aligned(self) -> None:
        if path := self._ask_for_aligned():
            self._workspace.files.open(Request(aligned=path, run=True))

    def _ask_for_aligned(self) -> Path | None:
        what = "embeddings from the class vectors' encoder"
        return ask_for_file(self, what, suffixes.EMBEDDINGS, None)

    def _describe(self) -> None:
        self.prompts_dialog = self.prompts_dialog or PromptsDialog(self, self._workspace)
        self.prompts_dialog.present()

    def _similarity_maps(self) -> dict[str, str]:
        result = self._workspace.result
        maps = MAP_KINDS["similarity"].maps(result) if result else []
        return {each.name: each.title for each in maps}

    def _show_similarity(self, index: int) -> None:
        self._workspace.show_map([None, *self._similarity_maps()][index])
