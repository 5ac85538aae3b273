"""What a figure is of: a result, with its slide and annotations if they are at hand."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from napari_ttis.case.loading import Case, with_its_slide
from napari_ttis.case.placement import read_bag
from napari_ttis.case.slide_index import SlideIndex
from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.result import Result
from napari_ttis.io.annotations import find_annotations, read_annotations
from napari_ttis.io.files import unchanged_path
from napari_ttis.io.slides.base import Slide


@dataclass(frozen=True, eq=False)
class Subject(Case):
    """A case with the result that is drawn."""

    result: Result

    @classmethod
    def found(
        cls, result: Result, *, slides: SlideIndex | None = None, slide: Path | Slide | None = None
    ) -> "Subject":
        """With its slide, unless it has no use for one, or never had one and none is offered."""
        if not result.can_be_overlaid or not (result.slide or slides or slide):
            return cls(result)
        result, opened = with_its_slide(result, slides=slides, path=slide)
        return cls(result, slide=opened)

    def annotated(self, path: Path | None = None) -> "Subject":
        """With the annotations in `path`, or else those that lie beside the slide, if any do."""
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
        """The embeddings, if their file is still as it was at the run."""
        if self.bag is None and (path := unchanged_path(self.result.embeddings)):
            with suppress(InputError):
                return read_bag(path).features
        return self.bag.features if self.bag else None

    @property
    def lacks_slide(self) -> bool:
        return self.result.can_be_overlaid and self.slide is None

    @property
    def files(self) -> list[Path]:
        """List the files that it was made from."""
        opened = [part.path for part in (self.slide, self.annotations) if part is not None]
        return [*self.result.input_files, *opened]
