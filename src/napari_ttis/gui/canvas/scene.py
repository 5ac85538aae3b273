"""Our layers in napari: a slide and an overlay for each panel."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from qtpy.QtWidgets import QOpenGLWidget

from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.geometry import bounding_box
from napari_ttis.core.records.result import Result
from napari_ttis.gui.canvas import framing
from napari_ttis.gui.canvas.backdrop import Backdrop, of_patches, of_slide
from napari_ttis.gui.canvas.pyramids import LazyLevel, pyramid
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.flat import thumbnail_slide
from napari_ttis.overlay.painter import Footprints, Painter
from napari_ttis.workspace.display import OVERLAY, Display

HANDED_OVER = "napari-ttis: handed over"
"""Marks, in its metadata, a layer that a reader made and the scene is to take over."""

_MAIN_SLIDE = (0, "slide")


class Scene:
    def __init__(
        self, viewer: Any, canvas: QOpenGLWidget, on_damage: Callable[[str], None]
    ) -> None:
        self._viewer, self._canvas, self._on_damage = viewer, canvas, on_damage
        self._layers: dict[tuple[int, str], Any] = {}
        self.backdrop: Backdrop | None = None
        self._backdrop_key: Any = None
        self._display: Display | None = None
        self._panels = 0
        self.painters: dict[str, Painter | Footprints] = {}
        viewer.layers.events.removing.connect(self._make_context_current)

    @property
    def slide_layer(self) -> Any:
        return self._layers.get(_MAIN_SLIDE)

    def owns(self, layer: Any) -> bool:
        return layer in self._layers.values()

    def show(self, slide: Slide | None, patches: Result | Bag | None, display: Display) -> None:
        viewer, earlier = self._viewer, self.backdrop
        is_new = self._update_backdrop(slide, patches)
        before = self._display, self.painters
        self._display, self.painters = display, {}
        if isinstance(patches, Result):
            self.painters |= display.painters(patches)
        elif patches is not None and patches.coords is not None and patches.patch_size:
            self.painters[OVERLAY] = Footprints(patches.coords, patches.patch_size)
        is_whole = all(layer in viewer.layers for layer in self._layers.values())
        if not is_new and is_whole and (display, self.painters) == before:
            return
        if is_new:  # or napari would name the last slide until the mouse moves
            viewer.status = dict.fromkeys(
                ("layer_base", "source_type", "plugin", "coordinates"), ""
            )
        if is_new and not self._can_reuse_layers(earlier):
            self._keep_only([])
            self._take_over()
        if (backdrop := self.backdrop) is None:
            self._set_panels(0)
            return

        reframe = is_new
        box = np.array([(0.0, 0.0), backdrop.size])
        if patches and self.painters and (is_new or len(self.painters) != self._panels):
            box = bounding_box(patches.coords, patches.patch_size)
            # Someone who has zoomed in on a spot stays there.
            reframe = is_new or framing.is_in_view(viewer, self.slide_layer, box)
        self._show_layers(backdrop, display, is_new)
        self._set_panels(len(self.painters))
        if reframe:
            framing.frame(viewer, self.slide_layer, box)
        if is_new:
            viewer.canvas.overlays.scale_bar.visible = backdrop.mpp is not None

    def drop_handed_over(self) -> None:
        """Remove readers' layers that were not taken over, such as a slide that was refused."""
        for layer in self._handed_over():
            self._viewer.layers.remove(layer)

    def close(self) -> None:
        self._keep_only([])
        self._set_panels(0)
        self._viewer.layers.events.removing.disconnect(self._make_context_current)

    def _update_backdrop(self, slide: Slide | None, patches: Result | Bag | None) -> bool:
        thumbnail = patches.slide if isinstance(patches, Result) else None
        coords, size = (patches.coords, patches.patch_size) if patches else (None, None)
        key = slide or thumbnail or (size and coords is not None and (coords.tobytes(), size))
        if key == self._backdrop_key:
            return False
        self._backdrop_key, self.backdrop = key, None
        if slide is not None:
            self.backdrop = of_slide(slide, self._on_damage)
        elif thumbnail is not None:
            self.backdrop = of_slide(thumbnail_slide(thumbnail), self._on_damage)
        elif patches and coords is not None and size:
            self.backdrop = of_patches(coords, size, 1.0 if patches.unit == "µm" else None)
        return True

    def _can_reuse_layers(self, earlier: Backdrop | None) -> bool:
        """Whether the layers can stay, as replacing them is slow. Their units cannot change."""
        if earlier is None or self.backdrop is None or self._handed_over():
            return False
        return (earlier.mpp is None) == (self.backdrop.mpp is None)

    def _take_over(self) -> None:
        """Adopt a reader's layer of this very slide, so that a script's handle on it stays good."""
        backdrop = self.backdrop
        for layer in self._handed_over():
            if backdrop and not self._layers and layer.metadata[HANDED_OVER] == backdrop.path:
                del layer.metadata[HANDED_OVER]
                if not layer.visible:
                    layer.units = backdrop.layer_options(smooth=True)["units"]
                self._layers[_MAIN_SLIDE] = layer
                self._pin(layer)
                self.backdrop = replace(backdrop, levels=list(layer.data))  # with its decoded tiles
            else:
                self._viewer.layers.remove(layer)

    def _show_layers(self, backdrop: Backdrop, display: Display, is_new: bool) -> None:
        layers, wanted = self._viewer.layers, []
        for layer in self._layers.values() if is_new else ():
            layer.visible, layer.scale = False, backdrop.layer_options(smooth=True)["scale"]
        for panel, title in enumerate(self.painters or [""]):
            name = f"{backdrop.name} ({title})" if panel else backdrop.name
            wanted.append(
                self._show((panel, "slide"), name, backdrop, backdrop.levels, True, is_new)
            )
            if painter := self.painters.get(title):
                visible = bool(painter.legends()) and not display.hidden
                levels = pyramid(painter, backdrop.size, 4)
                wanted.append(
                    self._show((panel, "overlay"), title, backdrop, levels, visible, is_new)
                )
                wanted[-1].name_overlay.visible = title != OVERLAY
        self._keep_only(wanted)
        # Panels are runs of consecutive layers, so the user's own layers go on top.
        for index, layer in enumerate(wanted):
            if layers.index(layer) != index:
                layers.move(layers.index(layer), index)

    def _show(
        self,
        key: tuple[int, str],
        name: str,
        backdrop: Backdrop,
        levels: list[LazyLevel],
        visible: bool,
        is_new: bool,
    ) -> Any:
        """Update a layer in place if it is there; adding one is slow."""
        layer = self._layers.get(key)
        if layer is None or layer not in self._viewer.layers:
            options = backdrop.layer_options(smooth=key[1] == "slide")
            layer = self._layers[key] = self._viewer.add_image(
                levels, name=name, visible=visible, **options
            )
            self._viewer.layers.selection.active = self.slide_layer  # for the status bar
            self._pin(layer)
        elif layer.data[0] is not levels[0]:
            layer.visible = False  # a hidden layer is not sliced at each step below
            level, corners = layer.data_level, layer.corner_pixels
            if is_new:
                level, corners = len(levels) - 1, np.array([(1, 1), levels[-1].shape[:2]]) - 1
            layer.data = levels
            # Or a frame of the coarsest level would flash up.
            layer.corner_pixels, layer.data_level = corners, level
            layer.visible = visible
        elif is_new:  # a reader's layer, which has its levels already
            layer.visible = visible
        layer.name = name
        return layer

    def _pin(self, layer: Any) -> None:
        """Lock a layer, or napari's transform tool would drag the slide from under its overlay."""
        layer.editable = False
        layer.events.editable.connect(_keep_uneditable)  # napari resets it with new data
        layer.help = self._viewer.help = ""  # its hint is of that tool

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
            grid.stride, grid.shape, grid.spacing = 2, (1, -1), framing.PANEL_GAP
            grid.enabled = panels > 1
            camera.center, camera.zoom = centre, zoom
        self._panels = panels

    def _handed_over(self) -> list[Any]:
        return [layer for layer in self._viewer.layers if HANDED_OVER in layer.metadata]

    def _make_context_current(self) -> None:
        # napari frees a layer's textures in whichever GL context is current, and later crashes.
        self._canvas.makeCurrent()


def _keep_uneditable(event: Any) -> None:
    event.source.editable = False
