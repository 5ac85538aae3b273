"""The command line that makes the same file as the Export dialog."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.run_inputs import Aspect, same_run
from napari_ttis.figures.options import FORMATS, FigureOptions
from napari_ttis.figures.subjects import Subject
from napari_ttis.io.results import load_result
from napari_ttis.io.shell import quoted

UNSAVED = "RESULT.ttis"


@dataclass(frozen=True, eq=False)
class SavedSubject:
    """A subject, and the file from which a command would read it."""

    subject: Subject
    file: Path | None = None
    recorded_slide: Path | None = None
    """Where that file says the slide is."""

    @classmethod
    def of(cls, subject: Subject, file: Path | None) -> "SavedSubject":
        """A file that is gone, or holds another result by now, does not count."""
        with suppress(InputError):
            if file is not None and _is_saved(saved := load_result(file), subject.result):
                return cls(
                    subject, file.absolute(), saved.slide.source.path if saved.slide else None
                )
        return cls(subject)

    @property
    def moved_slide(self) -> Path | None:
        slide, recorded = self.subject.slide, self.recorded_slide
        if slide is None or self.file is None:
            return None
        return None if recorded and recorded.resolve() == slide.path.resolve() else slide.path


def command_line(
    entries: list[SavedSubject], out: Path, options: FigureOptions, origin: str
) -> str:
    """The suffix of `out` chooses the command. It is quoted for this system's shell."""
    suffix = out.suffix.lower()
    if suffix in FORMATS:
        command, flags = "figure", [*options.arguments(), *_figure_inputs(entries, options)]
    elif suffix == ".html":
        is_bare = all(entry.subject.lacks_slide for entry in entries)
        flags = ["--no-slides"] if is_bare else _slide_flags(entries)
        command, flags = "report", [*flags, "--hide-names"] if options.hide_names else flags
    else:
        command, entries = "export", entries[:1]
        moved = entries[0].moved_slide
        flags = ["--slides", str(moved.parent)] if moved and not entries[0].recorded_slide else []
        if suffix == ".geojson" and origin != "bounds":
            flags += ["--origin", origin]
    files = [str(entry.file or UNSAVED) for entry in entries]
    words = ["napari-ttis", command, *files, "--out", str(out), *flags]
    return quoted(words)


def _slide_flags(entries: list[SavedSubject]) -> list[str]:
    """These flags pair with the results by their order, so none can be skipped but the last."""
    flags = []
    last = max((i for i, entry in enumerate(entries) if entry.moved_slide), default=-1)
    for entry in entries[: last + 1]:
        flags += ["--slide", str(entry.subject.slide.path) if entry.subject.slide else os.devnull]
    return flags


def _figure_inputs(entries: list[SavedSubject], options: FigureOptions) -> list[str]:
    flags = _slide_flags(entries) if options.needs_slide else []
    if options.needs_annotations and (annotations := entries[0].subject.annotations):
        flags += ["--annotations", str(annotations.path)]
    return flags


def _is_saved(saved: Result, shown: Result) -> bool:
    aspects = Aspect.BAG | Aspect.ROWS | Aspect.SETTINGS | Aspect.CLASS_VECTORS
    # Laying a result on its slide converts µm, and a command would do that too.
    if saved.unit == shown.unit:
        aspects |= Aspect.PLACEMENT
    # A model from no file is known only by what it said.
    return (
        same_run(saved, shown, aspects)
        and saved.scores.keys() == shown.scores.keys()
        and (saved.slide_id, saved.class_names) == (shown.slide_id, shown.class_names)
        and np.array_equal(saved.probabilities, shown.probabilities)  # type: ignore[arg-type]
    )
