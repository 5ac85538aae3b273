"""Panels that show the slide, with a map, selections or annotations on it."""

from functools import lru_cache, partial

import numpy as np

from napari_ttis.core.arrays import Pixels
from napari_ttis.figures import insets
from napari_ttis.figures.crops import Crop, extent_of, tissue_pixels
from napari_ttis.figures.legends import Cell, Key, Ramp, Stroke, Swatch
from napari_ttis.figures.options import Region
from napari_ttis.figures.outlines import Outlines
from napari_ttis.figures.page import RULE, Block, Box, Page, Picture
from napari_ttis.figures.panels import Layers
from napari_ttis.figures.subjects import Subject
from napari_ttis.overlay.maps import Legend, map_titles, patch_map
from napari_ttis.overlay.painter import Painter
from napari_ttis.overlay.palettes import EXCLUDED, INK, VIEW_COLOURS

_LEAST_FOR_STARTS = 0.7
"""On patches of fewer mm than this, a starting patch's dot would read as a gap."""
_FADE = 0.45
_LEAST_FOR_OUTLINES = 4.0
_SHEER = 0.72
"""Clusters and evidence are mostly of one colour, so the tissue may show through them."""
_MAP_WORDS = {
    "clusters": "Spatial clusters",
    "subclusters": "Sub-clusters, coloured by their mean embedding so that like tissue looks "
    "alike within a slide, with the borders of the spatial clusters",
    "attention": "{score} on all patches, as a percentile within the slide",
    "raw attention": "{score} on all patches, on a linear scale",
    "agreement": "The number of views that kept each patch",
}


class MapPanels:
    """The panels of one subject. They share a crop, and so one read of the slide."""

    def __init__(self, subject: Subject, region: Region | None) -> None:
        self._subject, self._result, self._region = subject, subject.result, region
        self.extent = extent_of(subject.result, region)
        self._map = lru_cache(partial(patch_map, subject.result))
        self._tissue = lru_cache(1)(partial(tissue_pixels, subject))
        self._outlines = Outlines(subject.annotations)
        self._places = insets.Places(subject.result)

    def cell(self, layers: Layers, width: float, tallest: float, is_first: bool) -> Cell:
        crop = Crop.fitted(self.extent, width, tallest)
        bar = insets.scale_bar(self._result, crop)
        plate = self._places.for_scale_bar(crop, bar, bool(self._region)) if bar else None
        has_locator = bool(self._region) and is_first
        numbers = None
        if layers.map == "clusters" and not self._region:
            numbers = self._places.for_cluster_numbers(crop, plate)

        def draw(page: Page, left: float, top: float) -> float:
            box = Box(left, top, crop.width, crop.height)
            page.add(Picture(box, partial(self._pixels, layers, crop), crop.scale))
            if layers.annotations:
                page.add(*self._outlines.marks(crop, box))
            if numbers:
                insets.draw_numbers(page, box, numbers)
            if has_locator:
                insets.draw_locator(page, box, crop, self._subject, width - crop.width)
            page.add(Block(box, edge=RULE))
            return insets.draw_scale_bar(page, box, plate, bar) if bar else box.bottom

        keys = self._keys(layers, crop, is_numbered=bool(numbers))
        return Cell(self._title(layers), self._description(layers), draw, keys)

    def _title(self, layers: Layers) -> str:
        parts = [map_titles(self._result)[layers.map]] if layers.map else []
        if len(layers.views) == 1:
            parts.append(f"{layers.views[0]} view")
        elif layers.views:
            parts.append("kept patches")
        return _sentence(parts + ["annotations"] * layers.annotations) or "Slide"

    def _description(self, layers: Layers) -> str:
        result, parts = self._result, []
        if layers.map in _MAP_WORDS:
            parts.append(
                _MAP_WORDS[layers.map].format(score=result.model and result.model.score_name)
            )
        elif layers.map:
            parts.append(patch_map(result, layers.map).legend.title)
        if layers.views:
            views = f"{listed(layers.views)} view{'s' * (len(layers.views) > 1)}"
            parts.append(f"patches kept by the {views}")
        return _sentence(parts + ["annotated regions"] * layers.annotations) or "The slide"

    def _keys(self, layers: Layers, crop: Crop, is_numbered: bool) -> tuple[Key, ...]:
        keys: list[Key] = []
        if is_numbered:
            count = self._result.clusters.max() + 1
            keys.append(Swatch(f"{count} cluster{'s' * int(count > 1)}, by position", None))
        elif layers.map:
            keys += _map_keys(self._map(layers.map).legend)
        is_alone = len(layers.views) == 1
        for view in layers.views:
            kept = f"{len(self._result.views[view].indices):,} of {self._result.patches:,} kept"
            keys.append(Swatch(kept if is_alone else view, VIEW_COLOURS[view]))
        if len(layers.views) > 1 and not self._is_outlined(layers, crop):
            keys.append(Swatch("both" if len(layers.views) == 2 else "all three", INK))
        if layers.views and self._shows_starts(crop):
            colour = VIEW_COLOURS[layers.views[0]] if is_alone else INK
            keys.append(Swatch("starting patch", colour, has_dot=True))
        if (layers.map or layers.views) and len(self._result.excluded):
            keys.append(Swatch("excluded", EXCLUDED))
        return (*keys, *(self._outlines.keys(crop) if layers.annotations else ()))

    @property
    def _patch_size(self) -> float:
        assert self._result.patch_size is not None
        return self._result.patch_size

    def _is_outlined(self, layers: Layers, crop: Crop) -> bool:
        """Fills show a pattern best, and outlines the tissue: in a region, or in large patches."""
        if self._region:
            return crop.has_room_to_outline(self._patch_size)
        return not layers.map and bool(self._patch_size / crop.scale >= _LEAST_FOR_OUTLINES)

    def _shows_starts(self, crop: Crop) -> bool:
        return bool(self._patch_size / crop.scale >= _LEAST_FOR_STARTS)

    def _pixels(self, layers: Layers, crop: Crop, columns: int, rows: int, dpi: float) -> Pixels:
        tissue = self._tissue(crop, columns, rows, dpi)
        if not (layers.map or layers.views):
            return tissue
        is_sheer = (layers.map or "").startswith(("clusters", "evidence"))
        if not (is_sheer or self._is_outlined(layers, crop)):
            tissue = (tissue * np.float32(1 - _FADE) + 255 * _FADE).astype(np.uint8)
        painter = Painter(
            self._result,
            self._map(layers.map) if layers.map else None,
            layers.views,
            starts=self._shows_starts(crop),
            opacity=_SHEER if is_sheer else 1,
            outlined=self._is_outlined(layers, crop),
        )
        return crop.overlaid(tissue, painter, self._patch_size, dpi)


def listed(words: tuple[str, ...] | list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _sentence(parts: list[str]) -> str:
    text = f"{parts[0]}, with {listed(parts[1:])}" if len(parts) > 1 else "".join(parts)
    return text[:1].upper() + text[1:]


def _map_keys(legend: Legend) -> list[Key]:
    low, high = legend.ramp_ends
    keys: list[Key] = [Ramp(low, tuple(legend.ramp), high)] if legend.ramp else []
    for label, colour in legend.swatches:
        keys.append(Stroke(label) if colour == INK else Swatch(label, colour))
    return keys
