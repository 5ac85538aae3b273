"""Ties a workspace to the canvas: what is drawn, clicks, keys and dropped files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import shapely
from qtpy.QtCore import QEvent, QObject, Signal
from qtpy.QtWidgets import QAbstractButton, QWidget

from napari_ttis.core.records.result import Result
from napari_ttis.gui.canvas.sketch import Mark
from napari_ttis.gui.canvas.slide_canvas import SlideCanvas, Viewpoint
from napari_ttis.gui.kit.widgets import ancestors
from napari_ttis.io.kinds import kind_of
from napari_ttis.overlay.legends import Legend, Swatch
from napari_ttis.palettes import ANNOTATION
from napari_ttis.workspace.display import Step
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.state import Workspace

_LEVELS: dict[Step | None, str] = {Step.CLUSTERS: "clusters", Step.SUBCLUSTERS: "subclusters"}
"""What a click picks at these steps."""

_LABELLED_WIDTH = 24


class CanvasLink(QObject):
    inspected = Signal()
    """The user turned to a patch, on the canvas."""
    cluster_opened = Signal()

    def __init__(
        self, viewer: Any, dock: QWidget, workspace: Workspace, inspection: Inspection
    ) -> None:
        super().__init__(dock)
        self._workspace, self._inspection = workspace, inspection
        self._outgoing: Result | None = None
        self._next_viewpoint: Viewpoint | None = None
        self.canvas = canvas = SlideCanvas(viewer, dock, workspace.jobs.failed.emit)
        canvas.display_wanted.connect(workspace.show)
        canvas.patch_clicked.connect(self._on_click)
        canvas.sketch.drawn.connect(lambda region, add: inspection.pick_region(region, add=add))
        canvas.keys.actions |= {
            "Space": partial(self._step, inspection.step_hotspots, 1),
            "Shift+Space": partial(self._step, inspection.step_hotspots, -1),
            "Down": partial(self._step, inspection.step_gallery, 1),
            "Up": partial(self._step, inspection.step_gallery, -1),
            "Ctrl+Z": workspace.what_ifs.undo,
            "Esc": self._escape,
        }
        workspace.changed.connect(self.refresh, priority=-2)  # the dock's numbers come first
        workspace.jobs.busy_changed.connect(self._on_busy)
        inspection.changed.connect(self._mark)
        inspection.visited.connect(canvas.fly_to_patch)
        inspection.framed.connect(canvas.frame_patches)
        # After a click on a button, Space must go to the next hotspot and not press it again.
        for button in dock.findChildren(QAbstractButton):
            button.released.connect(self._take_focus_from_button)
        # napari would ask which reader to use, and its own reads a whole slide into memory.
        dock.setAcceptDrops(True)
        for target in (dock, *(w for w in ancestors(canvas.widget) if w.acceptDrops())):
            target.installEventFilter(self)

    def refresh(self) -> None:
        workspace, inputs = self._workspace, self._workspace.inputs
        outlines = Legend("Outlines", [Swatch("annotation", ANNOTATION)])
        legends = (outlines,) if inputs.annotations else ()
        self.canvas.show(inputs.slide, workspace.result or inputs.bag, workspace.display, legends)
        if workspace.result is not self._outgoing:
            self.canvas.return_to(self._next_viewpoint)
            self._outgoing = self._next_viewpoint = None
        self._mark()

    def show_next_result_from(self, viewpoint: Viewpoint | None) -> None:
        self._outgoing, self._next_viewpoint = self._workspace.result, viewpoint

    def close(self) -> None:
        self._workspace.changed.disconnect(self.refresh)
        self._workspace.jobs.busy_changed.disconnect(self._on_busy)
        self._inspection.changed.disconnect(self._mark)
        self._inspection.visited.disconnect(self.canvas.fly_to_patch)
        self._inspection.framed.disconnect(self.canvas.frame_patches)
        self.canvas.close()
        self.deleteLater()  # which removes its event filters

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        if event.type() not in (QEvent.Type.DragEnter, QEvent.Type.Drop):
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls()]
        if not paths or not all(map(kind_of, paths)):
            return False
        event.acceptProposedAction()
        if event.type() == QEvent.Type.Drop:
            self._workspace.files.open_paths(*paths)
        return True

    def _mark(self) -> None:
        workspace, row = self._workspace, self._inspection.focus
        result, annotations, marks = workspace.result, workspace.inputs.annotations, []
        if annotations is not None:
            marks += [Mark(region.geometry, ANNOTATION) for region in annotations.regions]
        if result and row is not None and result.coords is not None and result.patch_size:
            spot = self._inspection.hotspot()
            corners = result.coords[list(spot.rows) if spot else [row]].T
            outline = shapely.union_all(shapely.box(*corners, *corners + result.patch_size))
            text = "\n".join(self._inspection.hotspot_words())
            marks.append(Mark(outline, text=text, least_width=_LABELLED_WIDTH))
        self.canvas.sketch.set_marks("inspection", [] if workspace.display.hidden else marks)

    def _take_focus_from_button(self) -> None:
        if (button := self.sender()).hasFocus() and button.underMouse():
            self.canvas.widget.setFocus()

    def _on_busy(self, busy: bool) -> None:
        if not busy:
            self.canvas.scene.drop_handed_over()

    def _on_click(self, row: int | None, has_shift: bool) -> None:
        result, display = self._workspace.result, self._workspace.display
        if result and row is not None and not has_shift and result.clusters[row] >= 0:
            step = display.step(result)
            if level := _LEVELS.get(step):
                self._inspection.pick_clusters(level, [int(getattr(result, level)[row])])
                self._inspection.look_at(row if level == "subclusters" else None)
                self.cluster_opened.emit()
                return
            if step is Step.TYPES:
                self._inspection.pick_type_of(row)
        if has_shift and row is not None:
            self._inspection.toggle_patch(row)
        self._inspection.look_at(row)
        if row is not None and not has_shift:
            self.inspected.emit()

    def _step(self, move: Callable[[int], None], step: int) -> None:
        move(step)
        if self._inspection.focus is not None:
            self.inspected.emit()

    def _escape(self) -> None:
        if self.canvas.sketch.tool is None:
            self._inspection.clear()
        self.canvas.put_tools_away()
