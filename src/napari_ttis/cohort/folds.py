"""Cross-validated checkpoints: which of them has not seen a slide."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.result import HELD_OUT, TRAINED_ON, UNKNOWN, SplitStatus
from napari_ttis.io.ids import IdIndex, beginnings_of, patient_in, patient_key
from napari_ttis.io.model_code import ModelCode
from napari_ttis.io.splits import Split
from napari_ttis.io.training_slides import HashedSlides

Part = Literal["test", "unlisted", "recorded", "patient", "val", "train"]
"""With "patient", another slide of the same patient is under train or val. With "recorded", the
checkpoint itself knows the slide or its patient, whatever the split says."""

# From the fairest to the least fair. Validation slides chose the checkpoint, so it has seen them.
_STATUS: dict[Part, str] = {
    "test": HELD_OUT,
    "unlisted": UNKNOWN,
    "recorded": TRAINED_ON,
    "patient": TRAINED_ON,
    "val": TRAINED_ON,
    "train": TRAINED_ON,
}
_NOTES: dict[Part, NoteKind] = {
    "test": NoteKind.HELD_OUT,
    "unlisted": NoteKind.UNLISTED,
    "recorded": NoteKind.IN_CHECKPOINT,
    "patient": NoteKind.PATIENT_SEEN,
    "val": NoteKind.VALIDATED_ON,
    "train": NoteKind.TRAINED_ON,
}


class Matched(NamedTuple):
    parts: dict[str, set[Part]]
    """For each slide, all the parts that it is in."""
    absent: list[str]
    """The names under test that stand for none of the slides."""


@dataclass(frozen=True)
class Fold:
    number: int
    checkpoint: Path | ModelCode
    split: Split
    training_slides: HashedSlides | None = None
    """This is what the checkpoint records, once `open_folds` has read it."""

    @property
    def file(self) -> Path:
        """The checkpoint, or the code that builds the model."""
        return self.checkpoint if isinstance(self.checkpoint, Path) else self.checkpoint.file

    def match(
        self, slide_ids: Collection[str], patient_of: Callable[[str], str] | None = None
    ) -> Matched:
        """Find the slides in the split: by their id, or else by their patient.

        `patient_of` gives a slide's `patient_key`, if a label table tells it.
        """
        split, index = self.split, IdIndex(slide_ids)
        listed: dict[Part, frozenset[str]] = {
            "train": split.train,
            "val": split.val,
            "test": split.test,
        }
        names = split.train | split.val | split.test
        stated = {s: p for name, p in split.patients.items() for s in index.matches(name) or [name]}

        def patients(name: str) -> set[str]:
            known = (stated.get(name), patient_in(name), patient_of and patient_of(name))
            return {patient_key(patient) for patient in known if patient}

        owners = {slide_id: patients(slide_id) for slide_id in slide_ids}
        everyone = set().union(*owners.values())
        slides_named = {name: index.matches(name) for name in names}
        # Patients may be numbered as slides are, so a split is read as what most of it names.
        if sum(patient_key(n) in everyone for n in names) > sum(map(bool, slides_named.values())):
            slides_named = {name: [] for name in names}

        unnamed = set(slide_ids).difference(*slides_named.values())
        groups: dict[str, list[str]] = {}
        for slide_id in unnamed:
            for key in owners[slide_id] | (beginnings_of(slide_id) - everyone):
                groups.setdefault(key, []).append(slide_id)

        parts: dict[str, set[Part]] = {slide_id: set() for slide_id in slide_ids}
        seen, absent = set(), []
        for part, own in listed.items():
            for name in sorted(own):
                slides = slides_named[name] or groups.get(patient_key(name), [])
                if not slides and (padded := index.with_zeros(name)) in unnamed:
                    raise InputError(
                        f"{split.path} lists {name}, but the embeddings are called {padded}. "
                        "If the zeros were dropped, write the split again with the ids as text."
                    )
                for slide_id in slides:
                    parts[slide_id].add(part)
                    seen |= owners[slide_id] if part != "test" else set()
                if not slides and part == "test":
                    absent.append(name)
                elif not slides:
                    seen |= patients(name) | {patient_key(name)}
        for slide_id, own_parts in parts.items():
            if owners[slide_id] & seen:
                own_parts.add("patient")
            patient = patient_of(slide_id) if patient_of else stated.get(slide_id)
            if self.training_slides and self.training_slides.lists(slide_id, patient):
                own_parts.add("recorded")
        return Matched(parts, absent)


class Assignment(NamedTuple):
    fold: Fold
    part: Part

    @property
    def status(self) -> str:
        return _STATUS[self.part]

    @property
    def split_status(self) -> SplitStatus:
        number, kind = self.fold.number, _NOTES[self.part]
        if self.part == "test" and self.fold.split.test_may_choose_epoch:
            kind = NoteKind.HELD_OUT_BY_STAMP
        return SplitStatus(status=self.status, fold=number, note=kind(fold=number))


def assign(
    folds: list[Fold], slide_ids: Collection[str], patient_of: Callable[[str], str] | None = None
) -> dict[str, Assignment]:
    """For each slide, the first fold that held it out, or else the one that saw least of it."""
    rank = list(_STATUS).index
    matched = [(fold, fold.match(slide_ids, patient_of).parts) for fold in folds]

    def fairest(slide_id: str) -> Assignment:
        choices = (
            Assignment(fold, max(parts[slide_id] or {"unlisted"}, key=rank))
            for fold, parts in matched
        )
        return min(choices, key=lambda choice: rank(choice.part))

    return {slide_id: fairest(slide_id) for slide_id in slide_ids}
