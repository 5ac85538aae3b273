"""The Export dialog's work, which needs no Qt: gathering results and slides, and writing."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_ttis.case.loading import MissingSlideError
from napari_ttis.core.errors import InputError
from napari_ttis.core.result import Result
from napari_ttis.figures.commands import SavedSubject
from napari_ttis.figures.exports import export_result
from napari_ttis.figures.figure import Figure, check_count, lay_out
from napari_ttis.figures.options import FigureOptions, Region, format_of
from napari_ttis.figures.report import write_report
from napari_ttis.figures.subjects import Subject
from napari_ttis.io.results import load_result


def region_on_slide(result: Result, region: Region | None) -> Region | None:
    """The part of a box on screen that shows the slide, in whole pixels, if any does."""
    if region is None or not result.can_be_overlaid:
        return None
    x, y, width, height = region
    left, top, right, bottom = (
        math.floor(x),
        math.floor(y),
        math.ceil(x + width),
        math.ceil(y + height),
    )
    if result.slide is not None:
        left, top = max(left, 0), max(top, 0)
        right, bottom = min(right, result.slide.size[0]), min(bottom, result.slide.size[1])
    return (left, top, right - left, bottom - top) if right > left and bottom > top else None


def sought(subject: Subject) -> Subject:
    """With its slide, if that is still where it was."""
    with suppress(InputError):
        if subject.lacks_slide:
            return replace(Subject.found(subject.result), annotations=subject.annotations)
    return subject


def added(entries: list[SavedSubject], files: list[Path]) -> list[SavedSubject]:
    check_count(len(entries) + len(files))
    return entries + [SavedSubject.of(sought(Subject(load_result(file))), file) for file in files]


def located(entries: list[SavedSubject], slide: Path) -> list[SavedSubject]:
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


def notes_on(entry: SavedSubject, suffix: str) -> list[str]:
    """What to know before writing a report, GeoJSON or a table."""
    result, notes = entry.subject.result, []
    if suffix == ".html" and entry.subject.lacks_slide:
        notes.append("Without the slide, the report shows no patches. Locate it.")
    if suffix == ".geojson" and result.slide is None:
        notes.append(
            "The slide is not known, so positions count from its canvas. If it has scanned "
            "bounds, as .mrxs and .scn do, they will be shifted in QuPath. Locate it to be sure."
        )
    return [*notes, *result.notes]


def write(entries: list[SavedSubject], path: Path, options: FigureOptions, origin: str) -> None:
    """The suffix chooses what is written."""
    subjects = [entry.subject for entry in entries]
    if path.exists() and any(f.exists() and path.samefile(f) for s in subjects for f in s.files):
        raise InputError(f"{path} is an input of this result. Export under another name.")
    if path.suffix.lower() in (".html", ".htm"):
        write_report([(s.result, s.slide) for s in subjects], path, hide_names=options.hide_names)
    elif path.suffix.lower() in (".geojson", ".csv"):
        export_result(subjects[0].result, path, origin=origin)
    else:
        format_of(path)
        figure_of(entries, options).save(path)
