"""Keeps napari's layers in step with the workspace: a slide and an overlay for each panel."""

from dataclasses import replace
from typing import Any

import numpy as np
from qtpy.QtWidgets import QOpenGLWidget

from napari_ttis.core.geometry import bounding_box
from napari_ttis.core.result import Result
from napari_ttis.gui import backdrop, framing
from napari_ttis.gui.backdrop import Backdrop
from napari_ttis.gui.pyramids import Level, pyramid
from napari_ttis.overlay.painter import Painter
from napari_ttis.workspace.display import Display
from napari_ttis.workspace.state import Workspace

HANDED_OVER = "napari-ttis: handed over"
"""Marks, in its metadata, a layer that a reader made and the scene is to take over."""

_MAIN_SLIDE = (0, "slide")


class Scene:
    def __init__(self, viewer: Any, canvas: QOpenGLWidget, workspace: Workspace) -> None:
        self._viewer, self._canvas, self._workspace = viewer, canvas, workspace
        self._layers: dict[tuple[int, str], Any] = {}
        self._backdrop: Backdrop | None = None
        self._backdrop_key: Any = None
        self._drawn: tuple[Result | None, Display] | None = None
        self._panels = 0
        self.painters: dict[str, Painter] = {}
        viewer.layers.events.removing.connect(self._make_context_current)

    @property
    def slide_layer(self) -> Any:
        return self._layers.get(_MAIN_SLIDE)

    def update(self) -> None:
        viewer, result, display = self._viewer, self._workspace.result, self._workspace.display
        is_new = self._update_backdrop()
        if not is_new and (result, display) == self._drawn:
            return
        self._drawn, self.painters = (result, display), display.painters(result)
        if is_new:
            self._keep_only([])
            self._take_over()
        if (ground := self._backdrop) is None:
            self._set_panels(0)
            return

        reframe = is_new
        box = np.array([(0.0, 0.0), ground.size])
        if result and self.painters and (is_new or len(self.painters) != self._panels):
            box = bounding_box(result.coords, result.patch_size)
            # Someone who has zoomed in on a spot stays there.
            reframe = is_new or framing.is_in_view(viewer, self.slide_layer, box)
        self._show_layers(ground)
        self._set_panels(len(self.painters))
        if reframe:
            framing.frame(viewer, self.slide_layer, box)
        if is_new:
            viewer.canvas.overlays.scale_bar.visible = True

    def drop_handed_over(self) -> None:
        """Remove readers' layers that were not taken over, such as a slide that was refused."""
        for layer in self._handed_over():
            self._viewer.layers.remove(layer)

    def close(self) -> None:
        self._keep_only([])
        self._set_panels(0)
        self._viewer.layers.events.removing.disconnect(self._make_context_current)

    def _update_backdrop(self) -> bool:
        slide, result = self._workspace.inputs.slide, self._workspace.result
        thumbnail = result.slide if result else None
        key = slide or thumbnail or (result and backdrop.extent_of(result))
        if key == self._backdrop_key:
            return False
        self._backdrop_key, on_damage = key, self._workspace.jobs.failed.emit
        if slide is not None:
            self._backdrop = backdrop.of_slide(slide, on_damage)
        elif thumbnail is not None:
            self._backdrop = backdrop.of_thumbnail(thumbnail, on_damage)
        else:
            self._backdrop = backdrop.blank("No slide", key) if isinstance(key, tuple) else None
        return True

    def _take_over(self) -> None:
        """Adopt a reader's layer of this very slide, so that a script's handle on it stays good."""
        ground = self._backdrop
        for layer in self._handed_over():
            if ground and not self._layers and layer.metadata[HANDED_OVER] == ground.path:
                del layer.metadata[HANDED_OVER]
                if not layer.visible:
                    layer.units, layer.visible = ground.layer_options(smooth=True)["units"], True
                self._layers[_MAIN_SLIDE] = layer
                self._backdrop = replace(ground, levels=list(layer.data))  # with its decoded tiles
            else:
                self._viewer.layers.remove(layer)

    def _show_layers(self, ground: Backdrop) -> None:
        layers, display, wanted = self._viewer.layers, self._workspace.display, []
        for panel, title in enumerate(self.painters or [""]):
            name = f"{ground.name} ({title})" if panel else ground.name
            wanted.append(self._show((panel, "slide"), name, ground, ground.levels, True))
            if painter := self.painters.get(title):
                visible = bool(painter.legends()) and not display.hidden
                levels = pyramid(painter, ground.size, 4)
                wanted.append(self._show((panel, "overlay"), title, ground, levels, visible))
                wanted[-1].name_overlay.visible = display.side_by_side
        self._keep_only(wanted)
        # Panels are runs of consecutive layers, so the user's own layers go on top.
        for index, layer in enumerate(wanted):
            if layers.index(layer) != index:
                layers.move(layers.index(layer), index)

    def _show(
        self, key: tuple[int, str], name: str, ground: Backdrop, levels: list[Level], visible: bool
    ) -> Any:
        """Update a layer in place if it is there; adding one is slow."""
        layer = self._layers.get(key)
        if layer is None or layer not in self._viewer.layers:
            options = ground.layer_options(smooth=key[1] == "slide")
            layer = self._layers[key] = self._viewer.add_image(levels, visible=visible, **options)
            self._viewer.layers.selection.active = self.slide_layer  # for the status bar
        elif layer.data[0] is not levels[0]:
            layer.visible = False  # a hidden layer is not sliced at each step below
            level, corners = layer.data_level, layer.corner_pixels
            layer.data = levels
            # Or a frame of the coarsest level would flash up.
            layer.corner_pixels, layer.data_level = corners, level
            layer.visible = visible
        layer.name = name
        return layer

    def _keep_only(self, wanted: list[Any]) -> None:
        for key, layer in list(self._layers.items()):
            if layer not in wanted:
                del self._layers[key]
                if layer in self._viewer.layers:
                    self._viewer.layers.remove(layer)

    def _set_panels(self, panels: int) -> None:
        if max(panels, 1) != max(self._panels, 1):
            camera, grid = self._viewer.scene.camera, self._viewer.canvas.grid
            centre, zoom = camera.center, camera.zoom
            self._make_context_current()
            grid.stride, grid.shape, grid.spacing = 2, (1, -1), 8
            grid.enabled = panels > 1
            camera.center, camera.zoom = centre, zoom
        self._panels = panels

    def _handed_over(self) -> list[Any]:
        return [layer for layer in self._viewer.layers if HANDED_OVER in layer.metadata]

    def _make_context_current(self) -> None:
        """napari frees a layer's textures in whichever GL context is current, and later crashes."""
        self._canvas.makeCurrent()
