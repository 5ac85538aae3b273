"""The slide, embeddings and model that are open, and the rules for which belong together."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari_ttis as ttis
from napari_ttis.core.bag import Bag
from napari_ttis.core.errors import InputError
from napari_ttis.core.geometry import check_fit, off_slide
from napari_ttis.core.provenance import SlideInfo, Source, same_content
from napari_ttis.core.result import Result
from napari_ttis.io.files import source_of
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.suffixes import id_of
from napari_ttis.workspace.remembered import recall_model

if TYPE_CHECKING:
    from napari_ttis.models.base import MilModel


@dataclass(frozen=True)
class Inputs:
    """Each `with_` method reads a file, and raises InputError rather than give a misfit."""

    slide: Slide | None = None
    bag: Bag | None = None
    model: "MilModel | None" = None

    def with_slide(self, path: Path) -> "Inputs":
        slide, bag = ttis.open_slide(path), self.bag
        replaces = self.slide is not None and not _is_same_scan(self.slide.info, slide.info)
        # The last slide's patches may well fit this one, and would be drawn on the wrong tissue.
        if bag is not None and replaces and bag.slide_id != id_of(slide.path):
            bag = None
        if bag is not None and bag.coords is not None:
            check_fit(bag.coords, bag.patch_size, slide.size, bag.name, slide.path.name)
        return replace(self, slide=slide, bag=bag)

    def with_embeddings(self, path: Path, patch_size: float | None = None) -> "Inputs":
        bag = ttis.read_bag(path, slide=self.slide, patch_size=patch_size)
        return replace(self, bag=bag)._checked("close the model first")

    def with_model(self, path: Path, choices: dict[str, Any] | None = None) -> "Inputs":
        """`choices` are `class_names` and `options`; by default, those last used with it."""
        model = ttis.load_model(path, **recall_model(path) | (choices or {}))
        return replace(self, model=model)._checked("close the embeddings first")

    def with_sources_of(self, result: Result) -> "Inputs":
        """Add a saved result's embeddings and model, as far as they are still there, unchanged."""
        inputs, info = self, result.model
        if path := unchanged_path(result.embeddings):
            with suppress(InputError):
                # First as the file has it, so that a note on an inferred size comes back too.
                inputs = inputs.with_embeddings(path)
                if not inputs.made(result):
                    inputs = self.with_embeddings(path, result.patch_size)
        if info is not None and inputs.bag is not None and (path := unchanged_path(info.source)):
            choices = {"class_names": result.class_names, "options": info.stated_options}
            with suppress(InputError):
                inputs = inputs.with_model(path, choices)
        return inputs if inputs.made(result) else self

    def made(self, result: Result) -> bool:
        """Whether nothing that is open differs from what this result was made from."""
        slide, bag, model = self.slide, self.bag, self.model
        if slide and result.slide and not _is_same_scan(slide.info, result.slide):
            return False
        coords = result.coords
        if slide and coords is not None and off_slide(coords, result.patch_size, slide.size).any():
            return False
        if bag and not (
            same_content(bag.source, result.embeddings) and bag.patch_size == result.patch_size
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


def _is_same_scan(one: SlideInfo, other: SlideInfo) -> bool:
    """The same file, or a copy in another format, which keeps its name and size."""
    same_name = id_of(one.source.path) == id_of(other.source.path)
    return same_content(one.source, other.source) or (same_name and one.size == other.size)


def unchanged_path(source: Source | None) -> Path | None:
    """The source's path, if the file there is still the same one."""
    with suppress(OSError):
        if source is not None and same_content(source_of(source.path), source):
            return source.path
    return None
