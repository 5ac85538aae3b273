"""Gathering results and their slides into one folder that can travel."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis.case.loading import given_mpp
from napari_ttis.core.errors import InputError, OutputError
from napari_ttis.core.records.provenance import Source, same_content
from napari_ttis.core.records.result import Result
from napari_ttis.core.suffixes import slide_name
from napari_ttis.io.files import check_writable, source_of, written_atomically
from napari_ttis.io.results import save_result
from napari_ttis.io.slides import open_slide
from napari_ttis.io.slides.bare_tiff import Encoding, write_bare_tiff
from napari_ttis.io.tables import write_sheet
from napari_ttis.review.blinding import blinded
from napari_ttis.review.key import key_file, new_codes, new_pack_id, write_key
from napari_ttis.review.plain_result import without_folders
from napari_ttis.review.portable import RESULTS_FOLDER, portable_names, write_launchers
from napari_ttis.review.slide_parts import copy_whole, size_of
from napari_ttis.review.worklist import (
    DIAGNOSES_TABLE,
    OWN_TABLES,
    SLIDES_FOLDER,
    Item,
    Worklist,
    result_of,
)

_LONGEST_BEFORE_CODE = 50


@dataclass
class Packed:
    """Say what became of a worklist's slides, by their ids."""

    encodings: dict[str, Encoding] = field(default_factory=dict)
    """These are of the slides in the pack."""
    left_out: dict[str, str] = field(default_factory=dict)
    """This says why each of the others is not."""
    key: Path | None = None
    """This is set if the pack has coded ids."""


class _Entry(NamedTuple):
    """Name a slide that is to be packed."""

    item: Item
    slide: Path
    packed_id: str
    name: str
    """Its files take this name."""


def pack(
    worklist: Worklist,
    out: Path,
    *,
    slides: Path | None = None,
    blind: bool = False,
    on_packed: Callable[[str, Encoding], None] = lambda slide_id, encoding: None,
) -> Packed:
    """Write the folder, which appears only once it is whole, and the key to any coded ids."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} exists already, and may hold reviews. Choose a new folder.")
    if blind:
        worklist.check_has_classes("A blinded pack")
    out, pack_id, packed = out.resolve(), new_pack_id(), Packed()
    ids = _packed_ids(worklist, pack_id, blind)
    if any(slide_id != packed_id for slide_id, packed_id in ids.items()):
        packed.key = key_file(worklist.home, pack_id)
    with _room_for_key(packed.key, out):
        entries = _entries(worklist, slides, ids, packed)
        if blind:  # also the order of writing, since the files' times would tell it
            entries.sort(key=lambda entry: entry.packed_id)
        check_writable(out.parent)
        with written_atomically(out) as scratch:
            for folder in (RESULTS_FOLDER, SLIDES_FOLDER):
                (scratch / folder).mkdir(parents=True)
            _check_space(scratch, out, entries)
            _fill(scratch, entries, blind, packed, on_packed)
            if blind:
                _write_diagnoses(scratch, worklist)
            write_launchers(scratch, blind=blind)
            if packed.key:
                write_key(packed.key, {each: ids[each] for each in ids if each in packed.encodings})
            if out.exists():
                out.rmdir()
    return packed


def _packed_ids(worklist: Worklist, pack_id: str, blind: bool) -> dict[str, str]:
    """Give the slides' ids in the pack. In a plain one, a code stands only for an id's folders."""
    ids = new_codes(pack_id, [item.slide_id for item in worklist.items])
    if not blind:
        for slide_id, code in ids.items():
            name = slide_name(slide_id)
            ids[slide_id] = name if name == slide_id else f"{name[:_LONGEST_BEFORE_CODE]}-{code}"
    return ids


@contextmanager
def _room_for_key(key: Path | None, out: Path) -> Iterator[None]:
    """Refuse at once if the key cannot be written, and take it away again if the pack fails."""
    if key is None:
        yield
        return
    if out.is_relative_to(key.parent.resolve()):
        raise InputError(f"{key.parent} is for the keys, which must stay. Choose another --out.")
    try:
        try:
            check_writable(key.parent)
        except OutputError as error:
            reason = getattr(error.__cause__, "strerror", error)
            raise OutputError(
                f"The key to this pack's codes cannot be written into {key.parent}: {reason}. Make "
                "the worklist's folder writable, or pack a copy of it."
            ) from error
        yield
    except BaseException:
        with suppress(OSError):
            key.unlink(missing_ok=True)
            key.parent.rmdir()  # which succeeds only if it holds no other key
        raise


def _entries(
    worklist: Worklist, slides: Path | None, ids: dict[str, str], packed: Packed
) -> list[_Entry]:
    """Find and check each slide, before anything is copied."""
    names, entries = portable_names(ids.values()), []
    for item in worklist.items:
        try:
            slide = worklist.slide_of(item, result_of(item), slides)[1].path
        except InputError as error:
            packed.left_out[item.slide_id] = str(error)
        else:
            entries.append(_Entry(item, slide, ids[item.slide_id], names[ids[item.slide_id]]))
    if not entries:
        raise _nothing_to_pack(packed)
    return entries


def _nothing_to_pack(packed: Packed) -> InputError:
    return InputError(f"There is nothing to pack. {next(iter(packed.left_out.values()))}")


def _check_space(scratch: Path, out: Path, entries: list[_Entry]) -> None:
    needed = sum(size_of(entry.slide) for entry in entries)
    if needed > (free := shutil.disk_usage(scratch).free):
        raise InputError(
            f"The slides take {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free at {out}. "
            "Choose another disk, or fewer slides."
        )


def _fill(
    folder: Path,
    entries: list[_Entry],
    blind: bool,
    packed: Packed,
    on_packed: Callable[[str, Encoding], None],
) -> None:
    """Write the slides, their results and the worklist."""
    rows: list[dict[str, Any]] = []
    slide_ids = {entry.item.slide_id for entry in entries}
    for entry in entries:
        slide_id = entry.item.slide_id
        try:
            if blind:
                result, slide, encoding = _blinded_copy(entry, folder)
            else:
                result, slide, encoding = _plain_copy(entry, folder, slide_ids)
        except InputError as error:
            packed.left_out[slide_id] = str(error)
            continue
        saved = f"{RESULTS_FOLDER}/{entry.name}.ttis"
        save_result(result, folder / saved)
        label = {} if blind else {"label": entry.item.label}
        paths = {"result_path": saved, "slide_path": slide.relative_to(folder).as_posix()}
        rows.append({"slide_id": entry.packed_id} | label | paths)
        packed.encodings[slide_id] = encoding
        on_packed(slide_id, encoding)
    if not rows:
        raise _nothing_to_pack(packed)
    sheet = list(rows[0]), [list(row.values()) for row in rows]
    write_sheet(folder / OWN_TABLES[0], sheet, "utf-8-sig")


def _plain_copy(entry: _Entry, folder: Path, slide_ids: set[str]) -> tuple[Result, Path, Encoding]:
    result = without_folders(result_of(entry.item), slide_ids)
    copy = copy_whole(entry.slide, folder / SLIDES_FOLDER, entry.name)
    if result.slide is not None and same_content(result.slide.source, source_of(entry.slide)):
        source = _seen_from_results(source_of(copy), folder)
        result = replace(result, slide=replace(result.slide, source=source))
    return result, copy, Encoding.COPIED


def _blinded_copy(entry: _Entry, folder: Path) -> tuple[Result, Path, Encoding]:
    result = blinded(result_of(entry.item), entry.packed_id)
    copy, mpp = folder / SLIDES_FOLDER / f"{entry.name}.tiff", given_mpp(result.slide)
    try:
        encoding = write_bare_tiff(open_slide(entry.slide, mpp=mpp), copy)
        if result.slide is not None:
            # With the copy's own thumbnail, since the old one may be of a label among the levels.
            info = open_slide(copy, mpp=mpp).info
            source = _seen_from_results(info.source, folder)
            result = replace(result, slide=replace(info, source=source))
    except InputError:
        copy.unlink(missing_ok=True)
        raise
    return result, copy, encoding


def _seen_from_results(source: Source, folder: Path) -> Source:
    """Make a path relative, since the pack's own place is a folder of the server too."""
    return replace(source, path=".." / source.path.relative_to(folder))


def _write_diagnoses(folder: Path, worklist: Worklist) -> None:
    """List the diagnoses on offer for results without a model, which the labels would have told."""
    unnamed = (item for item in worklist.items if item.digest and not item.digest.class_names)
    if (item := next(unnamed, None)) and (classes := worklist.classes_for(item)):
        sheet = ["diagnosis"], [[name] for name in classes]
        write_sheet(folder / DIAGNOSES_TABLE, sheet, "utf-8-sig")
