"""A case: a slide with its bag, annotations and notes, and the one function that loads it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from napari_ttis.analysis.same_scan import look_alike
from napari_ttis.case.aligned import with_aligned
from napari_ttis.case.placement import MisfitError, placed, read_bag
from napari_ttis.case.slide_index import SlideIndex
from napari_ttis.core.errors import InputError
from napari_ttis.core.method.class_scores import check_fit, fits
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.correction import Correction
from napari_ttis.core.records.notes import NoteKind, without
from napari_ttis.core.records.provenance import SlideInfo, same_content
from napari_ttis.core.records.result import Result
from napari_ttis.io.annotations import Annotations, read_annotations
from napari_ttis.io.ids import same_id
from napari_ttis.io.slides import open_slide
from napari_ttis.io.slides.base import Slide


class MissingSlideError(InputError):
    """A result's slide is no longer where it was."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Case:
    """The files of one slide, read and checked against each other. Any may be absent."""

    slide: Slide | None = None
    bag: Bag | None = None
    annotations: Annotations | None = None
    guidance: ClassVectors | None = None
    given_size: float | None = None
    """The bag's patch size, if it is the user's and not the file's."""
    is_bag_given: bool = False
    """Whether the bag came as an object, which may differ from any file that it names."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Give what reading the bag and the annotations found."""
        return tuple(note for part in (self.bag, self.annotations) if part for note in part.notes)

    def without(self, *names: str) -> Self:
        closed: dict[str, Any] = dict.fromkeys(names)
        if "slide" in names:
            closed["annotations"] = None
        return replace(self, **closed)


_Case = TypeVar("_Case", bound=Case)


def load_case(
    onto: _Case,
    *,
    slide: Path | Slide | None = None,
    embeddings: Path | Bag | None = None,
    annotations: Path | None = None,
    guidance: ClassVectors | None = None,
    aligned: Path | None = None,
    mpp: float | None = None,
    patch_size: float | None = None,
    correction: Correction | str | None = None,
) -> _Case:
    """Read files into a case, which may be an empty `Case()`. What does not fit is an InputError.

    A bag that the case holds is placed on a new slide, so first close one that is not its own.
    `aligned` holds the bag's patches, embedded by the encoder of the class vectors in `guidance`.
    """
    case = onto
    if slide is not None:
        case = _with_slide(case.without("bag") if embeddings else case, slide, mpp, correction)
    if embeddings is not None:
        case = _with_bag(case, embeddings, patch_size, correction)
    if guidance is not None or aligned is not None:
        case = _with_guidance(case, guidance or case.guidance, aligned)
    if annotations is not None:
        case = _with_annotations(case, annotations)
    return case


def with_its_slide(
    result: Result, *, slides: SlideIndex | None = None, path: Path | Slide | None = None
) -> tuple[Result, Slide]:
    """Open a result's slide: `path`, or its namesake in `slides`, or where it was at the run."""
    known = result.slide
    names = [result.slide_id, *([known.source.path.stem] if known else [])]
    if path is None and slides is not None:
        path = next(filter(None, map(slides.find, names)), None)
    if path is None and known is not None and known.source.path.exists():
        path = known.source.path
    if path is None:
        where = f"is no longer at {known.source.path}" if known else "is not known"
        raise MissingSlideError(
            f"The slide of {result.slide_id} {where}. Give its folder (--slides DIR)."
        )
    slide = load_case(Case(), slide=path, mpp=given_mpp(known)).slide
    assert slide is not None
    if known is not None and same_content(known.source, slide.info.source):
        return replace(result, slide=slide.info), slide
    check_scan(result, slide.info)
    return placed(result, slide.info), slide


def check_scan(result: Result, slide: SlideInfo) -> None:
    """Refuse a slide that is not the one which the result was run on, if it had one."""
    if (known := result.slide) is None:
        return
    if known.size != slide.size:
        raise MisfitError(
            f"{slide.source.path} is {slide.size[0]:,} × {slide.size[1]:,} px, but "
            f"{result.slide_id} was run on a slide of {known.size[0]:,} × {known.size[1]:,} px. "
            "Choose that slide."
        )
    if not look_alike(known.thumbnail, slide.thumbnail):
        raise MisfitError(
            f"{slide.source.path} is another scan than the one that {result.slide_id} was run on: "
            "its pixels are unlike the result's thumbnail. Choose that slide."
        )


def given_mpp(slide: Slide | SlideInfo | None) -> float | None:
    """Give the scale that the user typed, which opening the slide again must repeat."""
    return slide.mpp if slide and slide.mpp_is_given else None


def is_same_scan(one: SlideInfo, other: SlideInfo) -> bool:
    """Tell the same file, or a copy in another format, which keeps its name, size and looks."""
    if same_content(one.source, other.source):
        return True
    return could_be_mistaken(one, other) and look_alike(one.thumbnail, other.thumbnail)


def could_be_mistaken(one: SlideInfo, other: SlideInfo) -> bool:
    """Tell whether two slides have the same name and size."""
    return same_id(one.source.path.name, other.source.path.name) and one.size == other.size


def _with_slide(
    case: _Case, given: Path | Slide, mpp: float | None, correction: Correction | str | None
) -> _Case:
    slide, bag = given if isinstance(given, Slide) else open_slide(given, mpp=mpp), case.bag
    _ = slide.info  # read here, off a window's main thread
    case = replace(case, slide=slide, bag=None)
    if bag is None:
        return case
    if case.is_bag_given or bag.source is None:
        return _with_bag(case, bag, None, None if correction is bag.correction else correction)
    # Again from the file, whose positions may depend on the slide's scale and levels.
    return _with_bag(case, bag.source.path, case.given_size, correction)


def _with_bag(
    case: _Case, given: Path | Bag, size: float | None, correction: Correction | str | None
) -> _Case:
    if isinstance(given, Bag):
        if size is not None:
            notes = without(given.notes, NoteKind.SIZE_INFERRED, NoteKind.SIZE_UNKNOWN)
            given = replace(given, patch_size=size, size_source="set by you", notes=notes)
        bag = placed(given, case.slide.info if case.slide else None, correction)
    else:
        bag = read_bag(given, slide=case.slide, patch_size=size, correction=correction)
    guidance = case.guidance if case.guidance and fits(bag, case.guidance) else None
    return replace(
        case, bag=bag, given_size=size, guidance=guidance, is_bag_given=isinstance(given, Bag)
    )


def _with_guidance(case: _Case, guidance: ClassVectors | None, aligned: Path | None) -> _Case:
    if guidance is None:
        raise InputError("Aligned embeddings are matched with class vectors. Give those too.")
    if case.bag is not None:
        if aligned is not None:
            guidance = with_aligned(guidance, case.bag, read_bag(aligned, slide=case.slide))
        check_fit(case.bag, guidance)
    return replace(case, guidance=guidance)


def _with_annotations(case: _Case, path: Path) -> _Case:
    if (slide := case.slide) is None:
        raise InputError(f"Open the slide before {path.name}, which counts in its pixels.")
    annotations = read_annotations(path, origin=slide.origin)
    bounds = np.array([region.geometry.bounds for region in annotations.regions]).reshape(-1, 4)
    outside = ((bounds[:, :2] >= slide.size) | (bounds[:, 2:] <= 0)).any(axis=1)
    if outside.any():
        raise InputError(
            f"{outside.sum():,} of the {len(bounds):,} regions in {path.name} lie outside "
            f"{slide.path.name}. Choose the annotations that were drawn on this slide."
        )
    return replace(case, annotations=annotations)
