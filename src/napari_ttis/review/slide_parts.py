"""The files that make up a slide, and copying them whole."""

import shutil
from pathlib import Path

from napari_ttis.io.ids import id_of
from napari_ttis.io.kinds import is_ome_zarr
from napari_ttis.io.signatures import Format, format_of
from napari_ttis.io.slides.companions import companions_of


def size_of(slide: Path) -> int:
    """Count the bytes of all its files."""
    return sum(file.stat().st_size for part in _parts(slide) for file in _files(part))


def copy_whole(slide: Path, folder: Path, name: str) -> Path:
    """Copy a slide into the folder under this name, and give the path by which it opens."""
    parts = _parts(slide)
    copy = folder / (name + slide.name.removeprefix(id_of(slide)))
    targets = {slide: copy}
    # Parts find each other by name, and a DICOM file looks through its whole folder.
    if parts != [slide] or _is_dicom(slide):
        targets = {part: folder / name / part.name for part in parts}
        copy = folder / name if slide.is_dir() else folder / name / slide.name
    for part, target in targets.items():
        for file in _files(part):
            destination = target / file.relative_to(part)
            destination.parent.mkdir(parents=True, exist_ok=True)
            # Not its permissions: an archive's read-only files could not be deleted again.
            shutil.copyfile(file, destination)
    return copy


def _parts(slide: Path) -> list[Path]:
    """List the files and folders that make up a slide."""
    if _is_dicom(slide):
        from napari_ttis.io.slides.dicom import files_of_series  # pydicom is slow to import

        files = files_of_series(slide)
        # Of a file that is there twice, the series may list the other.
        return files if slide.is_dir() or slide in files else [slide, *files]
    return [slide, *companions_of(slide)]


def _is_dicom(slide: Path) -> bool:
    if slide.is_dir():
        return not is_ome_zarr(slide)
    return format_of(slide) is Format.DICOM and slide.suffix.lower() not in (".tif", ".tiff")


def _files(part: Path) -> list[Path]:
    return [file for file in part.rglob("*") if file.is_file()] if part.is_dir() else [part]
