"""The command line that makes the same file as the Export dialog."""

import os
from pathlib import Path

from napari_ttis.figures.options import FORMATS, FigureOptions
from napari_ttis.figures.subjects import Subject
from napari_ttis.io.shell import quoted

UNSAVED = "RESULT.ttis"


def command_line(subjects: list[Subject], out: Path, options: FigureOptions, origin: str) -> str:
    """Word the command that the suffix of `out` calls for, quoted for this system's shell."""
    suffix = out.suffix.lower()
    if suffix in FORMATS:
        command, flags = "figure", _figure_flags(subjects, options)
    elif suffix == ".html":
        command, flags = "report", _report_flags(subjects, options)
    else:
        subjects = subjects[:1]  # an export is of one result
        command, flags = "export", _export_flags(subjects[0], suffix, origin)
    files = [str(subject.saved_path or UNSAVED) for subject in subjects]
    return quoted(["napari-ttis", command, *files, "--out", str(out), *flags])


def _figure_flags(subjects: list[Subject], options: FigureOptions) -> list[str]:
    flags = list(options.arguments())
    if options.needs_slide:
        flags += _slide_flags(subjects)
    if options.needs_annotations and (annotations := subjects[0].annotations):
        flags += ["--annotations", str(annotations.path)]
    return flags


def _report_flags(subjects: list[Subject], options: FigureOptions) -> list[str]:
    is_bare = all(subject.lacks_slide for subject in subjects)
    flags = ["--no-slides"] if is_bare else _slide_flags(subjects)
    if options.hide_names:
        flags.append("--hide-names")
    return flags


def _export_flags(subject: Subject, suffix: str, origin: str) -> list[str]:
    flags = []
    # A result that was saved with its slide holds all that an export needs.
    if (moved := _moved_slide(subject)) and subject.file and subject.file.slide is None:
        flags += ["--slides", str(moved.parent)]
    if suffix == ".geojson" and origin != "bounds":
        flags += ["--origin", origin]
    return flags


def _slide_flags(subjects: list[Subject]) -> list[str]:
    """Name the slides, up to the last one that its result's file does not lead to."""
    last = max((i for i, subject in enumerate(subjects) if _moved_slide(subject)), default=-1)
    flags = []
    # The flags pair with the results by their order, so the null device stands for no slide.
    for subject in subjects[: last + 1]:
        flags += ["--slide", str(subject.slide.path) if subject.slide else os.devnull]
    return flags


def _moved_slide(subject: Subject) -> Path | None:
    """Give the path of the open slide, if the result's file names another or none."""
    if subject.slide is None or subject.file is None or subject.saved_path is None:
        return None
    recorded = subject.file.slide
    if recorded is not None and recorded.resolve() == subject.slide.path.resolve():
        return None
    return subject.slide.path
