"""The whole tissue, and the overlays that can be laid on it."""

import math
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats, Pixels
from napari_ttis.core.geometry import bounding_box
from napari_ttis.core.result import Result
from napari_ttis.figures.report.facts import leading_classes
from napari_ttis.figures.report.patches import HotspotGroup
from napari_ttis.figures.report.pictures import PageScaleBar, data_uri, scale_bar
from napari_ttis.io.slides.base import Slide
from napari_ttis.overlay.maps import Legend, PatchMap, map_titles, patch_map
from napari_ttis.overlay.painter import Painter
from napari_ttis.overlay.raster import Window

_PIXELS = 1600
_MARGIN = 0.03
_NARROWEST = 0.4
"""The least ratio of the short side to the long one: room for a scale bar and a legend."""
_OPACITY = 0.7
_LABEL_REACH = 0.035
"""From a hotspot to its number, as a share of the picture's long side."""
_DIRECTIONS = np.array([(1, -1), (-1, -1), (1, 1), (-1, 1)]) / math.sqrt(2)

Box = tuple[float, float, float, float]
"""Level-0 x, y, width and height."""


class PlacedImage(NamedTuple):
    uri: str
    box: Box


class Marker(NamedTuple):
    """Positions are shares of the overview's width and height."""

    number: int
    x: float
    y: float
    direction: tuple[float, float]
    """In which its number stands."""


class Layer(NamedTuple):
    title: str
    picture: PlacedImage | None
    legends: list[Legend]
    markers: list[Marker]


class Overview(NamedTuple):
    box: Box
    tissue: PlacedImage | None
    bar: PageScaleBar | None
    layers: list[Layer]


def overview(result: Result, slide: Slide | None, hotspots: list[HotspotGroup]) -> Overview:
    box = _frame(result)
    window = _window(box, max(box[2:]) / _PIXELS)
    markers = {f"evidence {group.class_index}": _markers(result, group, box) for group in hotspots}
    usual = next(iter(markers.values()), [])

    def layer(
        title: str, colours: PatchMap | None, *views: str, marked: list[Marker] = usual
    ) -> Layer:
        # Fills, unlike outlines, stay legible when the page is printed small.
        painter = Painter(result, colours, views, starts=False, opacity=_OPACITY, outlined=False)
        return Layer(title, _picture(painter(window), window), painter.legends(), marked)

    layers = [layer("Kept by the views", None, *result.views)] if len(result.views) > 1 else []
    layers += [layer(f"Kept by the {name} view", None, name) for name in result.views]
    shown = {f"evidence {index}" for index in leading_classes(result)}
    for name, title in map_titles(result).items():
        if name in shown or not name.startswith("evidence "):
            layers.append(layer(title, patch_map(result, name), marked=markers.get(name, usual)))
    if tissue := _tissue(result, slide, box, window.downsample):
        layers.insert(1, Layer("Tissue alone", None, [], usual))
    return Overview(box, tissue, scale_bar(box[2], result.mpp), layers)


def _frame(result: Result) -> Box:
    near, far = bounding_box(result.coords, result.patch_size)
    longest = (far - near).max()
    size = np.maximum(far - near, _NARROWEST * longest) + 2 * _MARGIN * longest
    (x, y), (width, height) = ((near + far - size) / 2).tolist(), size.tolist()
    return x, y, width, height


def _window(box: Box, downsample: float) -> Window:
    """The least window of whole pixels that covers the box."""
    x, y, width, height = (number / downsample for number in box)
    left, top = math.floor(x), math.floor(y)
    return Window(left, top, math.ceil(x + width) - left, math.ceil(y + height) - top, downsample)


def _box(window: Window) -> Box:
    left, top, width, height, step = window
    return left * step, top * step, width * step, height * step


def _picture(pixels: Pixels, window: Window) -> PlacedImage:
    return PlacedImage(data_uri(pixels), _box(window))


def _tissue(result: Result, slide: Slide | None, box: Box, downsample: float) -> PlacedImage | None:
    if slide is not None:
        window = _window(box, max(1, downsample))
        return _picture(slide.read(*_box(window), window.downsample), window)
    if result.slide is None:
        return None
    rows, columns, _ = result.slide.thumbnail.shape
    whole = Window(0, 0, columns, rows, result.slide.thumbnail_downsample)
    return _picture(result.slide.thumbnail, whole)


def _markers(result: Result, group: HotspotGroup, box: Box) -> list[Marker]:
    """Each number stands on the side of its spot where it has the most room."""
    assert result.coords is not None
    assert result.patch_size is not None
    size, reach = np.array(box[2:]), _LABEL_REACH * max(box[2:])
    rows = [field.spot.row for field in group.fields]
    middles: Floats = result.coords[rows] + result.patch_size / 2 - np.array(box[:2])
    taken, markers = middles, []
    for field, middle in zip(group.fields, middles, strict=True):
        places = middle + reach * _DIRECTIONS
        others = taken[(taken != middle).any(axis=1)]
        room = np.linalg.norm(places[:, None] - others, axis=2).min(axis=1, initial=2 * reach)
        to_edge = np.minimum(places, size - places).min(axis=1)
        best = np.minimum(room, 3 * to_edge).argmax()
        taken = np.vstack([taken, places[best]])
        x, y = (middle / size).tolist()
        markers.append(Marker(field.number, x, y, tuple(_DIRECTIONS[best].round(3).tolist())))
    return markers
