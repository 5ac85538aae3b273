"""A hotspot's card: its patches enlarged amid their surroundings, its share and its effect."""

from functools import partial
from typing import NamedTuple

from napari_ttis.core.records.hotspots import Hotspot
from napari_ttis.core.words import percent
from napari_ttis.figures import insets
from napari_ttis.figures.crops import Crop, tissue_pixels
from napari_ttis.figures.framing import Box, hotspot_field, outlined_patches
from napari_ttis.figures.lettering import SMALL_BOLD
from napari_ttis.figures.page import BLACK, Block, Page, Picture
from napari_ttis.figures.subjects import Subject
from napari_ttis.overlay.maps import Map
from napari_ttis.palettes import WHITE
from napari_ttis.wording.robustness import hotspot_effect
from napari_ttis.wording.tissue_types import type_of

_THINNEST, _THICKEST, _CASING = 0.1, 0.5, 0.16
_ABOVE_WORDS = 0.5


class Card(NamedTuple):
    subject: Subject
    shown: Map
    number: int
    spot: Hotspot

    def words_height(self, width: float) -> float:
        return self._write(Page(width), 0, 0, width)

    def draw(self, page: Page, picture: Box, left: float, width: float) -> float:
        """Draw the crop in `picture` unless that is empty, and under it words of this width."""
        if picture.height:
            self._draw_crop(page, picture)
        return self._write(page, left, picture.bottom, width)

    def _write(self, page: Page, left: float, top: float, width: float) -> float:
        share = percent(self.spot.share, is_exact=True)
        heading = f"Hotspot {self.number}: {share} of the evidence"
        top = page.write(left, top + _ABOVE_WORDS, heading, SMALL_BOLD, width=width)
        if tissue := type_of(self.shown.result, self.spot.rows):
            top = page.write(left, top, f"Tissue: {tissue}.", width=width)
        effects = hotspot_effect(self.shown.result, self.spot, self.shown.class_index)
        for sentence in effects or ["Not tested."]:
            top = page.write(left, top, sentence, width=width)
        return top

    def _draw_crop(self, page: Page, box: Box) -> None:
        result = self.shown.result
        field = hotspot_field(result, self.spot)
        crop = Crop(field.left, field.top, field.width / box.width, box.width, box.height)
        page.add(Picture(box, partial(tissue_pixels, self.subject, crop), crop.scale))
        patches = outlined_patches(result, self.spot, self.shown.class_index, box)
        for patch, strength in patches:
            line = _THINNEST + (_THICKEST - _THINNEST) * strength
            page.add(Block(patch, edge=WHITE, opacity=0.7, line=line + _CASING))
            page.add(Block(patch, edge=self.shown.colours[0], line=line))
        page.add(Block(box, edge=BLACK, line=0.18))
        if bar := insets.scale_bar_of(result, crop):
            own = [(patch.moved(-box.left, -box.top), strength) for patch, strength in patches]
            plate = min(
                insets.corner_plates(crop, bar),
                key=lambda at: sum(strength for patch, strength in own if patch.overlaps(at)),
            )
            insets.draw_scale_bar(page, box, plate, bar)
