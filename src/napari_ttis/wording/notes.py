"""Which notes stand beside the answer, and in what words. All are in the details as they are."""

from collections.abc import Sequence
from typing import Any

from napari_ttis.core.records.notes import NoteKind, is_warning, kind_of_note

_SEEN = "The model has seen this {} in its training, so the prediction is no fair test."
_PLAIN_WORDS: dict[NoteKind | None, str] = {
    NoteKind.TRAINED_ON: _SEEN.format("slide"),
    NoteKind.VALIDATED_ON: _SEEN.format("slide"),
    NoteKind.PATIENT_SEEN: _SEEN.format("patient"),
    NoteKind.IN_CHECKPOINT: _SEEN.format("slide or its patient"),
    NoteKind.UNLISTED: "It is unknown whether the model has seen this slide.",
    NoteKind.HELD_OUT: "The model has not seen this slide before.",
    NoteKind.EXTERNAL: "This slide was tested as one of another cohort than the model's.",
    NoteKind.HELD_OUT_BY_STAMP: (
        "The model was not trained on this slide, but the slide may have guided the training."
    ),
}
_FACTS_IN_SIGHT = (
    *(NoteKind.SYNTHETIC, NoteKind.THUMBNAIL_SHOWN, NoteKind.NO_VIEW),
    *(NoteKind.HELD_OUT, NoteKind.EXTERNAL),
)


class Caveat(str):
    """A summary's note. It keeps its wording and values, so that a report can hide the values."""

    wording: str
    values: dict[str, Any]

    @classmethod
    def of(cls, wording: str, **values: Any) -> "Caveat":
        caveat = cls(wording.format(**values))
        caveat.wording, caveat.values = wording, values
        return caveat


def plain_warnings(notes: Sequence[str]) -> list[str]:
    """Give the notes that may change what the result means."""
    return [_plain(note) for note in notes if is_warning(note)]


def plain_facts(notes: Sequence[str]) -> list[str]:
    """Give the other notes that every reader needs."""
    return [_plain(note) for note in notes if kind_of_note(note) in _FACTS_IN_SIGHT]


def _plain(note: str) -> str:
    return _PLAIN_WORDS.get(kind_of_note(note), note)
