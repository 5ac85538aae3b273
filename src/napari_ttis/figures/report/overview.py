"""The whole tissue, and the overlays that can be laid on it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.records.result import Result
from napari_ttis.figures import callouts
from napari_ttis.figures.callouts import Callout
from napari_ttis.figures.framing import Box, tissue_frame
from napari_ttis.figures.report.pictures import HotspotGroup, bar_across, data_uri
from napari_ttis.figures.shading import paled
from napari_ttis.io.slides.base import Slide
from napari_ttis.overlay.legends import Legend, ScaleBar
from napari_ttis.overlay.maps import MAP_KINDS, Map, answer_map, maps_of
from napari_ttis.overlay.painter import Painter
from napari_ttis.overlay.raster import Window

_PIXELS = 1600
_NARROWEST = 0.4
"""The least ratio of the short side to the long one: room for a scale bar and a legend."""
_OPACITY = 0.7
_NUMBER_RADIUS = 0.017
"""As a share of the picture's long side."""


class PlacedImage(NamedTuple):
    uri: str
    box: Box
    """In level-0 pixels."""


class Marker(NamedTuple):
    """A hotspot's number, placed in level-0 pixels from the overview's corner."""

    class_index: int
    callout: Callout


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
        if colours and first.ramp:
            first = replace(first, ramp=paled(first.ramp, _OPACITY * colours.fill))
        # The heading stands for the first legend's title, unless that has one of its own.
        legends = [replace(first, title=shown.kind.legend_title if shown else ""), *others]
        heading = shown.heading if shown else title
        return Layer(title, heading, _picture(painter(window), window), legends, usual)

    layers, answer = [], answer_map(result)
    # The answer leads, and all the evidence stands together.
    maps = maps_of(result).values()
    for each in sorted(maps, key=lambda each: (each.name != answer.name, each.whose is None)):
        if each.whose is None:
            if not each.kind.is_for_figures_only:
                layers.append(layer(each.title, shown=each))
        elif each.kind is answer.kind:
            if each.class_index in markers:  # only the leading classes, each with its own hotspots
                own = markers[each.class_index]
                layers.append(layer(each.title, shown=each)._replace(markers=own))
        elif each.class_index == result.class_index() and each.whose != answer.whose:
            # The hotspots are another prediction's.
            layers.append(layer(each.title, shown=each)._replace(markers=[]))
    layers += [layer(f"Kept by the {name} view", name) for name in result.views]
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
        return _picture(slide.read_shown(*_box(window), window.downsample), window)
    if result.slide is None:
        return None
    rows, columns, _ = result.slide.thumbnail.shape
    whole = Window(0, 0, columns, rows, result.slide.thumbnail_downsample)
    return _picture(result.slide.thumbnail, whole)


def _markers(result: Result, group: HotspotGroup, box: Box) -> list[Marker]:
    assert result.coords is not None
    assert result.patch_size is not None
    middles = result.coords + result.patch_size / 2 - np.array(box[:2])
    drawn = MAP_KINDS["evidence"].maps(result)[group.class_index].coloured().rows
    placed = callouts.beside(
        {str(field.number): middles[field.spot.row] for field in group.fields},
        Box(0, 0, box.width, box.height),
        middles[drawn],
        patch=result.patch_size,
        radius=_NUMBER_RADIUS * max(box[2:]),
    )
    return [Marker(group.class_index, callout) for callout in placed]
