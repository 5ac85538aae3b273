"""Annotations as vector outlines, a style for each label."""

from collections import Counter
from functools import cached_property, lru_cache
from itertools import product

import numpy as np
import shapely

from napari_ttis.core.arrays import Array, Floats
from napari_ttis.figures.crops import Crop
from napari_ttis.figures.framing import Box
from napari_ttis.figures.legends import Stroke
from napari_ttis.figures.page import Outline
from napari_ttis.io.annotations import Annotations
from napari_ttis.overlay.legends import Swatch
from napari_ttis.palettes import ANNOTATION, WHITE

_COLOURS = (ANNOTATION, (0, 235, 255), (255, 70, 50), WHITE)
_STYLES = [(colour, dashes) for dashes, colour in product([(), (0.7, 0.5)], _COLOURS)]
_RINGS_A_LINE = 500
_FINEST = 0.02
"""In mm: detail below this would only swell the file."""


class Outlines:
    def __init__(self, annotations: Annotations | None) -> None:
        self._regions = annotations.regions if annotations else ()
        self._lines = lru_cache(4)(self._lines_in)

    def keys(self, crop: Crop) -> list[Stroke | Swatch]:
        return [*self._lines(crop)] or [Swatch("no annotation lies here")]

    def marks(self, crop: Crop, box: Box) -> list[Outline]:
        return [
            mark
            for stroke, lines in self._lines(crop).items()
            for mark in stroke.along([crop.on_page(line, box) for line in lines], box)
        ]

    @cached_property
    def _by_stroke(self) -> dict[Stroke, Array]:
        """The shapes of each style. Past the last style, the rarest labels share it."""
        labels = [label for label, _ in Counter(r.label for r in self._regions).most_common()]
        names = {label: label for label in labels}
        if len(labels) > len(_STYLES):
            rare = labels[len(_STYLES) - 1 :]
            names |= dict.fromkeys(rare, f"{len(rare)} other labels")
        return {
            Stroke(name, *style): np.array(
                [region.geometry for region in self._regions if names[region.label] == name]
            )
            for name, style in zip(dict.fromkeys(names.values()), _STYLES, strict=False)
        }

    def _shown(self, crop: Crop) -> dict[Stroke, Array]:
        left, top, _, _ = seen = crop.level_zero
        frame = shapely.box(left, top, seen.right, seen.bottom)
        inside = {s: own[shapely.intersects(own, frame)] for s, own in self._by_stroke.items()}
        return {stroke: shapes for stroke, shapes in inside.items() if len(shapes)}

    def _lines_in(self, crop: Crop) -> dict[Stroke, list[Floats]]:
        lines = {}
        for stroke, shapes in self._shown(crop).items():
            rings = shapely.simplify(
                shapely.get_rings(shapely.get_parts(shapes)), _FINEST * crop.scale
            )
            points, owners = shapely.get_coordinates(rings, return_index=True)
            # NaN lifts the pen, so that many rings can go as one line, which is far quicker.
            ends = np.flatnonzero(np.diff(owners)) + 1
            cuts = (ends + np.arange(len(ends)))[_RINGS_A_LINE::_RINGS_A_LINE]
            lines[stroke] = np.split(np.insert(points, ends, np.nan, axis=0), cuts)
        return lines
