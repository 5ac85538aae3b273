"""Boxes, and the part of a slide that a figure or a report shows."""

import math
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.geometry import bounding_box
from napari_ttis.core.records.hotspots import Hotspot
from napari_ttis.core.records.result import Result
from napari_ttis.figures.options import Region

_MARGIN = 0.025
_NARROWEST_FIELD = 3
"""In patches, of the field around a hotspot."""


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def grown(self, margin: float) -> "Box":
        left, top, width, height = self
        return Box(left - margin, top - margin, width + 2 * margin, height + 2 * margin)

    def moved(self, right: float, down: float) -> "Box":
        return Box(self.left + right, self.top + down, self.width, self.height)

    def joined(self, other: "Box") -> "Box":
        left, top = min(self.left, other.left), min(self.top, other.top)
        right, bottom = max(self.right, other.right), max(self.bottom, other.bottom)
        return Box(left, top, right - left, bottom - top)

    def common(self, other: "Box") -> "Box":
        left, top = max(self.left, other.left), max(self.top, other.top)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(left, top, right - left, bottom - top)

    def rounded_out(self) -> "Box":
        """The least box of whole numbers that covers this one."""
        left, top = math.floor(self.left), math.floor(self.top)
        return Box(left, top, math.ceil(self.right) - left, math.ceil(self.bottom) - top)

    def holds(self, points: Array) -> Array:
        """Tell which of these (x, y) points lie inside."""
        x, y = points.T
        return (x > self.left) & (x < self.right) & (y > self.top) & (y < self.bottom)

    def overlaps(self, other: "Box") -> bool:
        across = self.left < other.right and other.left < self.right
        return across and self.top < other.bottom and other.top < self.bottom


class Extent(NamedTuple):
    """What a figure's panels are to show, in level-0 pixels."""

    wanted: Box
    limits: Box
    """How far a panel may show more, so as to fill its place."""


def tissue_frame(result: Result, narrowest: float = 0) -> Box:
    """The level-0 box around the patches, with a margin.

    Its short side is widened to at least the share `narrowest` of its long one.
    """
    near, far = bounding_box(result.coords, result.patch_size)
    size = np.maximum(far - near, narrowest * (far - near).max())
    box = Box(*((near + far - size) / 2).tolist(), *size.tolist())
    return box.grown(_MARGIN * math.sqrt(box.width * box.height))


def extent_of(result: Result, region: Region | None) -> Extent:
    """The region, or else the tissue that was tiled."""
    tissue = tissue_frame(result)
    whole = Box(0, 0, *result.slide.size) if result.slide else tissue
    if region is None:
        return Extent(tissue.common(whole), whole)
    if not whole.overlaps(Box(*region)):
        raise InputError(
            f"The region {', '.join(f'{number:g}' for number in region)} lies outside "
            f"{result.slide_id}, which spans x {whole.left:,.0f} to {whole.right:,.0f} and y "
            f"{whole.top:,.0f} to {whole.bottom:,.0f}. Give X,Y,WIDTH,HEIGHT in level-0 pixels."
        )
    return Extent(*[Box(*region).common(whole)] * 2)


def hotspot_field(result: Result, spot: Hotspot) -> Box:
    """Give the level-0 square that holds a hotspot's patches and some of their surroundings."""
    assert result.coords is not None
    assert result.patch_size is not None
    near, far = bounding_box(result.coords[list(spot.rows)], result.patch_size)
    side = max(float((far - near).max()) + result.patch_size, _NARROWEST_FIELD * result.patch_size)
    x, y = ((near + far) / 2).tolist()
    if result.slide is None:
        return Box(x - side / 2, y - side / 2, side, side)
    # It keeps to the slide, and so shows tissue in place of blank paper, unless a patch overhangs.
    left, top = np.minimum(near, 0).tolist()
    right, bottom = np.maximum(far, result.slide.size).tolist()
    return Box(centred_start(x, side, left, right), centred_start(y, side, top, bottom), side, side)


def outlined_patches(
    result: Result, spot: Hotspot, class_index: int, picture: Box
) -> list[tuple[Box, float]]:
    """Place a hotspot's patches in a picture of its field, the strongest last and so on top.

    Each comes with its evidence as a share of the strongest one's.
    """
    assert result.coords is not None
    assert result.patch_size is not None
    assert result.explained is not None
    field, rows = hotspot_field(result, spot), list(spot.rows)
    scale = picture.width / field.width
    corners = (result.coords[rows] - np.array(field[:2])) * scale + picture[:2]
    strengths = result.explained.evidence(class_index)[rows] / spot.evidence
    side, order = result.patch_size * scale, np.argsort(strengths, kind="stable")
    squares = [Box(x, y, side, side) for x, y in corners[order].tolist()]
    return list(zip(squares, strengths[order].tolist(), strict=True))


def centred_start(middle: float, length: float, low: float, high: float) -> float:
    """Find where a stretch starts that is as nearly centred as its limits allow."""
    if length >= high - low:
        return (low + high - length) / 2
    return min(max(middle - length / 2, low), high - length)
