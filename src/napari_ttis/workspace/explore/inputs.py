"""The files that are open, and the rules for which belong together."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import napari_ttis as ttis
from napari_ttis.case.aligned import read_aligned
from napari_ttis.case.placement import MisfitError, placed
from napari_ttis.core.bag import Bag
from napari_ttis.core.class_scores import check_fit, fits
from napari_ttis.core.class_vectors import ClassVectors
from napari_ttis.core.correction import Correction
from napari_ttis.core.errors import InputError
from napari_ttis.core.provenance import SlideInfo, Source, same_content
from napari_ttis.core.result import Result
from napari_ttis.io.annotations import Annotations, read_annotations
from napari_ttis.io.files import source_of
from napari_ttis.io.ids import same_id
from napari_ttis.io.slides.base import Slide
from napari_ttis.workspace.explore.remembered import recall_model

if TYPE_CHECKING:
    from napari_ttis.models.base import MilModel


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Each `with_` method reads a file, and raises InputError rather than give a misfit."""

    slide: Slide | None = None
    bag: Bag | None = None
    model: "MilModel | None" = None
    annotations: Annotations | None = None
    guidance: ClassVectors | None = None
    given_size: float | None = None
    """The bag's patch size, if it is the user's and not the file's."""

    def without(self, *names: str) -> "Inputs":
        closed: dict[str, Any] = dict.fromkeys([*names, *["annotations"] * ("slide" in names)])
        return replace(self, **closed)

    def with_slide(
        self, path: Path, mpp: float | None = None, correction: Correction | str | None = None
    ) -> "Inputs":
        slide, bag, inputs = ttis.open_slide(path, mpp=mpp), self.bag, self
        info = slide.info  # read here, off the main thread
        if self.slide is not None and not _is_same_scan(self.slide.info, info):
            inputs = self.without("slide")
            # The last slide's patches may well fit this one, and would be drawn on wrong tissue.
            if bag is not None and not is_namesake(bag.slide_id, slide.path):
                bag = None
        elif bag is not None:
            correction = correction or bag.correction
        inputs = replace(inputs, slide=slide, bag=None)
        if bag is None or bag.source is None:
            return inputs
        # Again from the file, whose positions may depend on the slide's scale and levels.
        return inputs.with_embeddings(bag.source.path, self.given_size, correction)

    def with_embeddings(
        self, path: Path, size: float | None = None, correction: Correction | str | None = None
    ) -> "Inputs":
        bag = ttis.read_bag(path, slide=self.slide, patch_size=size, correction=correction)
        guidance = self.guidance if self.guidance and fits(bag, self.guidance) else None
        inputs = replace(self, bag=bag, given_size=size, guidance=guidance)
        return inputs._checked("close the model first")

    def with_guidance(self, guidance: ClassVectors | None, aligned: Path | None = None) -> "Inputs":
        """`aligned` holds the bag's patches, embedded by the class vectors' own encoder."""
        if guidance is None:
            raise InputError("Aligned embeddings are matched with class vectors. Give those too.")
        if self.bag is not None:
            guidance = read_aligned(guidance, self.bag, aligned, self.slide)
            check_fit(self.bag, guidance)
        return replace(self, guidance=guidance)

    def with_model(self, path: Path, choices: dict[str, Any] | None = None) -> "Inputs":
        """`choices` are `class_names` and `options`; by default, those last used with it."""
        model = ttis.load_model(path, **recall_model(path) | (choices or {}))
        return replace(self, model=model)._checked("close the embeddings first")

    def with_annotations(self, path: Path) -> "Inputs":
        if self.slide is None:
            raise InputError(f"Open the slide before {path.name}, which counts in its pixels.")
        annotations = read_annotations(path, origin=self.slide.origin)
        bounds = np.array([region.geometry.bounds for region in annotations.regions]).reshape(-1, 4)
        outside = ((bounds[:, :2] >= self.slide.size) | (bounds[:, 2:] <= 0)).any(axis=1)
        if outside.any():
            raise InputError(
                f"{outside.sum():,} of the {len(bounds):,} regions in {path.name} lie outside "
                f"{self.slide.path.name}. Choose the annotations that were drawn on this slide."
            )
        return replace(self, annotations=annotations)

    def with_sources_of(self, result: Result) -> "Inputs":
        """Add a saved result's embeddings and model, as far as they are still there, unchanged."""
        inputs, info = self, result.model
        if path := unchanged_path(result.embeddings):
            with suppress(InputError):
                # First as the file has it, so that a note on an inferred size comes back too.
                inputs = inputs.with_embeddings(path, None, result.correction)
                if not inputs.made(result):
                    inputs = self.with_embeddings(path, result.patch_size, result.correction)
        if info and inputs.bag and (path := unchanged_path(info.source, whole=True)):
            choices = {"class_names": result.class_names, "options": info.stated_options}
            with suppress(InputError):
                inputs = inputs.with_model(path, choices)
                if not inputs.made(result):  # a default has been corrected since
                    inputs = inputs.with_model(path, choices | {"options": info.options})
        return inputs if inputs.made(result) else self

    def fitted(self, result: Result, correction: Correction | str | None = None) -> Result | None:
        """The result on the open slide, with the model's names; None if it is not of these."""
        if self.slide is not None:
            info, known = self.slide.info, result.slide
            if known is not None and not _is_same_scan(info, known):
                return None
            if self.bag is not None:
                correction = None  # the bag took it
            if known and same_content(info.source, known.source) and not correction:
                result = result if known is info else replace(result, slide=info)
            else:
                try:
                    result = placed(result, info, correction)
                except MisfitError as error:
                    # A slide that is plainly another simply takes the result's place.
                    is_meant = error.correction or is_namesake(result.slide_id, self.slide.path)
                    if is_meant and self.bag is None:
                        raise
                    return None
        if not self.made(result):
            return None
        if self.model is None or result.model is None or self.model.info is result.model:
            return result
        notes = [note for note in result.notes if note not in result.model.notes]
        return replace(
            result,
            model=self.model.info,
            class_names=self.model.class_names,
            notes=(*notes, *self.model.info.notes),
        )

    def made(self, result: Result) -> bool:
        """Whether the bag and the model, as far as they are open, are those of this result."""
        bag, model = self.bag, self.model
        if bag is not None and not (
            same_content(bag.source, result.embeddings)
            and bag.patch_size == result.patch_size
            and np.array_equal(bag.coords, result.coords)  # type: ignore[arg-type]
        ):
            return False
        return model is None or model.info.is_same_model(result.model)

    def _checked(self, remedy: str) -> "Inputs":
        if self.bag is not None and self.model is not None:
            try:
                self.model.info.check_width(self.bag.features.shape[1], self.bag.name)
            except InputError as error:
                raise InputError(f"{error} To change both, {remedy}.") from error
        return self


def is_namesake(slide_id: str, slide: Path) -> bool:
    return same_id(slide_id, slide.name)


def _is_same_scan(one: SlideInfo, other: SlideInfo) -> bool:
    """The same file, or a copy in another format, which keeps its name and size."""
    same_name = same_id(one.source.path.name, other.source.path.name)
    return same_content(one.source, other.source) or (same_name and one.size == other.size)


def unchanged_path(source: Source | None, *, whole: bool = False) -> Path | None:
    """The source's path, if the file there is still the same one."""
    with suppress(OSError):
        if source is not None and same_content(source_of(source.path, whole=whole), source):
            return source.path
    return None
