"""The list of what a blinded reviewer may have of a result.

Each record is built anew from the fields that are named here, so a new field stays behind.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.notes import Note, NoteKind
from napari_ttis.core.records.provenance import HEAD, ModelInfo, SlideInfo, Source
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.settings import Settings
from napari_ttis.wording.names import Names

WITHHELD_NOTE = "A note on this result is withheld, since it may hold a name or a folder."

_OF_RESULT = (
    *("coords", "patch_size", "unit", "version"),
    *("clusters", "subclusters", "appearance", "views", "held"),
    *("blend", "baseline", "original", "original_baseline", "seeds"),
    *("attention", "decisive", "hotspot_tests", "deletion", "unfamiliarity", "class_similarity"),
)
_OF_SLIDE = ("size", "mpp", "mpp_is_given", "origin", "thumbnail", "thumbnail_downsample")
_OF_MODEL = ("class_names", "threshold", "reference", "target", "score_name", "score_kind")
_OF_SETTINGS = ("clusters", "ratio", "views", "seed", "n_init", "temperature")

# These tell how far to trust the picture or the prediction. Those on the split, the annotations
# and the model's options stay behind, as do those on the kind of file, which may differ by class.
_NOTE_KINDS = {
    NoteKind.NO_POSITIONS,
    NoteKind.IN_MICRONS,
    NoteKind.POSITIONS_REPEATED,
    NoteKind.POSITIONS_ROUNDED,
    NoteKind.POSITIONS_IN_PATCHES,
    NoteKind.LEVEL_0_ASSUMED,
    NoteKind.STAMP_1,
    NoteKind.SIZE_UNKNOWN,
    NoteKind.SIZE_BELOW_STRIDE,
    NoteKind.LEVEL_UNKNOWN,
    NoteKind.TILES_NOT_SQUARE,
    NoteKind.ZERO_ROWS,
    NoteKind.PATCHES_ENLARGED,
    NoteKind.ONLY_REGIONS,
    NoteKind.SYNTHETIC,
    NoteKind.MISPLACED,
    NoteKind.OTHER_SLIDE_NAME,
    NoteKind.SCALE_TYPED,
    NoteKind.LOGIT_ASSUMED,
    NoteKind.THRESHOLD,
    NoteKind.RANDOM_MODEL,
    NoteKind.RANDOM_NUMBER_MODEL,
    NoteKind.UNFAMILIAR,
    NoteKind.NOT_LEARNT,
    NoteKind.CALIBRATED,
    NoteKind.NOT_CALIBRATED,
    NoteKind.OTHER_ENCODER,
    NoteKind.OTHER_ENCODER_NAME,
    NoteKind.OTHER_PATCH_SIZE,
    NoteKind.NO_VIEW,
    NoteKind.VIEW_EMPTIED,
    NoteKind.NO_GRADIENTS,
    NoteKind.FEW_PATCHES_KEPT,
    NoteKind.VECTORS_OF_OTHER_ENCODER,
    NoteKind.ENCODER_ASSUMED,
    NoteKind.OUT_OF_DATE,
}


def blinded(result: Result, name: str) -> Result:
    """Give the result as a blinded reviewer may see it, under a coded name.

    Its predictions, its explanations and its `fingerprint_of` are unchanged. It no longer leads to
    any file, so lay it on its slide first.
    """
    names = Names(are_hidden=True)
    return Result(
        **fields_of(result, _OF_RESULT),
        slide_id=name,
        slide=result.slide and _slide(result.slide, name),
        model=result.model and _model(result.model),
        settings=Settings(**fields_of(result.settings, _OF_SETTINGS)),
        class_vectors=result.class_vectors and _class_vectors(result.class_vectors),
        class_source=names.class_source(result),
        notes=_notes(result.notes, names),
        embeddings=None,
        encoder=None,
        bag_fingerprint="",
        device="",
        device_description="the server",
    )


def fields_of(record: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _model(model: ModelInfo) -> ModelInfo:
    """Keep the head of a risk or a value, without which it would pass for a probability."""
    options = {} if model.task.has_classes else {HEAD: model.options[HEAD]}
    return ModelInfo(architecture="MIL", options=options, **fields_of(model, _OF_MODEL))


def _slide(slide: SlideInfo, name: str) -> SlideInfo:
    return SlideInfo(source=Source(Path(name), ""), **fields_of(slide, _OF_SLIDE))


def _class_vectors(guidance: ClassVectors) -> ClassVectors:
    """Keep the names, which the map's legend needs. The vectors may be other patients' patches."""
    blank = np.zeros((len(guidance.vectors), 1), np.float32)
    return ClassVectors(vectors=blank, names=guidance.names)


def _notes(notes: Iterable[str], names: Names) -> tuple[str, ...]:
    kept = []
    for note in notes:
        if not isinstance(note, Note):
            kept.append(WITHHELD_NOTE)
        elif note.kind in _NOTE_KINDS:
            kept.append(names.note(note))
    return tuple(dict.fromkeys(kept))
