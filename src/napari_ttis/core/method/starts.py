"""Which views are possible, and the scores at whose highest each one starts."""

from typing import NamedTuple

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.method.class_scores import evidence_scores
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.notes import NoteKind

_NEEDS = {
    "attention": "a model that gives per-patch scores",
    "class": "class vectors, or a model that gives per-patch logits",
}


class StartingScores(NamedTuple):
    by_view: dict[str, Floats | None]
    """The centroid view has None, since it starts at the most typical patch."""
    class_source: str | None
    notes: list[str]
    """They name the views that were asked for, but are not possible."""


def starting_scores(
    views: tuple[str, ...],
    attention: Floats | None,
    patch_logits: Floats | None,
    guidance: ClassVectors | None,
    similarity: Floats | None,
) -> StartingScores:
    """Give the scores of those `views` that the model and the class vectors allow."""
    possible: dict[str, Floats | None] = {"centroid": None}
    class_source = None
    if attention is not None:
        possible["attention"] = attention
    if "class" in views:
        if guidance is not None and similarity is not None:
            possible["class"], class_source = similarity.max(axis=1), guidance.source
            if guidance.aligned is not None:
                class_source += ", matched with aligned embeddings"
        elif patch_logits is not None:
            possible["class"] = evidence_scores(patch_logits)
            class_source = "the patches' own logits"

    lost: list[str] = [
        NoteKind.NO_VIEW(view=v, needs=_NEEDS[v]) for v in views if v not in possible
    ]
    if len(lost) == len(views):
        raise InputError(f"{' '.join(lost)} Choose the centroid view, or another model.")
    return StartingScores({v: possible[v] for v in views if v in possible}, class_source, lost)
