"""Input that contradicts what a model was trained on. It is refused, or else marks the result."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from napari_ttis.core.errors import Answer, QuestionError
from napari_ttis.core.model.encoder_names import are_different, is_known
from napari_ttis.core.records.notes import NoteKind, kind_of_note
from napari_ttis.core.records.provenance import ModelInfo

Allowed = bool | Collection[str]
"""Whether mismatches are accepted, or the notes of those that are."""

# Scanners of one nominal magnification differ by up to a fifth, and magnifications by twofold.
_SIZE_TOLERANCE = 1.25
_KINDS = {
    NoteKind.OTHER_ENCODER,
    NoteKind.OTHER_ENCODER_NAME,
    NoteKind.OTHER_PATCH_SIZE,
    NoteKind.MIXED_PATCH_SIZES,
    NoteKind.MIXED_ENCODERS,
    NoteKind.VECTORS_OF_OTHER_ENCODER,
    NoteKind.ALIGNED_RENAMED,
}


class MismatchError(QuestionError):
    """Its `notes` say what does not match, in the words that would mark the result."""

    def __init__(self, notes: Sequence[str]) -> None:
        answer = Answer("Go on anyway, and mark the result", {"allow_mismatch": True})
        super().__init__(" ".join(notes), [answer])
        self.notes = tuple(notes)
        self.args = (self.notes,)


def _sizes_differ(one: float | None, other: float | None) -> bool:
    """Tell whether patches of these sides in µm are of different magnifications."""
    if one is None or other is None:
        return False
    return max(one, other) > _SIZE_TOLERANCE * min(one, other)


def model_mismatches(model: ModelInfo, encoder: str | None, microns: float | None) -> list[str]:
    """Say how features of this encoder and patch size differ from the model's training."""
    notes: list[str] = []
    if are_different(model.encoder, encoder):
        are_known = is_known(str(model.encoder)) and is_known(str(encoder))
        kind = NoteKind.OTHER_ENCODER if are_known else NoteKind.OTHER_ENCODER_NAME
        notes.append(kind(trained_on=model.encoder, encoder=encoder))
    if _sizes_differ(model.patch_microns, microns):
        notes.append(NoteKind.OTHER_PATCH_SIZE(trained_size=model.patch_microns, size=microns))
    return notes


class Extraction(NamedTuple):
    """How one slide's features were made, as far as that is known."""

    slide_id: str
    encoder: str | None
    microns: float | None


def cohort_mismatches(one: Extraction, other: Extraction) -> list[str]:
    """Say how two slides differ that one model is to be given."""
    notes: list[str] = []
    names = {"file": one.slide_id, "slide": other.slide_id}
    if are_different(one.encoder, other.encoder):
        notes.append(
            NoteKind.MIXED_ENCODERS(trained_on=one.encoder, encoder=other.encoder, **names)
        )
    if _sizes_differ(one.microns, other.microns):
        notes.append(
            NoteKind.MIXED_PATCH_SIZES(size=one.microns, other_size=other.microns, **names)
        )
    return notes


def mismatches_among(notes: Iterable[str]) -> tuple[str, ...]:
    return tuple(note for note in notes if kind_of_note(note) in _KINDS)


def refuse_mismatches(notes: Iterable[str], allowed: Allowed) -> None:
    """Raise if any of the notes tells of a mismatch that the user has not accepted."""
    if allowed is True:
        return
    if refused := [note for note in mismatches_among(notes) if note not in (allowed or ())]:
        raise MismatchError(refused)
