"""Boxes, and the part of a slide that a figure or a report shows."""

import math
from typing import NamedTuple

import numpy as np

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.geometry import bounding_box
from napari_ttis.core.records.result import Result
from napari_ttis.figures.options import Region

_MARGIN = 0.025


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
