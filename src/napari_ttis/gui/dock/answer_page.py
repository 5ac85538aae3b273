"""The dock's first page: the files and settings, which give way to the answer once there is one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from napari_ttis.core import suffixes
from napari_ttis.gui.dialogs.embed_dialog import EmbedDialog
from napari_ttis.gui.dock.open_panel import OpenPanel
from napari_ttis.gui.dock.pictures import PictureCache
from napari_ttis.gui.dock.result_panel import ResultPanel
from napari_ttis.gui.dock.run_panel import RatioSlider, RunPanel
from napari_ttis.gui.kit.files import ask_for_files, ask_where_to_save
from napari_ttis.gui.kit.widgets import (
    FoldButton,
    column_in,
    heading,
    hint,
    ignore_text_width,
    row,
    rule,
    set_tip,
    show_text,
    small_button,
)
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.messages import next_step
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.explore.state import Workspace

Action = Callable[[], object]


class AnswerPage(QWidget):
    def __init__(
        self,
        workspace: Workspace,
        inspection: Inspection,
        pictures: PictureCache,
        *,
        open_demo: Action,
        turn_to: Callable[[Any], object],
        export: Action,
    ) -> None:
        super().__init__()
        self._workspace, self._had_result = workspace, True
        self.open_panel, self.run_panel = OpenPanel(workspace), RunPanel(workspace, turn_to)
        self.ratio, self.next_step = RatioSlider(workspace), hint()
        self.result_panel = ResultPanel(workspace, inspection, self.ratio, pictures)
        self.demo = small_button("Demo", "Open a synthetic slide and model.", open_demo)
        self.reopen = small_button("Saved result…", "Open a .ttis file.", self._ask_for_result)
        self.embed = small_button("Embed…", "Make embeddings from the slide.", self._embed)
        self.embed_dialog: EmbedDialog | None = None
        self.save = small_button("Save…", "Save the result as a .ttis file.", self._ask_to_save)
        self.export = small_button("Export…", "Make a figure, report, GeoJSON or CSV.", export)
        opening = heading("Open", self.demo, self.embed, self.reopen)
        column_in(
            setup := QWidget(), opening, self.open_panel, heading("Run"), self.run_panel, rule()
        )
        self.fold = FoldButton("", setup)
        ignore_text_width(self.fold)
        set_tip(self.fold, "The files and the settings.")
        self._folded = row(self.fold, self.export, self.save, stretch=[0])
        column_in(self, self._folded, setup, self.next_step, self.result_panel).addStretch()
        workspace.jobs.busy_changed.connect(self._on_busy)

    def refresh(self) -> None:
        for panel in (self.open_panel, self.run_panel, self.ratio, self.result_panel):
            panel.refresh()
        result = self._workspace.result
        if self._had_result != (result is not None):
            self._had_result = result is not None
            self.fold.setChecked(result is None)
        self._folded.setVisible(result is not None)
        if result is not None:
            room = max(self.fold.width(), 180) - 24
            title = f"Files and settings: {result.slide_id}"
            self.fold.show_title(
                self.fontMetrics().elidedText(title, Qt.TextElideMode.ElideRight, room)
            )
        self._suggest()

    def _on_busy(self, busy: bool) -> None:
        self._suggest()
        if not busy:
            self.run_panel.refresh()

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
