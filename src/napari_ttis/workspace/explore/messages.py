"""What the workspace tells and asks its user."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.result import Result
from napari_ttis.io.ids import same_id
from napari_ttis.workspace.explore.inputs import Inputs


class Question(NamedTuple):
    """A question to the user, with what each answer does, by the words on its button."""

    text: str
    answers: Mapping[str, Callable[[], object]]


def notes_on(inputs: Inputs, result: Result | None) -> list[str]:
    """List the notes on the result, or on the inputs while there is none."""
    slide, bag, model = inputs.slide, inputs.bag, inputs.model
    notes = [*(bag.notes if bag else ()), *(model.info.notes if model else ())]
    if result is not None:
        notes = list(result.notes)
        if slide is None and result.slide is not None:
            notes.append(NoteKind.THUMBNAIL_SHOWN(slide=result.slide.source.path.name))
    if slide and (patches := result or bag) and not same_id(patches.slide_id, slide.path.name):
        notes.append(NoteKind.OTHER_SLIDE_NAME(file=patches.slide_id, slide=slide.path.name))
    if slide is not None and slide.mpp_is_given:
        notes.append(NoteKind.SCALE_TYPED(mpp=slide.mpp))
    return notes


def next_step(inputs: Inputs) -> str:
    """Say what to do next, while there is no result."""
    if inputs.slide is None and inputs.bag is None:
        return "Open a slide, or press Demo to try a synthetic one."
    if inputs.bag is None:
        return (
            "TTIS works on embeddings: numbers that describe each patch. Open this slide's, or "
            "press Embed… to make them."
        )
    return "Press Run." if inputs.model else "Press Run. For a prediction, first open a model."
