"""The blinded answers that can be judged: one reading for each reviewer and slide."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

from napari_ttis.review.log import ReviewStep
from napari_ttis.review.record import Record, SlideRecord
from napari_ttis.review.worklist import Item, Worklist, class_named


class Fault(Enum):
    """Say why a reading cannot be judged, as the end of a sentence about its slide."""

    NOT_BLINDED = "was not first answered blinded"
    NO_MODEL = "has no model's prediction"
    NO_LABEL = "has no label"
    ODD_LABEL = "has a label that is not one of the model's classes"
    OTHER_CLASSES = "was answered on a result with other classes"


class Reading(NamedTuple):
    """Hold one reviewer's answers on one slide, with the classes as the model spells them."""

    reviewer: str
    item: Item
    classes: Sequence[str]
    label: str
    prediction: str
    """The reviewer was shown this one."""
    answers: dict[ReviewStep, str | None]
    """None stands for unsure."""
    record: SlideRecord

    @property
    def is_older(self) -> bool:
        """Tell if it is of a two-answer review, which showed the label with the explanation."""
        return ReviewStep.EXPLANATION in self.answers and ReviewStep.PREDICTION not in self.answers


def readings_of(
    worklist: Worklist, records: Mapping[str, Record]
) -> tuple[list[Reading], Counter[Fault]]:
    """Give the readings that can be judged, and count the others by their fault."""
    digests = (item.digest for item in worklist.items if item.digest)
    all_classes = tuple(dict.fromkeys(name for digest in digests for name in digest.class_names))
    readings, faults = [], Counter[Fault]()
    for item in worklist.items:
        # A result that has since been lost cannot name its classes.
        classes = (item.digest.class_names if item.digest else ()) or all_classes
        for reviewer, record in records.items():
            work = _furthest(record.slides.get(item.slide_id, {}).values(), item)
            if work is None:
                continue
            reading = _reading(reviewer, item, work, classes)
            if isinstance(reading, Fault):
                faults[reading] += 1
            else:
                readings.append(reading)
    return readings, faults


def _furthest(works: Iterable[SlideRecord], item: Item) -> SlideRecord | None:
    """Choose among a slide's results the one whose review went furthest, or else the current."""
    current = item.digest.fingerprint if item.digest else None
    return max(
        (work for work in works if work.diagnosis),
        key=lambda work: (max(work.diagnoses, default=0), work.fingerprint == current),
        default=None,
    )


def _reading(
    reviewer: str, item: Item, work: SlideRecord, classes: Sequence[str]
) -> Reading | Fault:
    if ReviewStep.ALONE not in work.diagnoses:
        return Fault.NOT_BLINDED
    shown = work.diagnoses[max(work.diagnoses)].data.get("prediction")
    if not shown:
        return Fault.NO_MODEL
    if item.label is None:
        return Fault.NO_LABEL
    label = class_named(item.label, classes)
    if label is None:
        return Fault.ODD_LABEL
    prediction = class_named(shown, classes)
    given = {step: entry.data["value"] for step, entry in work.diagnoses.items()}
    answers = {step: name and class_named(name, classes) for step, name in given.items()}
    # Otherwise, renaming the classes would turn every earlier answer wrong.
    if prediction is None or any(given[step] and not answers[step] for step in given):
        return Fault.OTHER_CLASSES
    return Reading(reviewer, item, classes, label, prediction, answers, work)
