"""The Guide page: the example patches or text prompts that the class view starts from."""

from contextlib import suppress
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_ttis.core import suffixes
from napari_ttis.core.errors import InputError
from napari_ttis.core.method.class_scores import fits
from napari_ttis.gui.dialogs.prompts_dialog import PromptsDialog
from napari_ttis.gui.kit.files import ask_for_files, ask_where_to_save
from napari_ttis.gui.kit.widgets import (
    Menu,
    button,
    column_in,
    heading,
    hint,
    row,
    small_button,
    text_label,
)
from napari_ttis.io.class_vectors import load_class_vectors
from napari_ttis.overlay.maps import MAP_KINDS
from napari_ttis.workspace.display import ANSWER
from napari_ttis.workspace.explore.examples import Examples
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.explore.state import Workspace

_ALIGNED = "embeddings from the class vectors' encoder"


class GuidePage(QWidget):
    def __init__(self, workspace: Workspace, inspection: Inspection, examples: Examples) -> None:
        super().__init__()
        self._workspace, self._inspection, self._examples = workspace, inspection, examples
        self.name, self.mark = Menu(""), button("", "", self._mark)
        self._names: list[str] = []
        self.name.setEditable(True)
        self.name.lineEdit().setPlaceholderText("Class name")
        self.name.setInsertPolicy(self.name.InsertPolicy.NoInsert)
        self.name.editTextChanged.connect(self._enable_marking)
        self.marked, self.source = text_label(), text_label()
        self.show_examples = small_button(
            "Show", "Pick this class's examples.", self._show_examples
        )
        self.clear = small_button("Clear", "Forget all examples.", examples.clear)
        self.guide = button(
            "Run with these examples",
            "In each sub-cluster, the class view starts at the most similar patch.",
            examples.guide,
        )
        self.stop = button("", "", examples.stop_guiding)
        self.save = small_button("Save…", "Save the class vectors for other slides.", self._save)
        self.open = small_button("Open…", "Run with saved class vectors.", self._open)
        self.prompts = button("Describe the classes…", "", self._describe)
        self.prompts_dialog: PromptsDialog | None = None
        self.similarity = Menu("", lambda name: workspace.show_map(name or ANSWER))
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
            heading("Examples", self.show_examples, self.clear),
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
        result, can_run = workspace.result, workspace.first.why_no_rerun() is None
        names = {name: name for name in (*(result.class_names if result else ()), *rows)}
        if list(names) != self._names:  # or a name that is being typed would be lost
            self._names = list(names)
            self.name.offer(names, self.name.currentText())
        self._enable_marking()
        counts = "\n".join(f"{name}: {len(own):,}" for name, own in rows.items())
        self.marked.setText(workspace.first.why_no_rerun("Guiding") or counts or "No examples yet.")
        for control in (self.show_examples, self.clear, self.guide):
            control.setEnabled(bool(rows) and can_run)
        for control in (self.open, self.prompts):
            control.setEnabled(can_run)
        self.aligned.setEnabled(can_run and workspace.inputs.guidance is not None)
        maps = self._similarity_maps()
        self.similarity.offer({None: "Show a class's similarity…", **maps}, workspace.display.map)
        self.similarity.setVisible(bool(maps))
        self.save.setEnabled(bool(rows) or workspace.inputs.guidance is not None)
        has_model = workspace.inputs.model is not None
        self.stop.setText("Go back to the patches' own logits" if has_model else "Stop guiding")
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

    def _show_examples(self) -> None:
        name = self.name.currentText().strip()
        if name in self._examples.rows:
            self._inspection.pick_rows(f"Examples of {name}", self._examples.rows[name])

    def _save(self) -> None:
        ask_where_to_save(self, "class vectors", Path("classes.vectors"), self._examples.save)

    def _open(self) -> None:
        ask_for_files(self, "class vectors", suffixes.CLASS_VECTORS, self._open_vectors)

    def _open_vectors(self, path: Path) -> None:
        files, bag = self._workspace.files, self._workspace.inputs.bag

        def run(aligned: Path | None = None) -> None:
            files.open(Request(vectors=path, aligned=aligned, run=True))

        with suppress(InputError):  # which opening them then shows
            if bag is not None and not fits(bag, load_class_vectors(path)):
                ask_for_files(self, _ALIGNED, suffixes.EMBEDDINGS, run).rejected.connect(run)
                return
        run()

    def _open_aligned(self) -> None:
        def run(path: Path) -> None:
            self._workspace.files.open(Request(aligned=path, run=True))

        ask_for_files(self, _ALIGNED, suffixes.EMBEDDINGS, run)

    def _describe(self) -> None:
        self.prompts_dialog = self.prompts_dialog or PromptsDialog(self, self._workspace)
        self.prompts_dialog.present()

    def _similarity_maps(self) -> dict[str, str]:
        result = self._workspace.result
        maps = MAP_KINDS["similarity"].maps(result) if result else []
        return {each.name: each.title for each in maps}
