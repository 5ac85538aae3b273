"""Where the camera looks: the one place where slide pixels meet napari's coordinates.

napari's order is (row, column), and its whole numbers are pixel centres, not corners. A box is
[[left, top], [right, bottom]] in level-0 pixels.
"""

from typing import Any

import numpy as np

from napari_ttis.core.arrays import Floats

PANEL_GAP = 8
_FILL = 0.84
"""The share of the panel that a framed box takes. The rest is for the strips and the legend."""


def slide_point(slide_layer: Any, world: tuple[float, ...]) -> tuple[float, float]:
    """The level-0 (x, y) of a position in napari's world."""
    row, column = slide_layer.world_to_data(world[-2:])
    return column + 0.5, row + 0.5


def data_points(points: Floats) -> Floats:
    """Convert level-0 (x, y) points to a layer's data coordinates."""
    return np.subtract(points, 0.5)[..., ::-1]


def scale_options(mpp: float | None) -> dict[str, Any]:
    """Give the options that lay a layer of level-0 pixels on a slide of this scale."""
    # One layer without units would turn off µm for the whole viewer.
    return {"scale": (mpp or 1,) * 2, "units": ("um" if mpp else "pixel",) * 2}


def zoom_of(viewer: Any, slide_layer: Any) -> float:
    """Screen pixels per level-0 pixel."""
    return viewer.scene.camera.zoom * slide_layer.scale[-1]


def look_at(viewer: Any, slide_layer: Any, point: Any, zoom: float) -> None:
    viewer.scene.camera.center = slide_layer.data_to_world(data_points(point))
    viewer.scene.camera.zoom = zoom / slide_layer.scale[-1]


def frame(viewer: Any, slide_layer: Any, box: Floats) -> None:
    """Fit a box into each panel."""
    look_at(viewer, slide_layer, box.mean(axis=0), _FILL * fitting_zoom(viewer, box))


def fitting_zoom(viewer: Any, box: Floats) -> float:
    """Give the greatest zoom at which a panel holds all of a box."""
    return float(np.min(panel_size(viewer) / np.maximum(box[1] - box[0], 1)))


def visible_box(viewer: Any, slide_layer: Any) -> Floats:
    reach = panel_size(viewer) / (2 * zoom_of(viewer, slide_layer))
    return slide_point(slide_layer, viewer.scene.camera.center) + np.array([-reach, reach])


def is_in_view(viewer: Any, slide_layer: Any, box: Floats) -> bool:
    near, far = visible_box(viewer, slide_layer)
    return bool(((box >= near) & (box <= far)).all())


def panel_size(viewer: Any) -> Floats:
    """Width and height, in screen pixels."""
    return np.array(viewer.canvas.viewbox_size(viewer.layers)[::-1], float)


def panel_corners(viewer: Any) -> Floats:
    """The (x, y) on the canvas at which each panel starts."""
    grid = viewer.canvas.grid
    rows, columns = grid.actual_shape(viewer.layers) if grid.enabled else (1, 1)
    cells = np.array([(column, row) for row in range(rows) for column in range(columns)])
    return cells * (panel_size(viewer) + PANEL_GAP)
