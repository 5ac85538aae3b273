"""The whole tissue, and the overlays that can be laid on it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats, Pixels
from napari_ttis.core.records.result import Result
from napari_ttis.figures.framing import Box, tissue_frame
from napari_ttis.figures.report.pictures import HotspotGroup, bar_across, data_uri
from napari_ttis.io.slides.base import Slide
from napari_ttis.overlay.legends import Legend, ScaleBar
from napari_ttis.overlay.maps import Map, answer_map, maps_of
from napari_ttis.overlay.painter import Painter
from napari_ttis.overlay.raster import Window

_PIXELS = 1600
_NARROWEST = 0.4
"""The least ratio of the short side to the long one: room for a scale bar and a legend."""
_OPACITY = 0.7
_LABEL_REACH = 0.035
"""From a hotspot to its number, as a share of the picture's long side."""
_DIRECTIONS = np.array([(1, -1), (-1, -1), (1, 1), (-1, 1)]) / math.sqrt(2)


class PlacedImage(NamedTuple):
    uri: str
    box: Box
    """In level-0 pixels."""


class Marker(NamedTuple):
    """A hotspot's number. Positions are shares of the overview's width and height."""

    number: int
    x: float
    y: float
    direction: tuple[float, float]
    """In which its number stands."""


class Layer(NamedTuple):
    title: str
    """Of its button."""
    heading: str
    picture: PlacedImage | None
    legends: list[Legend]
    markers: list[Marker]


class SlideOverview(NamedTuple):
    box: Box
    tissue: PlacedImage | None
    bar: ScaleBar | None
    layers: list[Layer]


def overview(result: Result, slide: Slide | None, hotspots: list[HotspotGroup]) -> SlideOverview:
    box = tissue_frame(result, _NARROWEST)
    window = _window(box, max(box[2:]) / _PIXELS)
    markers = {group.class_index: _markers(result, group, box) for group in hotspots}
    usual = next(iter(markers.values()), [])

    def layer(title: str, *views: str, shown: Map | None = None) -> Layer:
        colours = shown.coloured() if shown else None
        # Fills, unlike outlines, stay legible when the page is printed small.
        painter = Painter(result, colours, views, starts=False, opacity=_OPACITY, outlined=False)
        first, *others = painter.legends()
        # The heading stands for the first legend's title, unless that has one of its own.
        legends = [replace(first, title=shown.kind.legend_title if shown else ""), *others]
        heading = shown.heading if shown else title
        return Layer(title, heading, _picture(painter(window), window), legends, usual)

    layers, maps, answer = [], maps_of(result), answer_map(result)
    for each in sorted(maps.values(), key=lambda each: each.name != answer.name):
        if each.kind.name != "evidence":
            layers.append(layer(each.title, shown=each))
        elif each.class_index in markers:  # only the leading classes, each with its own hotspots
            layers.append(layer(each.title, shown=each)._replace(markers=markers[each.class_index]))
    layers += [layer(f"Kept by the {name} view", name) for name in result.views]
    if len(result.views) > 1:
        layers.append(layer("Kept by the views", *result.views))
    if tissue := _tissue(result, slide, box, window.downsample):
        layers.insert(1, Layer("Tissue alone", "Tissue alone", None, [], usual))
    return SlideOverview(box, tissue, bar_across(box.width, result.mpp), layers)


def _window(box: Box, downsample: float) -> Window:
    """The least window of whole pixels that covers the box."""
    left, top, width, height = map(int, Box(*(side / downsample for side in box)).rounded_out())
    return Window(left, top, width, height, downsample)


def _box(window: Window) -> Box:
    left, top, width, height, step = window
    return Box(left * step, top * step, width * step, height * step)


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
    """A group's markers, each number on the side of its spot where it has the most room."""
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
