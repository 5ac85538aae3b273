"""Where the camera looks: the one place where slide pixels meet napari's coordinates.

napari's order is (row, column), and its whole numbers are pixel centres, not corners.
"""

from typing import Any

import numpy as np

from napari_ttis.core.arrays import Floats

_FILL = 0.88
"""The share of the panel that a framed box takes, which leaves room for the legend."""


def slide_point(slide_layer: Any, world: tuple[float, ...]) -> tuple[float, float]:
    """The level-0 (x, y) of a position in napari's world."""
    row, column = slide_layer.world_to_data(world[-2:])
    return column + 0.5, row + 0.5


def frame(viewer: Any, slide_layer: Any, box: Floats) -> None:
    """Fit a level-0 box, [[left, top], [right, bottom]], into each panel."""
    near, far = _world_corners(slide_layer, box)
    viewer.scene.camera.center = (near + far) / 2
    viewer.scene.camera.zoom = _FILL * np.min(
        viewer.canvas.viewbox_size(viewer.layers) / (far - near)
    )


def is_in_view(viewer: Any, slide_layer: Any, box: Floats) -> bool:
    camera = viewer.scene.camera
    reach = np.divide(viewer.canvas.viewbox_size(viewer.layers), 2 * camera.zoom)
    return bool((np.abs(_world_corners(slide_layer, box) - camera.center[-2:]) <= reach).all())


def _world_corners(slide_layer: Any, box: Floats) -> Floats:
    return np.array([slide_layer.data_to_world(corner[::-1] - 0.5) for corner in box])
