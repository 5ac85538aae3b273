"""The footprint from the attributes that CLAM, TRIDENT, TITAN and Mussel put on `coords`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.notes import NoteKind
from napari_ttis.io.embeddings.contents import Positions
from napari_ttis.io.slides.base import Slide

Attributes = Mapping[str, Any]


def stated_positions(
    coords: Array, attrs: Attributes, slide: Slide | None, where: str = "the file"
) -> Positions:
    """`patch_size` counts pixels of a pyramid level, of a magnification, or of level 0."""
    size, level = number(attrs, "patch_size"), number(attrs, "patch_level")
    scanned, target = number(attrs, "level0_magnification"), number(attrs, "target_magnification")
    footprint, stride = number(attrs, "patch_size_level0"), None
    source = f"stated in {where}"
    doubt = None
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
            doubt = NoteKind.LEVEL_UNKNOWN(size=size, level=level)
    if footprint and scanned and target and (overlap := number(attrs, "overlap")):
        stride = footprint - round(overlap * scanned / target)
    return Positions(
        coords,
        footprint or None,
        source if footprint else None,
        stride if stride and stride > 0 else None,
        tiled_size=_tiled_size(attrs, downsample, slide),
        size_doubt=doubt,
    )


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
