"""A result for other programs: GeoJSON for QuPath, or a table of its patches."""

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.columns import patch_table
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.result import Result
from napari_ttis.figures.exports.geojson import write_geojson
from napari_ttis.io.files import PathLike, as_path
from napari_ttis.io.tables import write_sheet

SUFFIXES = (".geojson", ".csv")
ORIGINS = ("bounds", "canvas")


def export_result(result: Result, path: PathLike, *, origin: str = "bounds") -> None:
    """Write the format that the suffix names. The file appears only once it is whole.

    Parameters
    ----------
    origin
        Where GeoJSON counts from: the corner of the scanned "bounds", as QuPath does, or of the
        whole "canvas", as OpenSlide does. A table always counts from the canvas.
    """
    file = as_path(path)
    if file.suffix.lower() not in SUFFIXES:
        raise InputError(f"{file} names no export format. End it in {' or '.join(SUFFIXES)}.")
    if origin not in ORIGINS:
        raise InputError(f"The origin is '{origin}'. Choose {' or '.join(ORIGINS)}.")
    if file.suffix.lower() == ".csv":
        write_sheet(file, patch_table(result))
    else:
        write_geojson(
            result, file, result.slide.origin if result.slide and origin == "bounds" else (0, 0)
        )


def export_notes(result: Result, suffix: str, origin: str) -> list[str]:
    """What to know about an export in the format of this suffix."""
    if result.slide is None and suffix.lower() == ".geojson" and origin == "bounds":
        return [NoteKind.BOUNDS_UNKNOWN(), *result.notes]
    return list(result.notes)
