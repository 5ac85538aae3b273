"""The Export dialog's work, which needs no Qt: gathering results and slides, and writing."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_ttis.case.loading import MissingSlideError
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.result import Result
from napari_ttis.figures import exports, report
from napari_ttis.figures.commands import SavedSubject
from napari_ttis.figures.figure import Figure, check_count, lay_out
from napari_ttis.figures.framing import Box
from napari_ttis.figures.options import FigureOptions, Region, format_of
from napari_ttis.figures.subjects import Subject
from napari_ttis.io.overwriting import replacing
from napari_ttis.io.results import load_result


def region_on_slide(result: Result, region: Region | None) -> Region | None:
    """The part of a box on screen that shows the slide, in whole pixels, if any does."""
    if region is None or not result.can_be_overlaid:
        return None
    box = Box(*region).rounded_out()
    if result.slide is not None:
        box = box.common(Box(0, 0, *result.slide.size))
    return (box.left, box.top, box.width, box.height) if min(box[2:]) > 0 else None


def with_known_slide(subject: Subject) -> Subject:
    """The subject with its slide, if that is still where it was."""
    with suppress(InputError):
        if subject.lacks_slide:
            return replace(Subject.found(subject.result), annotations=subject.annotations)
    return subject


def with_results(entries: list[SavedSubject], files: list[Path]) -> list[SavedSubject]:
    check_count(len(entries) + len(files))
    subjects = [with_known_slide(Subject(load_result(file))) for file in files]
    return [*entries, *map(SavedSubject.of, subjects, files)]


def with_located_slide(entries: list[SavedSubject], slide: Path) -> list[SavedSubject]:
    """Give the slide to the first result that lacks one, and to that one's namesakes."""
    name = next(entry.subject.result.slide_id for entry in entries if entry.subject.lacks_slide)

    def with_slide(entry: SavedSubject) -> SavedSubject:
        subject = entry.subject
        if not subject.lacks_slide or subject.result.slide_id != name:
            return entry
        found = Subject.found(subject.result, slide=slide)
        return replace(entry, subject=replace(found, annotations=subject.annotations))

    return [with_slide(entry) for entry in entries]


def figure_of(entries: list[SavedSubject], options: FigureOptions) -> Figure:
    subjects = [entry.subject for entry in entries]
    for subject in subjects if options.needs_slide else ():
        if subject.lacks_slide and (known := subject.result.slide):
            raise MissingSlideError(
                f"The slide of {subject.result.slide_id} is no longer at {known.source.path}. "
                "Locate it, to draw the figure."
            )
    if options.needs_annotations:
        subjects = [s.annotated() if s.annotations is None else s for s in subjects]
    return lay_out(subjects, options)


def notes_on(entry: SavedSubject, suffix: str, origin: str) -> list[str]:
    """What to know before writing a report, GeoJSON or a table."""
    notes = exports.export_notes(entry.subject.result, suffix, origin)
    if suffix == ".html" and entry.subject.lacks_slide:
        notes.insert(0, NoteKind.NO_PATCHES_SHOWN())
    return notes


def write(entries: list[SavedSubject], path: Path, options: FigureOptions, origin: str) -> None:
    """Write a figure, a report or an export, as the suffix says.

    The file dialog has asked before a file is replaced.
    """
    subjects, suffix = [entry.subject for entry in entries], path.suffix.lower()
    inputs = [file for entry in entries for file in (entry.file, *entry.subject.files)]
    # Under the command's name, which may then write the same file again.
    guard = partial(replacing, path, inputs=inputs, overwrite=True)
    if suffix in report.SUFFIXES:
        with guard(by="report"):
            cases = [(subject.result, subject.slide) for subject in subjects]
            report.write_report(cases, path, hide_names=options.hide_names)
    elif suffix in exports.SUFFIXES:
        with guard(by="export"):
            exports.export_result(subjects[0].result, path, origin=origin)
    else:
        format_of(path)
        with guard(by="figure"):
            figure_of(entries, options).save(path)
