"""A result as plain napari layers, for napari's own tools and for other plugins.

Nothing here imports napari or Qt, so that `ttis.layers` needs neither.
"""

from typing import Any

import numpy as np

from napari_ttis.core.arrays import Array, Ints, Pixels
from napari_ttis.core.records.columns import patch_columns
from napari_ttis.core.records.result import Result
from napari_ttis.gui.canvas import framing
from napari_ttis.gui.canvas.pyramids import LazyLevel, pyramid
from napari_ttis.overlay.maps import patch_map
from napari_ttis.overlay.raster import Window, paint, patch_boxes
from napari_ttis.palettes import INK, VIEW_COLOURS, as_colours, as_hex, type_colours

LayerData = tuple[Any, dict[str, Any], str]

_OPACITY = 0.6


def layer_data(result: Result, size: tuple[int, int], mpp: float | None) -> list[LayerData]:
    """Make the layers of a result on a slide of this size and scale. Only the first is visible."""
    layers = [
        _clusters(result, size, "Spatial clusters", "cluster", result.clusters),
        _clusters(result, size, "Sub-clusters", "subcluster", result.subclusters),
        *(_selection(result, size, view) for view in result.views),
        *([_tissue_types(result, size)] if result.tissue_types else []),
        _patches(result),
    ]
    for place, (_, options, _) in enumerate(layers):
        options.update(framing.scale_options(mpp), opacity=_OPACITY, visible=place == 0)
        options.update(blending="translucent_no_depth")
    return layers


def _clusters(
    result: Result, size: tuple[int, int], name: str, column: str, numbers: Ints
) -> LayerData:
    """Label each cluster with its number plus one, since napari keeps 0 for the background."""
    shown = patch_map(result, f"{column}s")
    labels = numbers[shown.rows] + 1
    counts = np.bincount(labels)
    colours = np.zeros((len(counts), 3), np.uint8)
    colours[labels] = shown.colours
    # napari's table of features takes a row's number for its label, so the background has a row.
    features = {column: np.arange(len(counts)) - 1, "patches": counts}
    options = {"name": name, "features": features, **_labels_options(colours[1:])}
    return _label_pyramid(result, size, shown.rows, labels), options, "labels"


def _selection(result: Result, size: tuple[int, int], view: str) -> LayerData:
    rows = result.views[view].indices
    options = {
        "name": f"Kept by the {view} view",
        "features": {"patches": np.array([0, len(rows)])},
        **_labels_options(np.array([VIEW_COLOURS[view]], np.uint8)),
    }
    return _label_pyramid(result, size, rows, np.ones_like(rows)), options, "labels"


def _tissue_types(result: Result, size: tuple[int, int]) -> LayerData:
    """Label each patch with its type's own number, since types count from 1."""
    assert result.tissue_types is not None
    labels, names = result.tissue_types.numbers[result.rows], result.tissue_types.names
    colours = type_colours(len(names.given))
    features = {
        "type": np.arange(len(colours) + 1),
        "type_name": np.array(["", *map(names.title, colours)], object),
        "patches": np.bincount(labels, minlength=len(colours) + 1),
    }
    options = {
        "name": "Tissue types",
        "features": features,
        **_labels_options(np.array(list(colours.values()), np.uint8)),
    }
    return _label_pyramid(result, size, result.rows, labels), options, "labels"


def _patches(result: Result) -> LayerData:
    assert result.coords is not None
    assert result.patch_size is not None
    options = {
        "name": "Patches",
        "features": patch_columns(result),
        "size": result.patch_size,
        "face_color": as_hex(INK),
        "border_width": 0,
    }
    return framing.data_points(result.coords + result.patch_size / 2), options, "points"


def _labels_options(colours: Pixels) -> dict[str, Any]:
    """Give the labels from 1 up these colours."""
    # A list, since for a dict of colours napari first spends seconds on compiling.
    return {"multiscale": True, "colormap": ["transparent", *map(as_hex, as_colours(colours))]}


def _label_pyramid(
    result: Result, size: tuple[int, int], rows: Ints, labels: Ints
) -> list[LazyLevel]:
    """Draw each row's label from the patch's own position. Of overlapping ones, the last shows."""
    assert result.coords is not None
    assert result.patch_size is not None
    coords, patch_size = result.coords[rows], result.patch_size
    dtype = np.uint16 if labels.max(initial=0) < 2**16 else np.uint32

    def draw(window: Window) -> Array:
        canvas = np.zeros((window.height, window.width), dtype)
        seen, boxes = patch_boxes(coords, patch_size, window)
        paint(canvas, boxes, labels[seen])
        return canvas

    return pyramid(draw, size, dtype=dtype)
