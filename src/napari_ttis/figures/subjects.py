"""What a figure is of: a result, with its slide and annotations if they are at hand."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from napari_ttis.case.loading import Case, with_its_slide
from napari_ttis.case.placement import read_bag
from napari_ttis.case.scores import with_scores
from napari_ttis.case.slide_index import SlideIndex
from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.result import Result
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.result_file import ResultFile, load_with_file
from napari_ttis.io.annotations import find_annotations, read_annotations
from napari_ttis.io.files import unchanged_path
from napari_ttis.io.ids import same_id
from napari_ttis.io.slides.base import Slide


@dataclass(frozen=True, eq=False)
class Subject(Case):
    """A case with the result that is drawn."""

    result: Result
    file: ResultFile | None = None
    """The file that held the result when the subject was made, if any did."""

    def with_slide(
        self, slide: Path | Slide | None = None, slides: SlideIndex | None = None
    ) -> "Subject":
        """Open the slide that is given, or its namesake in `slides`, or the one of the run.

        A result that has no use for a slide, or never had one and is offered none, stays without.
        """
        if not self.lacks_slide or not (self.result.slide or slides or slide):
            return self
        result, opened = with_its_slide(self.result, slides=slides, path=slide)
        return replace(self, result=result, slide=opened)

    def with_annotations(self, path: Path | None = None) -> "Subject":
        """Read the annotations in `path`, or else those that lie beside the slide, if any do."""
        if path is None and self.slide is not None:
            found = find_annotations(self.slide.path)
            if len(found) > 1:
                raise InputError(
                    f"{' and '.join(map(str, found))} all annotate {self.result.slide_id}. Choose "
                    "one (--annotations FILE)."
                )
            path = next(iter(found), None)
        if path is None:
            return self
        if self.result.unit != "px":
            raise InputError(
                f"The positions of {self.result.slide_id} are in µm, but annotations are in "
                "pixels. Give the slide (--slides DIR)."
            )
        origin = self.result.slide.origin if self.result.slide else (0, 0)
        return replace(self, annotations=read_annotations(path, origin=origin))

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.result.notes, *super().notes)

    @cached_property
    def features(self) -> Floats | None:
        """Give the embeddings, if their file is still as it was at the run."""
        bag = self.bag
        if bag is None and (path := unchanged_path(self.result.embeddings)):
            with suppress(InputError):
                bag = read_bag(path)
        # An older result may count rows of padding that the same file is now read without.
        if bag is None or len(bag) != len(self.result.clusters):
            return None
        return bag.features

    @property
    def lacks_slide(self) -> bool:
        return self.result.can_be_overlaid and self.slide is None

    @property
    def saved_path(self) -> Path | None:
        """Give the file from which a command would read this very result, if there is one."""
        # No file holds a second model's result, which adds to a figure and to a report.
        if self.file is None or self.result.other is not None or not self.file.is_unchanged:
            return None
        return self.file.path

    @property
    def files(self) -> list[Path]:
        """List the files that it was made from."""
        parts = (self.file, self.slide, self.annotations)
        return [*self.result.input_files, *(part.path for part in parts if part is not None)]


def as_subject(given: Subject | Result | Path) -> Subject:
    """Make a subject of a result or of a saved one, without opening anything else."""
    if isinstance(given, Subject):
        return given
    if isinstance(given, Result):
        return Subject(given)
    return Subject(*load_with_file(given))


def is_pair(subjects: Sequence[Subject]) -> bool:
    """Tell whether these are two results of one slide, by different models."""
    results = [subject.result for subject in subjects]
    if len(results) != 2 or not same_id(results[0].slide_id, results[1].slide_id):
        return False
    one, other = (result.model for result in results)
    return one is not None and other is not None and not one.is_same_model(other)


def paired(subjects: list[Subject]) -> list[Subject]:
    """Give the first of a pair the second's result, with which it is then compared."""
    if not is_pair(subjects):
        return subjects
    first, second = subjects
    return [replace(first, result=replace(first.result, other=second.result)), second]


def subjects_for(
    results: Sequence[Subject | Result | Path],
    options: FigureOptions,
    *,
    slides: Sequence[Path | Slide | None] | None = None,
    slide_index: SlideIndex | None = None,
    annotations: Sequence[Path | None] | None = None,
    scores: Sequence[Any] = (),
) -> list[Subject]:
    """Give each result the slide and the annotations that the figure needs, and the scores.

    `slides` and `annotations` have an entry for each result, where None means to look for it.
    Each of `scores` is added to every result. A subject keeps what it already has.
    """
    nothing = [None] * len(results)
    subjects = []
    for given, slide, regions in zip(
        results, slides or nothing, annotations or nothing, strict=True
    ):
        subject = as_subject(given)
        if options.needs_slide:
            subject = subject.with_slide(slide, slide_index)
        # Annotations and scores come after the slide, which converts positions in µm to pixels.
        if options.needs_annotations and subject.annotations is None:
            subject = subject.with_annotations(regions)
        for table in scores:
            # The result's file does not hold these scores.
            subject = replace(subject, result=with_scores(subject.result, table), file=None)
        subjects.append(subject)
    return subjects
