"""Gathering results and their slides into one folder that can travel."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.provenance import Source, same_content
from napari_ttis.io.files import check_writable, written_atomically
from napari_ttis.io.ids import id_of
from napari_ttis.io.kinds import is_named_as_dicom
from napari_ttis.io.results import save_result
from napari_ttis.io.signatures import Format, format_of
from napari_ttis.io.slides import open_slide
from napari_ttis.io.tables import write_sheet
from napari_ttis.review.portable import RESULTS_FOLDER, portable_names, write_launchers
from napari_ttis.review.worklist import OWN_TABLES, SLIDES_FOLDER, Item, Worklist, result_of

_COLUMNS = ("slide_id", "label", "result_path", "slide_path")


def pack(
    worklist: Worklist,
    out: Path,
    *,
    slides: Path | None = None,
    blind: bool = False,
    on_packed: Callable[[str], None] = lambda slide_id: None,
) -> dict[str, str]:
    """Write the folder, which appears only once it is whole. Say why any slide is left out."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} exists already, and may hold reviews. Choose a new folder.")
    found: dict[str, Path] = {}
    left_out: dict[str, str] = {}
    for item in worklist.items:
        try:
            found[item.slide_id] = worklist.slide_of(item, result_of(item), slides)[1].path
        except InputError as error:
            left_out[item.slide_id] = str(error)
    if not found:
        raise InputError(f"There is nothing to pack. {next(iter(left_out.values()))}")

    items = [item for item in worklist.items if item.slide_id in found]
    names = portable_names(found)
    out = out.resolve()
    check_writable(out.parent)
    with written_atomically(out) as scratch:
        for folder in (RESULTS_FOLDER, SLIDES_FOLDER):
            (scratch / folder).mkdir(parents=True)
        _check_space(scratch, out, [part for path in found.values() for part in _parts(path)])
        rows = []
        for item in items:
            rows.append(_pack_one(item, found[item.slide_id], scratch, names[item.slide_id]))
            on_packed(item.slide_id)
        write_sheet(scratch / OWN_TABLES[0], (_COLUMNS, rows), "utf-8-sig")
        write_launchers(scratch, blind=blind)
        if out.exists():
            out.rmdir()
    return left_out


def _pack_one(item: Item, slide: Path, folder: Path, name: str) -> list[Any]:
    parts = _parts(slide)
    copy = folder / SLIDES_FOLDER / (name + slide.name.removeprefix(id_of(slide)))
    targets = {slide: copy}
    if len(parts) > 1:  # they find each other by name
        (home := folder / SLIDES_FOLDER / name).mkdir()
        copy, targets = home / slide.name, {part: home / part.name for part in parts}
    for part, target in targets.items():
        # Not their permissions: an archive's read-only files could not be deleted again.
        for file in _files(part):
            (destination := target / file.relative_to(part)).parent.mkdir(
                parents=True, exist_ok=True
            )
            shutil.copyfile(file, destination)

    result, source = result_of(item), open_slide(copy).info.source
    if result.slide is not None and same_content(result.slide.source, source):
        moved = replace(result.slide, source=Source(copy, source.fingerprint))
        result = replace(result, slide=moved)
    save_result(result, saved := folder / RESULTS_FOLDER / f"{name}.ttis")
    return [item.slide_id, item.label, *(p.relative_to(folder).as_posix() for p in (saved, copy))]


def _parts(slide: Path) -> list[Path]:
    """The files and folders that make up a slide."""
    siblings = sorted(slide.parent.iterdir()) if slide.is_file() else []
    match slide.suffix.lower():
        case ".mrxs":
            return [slide, slide.with_suffix("")]
        case ".vms":
            index = slide.read_text("latin-1")
            named = {line.partition("=")[2].strip() for line in index.splitlines()}
            return [slide, *(path for path in siblings if path.name in named)]
        case _ if siblings and format_of(slide) is Format.DICOM and is_named_as_dicom(slide):
            files = (path for path in siblings if path.is_file() and is_named_as_dicom(path))
            return [file for file in files if format_of(file) is Format.DICOM]
    return [slide]


def _files(part: Path) -> list[Path]:
    return [file for file in part.rglob("*") if file.is_file()] if part.is_dir() else [part]


def _check_space(scratch: Path, out: Path, parts: list[Path]) -> None:
    needed = sum(file.stat().st_size for part in parts for file in _files(part))
    if needed > (free := shutil.disk_usage(scratch).free):
        raise InputError(
            f"The slides take {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free at {out}. "
            "Choose another disk, or fewer slides."
        )
