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
from napari_ttis.figures.figure import Figure, check_count, lay_out
from napari_ttis.figures.framing import Box
from napari_ttis.figures.options import FigureOptions, Region, format_of
from napari_ttis.figures.result_file import file_holding
from napari_ttis.figures.subjects import Subject, as_subject, subjects_for
from napari_ttis.io.overwriting import replacing


def region_on_slide(result: Result, region: Region | None) -> Region | None:
    """Give the part of a box on screen that shows the slide, in whole pixels, if any does."""
    if region is None or not result.can_be_overlaid:
        return None
    box = Box(*region).rounded_out()
    if result.slide is not None:
        box = box.common(Box(0, 0, *result.slide.size))
    return (box.left, box.top, box.width, box.height) if min(box[2:]) > 0 else None


def first_subjects(shown: Subject, path: Path | None, *, with_other: bool) -> list[Subject]:
    """Give the subjects to start with: the result on screen, and its second model's if asked."""
    file = file_holding(shown.result, path)
    subjects = [_with_known_slide(replace(shown, file=file))]
    if with_other and shown.result.other is not None:
        subjects.append(replace(shown, result=shown.result.other))
    return subjects


def with_results(subjects: list[Subject], files: list[Path]) -> list[Subject]:
    """Add saved results, each with its slide if that is still where it was."""
    check_count(len(subjects) + len(files))
    return [*subjects, *(_with_known_slide(as_subject(file)) for file in files)]


def _with_known_slide(subject: Subject) -> Subject:
    """Open the subject's slide if that is still where it was. The user can locate it later."""
    with suppress(InputError):
        return subject.with_slide()
    return subject


def with_located_slide(subjects: list[Subject], slide: Path) -> list[Subject]:
    """Give the slide to the first result that lacks one, and to that one's namesakes."""
    name = next(subject.result.slide_id for subject in subjects if subject.lacks_slide)
    return [
        subject.with_slide(slide) if subject.result.slide_id == name else subject
        for subject in subjects
    ]


def figure_of(subjects: list[Subject], options: FigureOptions) -> Figure:
    """Lay out the figure, or ask for a slide that it needs and that has moved."""
    for subject in subjects:
        # `subjects_for` would refuse this too, but with a flag as the remedy.
        if options.needs_slide and subject.lacks_slide and (known := subject.result.slide):
            raise MissingSlideError(
                f"The slide of {subject.result.slide_id} is no longer at {known.source.path}. "
                "Locate it, to draw the figure."
            )
    return lay_out(subjects_for(subjects, options), options)


def notes_on(subject: Subject, suffix: str, origin: str) -> list[str]:
    """List what to know before writing a report, GeoJSON or a table."""
    notes = exports.export_notes(subject.result, suffix, origin)
    if suffix == ".html" and subject.lacks_slide:
        notes.insert(0, NoteKind.NO_PATCHES_SHOWN())
    return notes


def write(subjects: list[Subject], path: Path, options: FigureOptions, origin: str) -> None:
    """Write a figure, a report or an export, as the suffix says.

    The file dialog has asked before a file is replaced.
    """
    suffix = path.suffix.lower()
    inputs = [file for subject in subjects for file in subject.files]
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
            figure_of(subjects, options).save(path)
