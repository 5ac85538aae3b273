"""Panels that show the slide, with a map, selections or annotations on it."""

from functools import lru_cache, partial

import numpy as np

from napari_ttis.core.arrays import Floats, Pixels
from napari_ttis.core.records.hotspots import Hotspot, hotspots
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted, listed
from napari_ttis.figures import callouts, insets
from napari_ttis.figures.callouts import Callout
from napari_ttis.figures.crops import Crop, tissue_pixels
from napari_ttis.figures.framing import Box, extent_of
from napari_ttis.figures.legends import Cell, Key
from napari_ttis.figures.options import Region
from napari_ttis.figures.outlines import Outlines
from napari_ttis.figures.page import RULE, Block, Page, Picture
from napari_ttis.figures.panels import Layers
from napari_ttis.figures.shading import ShadedMap, Shader, paled
from napari_ttis.figures.subjects import Subject
from napari_ttis.overlay.legends import Label, Ramp, ScaleBar, Swatch, view_swatches
from napari_ttis.overlay.maps import Map, maps_of
from napari_ttis.overlay.painter import NOT_TILED, Painter
from napari_ttis.palettes import DROPPED, EXCLUDED, INK, VIEW_COLOURS

_LEAST_FOR_STARTS = 0.7
"""On patches of fewer mm than this, a starting patch's dot would read as a gap."""
_AREA_A_HOTSPOT = 450.0
"""In mm². On a small panel, more numbers would hide what they point at."""
_FADE = 0.45
_LEAST_FOR_OUTLINES = 4.0
_TRANSLUCENT = 0.72


class MapPanels:
    """The panels of one subject. They share a crop, and so one read of the slide."""

    def __init__(
        self, subject: Subject, region: Region | None, others: list[Result], shader: Shader
    ) -> None:
        """The maps share their scales with those of `others`, the figure's other results."""
        self.subject, self._result, self._region = subject, subject.result, region
        self.extent = extent_of(subject.result, region)
        self._maps, self._others, self._shader = maps_of(subject.result), others, shader
        self._outlines = Outlines(subject.annotations)
        assert subject.result.coords is not None
        self._middles = subject.result.coords + self._patch_size / 2
        # A layout tries many sizes, and asks for these at each.
        self._shaded, self._labels = lru_cache(self._shade), lru_cache(self._labels_of)
        self.hotspots_in_sight = lru_cache(self._hotspots_in_sight)
        self._drawn_rows = lru_cache(lambda name: self._maps[name].coloured().rows)
        self.scale_bar = lru_cache(self._scale_bar)
        self._tissue = lru_cache(1)(partial(tissue_pixels, subject))

    def cell(self, layers: Layers, width: float, tallest: float, is_first: bool) -> Cell:
        crop = Crop.fitted(self.extent, width, tallest)
        bar, plate = self.scale_bar(crop)

        def draw(page: Page, left: float, top: float) -> float:
            box = Box(left, top, crop.width, crop.height)
            self.draw_map(page, box, layers, crop, [], width - crop.width if is_first else None)
            return insets.draw_scale_bar(page, box, plate, bar) if bar else box.bottom

        return Cell(*self.title_and_description(layers), draw, self.keys(layers, crop))

    def draw_map(
        self,
        page: Page,
        box: Box,
        layers: Layers,
        crop: Crop,
        joined: list[Callout],
        spare: float | None,
    ) -> None:
        """Draw the picture with its numbers, of which those in `joined` have their places already.

        A region gets its locator if `spare` is given, which is the free width beside the box.
        """
        page.add(Picture(box, partial(self._pixels, layers, crop), crop.scale))
        if layers.annotations:
            page.add(*self._outlines.marks(crop, box))
        page.add(Block(box, edge=RULE))
        insets.draw_labels(page, box, self._cluster_numbers(layers, crop))
        insets.draw_callouts(page, box, [*joined, *self._callouts(layers, crop, joined)])
        if self._region and spare is not None:
            insets.draw_locator(page, box, crop, self.subject, spare)

    def map_named(self, name: str) -> Map:
        return self._maps[name]

    def middle_of(self, row: int, crop: Crop) -> Floats:
        """Give a patch's middle in mm from the panel's top left."""
        return crop.on_page(self._middles[row], Box(0, 0, 0, 0))

    def ring_radius(self, crop: Crop) -> float:
        return callouts.ring_radius(self._patch_size / crop.scale, insets.LABEL_RADIUS)

    def _hotspots_in_sight(self, name: str) -> dict[int, Hotspot]:
        """Give a map's hotspots by their numbers, less those outside a region."""
        spots = enumerate(hotspots(self._result, self._maps[name].class_index), start=1)
        return {number: spot for number, spot in spots if self._is_in_sight(spot.row)}

    def _is_in_sight(self, row: int) -> bool:
        return not self._region or bool(self.extent.wanted.holds(self._middles[row]))

    def _scale_bar(self, crop: Crop) -> tuple[ScaleBar | None, Box | None]:
        """Give the bar and its plate. It has none if no corner is free, except on a region."""
        if (bar := insets.scale_bar_of(self._result, crop)) is None:
            return None, None
        plates, reach = insets.corner_plates(crop, bar), self._patch_size / crop.scale / 2
        if self._region:
            return bar, plates[0]
        middles = crop.on_page(self._middles, Box(0, 0, 0, 0))
        return bar, next((at for at in plates if not at.grown(reach).holds(middles).any()), None)

    def _labels_of(self, name: str | None) -> list[Label]:
        return self._maps[name].kind.labels(self._maps[name]) if name else []

    def _cluster_numbers(self, layers: Layers, crop: Crop) -> list[tuple[Label, Floats]]:
        """Place the numbers of all clusters, or else of none, and the legend then names them."""
        labels = [label for label in self._labels(layers.map) if not label.is_beside]
        numbers = insets.labels_on(self._result, crop, labels)
        return [] if self._region or len(numbers) < len(labels) else numbers

    def _callouts(self, layers: Layers, crop: Crop, joined: list[Callout]) -> list[Callout]:
        labels = [
            label
            for label in self._labels(layers.map)
            if label.is_beside and self._is_in_sight(label.row)
        ]
        labels = labels[len(joined) : max(1, int(crop.width * crop.height / _AREA_A_HOTSPOT))]
        if not (labels and layers.map):
            return []
        drawn = self._drawn_rows(layers.map)
        return callouts.beside(
            {label.text: self.middle_of(label.row, crop) for label in labels},
            Box(0, 0, crop.width, crop.height),
            crop.on_page(self._middles[drawn], Box(0, 0, 0, 0)),
            patch=self._patch_size / crop.scale,
            radius=insets.LABEL_RADIUS,
            taken=joined,
            plate=self.scale_bar(crop)[1],
        )

    def _shade(self, name: str) -> ShadedMap:
        shown, others, model = self._maps[name], self._others, self._result.model
        if shown.whose and model:  # the logits of two models are not comparable
            others = [each for each in others if each.model and model.is_same_model(each.model)]
        # With all their classes, since each row may show its own.
        beside = [each for other in others for each in shown.kind.maps(other)]
        own = shown.kind.maps(self._result) if beside else []
        return self._shader.shaded(shown._replace(beside=(*beside, *own)))

    def title_and_description(self, layers: Layers) -> tuple[str, str]:
        parts = []
        if layers.map:
            shown = self._maps[layers.map]
            caption = shown.caption
            caption = ", ".join(filter(None, [caption, self._shaded(layers.map).words]))
            if any(label.is_beside for label in self._labels(layers.map)):
                caption += ", with the strongest hotspots numbered"
            parts.append((shown.heading if shown.whose else shown.title, caption))
        if len(views := layers.views) == 1:
            dimmed = "" if layers.map else ", with the others dimmed"
            parts.append((f"{views[0]} view", f"patches kept by the {views[0]} view{dimmed}"))
        elif views:
            parts.append(("kept patches", f"patches kept by the {listed(views)} views"))
        if layers.annotations:
            parts.append(("annotations", "annotated regions"))
        title, description = map(_sentence, zip(*parts or [("slide", "the slide")], strict=True))
        return title, description

    def keys(self, layers: Layers, crop: Crop) -> tuple[Key, ...]:
        result, views, keys = self._result, layers.views, list[Key]()
        if self._cluster_numbers(layers, crop):
            count = len(np.unique(result.clusters[result.rows]))
            keys.append(Swatch(f"{counted(count, 'cluster')}, by position"))
        elif layers.map:
            swatches = self._shaded(layers.map).patches.legend.swatches
            keys += filter(None, [self._ramp(layers, crop), *swatches])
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

    def _ramp(self, layers: Layers, crop: Crop) -> Ramp | None:
        """Give the map's ramp as pale as its fills are on glass."""
        assert layers.map is not None
        patches = self._shaded(layers.map).patches
        if (ramp := patches.legend.ramp) is None or self._is_outlined(layers, crop):
            return ramp
        return paled(ramp, self._opacity(layers) * patches.fill)

    def _opacity(self, layers: Layers) -> float:
        if layers.map:
            return _TRANSLUCENT if self._maps[layers.map].kind.is_translucent else 1
        return _TRANSLUCENT if len(layers.views) == 1 else 1

    @property
    def _patch_size(self) -> float:
        assert self._result.patch_size is not None
        return self._result.patch_size

    def _is_outlined(self, layers: Layers, crop: Crop) -> bool:
        """Fills show a pattern best, and outlines the tissue: in a region, or in large patches."""
        if layers.map and self._shaded(layers.map).smooth:
            return False
        if self._region:
            return crop.has_room_to_outline(self._patch_size)
        return not layers.map and bool(self._patch_size / crop.scale >= _LEAST_FOR_OUTLINES)

    def _shows_starts(self, crop: Crop) -> bool:
        return bool(self._patch_size / crop.scale >= _LEAST_FOR_STARTS)

    def _pixels(self, layers: Layers, crop: Crop, columns: int, rows: int, dpi: float) -> Pixels:
        tissue = self._tissue(crop, columns, rows, dpi)
        if not (layers.map or layers.views):
            return tissue
        opacity, is_outlined = self._opacity(layers), self._is_outlined(layers, crop)
        if opacity == 1 and not is_outlined:
            tissue = (tissue * np.float32(1 - _FADE) + 255 * _FADE).astype(np.uint8)
        shaded = self._shaded(layers.map) if layers.map else None
        if shaded and shaded.smooth:
            tissue = crop.overlaid(tissue, partial(shaded.smooth_pixels, opacity), dpi)
        painter = Painter(
            self._result,
            shaded.patches if shaded else None,
            layers.views,
            starts=self._shows_starts(crop),
            opacity=opacity,
            outlined=is_outlined,
        )
        return crop.overlaid(tissue, painter, dpi, self._patch_size)


def _sentence(parts: tuple[str, ...]) -> str:
    text = f"{parts[0]}, with {listed(parts[1:])}" if len(parts) > 1 else parts[0]
    return text[:1].upper() + text[1:]
