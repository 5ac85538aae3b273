"""Where patches lie and how large they are, from the attributes that each tool writes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.geometry import grid_step
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.io.embeddings.arrays import Stored, read_coords
from napari_ttis.io.slides.base import Slide

Attributes = Mapping[str, Any]

_MICRONS = ("um", "µm", "μm", "micron", "microns")  # the micro sign, and Greek mu
_PIXELS = ("px", "pixel", "pixels")
_MPP_AT_1X = 10
"""Magnifications are nominal: 20× stands for 0.5 µm/px."""
_STAMP_1 = "STAMP-extract-"
_STAMP_1_MICRONS, _STAMP_1_PIXELS = 256, 224


@dataclass(frozen=True)
class Positions:
    """Top-left corners and the footprint. The fields mean what they do in a `Bag`."""

    coords: Array | None = None
    patch_size: float | None = None
    size_source: str | None = None
    stride: float | None = None
    unit: str = "px"
    tiled_size: tuple[int, int] | None = None
    notes: tuple[str, ...] = ()
    size_note: str | None = None
    """A note that no longer applies once the user gives the size."""
    microns: float | None = None
    """The side of a patch in µm, if the file states or implies it."""
    are_centres: bool = False
    """Whether `coords` are still the patches' middles, until their size is settled."""

    def as_corners(self) -> Self:
        if not self.are_centres or self.coords is None:
            return self
        size = self.patch_size or grid_step(self.coords) or 0
        return replace(
            self, coords=self.coords.astype(np.int64) - int(size // 2), are_centres=False
        )

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))


def positions_of(
    file: Path,
    coords: Array,
    attrs: Attributes,
    slide: Slide | None,
    *,
    marks_augmented: bool,
    where: str = "the file",
) -> Positions:
    """Work out what stored coordinates mean, whichever tool wrote them.

    STAMP gives µm since version 2, and pixels of a rescaled slide before. Others give level 0.
    """
    unit = (text(attrs, "unit") or "").strip().lower()
    if unit and unit not in _MICRONS + _PIXELS:
        raise InputError(
            f"The coordinates in {file} are in '{unit}', but µm ('um') or level-0 pixels ('px') "
            "are expected. Convert them, and set the attribute 'unit'."
        )
    if unit in _MICRONS or (not unit and "tile_size_um" in attrs):
        size = number(attrs, "tile_size_um") or number(attrs, "tile_size")
        source = f"stated in the file, as {size:g} µm" if size else None
        return Positions(coords, size, source, unit="µm", microns=size)
    if not unit and (marks_augmented or (text(attrs, "extractor") or "").startswith(_STAMP_1)):
        return Positions(
            coords.astype(float) * _STAMP_1_MICRONS / _STAMP_1_PIXELS,
            _STAMP_1_MICRONS,
            "assumed to be STAMP 1's default of 256 µm",
            stride=_STAMP_1_MICRONS,
            unit="µm",
            notes=(NoteKind.STAMP_1(),),
        )
    return pixel_positions(coords, attrs, slide, where)


def box_positions(file: Path, boxes: Stored) -> Positions:
    """Read TIAToolbox's (N, 4) boxes: left, top, right and bottom.

    They count in pixels of the resolution that was asked of it, which no version of it stores.
    """
    corners = read_coords(file, boxes[:, :2])
    sides = read_coords(file, boxes[:, 2:]).astype(float) - corners
    if not (np.allclose(sides, sides[:1], atol=1) and (sides > 0).all()):
        raise InputError(
            f"The coordinates in {file.name} have four columns, but are not boxes of one size "
            "(left, top, right, bottom), as TIAToolbox's are. If the file is whole, save the "
            "top-left corners as an (N, 2) array."
        )
    if not len(corners) or (len(corners) > 1 and not corners.any()):
        return Positions()  # given patches in place of a slide, it puts them all at the origin
    width, height = np.median(sides, axis=0).tolist()
    notes = [NoteKind.TILES_NOT_SQUARE(width=width, height=height)] if width != height else []
    found = Positions(corners, min(width, height), f"that of the boxes in {file.name}")
    return found.noting(NoteKind.LEVEL_0_ASSUMED(), *notes)


def stamp_encoder(attrs: Attributes) -> str | None:
    """The encoder that a STAMP file names."""
    name = text(attrs, "extractor")
    return name.partition("_")[2] if name and name.startswith(_STAMP_1) else name


def pixel_positions(coords: Array, attrs: Attributes, slide: Slide | None, where: str) -> Positions:
    """Give level-0 coordinates the patch size that CLAM, TRIDENT, TITAN or Mussel states.

    `patch_size` counts pixels of a pyramid level, of a magnification, or of level 0.
    """
    size, level = number(attrs, "patch_size"), number(attrs, "patch_level")
    scanned, target = number(attrs, "level0_magnification"), number(attrs, "target_magnification")
    footprint, stride = number(attrs, "patch_size_level0"), None
    source = f"stated in {where}"
    note = None
    downsample = _downsample(attrs, slide) if level else (1.0, 1.0)
    if footprint is None and size is not None:
        if scanned and target:
            footprint = size * scanned // target
            source += f", as {size:g} px at {target:g}× on a {scanned:g}× scan"
        elif not level:
            footprint, stride = size, number(attrs, "step_size")
        elif downsample:
            footprint = round(size * downsample[0])
            source += f", as {size:g} px at level {level:g}"
        else:
            note = NoteKind.LEVEL_UNKNOWN(size=size, level=level)
    if footprint and scanned and target and (overlap := number(attrs, "overlap")):
        stride = footprint - round(overlap * scanned / target)
    return Positions(
        coords,
        footprint or None,
        source if footprint else None,
        stride if stride and stride > 0 else None,
        tiled_size=_tiled_size(attrs, downsample, slide),
        size_note=note,
        microns=_microns(attrs, footprint),
    )


def microns_at(pixels: float, magnification: float) -> float:
    return pixels * _MPP_AT_1X / magnification


def _microns(attrs: Attributes, footprint: float | None) -> float | None:
    """Give a patch's side in µm, from TRIDENT's magnifications or from Mussel's scale."""
    size, target = number(attrs, "patch_size"), number(attrs, "target_magnification")
    if size and target:
        return microns_at(size, target)
    if footprint and (scanned := number(attrs, "level0_magnification")):
        return microns_at(footprint, scanned)
    if footprint and (mpp := number(attrs, "native_mpp")):
        return footprint * mpp
    return None


def number(attrs: Attributes, name: str) -> float | None:
    """A positive number, however the writer wrapped it; None for anything else."""
    values = numbers(attrs, name)
    return values[0] if values else None


def numbers(attrs: Attributes, name: str) -> tuple[float, ...]:
    value = attrs.get(name, ())
    try:
        values = np.ravel(value).astype(np.float64)
    except (TypeError, ValueError):
        return ()
    return tuple(values.tolist()) if (np.isfinite(values) & (values > 0)).all() else ()


def text(attrs: Attributes, name: str) -> str | None:
    value = attrs.get(name)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    # h5py keeps invalid bytes as surrogates, which could not be saved again.
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


def _downsample(attrs: Attributes, slide: Slide | None) -> tuple[float, float] | None:
    if stated := numbers(attrs, "downsample"):
        return stated[0], stated[-1]
    index = int(number(attrs, "patch_level") or 0)
    if slide is None or index >= len(slide.levels):
        return None
    return slide.levels[index].downsample_x, slide.levels[index].downsample_y


def _tiled_size(
    attrs: Attributes, downsample: tuple[float, float] | None, slide: Slide | None
) -> tuple[int, int] | None:
    width, height = number(attrs, "level0_width"), number(attrs, "level0_height")
    if width and height:
        return round(width), round(height)
    if len(level := numbers(attrs, "level_dim")) != 2 or downsample is None:
        return None
    size = round(level[0] * downsample[0]), round(level[1] * downsample[1])
    # A coarse level's size is rounded, so it gives that of level 0 to within one of its pixels.
    if slide is not None and (np.abs(np.subtract(size, slide.size)) < downsample).all():
        return slide.size
    return size
