"""Panels that show the slide, with a map, selections or annotations on it."""

from functools import lru_cache, partial

import numpy as np

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted, listed
from napari_ttis.figures import insets
from napari_ttis.figures.crops import Crop, tissue_pixels
from napari_ttis.figures.framing import Box, extent_of
from napari_ttis.figures.legends import Cell, Key
from napari_ttis.figures.options import Region
from napari_ttis.figures.outlines import Outlines
from napari_ttis.figures.page import RULE, Block, Page, Picture
from napari_ttis.figures.panels import Layers
from napari_ttis.figures.subjects import Subject
from napari_ttis.overlay.colourings import PatchMap
from napari_ttis.overlay.legends import Swatch, view_swatches
from napari_ttis.overlay.maps import maps_of
from napari_ttis.overlay.painter import NOT_TILED, Painter
from napari_ttis.palettes import DROPPED, EXCLUDED, INK, VIEW_COLOURS

_LEAST_FOR_STARTS = 0.7
"""On patches of fewer mm than this, a starting patch's dot would read as a gap."""
_AREA_A_HOTSPOT = 700.0
_FADE = 0.45
_LEAST_FOR_OUTLINES = 4.0
_TRANSLUCENT = 0.72


class MapPanels:
    """The panels of one subject. They share a crop, and so one read of the slide."""

    def __init__(self, subject: Subject, region: Region | None, others: list[Result]) -> None:
        """The maps share their scales with those of `others`, in the figure's other rows."""
        self._subject, self._result, self._region = subject, subject.result, region
        self.extent = extent_of(subject.result, region)
        self._maps = maps_of(subject.result)
        self._others, self._colours = others, lru_cache(self._coloured)
        self._tissue = lru_cache(1)(partial(tissue_pixels, subject))
        self._outlines = Outlines(subject.annotations)
        self._places = insets.InsetPlacer(subject.result)

    def cell(self, layers: Layers, width: float, tallest: float, is_first: bool) -> Cell:
        crop = Crop.fitted(self.extent, width, tallest)
        bar = insets.scale_bar_of(self._result, crop)
        plate = self._places.for_scale_bar(crop, bar, bool(self._region)) if bar else None
        has_locator = bool(self._region) and is_first
        labels = self._maps[layers.map].kind.labels(self._maps[layers.map]) if layers.map else []
        if labels and labels[0].is_beside:  # on a small panel, more would hide what they point at
            labels = labels[: max(1, int(crop.width * crop.height / _AREA_A_HOTSPOT))]
        numbers = insets.labels_on(self._result, crop, labels)
        if layers.map == "clusters" and (self._region or len(numbers) < len(labels)):
            numbers = []  # its legend then names them all

        def draw(page: Page, left: float, top: float) -> float:
            box = Box(left, top, crop.width, crop.height)
            page.add(Picture(box, partial(self._pixels, layers, crop), crop.scale))
            if layers.annotations:
                page.add(*self._outlines.marks(crop, box))
            insets.draw_labels(page, box, numbers)
            if has_locator:
                insets.draw_locator(page, box, crop, self._subject, width - crop.width)
            page.add(Block(box, edge=RULE))
            return insets.draw_scale_bar(page, box, plate, bar) if bar else box.bottom

        keys = self._keys(layers, crop, is_numbered=bool(numbers))
        return Cell(*self._title_and_description(layers), draw, keys)

    def _coloured(self, name: str) -> PatchMap:
        shown = self._maps[name]
        # With all their classes, since each row may show its own.
        beside = [each for other in self._others for each in shown.kind.maps(other)]
        own = shown.kind.maps(self._result) if beside else []
        return shown._replace(beside=(*beside, *own)).coloured()

    def _title_and_description(self, layers: Layers) -> tuple[str, str]:
        parts = []
        if layers.map:
            parts.append((self._maps[layers.map].title, self._maps[layers.map].caption))
        if len(views := layers.views) == 1:
            dimmed = "" if layers.map else ", with the others dimmed"
            parts.append((f"{views[0]} view", f"patches kept by the {views[0]} view{dimmed}"))
        elif views:
            parts.append(("kept patches", f"patches kept by the {listed(views)} views"))
        if layers.annotations:
            parts.append(("annotations", "annotated regions"))
        title, description = map(_sentence, zip(*parts or [("slide", "the slide")], strict=True))
        return title, description

    def _keys(self, layers: Layers, crop: Crop, is_numbered: bool) -> tuple[Key, ...]:
        result, views, keys = self._result, layers.views, list[Key]()
        if is_numbered and layers.map == "clusters":
            count = len(np.unique(result.clusters[result.rows]))
            keys.append(Swatch(f"{counted(count, 'cluster')}, by position"))
        elif layers.map:
            legend = self._colours(layers.map).legend
            keys += filter(None, [legend.ramp, *legend.swatches])
        colour = VIEW_COLOURS[views[0]] if len(views) == 1 else INK
        if len(views) == 1:
            kept = len(result.views[views[0]].indices)
            is_coloured = layers.map or self._is_outlined(layers, crop)
            words = f"{kept:,} of {result.patches:,} kept"
            keys.append(Swatch(words, colour if is_coloured else None))
            keys += [] if layers.map else [Swatch("dropped", DROPPED), NOT_TILED]
        else:
            keys += view_swatches(views, with_overlap=not self._is_outlined(layers, crop))
        if views and self._shows_starts(crop):
            keys.append(Swatch("starting patch", colour, "dot"))
        if (layers.map or views) and len(result.excluded):
            keys.append(Swatch("excluded", EXCLUDED, "hatch"))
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
        is_translucent = layers.map is not None and self._maps[layers.map].kind.is_translucent
        is_dimmed = not layers.map and len(layers.views) == 1
        if not (is_translucent or is_dimmed or self._is_outlined(layers, crop)):
            tissue = (tissue * np.float32(1 - _FADE) + 255 * _FADE).astype(np.uint8)
        painter = Painter(
            self._result,
            self._colours(layers.map) if layers.map else None,
            layers.views,
            starts=self._shows_starts(crop),
            opacity=_TRANSLUCENT if is_translucent or is_dimmed else 1,
            outlined=self._is_outlined(layers, crop),
        )
        return crop.overlaid(tissue, painter, self._patch_size, dpi)


def _sentence(parts: tuple[str, ...]) -> str:
    text = f"{parts[0]}, with {listed(parts[1:])}" if len(parts) > 1 else parts[0]
    return text[:1].upper() + text[1:]
