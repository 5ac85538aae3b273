"""STAMP's positions: µm since version 2, and pixels of a rescaled slide before."""

from pathlib import Path

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.notes import NoteKind
from napari_ttis.io.embeddings.attributes import Attributes, number, text
from napari_ttis.io.embeddings.contents import Positions

_MICRONS = ("um", "µm", "μm", "micron", "microns")  # the micro sign, and Greek mu
_PIXELS = ("px", "pixel", "pixels")
_VERSION_1 = "STAMP-extract-"
_VERSION_1_MICRONS, _VERSION_1_PIXELS = 256, 224


def stamp_positions(
    file: Path, coords: Array, attrs: Attributes, *, marks_augmented: bool
) -> Positions | None:
    """None if the coordinates are in level-0 pixels."""
    unit = (text(attrs, "unit") or "").strip().lower()
    if unit and unit not in _MICRONS + _PIXELS:
        raise InputError(
            f"The coordinates in {file} are in '{unit}', but µm ('um') or level-0 pixels ('px') "
            "are expected. Convert them, and set the attribute 'unit'."
        )
    if unit in _MICRONS or (not unit and "tile_size_um" in attrs):
        size = number(attrs, "tile_size_um") or number(attrs, "tile_size")
        source = f"stated in the file, as {size:g} µm" if size else None
        return Positions(coords, size, source, unit="µm")
    if not unit and (marks_augmented or (text(attrs, "extractor") or "").startswith(_VERSION_1)):
        return Positions(
            coords.astype(float) * _VERSION_1_MICRONS / _VERSION_1_PIXELS,
            _VERSION_1_MICRONS,
            "assumed to be STAMP 1's default of 256 µm",
            stride=_VERSION_1_MICRONS,
            unit="µm",
            notes=(NoteKind.STAMP_1(),),
        )
    return None


def stamp_encoder(attrs: Attributes) -> str | None:
    name = text(attrs, "extractor")
    return name.partition("_")[2] if name and name.startswith(_VERSION_1) else name
