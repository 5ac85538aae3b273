"""The report's pictures as text for a page: hotspots at high power, and galleries."""

import base64
import io
import zlib
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from napari_ttis.analysis import galleries as lists
from napari_ttis.core.arrays import Ints, Pixels
from napari_ttis.core.records.attention import score_word
from napari_ttis.core.records.hotspots import Hotspot, hotspots
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import percent
from napari_ttis.figures.framing import Box, hotspot_field, outlined_patches
from napari_ttis.figures.report.facts import leading_classes
from napari_ttis.io.slides.base import Slide
from napari_ttis.overlay.legends import ScaleBar, scale_bar
from napari_ttis.overlay.maps import MAP_KINDS
from napari_ttis.overlay.raster import packed
from napari_ttis.palettes import Colour
from napari_ttis.wording.robustness import hotspot_effect
from napari_ttis.wording.tissue_types import type_of

_HOTSPOTS_OF_PREDICTION, _HOTSPOTS_OF_OTHERS = 6, 3
_FIELD_PIXELS, _PATCH_PIXELS = 640, 320
_GALLERY_PATCHES, _GALLERY_PIXELS = 8, 192
_LONGEST_BAR = 0.3


class HotspotField(NamedTuple):
    """A hotspot amid its surroundings."""

    number: int
    spot: Hotspot
    tissue: str | None
    """What it is made of, if the cohort has types."""
    effects: list[str]
    corner: tuple[int, int]
    """Of its strongest patch."""
    picture: str | None
    strongest: str | None
    """The picture of that patch alone."""
    squares: list[tuple[Box, float]]
    """Its patches, in shares of the picture's width, and their strengths."""
    bar: ScaleBar | None


class HotspotGroup(NamedTuple):
    class_index: int
    heading: str
    """Of the map that they are in."""
    colour: Colour
    fields: list[HotspotField]


class Patch(NamedTuple):
    row: int
    kept_by: tuple[str, ...]
    tissue: str | None
    picture: str


class PatchGallery(NamedTuple):
    title: str
    about: str
    total: int
    patches: list[Patch]


def hotspot_groups(result: Result, slide: Slide | None) -> list[HotspotGroup]:
    """List the leading classes' hotspots, the predicted one's first, numbered as in the dock."""
    if not result.can_be_overlaid or result.explained is None:
        return []
    groups: list[HotspotGroup] = []
    for index in leading_classes(result):
        most = _HOTSPOTS_OF_OTHERS if groups and result.has_classes else _HOTSPOTS_OF_PREDICTION
        spots = enumerate(hotspots(result, index)[:most], start=1)
        fields = [_field(result, slide, index, number, spot) for number, spot in spots]
        shown = MAP_KINDS["evidence"].maps(result)[index]
        groups.append(HotspotGroup(index, shown.heading, shown.colours[0], fields))
    return groups


def _field(
    result: Result, slide: Slide | None, class_index: int, number: int, spot: Hotspot
) -> HotspotField:
    assert result.coords is not None
    assert result.patch_size is not None
    field, picture, strongest = hotspot_field(result, spot), None, None
    if slide is not None:
        picture = data_uri(slide.read_shown(*field, max(1, field.width / _FIELD_PIXELS)))
        side = min(_PATCH_PIXELS, round(result.patch_size))
        strongest = data_uri(lists.patch_image(slide, result, spot.row, side))
    x, y = result.coords[spot.row].tolist()
    return HotspotField(
        number,
        spot,
        type_of(result, spot.rows),
        hotspot_effect(result, spot, class_index),
        (round(x), round(y)),
        picture,
        strongest,
        outlined_patches(result, spot, class_index, Box(0, 0, 1, 1)),
        bar_across(field.width, result.mpp),
    )


def galleries(result: Result, slide: Slide) -> list[PatchGallery]:
    assert result.patch_size is not None
    side = min(_GALLERY_PIXELS, round(result.patch_size))

    def patch(row: int) -> Patch:
        picture = data_uri(lists.patch_image(slide, result, row, side))
        return Patch(row, result.kept_by(row), type_of(result, [row]), picture)

    def gallery(title: str, about: str, rows: Ints, shown: Ints | None = None) -> PatchGallery:
        shown = rows[:_GALLERY_PATCHES] if shown is None else shown
        return PatchGallery(title, about, len(rows), list(map(patch, shown.tolist())))

    found = []
    if result.attention is not None and result.model is not None:
        score = score_word(result)
        top = f"the top {percent(lists.HIGH_ATTENTION)}"
        found += [
            gallery(f"Top {score}", f"{top}, highest first", lists.most_attended(result)),
            gallery(
                f"High {score} but dropped",
                f"in {top}, yet kept by no view",
                lists.attended_but_dropped(result),
            ),
        ]
    for name, values in result.scores.items():
        found.append(gallery(f"Highest {name}", "highest first", lists.highest(result, values)))
    for name in result.views:
        rows = lists.kept(result, name)
        found.append(gallery(f"Kept by the {name} view", "in the order of choosing", rows))
    if len(rows := result.excluded):
        spread = np.unique(np.linspace(0, len(rows) - 1, _GALLERY_PATCHES).round().astype(int))
        found.append(gallery("Excluded", "left out of the run", rows, rows[spread]))
    return found


def data_uri(pixels: Pixels) -> str:
    """Give a picture as text: tissue as JPEG, and an overlay, which is RGBA, exactly as PNG."""
    file, kind = io.BytesIO(), "png" if pixels.shape[2] == 4 else "jpeg"
    # An overlay is runs of flat colour, which run-length coding packs in half the time.
    options: dict[str, Any] = {"compress_type": zlib.Z_RLE} if kind == "png" else {"quality": 82}
    Image.fromarray(pixels).save(file, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def strip_uri(colours: tuple[Colour, ...]) -> str:
    """A legend's ramp. PDF viewers draw a CSS gradient in washed-out colours."""
    return data_uri(packed(np.array(colours)).view(np.uint8).reshape(1, -1, 4).repeat(8, axis=1))


def bar_across(width: float, mpp: float | None) -> ScaleBar | None:
    """The scale bar of a picture this many level-0 pixels wide, its length a share of that."""
    return None if mpp is None else scale_bar(_LONGEST_BAR, width * mpp)
