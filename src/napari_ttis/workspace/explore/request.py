"""A request to open some files together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import napari_ttis as ttis
from napari_ttis.case.pairing import embeddings_for, slides_for
from napari_ttis.case.placement import AUTO
from napari_ttis.core.bag import Bag
from napari_ttis.core.correction import Correction
from napari_ttis.core.result import Result
from napari_ttis.io.suffixes import id_of
from napari_ttis.workspace.explore.inputs import Inputs, is_namesake
from napari_ttis.workspace.explore.remembered import remember_model


@dataclass(frozen=True, kw_only=True)
class Request:
    """Files to open together, named as `kind_of` names them, and how to read them."""

    result: Path | None = None
    slide: Path | None = None
    embeddings: Path | None = None
    model: Path | None = None
    annotations: Path | None = None
    vectors: Path | None = None
    aligned: Path | None = None
    mpp: float | None = None
    patch_size: float | None = None
    correction: Correction | str | None = None
    choices: dict[str, Any] | None = None
    """The model's `class_names` and `options`, which are remembered for this checkpoint."""
    pair: bool = True
    run: bool = False
    without_model: bool = False
    """Whether the run may replace a result that has a prediction by one that has none."""

    @property
    def changes_the_pair(self) -> bool:
        return bool(self.result or self.slide or self.embeddings)

    def displaces(self, patches: Bag | Result, inputs: Inputs) -> bool:
        """A slide that comes alone, and has embeddings of its own, is a new case."""
        slide = self.slide if self.pair and not (self.embeddings or self.result) else None
        # Patches made in Python have no file name to go by; a known slide is compared itself.
        is_judged_by_name = isinstance(patches, Bag) or (patches.embeddings and not patches.slide)
        if slide is None or inputs.slide is not None or not is_judged_by_name:
            return False
        return not is_namesake(patches.slide_id, slide) and self._slide_has_embeddings

    @cached_property
    def _slide_has_embeddings(self) -> bool:
        """Searched once, so that a bag and its result get the same answer from a slow disk."""
        return bool(self.slide and embeddings_for(self.slide))

    def steps(self) -> Iterator[tuple[str, Callable[[Inputs], Inputs]]]:
        """What to read, by title, in an order in which the files can be checked together."""
        if self.slide:
            yield "Opening the slide", partial(self._with_slide, self.slide)
        if self.embeddings:
            yield "Reading the embeddings", partial(self._with_embeddings, self.embeddings)
        elif self.model:
            yield "Loading the model", partial(self._with_model, self.model)
        if self.vectors or self.aligned:
            yield "Reading the class vectors", self._with_vectors

    def _with_slide(self, path: Path, inputs: Inputs) -> Inputs:
        if self.embeddings or (inputs.bag and self.displaces(inputs.bag, inputs)):
            inputs = inputs.without("bag")
        return inputs.with_slide(path, self.mpp, self.correction)

    def _with_embeddings(self, path: Path, inputs: Inputs) -> Inputs:
        # Embeddings that come alone, and have another slide of their own, are a new case.
        slide = inputs.slide if self.pair and not self.slide else None
        if slide and not is_namesake(id_of(path), slide.path) and slides_for(path):
            inputs = inputs.without("slide")
        # Without a slide, an automatic correction waits for the one that is found next.
        correction = self.correction if inputs.slide or self.correction != AUTO else None
        if self.model is None:
            return inputs.with_embeddings(path, self.patch_size, correction)
        # In one step, so that neither is checked against the other's forerunner.
        inputs = inputs.without("model").with_embeddings(path, self.patch_size, correction)
        return self._with_model(self.model, inputs)

    def _with_model(self, path: Path, inputs: Inputs) -> Inputs:
        inputs = inputs.with_model(path, self.choices)
        if self.choices and inputs.model is not None:
            remember_model(inputs.model)
        return inputs

    def _with_vectors(self, inputs: Inputs) -> Inputs:
        guidance = ttis.load_class_vectors(self.vectors) if self.vectors else inputs.guidance
        return inputs.with_guidance(guidance, self.aligned)
