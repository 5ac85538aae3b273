"""napari's canvas as a slide viewer: layers, legend, tools, overview map and their keys."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from napari.utils.notifications import show_info
from qtpy.QtCore import QEvent, QObject, QPoint, Signal
from qtpy.QtWidgets import QOpenGLWidget, QWidget

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.geometry import bounding_box
from napari_ttis.core.records.result import Result
from napari_ttis.gui.canvas import framing
from napari_ttis.gui.canvas.cards import CanvasCards
from napari_ttis.gui.canvas.keys import Keys
from napari_ttis.gui.canvas.minimap import Minimap
from napari_ttis.gui.canvas.scene import Scene
from napari_ttis.gui.canvas.sketch import REGION, RULER, Sketch
from napari_ttis.gui.canvas.steps import STEP_KEYS, Steps
from napari_ttis.gui.canvas.tools import MAGNIFICATIONS, CanvasTools, magnification
from napari_ttis.gui.kit.widgets import ancestors
from napari_ttis.gui.kit.window import show_layer_panels
from napari_ttis.io.slides.base import Slide
from napari_ttis.overlay.legends import Legend, view_swatches
from napari_ttis.wording.captions import overlap
from napari_ttis.wording.patch_facts import patch_at, patch_summary
from napari_ttis.workspace.display import Display, Step

_MARGIN = 8
_TITLE_HEIGHT = 26
_PATCH_POWER = 10
_BEYOND_OUTLINES = 1.25
"""A flight ends this far beyond the zoom at which outlines start, so that a nudge keeps them."""


class Viewpoint(NamedTuple):
    """The level-0 point in the middle of the canvas, and the screen pixels to a level-0 one."""

    centre: Floats
    zoom: float


class SlideCanvas(QObject):
    display_wanted = Signal(object)
    """The user asked, by key or on the strip, for this `Display`."""
    patch_clicked = Signal(object, bool)
    """A row, or None beside the patches; and whether Shift was held."""

    def __init__(self, viewer: Any, dock: QWidget, on_damage: Callable[[str], None]) -> None:
        """`dock` must be in the viewer's window already."""
        super().__init__(dock)
        self._viewer, self._display = viewer, Display()
        self._patches: Result | Bag | None = None
        self.widget = dock.window().centralWidget().findChild(QOpenGLWidget)
        self.scene = Scene(viewer, self.widget, on_damage)
        self.sketch = Sketch(viewer, self.widget, self._slide_layer)
        self.cards = CanvasCards(self.widget)
        self.tools, self.minimap = CanvasTools(self.widget, self.sketch), Minimap(self.widget)
        self.steps = Steps(self.widget)
        strips = (self.steps, self.steps.choices, self.tools)
        self.sketch.keep_clear_of = (*strips, self.minimap, self.cards.legend, self.cards.pixel_bar)
        self._more_legends: tuple[Legend, ...] = ()
        self._shown: tuple[object, ...] = ()
        self.keys = Keys(self, self._keys_are_ours)
        self.keys.listen_to(ancestors(self.widget))
        self.keys.listen_within(dock)
        self.keys.actions |= {
            "H": lambda: self._want(hidden=not self._display.hidden),
            "F": self._swap_fill_and_outline,
            "V": lambda: self.display_wanted.emit(self._display.with_next_view(self._result)),
            "R": partial(self.tools.toggle, RULER),
            "D": partial(self.tools.toggle, REGION),
            "Esc": self.put_tools_away,
            "0": partial(self.magnify, 0),
            **dict.fromkeys(("+", "=", "Shift++"), partial(self._step_zoom, 1)),
            "-": partial(self._step_zoom, -1),
            **{key: partial(self.steps.choose, step) for step, key in STEP_KEYS.items()},
        }

        self.steps.wanted.connect(self.display_wanted)
        self.steps.layers_wanted.connect(self.add_layers)
        self.scene.overlay_toggled.connect(self._on_overlay_toggled)
        self.scene.layer_deleted.connect(self._on_layer_deleted)
        self.scene.one_panel_wanted.connect(self._want_one_panel)
        self.tools.magnified.connect(self.magnify)
        self.minimap.chosen.connect(self.fly_to)
        self.sketch.clicked.connect(self._on_click)
        viewer.mouse_move_callbacks.append(self._hover)
        viewer.scene.camera.events.connect(self._follow_camera)
        self.widget.installEventFilter(self)

    def show(
        self,
        slide: Slide | None,
        patches: Result | Bag | None,
        display: Display,
        more_legends: tuple[Legend, ...] = (),
    ) -> None:
        if (slide, patches, display, more_legends) == self._shown:
            return  # a repaint of the canvas costs more than a step of the slider does
        self._shown = slide, patches, display, more_legends
        self._patches, self._display, earlier = patches, display, self.scene.backdrop
        # The scene moves the camera while its layers are only half up to date.
        with self._viewer.scene.camera.events.blocker(self._follow_camera):
            self.scene.show(slide, patches, display)
        if self.scene.backdrop is not earlier:
            self.put_tools_away()
        self.sketch.mpp = self._mpp
        result, self._more_legends = self._result, more_legends
        self.steps.show_result(result, display)
        if result is not None and result.coords is not None and result.patch_size:
            self.sketch.set_labels(display.labels(result), result.coords, result.patch_size)
        else:
            self.sketch.set_labels([], np.empty((0, 2)), 0)
        self.cards.show_legends(self._legends())
        self._follow_camera()

    def add_layers(self) -> bool:
        """Add the result on show as Labels and Points layers, and tell whether there was one."""
        result, backdrop, layer = self._result, self.scene.backdrop, self._slide_layer()
        if result is None or not result.can_be_overlaid or backdrop is None or layer is None:
            return False
        self.scene.added.add(result, backdrop)
        self._viewer.layers.selection.active = layer  # or our keys would stop working
        show_layer_panels(self.widget.window())
        show_info("Click a new layer's eye to show it.")
        return True

    def visible_box(self) -> Floats | None:
        layer = self._slide_layer()
        return None if layer is None else framing.visible_box(self._viewer, layer)

    def viewpoint(self) -> Viewpoint | None:
        if (box := self.visible_box()) is None:
            return None
        return Viewpoint(box.mean(axis=0), self._zoom_at(None))

    def return_to(self, viewpoint: Viewpoint | None) -> None:
        if viewpoint is not None and (layer := self._slide_layer()) is not None:
            framing.look_at(self._viewer, layer, *viewpoint)

    def frame(self, box: Floats) -> None:
        if (layer := self._slide_layer()) is not None:
            framing.frame(self._viewer, layer, box)

    def fly_to(self, point: Any, power: float | None = None) -> None:
        """Centre a level-0 point. Without µm/px, `power` takes level 0 to be 20×."""
        if (layer := self._slide_layer()) is not None:
            framing.look_at(self._viewer, layer, point, self._zoom_at(power))

    def fly_close_to(self, point: Any, power: float | None = None) -> None:
        """Centre a point as `fly_to` does, but at least so close that patches are outlined."""
        if (layer := self._slide_layer()) is None:
            return
        if power is None and not self.scene.is_close:
            power = _PATCH_POWER
        zoom, outline_zoom = self._zoom_at(power), self.scene.outline_zoom()
        if power is not None and math.isfinite(outline_zoom):
            zoom = max(zoom, _BEYOND_OUTLINES * outline_zoom)
        framing.look_at(self._viewer, layer, point, zoom)

    def fly_to_patch(self, row: int, power: float | None = None) -> None:
        """Centre a patch. By default the zoom stays, unless it is too low to see the tissue."""
        patches = self._patches
        if patches and patches.coords is not None and patches.patch_size:
            self.fly_close_to(patches.coords[row] + patches.patch_size / 2, power)

    def magnify(self, power: int) -> None:
        """Zoom to a magnification. 0 shows all the patches, or the whole slide."""
        patches, backdrop, box = self._patches, self.scene.backdrop, self.visible_box()
        if backdrop is None or box is None:
            return
        if not power and patches and patches.coords is not None:
            self.frame(bounding_box(patches.coords, patches.patch_size))
        elif not power:
            self.frame(np.array([(0.0, 0.0), backdrop.size]))
        elif backdrop.mpp:
            self.fly_to(box.mean(axis=0), power)

    def frame_patches(self, rows: Ints) -> None:
        if (patches := self._patches) and patches.coords is not None and patches.patch_size:
            margin = 1.5 * patches.patch_size * np.array([[-1], [1]])
            self.frame(bounding_box(patches.coords[rows], patches.patch_size) + margin)

    def put_tools_away(self) -> None:
        self.sketch.set_tool(None)
        for tool in (RULER, REGION):
            self.sketch.set_marks(tool, [])

    def close(self) -> None:
        self._viewer.mouse_move_callbacks.remove(self._hover)
        self._viewer.scene.camera.events.disconnect(self._follow_camera)
        self.widget.removeEventFilter(self)
        self._patches = None
        self.cards.close()
        self.scene.close()
        for part in (self.sketch, self.tools, self.steps, self.minimap, self):
            part.deleteLater()  # which removes its event filters

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._place_tools()
        return False

    @property
    def _result(self) -> Result | None:
        return self._patches if isinstance(self._patches, Result) else None

    @property
    def _mpp(self) -> float | None:
        return self.scene.backdrop.mpp if self.scene.backdrop else None

    def _slide_layer(self) -> Any:
        return self.scene.slide_layer

    def _zoom_at(self, power: float | None) -> float:
        """Give the zoom of a magnification, or else the present one."""
        if power is None:
            return framing.zoom_of(self._viewer, self._slide_layer())
        return power / magnification(1, self._mpp or 0.5)

    def _keys_are_ours(self) -> bool:
        active = self._viewer.layers.selection.active
        return self._slide_layer() is not None and (active is None or self.scene.owns(active))

    def _want(self, **changes: Any) -> None:
        self.display_wanted.emit(replace(self._display, **changes))

    def _want_one_panel(self, **changes: Any) -> None:
        self._want(side_by_side=False, two_models=False, **changes)

    def _step_zoom(self, step: int) -> None:
        if (box := self.visible_box()) is None:
            return
        now = magnification(framing.zoom_of(self._viewer, self._slide_layer()), self._mpp or 0.5)
        further = [power for power in MAGNIFICATIONS[::step] if step * (power / now - 1) > 0.02]
        if further:
            self.fly_to(box.mean(axis=0), further[0])
        elif step < 0:
            self.magnify(0)

    def _swap_fill_and_outline(self) -> None:
        outlined = not self.scene.is_outlined
        # Where the swap agrees with the zoom, the zoom decides again from then on.
        self._want(outlined=None if outlined == self.scene.is_close else outlined, hidden=False)

    def _on_overlay_toggled(self, is_visible: bool) -> None:
        self._want(hidden=not is_visible)

    def _on_layer_deleted(self) -> None:
        if self._slide_layer() is None:  # any new display would put the slide back
            self.cards.show_legends(self._legends())
            self._follow_camera()
        else:
            self._want_one_panel(hidden=True)

    def _legends(self) -> list[Legend]:
        """The panels' legends, with entries of one title merged."""
        result, display, merged = self._result, self._display, dict[str, Legend]()
        if display.hidden or not self.scene.is_listed:
            return []
        if result and display.sampling:
            title = f"Sampling in sub-cluster {display.sampling.subcluster}"
            swatches = view_swatches(tuple(result.views), with_overlap=False)
            return [Legend(title, swatches, remark="The numbers give the order of picking.")]
        for painter in self.scene.painters.values():
            for legend in painter.legends():
                earlier = merged.get(legend.title, legend).swatches
                own = [swatch for swatch in earlier if swatch not in legend.swatches]
                merged[legend.title] = replace(legend, swatches=own + legend.swatches)
        if result and merged and display.step(result) is Step.SELECTION and overlap(result):
            merged[""] = Legend("", remark=overlap(result))
        return [*merged.values(), *self._more_legends]

    def _follow_camera(self) -> None:
        layer = self._slide_layer()
        zoom = None if layer is None else framing.zoom_of(self._viewer, layer)
        self.cards.hover.hide()
        self.tools.setVisible(zoom is not None)
        if zoom is not None:
            self.tools.show_zoom(zoom, self._mpp)
        self.cards.show_pixel_bar(None if self._mpp else zoom)
        if zoom is not None and self.scene.follow_zoom(zoom):
            self.cards.show_legends(self._legends())
        self.minimap.show_view(self.scene.backdrop, self.visible_box())
        self.sketch.update()
        self._place_tools()

    def _place_tools(self) -> None:
        steps, tools, right = self.steps, self.tools, self.widget.width() - _MARGIN
        top = _MARGIN + _TITLE_HEIGHT if len(self.scene.painters) > 1 else _MARGIN
        below = steps.height() + _MARGIN // 2
        steps.move(_MARGIN, top)
        steps.choices.move(_MARGIN, top + below)
        for line in (steps, steps.choices):  # on a narrow canvas, the tools go below them
            if not line.isHidden() and line.geometry().right() + _MARGIN > right - tools.width():
                top = line.y() + below
        tools.move(right - tools.width(), top)
        self.minimap.move(right - self.minimap.width(), top + tools.height() + _MARGIN // 2)

    def _on_click(self, x: float, y: float, has_shift: bool) -> None:
        if (result := self._result) is not None:
            self.patch_clicked.emit(patch_at(result, x, y), has_shift)

    def _hover(self, _viewer: Any, event: Any) -> None:
        result, layer, text = self._result, self._slide_layer(), None
        if result is not None and layer is not None and not event.is_dragging:
            row = patch_at(result, *framing.slide_point(layer, event.position))
            text = None if row is None else patch_summary(result, row)
        self.cards.show_hover(text, QPoint(*map(int, event.pos)))
