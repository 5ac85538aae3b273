"""Our layers in napari: a slide and an overlay for each panel."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QOpenGLWidget

from napari_ttis.core.arrays import Floats
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.geometry import bounding_box
from napari_ttis.core.records.result import Result
from napari_ttis.gui.canvas import framing
from napari_ttis.gui.canvas.added_layers import AddedLayers
from napari_ttis.gui.canvas.backdrop import Backdrop, of_patches, of_slide
from napari_ttis.gui.canvas.layer_list import remove_layers
from napari_ttis.gui.canvas.pyramids import LazyLevel, pyramid
from napari_ttis.gui.kit.window import narrow_layer_controls
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.flat import thumbnail_slide
from napari_ttis.overlay.painter import Footprints, Painter
from napari_ttis.workspace.display import OVERLAY, Display

HANDED_OVER = "napari-ttis: handed over"
"""Marks, in its metadata, a layer that a reader made and the scene is to take over."""

_MAIN_SLIDE = (0, "slide")
_OUTLINE_SPAN = 96
"""From this many screen pixels a patch's tissue can be read, and so the patch is only outlined."""

Painters = dict[str, Painter | Footprints]


class Scene(QObject):
    overlay_toggled = Signal(bool)
    """The user hid or showed an overlay in napari's layer list."""
    layer_deleted = Signal()
    """The user deleted a slide or an overlay there."""
    one_panel_wanted = Signal()
    """The user showed an added layer there, which would get a panel without the slide."""

    def __init__(
        self, viewer: Any, canvas: QOpenGLWidget, on_damage: Callable[[str], None]
    ) -> None:
        super().__init__(canvas)
        self._viewer, self._canvas, self._on_damage = viewer, canvas, on_damage
        self._layers: dict[tuple[int, str], Any] = {}
        self.backdrop: Backdrop | None = None
        self._backdrop_key: Any = None
        self._patches: Result | Bag | None = None
        self._tissue: Floats | None = None
        self._display = Display()
        self._panels = 0
        self._is_close = self._is_overlay_deleted = False
        self._painters_by_outline: dict[bool, Painters] = {}
        self.painters: Painters = {}
        self.added = AddedLayers(viewer, self, self._on_layer_list)
        # napari may be in the midst of removing several layers, or of closing.
        self._list_timer = QTimer(self, interval=0, singleShot=True, timeout=self._read_layer_list)
        viewer.layers.events.removing.connect(self._make_context_current)
        viewer.layers.events.removed.connect(self._on_layer_list)
        viewer.layers.events.inserted.connect(self._narrow_controls, position="last")

    @property
    def slide_layer(self) -> Any:
        return self._listed(_MAIN_SLIDE)

    @property
    def is_listed(self) -> bool:
        """Tell whether any of our slides or overlays is left in napari's layer list."""
        return any(self._listed(key) is not None for key in self._layers)

    @property
    def is_outlined(self) -> bool:
        return self._is_close if self._display.outlined is None else self._display.outlined

    @property
    def is_close(self) -> bool:
        """Tell whether the zoom alone would have the patches outlined."""
        return self._is_close

    def outline_zoom(self) -> float:
        """Give the zoom above which patches are large and the tissue outgrows its panel."""
        if self._tissue is None or not (self._patches and self._patches.patch_size):
            return math.inf
        whole = framing.fitting_zoom(self._viewer, self._tissue)
        return max(_OUTLINE_SPAN / self._patches.patch_size, whole)

    def follow_zoom(self, zoom: float) -> bool:
        """Fill or outline the patches as suits this zoom, and tell whether that changed them."""
        was_outlined, self._is_close = self.is_outlined, bool(zoom > self.outline_zoom())
        if self.is_outlined == was_outlined:
            return False
        self.painters = self._make_painters()
        for panel, painter in enumerate(self.painters.values()):
            if (layer := self._listed((panel, "overlay"))) is not None:
                # Giving the layer new data would take long enough to make zooming stutter.
                for level in layer.data:
                    level.draw = painter
                layer.refresh(extent=False, thumbnail=False)
        return True

    def owns(self, layer: Any) -> bool:
        return layer in self._layers.values()

    def show(self, slide: Slide | None, patches: Result | Bag | None, display: Display) -> None:
        viewer, earlier = self._viewer, self.backdrop
        is_new = self._update_backdrop(slide, patches)
        before = self._display, list(self.painters.items())  # in order, which a swap changes
        self._set_patches(patches)
        self._display, self._painters_by_outline = display, {}
        self._is_close &= not is_new
        self._is_overlay_deleted &= display.hidden and not is_new
        self.painters = self._make_painters()
        self.added.follow(patches if isinstance(patches, Result) else None, self.backdrop)
        is_whole = all(layer in viewer.layers for layer in self._layers.values())
        if not is_new and is_whole and (display, list(self.painters.items())) == before:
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

        reframe = is_new or self.slide_layer is None
        box = np.array([(0.0, 0.0), backdrop.size])
        if self._tissue is not None and (reframe or len(self.painters) != self._panels):
            box = self._tissue
            # Someone who has zoomed in on a spot stays there.
            reframe = reframe or framing.is_in_view(viewer, self.slide_layer, box)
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
        self.added.remove()
        self._keep_only([])
        self._set_panels(0)
        events = self._viewer.layers.events
        events.removing.disconnect(self._make_context_current)
        events.removed.disconnect(self._on_layer_list)
        events.inserted.disconnect(self._narrow_controls)
        self._list_timer.stop()
        self.deleteLater()

    def _set_patches(self, patches: Result | Bag | None) -> None:
        if patches is None or patches.coords is None or not patches.patch_size:
            self._tissue = None
        elif patches is not self._patches:
            self._tissue = bounding_box(patches.coords, patches.patch_size)
        self._patches = patches

    def _make_painters(self) -> Painters:
        """Make each panel's painter, once for filled patches and once for outlined ones."""
        patches, outlined = self._patches, self.is_outlined
        if outlined not in self._painters_by_outline:
            painters: Painters = {}
            if isinstance(patches, Result):
                painters |= replace(self._display, outlined=outlined).painters(patches)
            elif patches is not None and patches.coords is not None and patches.patch_size:
                painters[OVERLAY] = Footprints(patches.coords, patches.patch_size)
            self._painters_by_outline[outlined] = painters
        return self._painters_by_outline[outlined]

    def _listed(self, key: tuple[int, str]) -> Any:
        """Give one of our layers, unless there is none or the user has deleted it."""
        layer = self._layers.get(key)
        return layer if layer is not None and layer in self._viewer.layers else None

    def _on_layer_list(self) -> None:
        self._list_timer.start()

    def _read_layer_list(self) -> None:
        """Report where the layer list differs from what was last shown, as the user changed it."""
        if deleted := [key for key in self._layers if self._listed(key) is None]:
            self._is_overlay_deleted = any(kind == "overlay" for _, kind in deleted)
            self.layer_deleted.emit()
            return
        if self._panels > 1 and self.added.is_any_visible:
            self.one_panel_wanted.emit()
            return
        for panel, painter in enumerate(self.painters.values()):
            layer = self._layers.get((panel, "overlay"))
            if layer is not None and painter.legends() and layer.visible == self._display.hidden:
                self.overlay_toggled.emit(layer.visible)
                return

    def _narrow_controls(self) -> None:
        narrow_layer_controls(self._canvas.window())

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
        layers, wanted = self._viewer.layers, {}
        for layer in self._layers.values() if is_new else ():
            layer.visible, layer.scale = False, backdrop.layer_options(smooth=True)["scale"]
        for panel, title in enumerate(self.painters or [""]):
            name = f"{backdrop.name} ({title})" if panel else backdrop.name
            slide = self._show((panel, "slide"), name, backdrop, backdrop.levels, True, is_new)
            wanted[slide] = name
            # Panels need their overlays, hidden or not, since napari deals the layers out in twos.
            stays_deleted = self._is_overlay_deleted and len(self.painters) == 1
            if (painter := self.painters.get(title)) and not stays_deleted:
                visible = bool(painter.legends()) and not display.hidden
                levels = pyramid(painter, backdrop.size, 4)
                overlay = self._show((panel, "overlay"), title, backdrop, levels, visible, is_new)
                overlay.name_overlay.visible = title != OVERLAY
                wanted[overlay] = title
        self._keep_only(list(wanted))
        for index, (layer, name) in enumerate(wanted.items()):
            # Panels are runs of consecutive layers, so the user's own layers go on top.
            if layers.index(layer) != index:
                layers.move(layers.index(layer), index)
            # napari has added a number if another panel still had the name, as after a swap.
            if layer.name != name:
                layer.name = name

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
        if (layer := self._listed(key)) is None:
            options = backdrop.layer_options(smooth=key[1] == "slide")
            layer = self._layers[key] = self._viewer.add_image(
                levels, name=name, visible=visible, **options
            )
            self._viewer.layers.selection.active = self.slide_layer  # for the status bar
            self._pin(layer)
            layer.events.visible.connect(self._on_layer_list)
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
        unwanted = [key for key, layer in self._layers.items() if layer not in wanted]
        remove_layers(self._viewer, [self._layers.pop(key) for key in unwanted])

    def _set_panels(self, panels: int) -> None:
        if max(panels, 1) != max(self._panels, 1):
            camera, grid = self._viewer.scene.camera, self._viewer.canvas.grid
            centre, zoom = camera.center, camera.zoom
            self._make_context_current()
            if panels > 1:
                self.added.set_aside()
            grid.stride, grid.shape, grid.spacing = 2, (1, -1), framing.PANEL_GAP
            grid.enabled = panels > 1
            if panels <= 1:
                self.added.bring_back()
            camera.center, camera.zoom = centre, zoom
        self._panels = panels

    def _handed_over(self) -> list[Any]:
        return [layer for layer in self._viewer.layers if HANDED_OVER in layer.metadata]

    def _make_context_current(self) -> None:
        # napari frees a layer's textures in whichever GL context is current, and later crashes.
        self._canvas.makeCurrent()


def _keep_uneditable(event: Any) -> None:
    event.source.editable = False
