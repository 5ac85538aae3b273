"""The dock's first page: Open, Run, Result."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_ttis.gui.dialogs.embed_dialog import EmbedDialog
from napari_ttis.gui.dock.open_panel import OpenPanel
from napari_ttis.gui.dock.result_panel import ResultPanel
from napari_ttis.gui.dock.run_panel import RunPanel
from napari_ttis.gui.kit.files import ask_for_files, ask_where_to_save
from napari_ttis.gui.kit.widgets import (
    WARNING,
    callout,
    column_in,
    heading,
    hint,
    show_text,
    small_button,
)
from napari_ttis.io import suffixes
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.opening import Request
from napari_ttis.workspace.explore.state import Workspace, next_step, notes_on


class RunPage(QWidget):
    def __init__(
        self,
        workspace: Workspace,
        inspection: Inspection,
        open_demo: Callable[[], None],
        export: Callable[[], None],
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self.open_panel, self.run_panel = OpenPanel(workspace), RunPanel(workspace)
        self.result_panel, self.notes = ResultPanel(workspace, inspection), callout(WARNING)
        self.next_step = hint()
        self.demo = small_button("Demo", "Open a synthetic slide and model.", open_demo)
        self.reopen = small_button("Saved result…", "Open a .ttis file.", self._ask_for_result)
        self.embed = small_button("Embed…", "Make embeddings from the slide.", self._embed)
        self.embed_dialog: EmbedDialog | None = None
        self.save = small_button("Save…", "Save the result as a .ttis file.", self._ask_to_save)
        self.export = small_button("Export…", "Make a figure, report, GeoJSON or CSV.", export)
        column_in(
            self,
            heading("1  Open", self.demo, self.embed, self.reopen),
            self.open_panel,
            heading("2  Run"),
            self.run_panel,
            heading("3  Result", self.export, self.save),
            self.next_step,
            self.result_panel,
            self.notes,
        ).addStretch()
        workspace.jobs.busy_changed.connect(self._suggest)

    def refresh(self) -> None:
        for panel in (self.open_panel, self.run_panel, self.result_panel):
            panel.refresh()
        inputs, result = self._workspace.inputs, self._workspace.result
        show_text(self.notes, "\n".join(notes_on(inputs, result)))
        self._suggest()
        for button in (self.save, self.export):
            button.setEnabled(result is not None)

    def _suggest(self) -> None:
        workspace = self._workspace
        is_due = workspace.result is None and not workspace.jobs.busy
        show_text(self.next_step, next_step(workspace.inputs) if is_due else None)

    def _embed(self) -> None:
        self.embed_dialog = self.embed_dialog or EmbedDialog(self, self._workspace)
        self.embed_dialog.present()

    def _ask_for_result(self) -> None:
        files = self._workspace.files
        ask_for_files(
            self, "result", suffixes.RESULTS, lambda path: files.open(Request(result=path))
        )

    def _ask_to_save(self) -> None:
        if (result := self._workspace.result) is not None:
            name = Path(f"{result.slide_id}.ttis")
            ask_where_to_save(self, "result", name, self._workspace.save_result)
