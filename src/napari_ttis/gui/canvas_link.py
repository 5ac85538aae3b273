"""Ties a workspace to the viewer's canvas: layers, legend, hovering, keys and dropped files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QObject, QPoint
from qtpy.QtWidgets import QOpenGLWidget, QWidget

from napari_ttis.gui.canvas_cards import CanvasCards
from napari_ttis.gui.framing import slide_point
from napari_ttis.gui.scene import Scene
from napari_ttis.io import suffixes
from napari_ttis.overlay.captions import patch_at, patch_summary
from napari_ttis.overlay.maps import Legend
from napari_ttis.workspace.state import Workspace

_HIDE_KEY = "H"
_OURS = suffixes.PYRAMIDS + suffixes.EMBEDDINGS + suffixes.MODELS + suffixes.RESULTS


class CanvasLink(QObject):
    def __init__(self, viewer: Any, window: QWidget, dock: QWidget, workspace: Workspace) -> None:
        super().__init__(dock)
        self._viewer, self._workspace = viewer, workspace
        self.canvas = window.centralWidget().findChild(QOpenGLWidget)
        self.scene = Scene(viewer, self.canvas, workspace)
        self.cards = CanvasCards(self.canvas)
        workspace.changed.connect(self.refresh, priority=-2)  # the dock's numbers come first
        workspace.jobs.busy_changed.connect(self._on_busy)
        viewer.mouse_move_callbacks.append(self._hover)
        viewer.scene.camera.events.connect(self._hide_hover)
        viewer.bind_key(_HIDE_KEY, self._toggle_overlays, overwrite=True)
        # napari would ask which reader to use, and its own reads a whole slide into memory.
        dock.setAcceptDrops(True)
        for target in (dock, *(w for w in _ancestors(self.canvas) if w.acceptDrops())):
            target.installEventFilter(self)

    def refresh(self) -> None:
        self.scene.update()
        self._hide_hover()
        self.cards.show_legends([] if self._workspace.display.hidden else self._legends())

    def close(self) -> None:
        self._workspace.changed.disconnect(self.refresh)
        self._workspace.jobs.busy_changed.disconnect(self._on_busy)
        self._viewer.mouse_move_callbacks.remove(self._hover)
        self._viewer.scene.camera.events.disconnect(self._hide_hover)
        self._viewer.bind_key(_HIDE_KEY, None, overwrite=True)
        self.cards.close()
        self.scene.close()
        self.deleteLater()  # which removes its event filters

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        if event.type() not in (QEvent.Type.DragEnter, QEvent.Type.Drop):
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls()]
        if not paths or not all(path.suffix.lower() in _OURS for path in paths):
            return False
        event.acceptProposedAction()
        if event.type() == QEvent.Type.Drop:
            self._workspace.open(*paths)
        return True

    def _legends(self) -> list[Legend]:
        """The panels' legends, with entries of one title merged."""
        merged: dict[str, Legend] = {}
        for painter in self.scene.painters.values():
            for legend in painter.legends():
                earlier = merged.get(legend.title, legend).swatches
                own = [swatch for swatch in earlier if swatch not in legend.swatches]
                merged[legend.title] = replace(legend, swatches=own + legend.swatches)
        return list(merged.values())

    def _on_busy(self, busy: bool) -> None:
        if not busy:
            self.scene.drop_handed_over()

    def _toggle_overlays(self, _viewer: Any) -> None:
        self._workspace.show(hidden=not self._workspace.display.hidden)

    def _hide_hover(self) -> None:
        self.cards.hover.hide()

    def _hover(self, _viewer: Any, event: Any) -> None:
        result, slide, text = self._workspace.result, self.scene.slide_layer, None
        if result is not None and slide is not None and not event.is_dragging:
            row = patch_at(result, *slide_point(slide, event.position))
            text = None if row is None else patch_summary(result, row)
        self.cards.show_hover(text, QPoint(*map(int, event.pos)))


def _ancestors(widget: QWidget | None) -> list[QWidget]:
    return [] if widget is None else [widget, *_ancestors(widget.parentWidget())]
