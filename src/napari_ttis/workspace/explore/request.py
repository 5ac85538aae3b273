"""A request to open some files together, and the steps that read them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from napari_ttis.case.loading import (
    Case,
    check_scan,
    could_be_mistaken,
    is_same_scan,
    load_case,
)
from napari_ttis.case.pairing import embeddings_for, slides_for
from napari_ttis.case.placement import AUTO
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.correction import Correction
from napari_ttis.core.records.provenance import SlideInfo
from napari_ttis.core.records.result import Result
from napari_ttis.io.class_vectors import load_class_vectors
from napari_ttis.io.ids import id_of, same_id
from napari_ttis.io.slides.base import Slide
from napari_ttis.workspace.explore.inputs import Inputs, remember_choices
from napari_ttis.workspace.explore.replacing import Origin, origins, replaced_by

Opened = tuple[Inputs, Result | None]
"""What is open: the inputs, and the result if there is one of theirs."""
Read = Callable[[Inputs, Result | None], Opened]


@dataclass(frozen=True, kw_only=True)
class Request:
    """Files or objects to open together, named as `kind_of` names them, and how to read them."""

    result: Path | Result | None = None
    saved_as: Path | None = None
    """The file of a `result` that has been read already."""
    alias: str | None = None
    """A neutral name, under which the `result` and its files are shown."""
    slide: Path | Slide | None = None
    embeddings: Path | Bag | None = None
    model: Any = None
    """What `open_model` takes."""
    second_model: Any = None
    second_choices: dict[str, Any] | None = None
    second_embeddings: Path | Bag | None = None
    scores: tuple[Any, ...] = ()
    """Each is what `scores_for` takes."""
    annotations: Path | None = None
    vectors: Path | None = None
    aligned: Path | None = None
    mpp: float | None = None
    patch_size: float | None = None
    correction: Correction | str | None = None
    choices: dict[str, Any] | None = None
    """The model's `class_names` and `options`, which are remembered for this checkpoint."""
    pair: bool = True
    """Whether to look for the files that belong with these. Objects have none."""
    run: bool = False
    allow_mismatch: bool = False

    @property
    def changes_the_pair(self) -> bool:
        """Tell whether it brings a slide, embeddings or a result."""
        return bool(self.result or self.slide or self.embeddings)

    def brings_result_of(self, other: "Request") -> bool:
        """Tell whether both bring one reading of a result, whatever its types are called by now."""
        if not (isinstance(self.result, Result) and isinstance(other.result, Result)):
            return False
        return self.alias == other.alias and self.result.clusters is other.result.clusters

    def steps(self) -> Iterator[tuple[str, Read]]:
        """Yield what to read, by title, in an order in which the files can be checked together."""
        if self.slide:
            yield "Opening the slide", self._with_slide
        if self.embeddings:
            yield "Reading the embeddings", self._with_embeddings
        elif self.model is not None:
            yield "Loading the model", reading(partial(self.with_model, self.model))
        if self.vectors or self.aligned:
            yield "Reading the class vectors", reading(self._with_vectors)

    def with_model(self, given: Any, inputs: Inputs) -> Inputs:
        """Open a model with this request's choices, and remember them for its checkpoint."""
        inputs = inputs.with_model(given, self.choices)
        if self.choices and isinstance(given, Path) and inputs.model is not None:
            remember_choices(inputs.model)
        return inputs

    def with_second_model(self, inputs: Inputs) -> Inputs:
        """Put the second model, and its own embeddings if it has such, in place of the first."""
        if self.second_embeddings is not None:
            first = inputs.bag
            inputs = load_case(inputs, embeddings=self.second_embeddings)
            _check_same_name(first, inputs.bag)
        return inputs.with_model(self.second_model, self.second_choices)

    def _with_slide(self, inputs: Inputs, result: Result | None) -> Opened:
        slide = load_case(Case(), slide=self.slide, mpp=self.mpp).slide
        assert slide is not None
        if result is not None and (self.result is not None or not self.embeddings):
            _refuse_namesake(result, slide.info)
        new = Origin(slide.path.name, slide.info)
        closing = replaced_by(
            "slide", new, origins(inputs, result), has_own_partner=self._has_own_partner
        )
        if self.embeddings:
            closing.add("bag")
        inputs, correction = inputs.without(*closing - {"result"}), self.correction
        if inputs.bag is not None and "slide" not in closing:
            correction = correction or inputs.bag.correction  # another scan needs its own
        inputs = load_case(inputs, slide=slide, correction=correction)
        if result is None or "result" in closing:
            return inputs, None
        return inputs, inputs.attach_result(result, None if self.embeddings else self.correction)

    def _with_embeddings(self, inputs: Inputs, result: Result | None) -> Opened:
        given = self.embeddings
        if isinstance(given, Path) and inputs.slide is not None:
            closing = replaced_by(
                "bag",
                Origin(id_of(given)),
                origins(inputs, None),
                has_own_partner=self._has_own_partner,
            )
            inputs = inputs.without(*closing)
        # Without a slide, an automatic correction waits for the one that is found next.
        correction = self.correction if inputs.slide or self.correction != AUTO else None
        inputs = load_case(
            inputs, embeddings=given, patch_size=self.patch_size, correction=correction
        )
        if self.model is None:
            inputs = inputs.checked("close the model first")
        else:  # in the same step, so that neither is checked against the other's forerunner
            inputs = self.with_model(self.model, inputs)
        return inputs, result and inputs.attach_result(result)

    def _has_own_partner(self) -> bool:
        """Tell whether a slide or embeddings come alone, and the other half lies beside them."""
        if not self.pair or (self.slide and self.embeddings):
            return False
        if isinstance(self.embeddings, Path):
            return bool(slides_for(self.embeddings))
        return isinstance(self.slide, Path) and not self.result and bool(embeddings_for(self.slide))

    def _with_vectors(self, inputs: Inputs) -> Inputs:
        guidance = load_class_vectors(self.vectors) if self.vectors else None
        return load_case(inputs, guidance=guidance, aligned=self.aligned)


def reading(change: Callable[[Inputs], Inputs]) -> Read:
    """Make a step of a change to the inputs, after which the result stays if it is still theirs."""

    def read(inputs: Inputs, result: Result | None) -> Opened:
        inputs = change(inputs)
        return inputs, result and inputs.attach_result(result)

    return read


def _check_same_name(first: Bag | None, second: Bag | None) -> None:
    """Refuse two embedding files that are named after different slides."""
    if first is None or second is None or first.source is None or second.source is None:
        return
    if not same_id(first.slide_id, second.slide_id):
        raise InputError(
            f"The second embeddings are named {second.slide_id}, but the first "
            f"{first.slide_id}. Two models are compared on one slide."
        )


def _refuse_namesake(result: Result, slide: SlideInfo) -> None:
    """Refuse a scan that has the name and size of the result's own, but other pixels."""
    known = result.slide
    if known and could_be_mistaken(known, slide) and not is_same_scan(known, slide):
        check_scan(result, slide)
