"""A slide and its result under a neutral name, since a file's name can give its label away."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.records.provenance import SlideInfo, Source
from napari_ttis.core.records.result import Result
from napari_ttis.io.slides.base import Slide
from napari_ttis.review.blinding import blinded
from napari_ttis.workspace.explore.inputs import Inputs


class Renamed(Slide):
    """A slide under a neutral name, which layers and messages then take for its own."""

    def __init__(self, slide: Slide, name: str) -> None:
        super().__init__(Path(name), slide.size, slide.mpp, slide.levels)
        self._slide, self.origin, self.mpp_is_given = slide, slide.origin, slide.mpp_is_given

    @cached_property
    def info(self) -> SlideInfo:
        return replace(self._slide.info, source=replace(self._slide.info.source, path=self.path))

    def colour_profile(self) -> bytes | None:
        return self._slide.colour_profile()

    def _read_level(self, index: int, left: int, top: int, out: Pixels) -> None:
        self._slide._read_level(index, left, top, out)


def under_alias(inputs: Inputs, result: Result, alias: str) -> tuple[Inputs, Result]:
    """Rename what is open. Unlike a `blinded` result, this one can still be run and questioned."""

    def renamed(source: Source | None) -> Source | None:
        return source and replace(source, path=Path(alias))

    shown, bag = blinded(result, alias), inputs.bag
    slide = inputs.slide and Renamed(inputs.slide, alias)
    info = slide.info if slide else shown.slide
    if bag is not None:
        notes = blinded(replace(result, notes=bag.notes), alias).notes
        bag = replace(bag, slide_id=alias, slide=info, source=renamed(bag.source), notes=notes)
    result = replace(
        result,
        slide_id=alias,
        slide=info,
        embeddings=renamed(result.embeddings),
        notes=shown.notes,
        scores={},
        split_status=None,
        patient=None,
        tissue_types=None,  # they were named with the labels in view
    )
    return replace(inputs, slide=slide, bag=bag, is_bag_given=True), result
