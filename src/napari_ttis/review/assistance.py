"""Whether the model helped: how the reviewers did at each step of a blinded review."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Array, Ints
from napari_ttis.review.log import ReviewStep
from napari_ttis.review.patient_statistics import (
    Interval,
    gain_interval,
    mcnemar,
    share_interval,
    sign_flip_test,
)
from napari_ttis.review.patients import patients_of
from napari_ttis.review.positive_class import positive_class
from napari_ttis.review.readings import Fault, Reading, readings_of
from napari_ttis.review.record import CONFIDENCES, Record
from napari_ttis.review.worklist import Worklist
from napari_ttis.wording.notes import Caveat

_OLDER = (
    "Second answers from an older, two-answer review: {count}. The true label may have been on "
    "screen by then, so they can overstate the model's help. They count under Explanation, and "
    "not under Prediction."
)
_UNFINISHED = (
    "Readings left out of Assistance for all reviewers, since they lack a blinded answer at the "
    "last step: {count}. If reviewers chose where to go on, the others are no fair sample."
)


class Tally(NamedTuple):
    hits: int
    among: int

    @property
    def share(self) -> float | None:
        return self.hits / self.among if self.among else None


class Change(NamedTuple):
    """Compare a step with an earlier one, on the readings that have both."""

    answers: int
    accuracy_before: float
    helped: int
    harmed: int
    gain: Interval
    p_mcnemar: float
    p_by_patient: float


@dataclass(frozen=True, kw_only=True)
class StepOutcome:
    """Say how one reviewer, or all of them, did at one step."""

    reviewer: str | None
    """None stands for all together."""
    step: ReviewStep
    reviewers: int
    answers: int
    slides: int
    patients: int
    older: int
    """So many of the answers are of a two-answer review."""
    unfinished: int
    """So many readings are left out, since they lack the last step."""
    right: int
    unsure: int
    accuracy: Interval
    sensitivity: Interval | None
    specificity: Interval | None
    model_accuracy: Interval
    since_alone: Change | None
    since_prediction: Change | None
    followed: Tally
    """This counts the answers that are the model's class, among those where the model was wrong."""
    swayed: Tally | None
    """This counts the same, among those where the reviewer had also been right alone."""
    confidences: tuple[int, ...]
    """So many answers had each of `CONFIDENCES`."""
    timed: int
    median_seconds: float | None


@dataclass(frozen=True)
class Assistance:
    outcomes: tuple[StepOutcome, ...]
    """These are each reviewer's steps in order, and then those of all together."""
    positive: str | None
    """Sensitivity is for this class, if there are two."""
    faults: Counter[Fault]
    notes: tuple[str, ...]

    def of(self, reviewer: str | None) -> list[StepOutcome]:
        return [outcome for outcome in self.outcomes if outcome.reviewer == reviewer]


def assistance_of(worklist: Worklist, records: Mapping[str, Record]) -> Assistance:
    """Compare each reviewer's steps, and those of all together."""
    readings, faults = readings_of(worklist, records)
    if not readings:
        return Assistance((), None, faults, ())
    items = {reading.item.slide_id: reading.item for reading in readings}
    keys, patient_notes = patients_of(list(items.values()))
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys.values()))}
    patients = {slide_id: numbers[key] for slide_id, key in keys.items()}
    positive = positive_class(list(dict.fromkeys(c for each in readings for c in each.classes)))
    outcomes: list[StepOutcome] = []
    for reviewer in (*records, None):
        own = [reading for reading in readings if reviewer in (None, reading.reviewer)]
        if own:
            outcomes += _outcomes(reviewer, own, patients, positive)
    notes = (*_notes(outcomes[-1], faults), *patient_notes)
    return Assistance(tuple(outcomes), positive, faults, notes)


class _Sample:
    """Hold some readings, with an array for each fact about them."""

    def __init__(self, readings: Sequence[Reading], patients: Mapping[str, int]) -> None:
        self.readings = readings
        self.patients: Ints = np.array([patients[each.item.slide_id] for each in readings])
        self.labels = np.array([each.label for each in readings], object)
        self.predictions = np.array([each.prediction for each in readings], object)

    def answers(self, step: ReviewStep) -> Array:
        return np.array([each.answers[step] for each in self.readings], object)

    def right(self, step: ReviewStep) -> Array:
        is_right: Array = self.answers(step) == self.labels
        return is_right

    def share(self, hits: Array, among: Array) -> Interval | None:
        if not among.any():
            return None
        return share_interval(hits[among], self.patients[among])

    def change(self, before: ReviewStep, after: ReviewStep) -> Change:
        was_right = self.right(before)
        gains = self.right(after).astype(int) - was_right
        helped, harmed = int((gains > 0).sum()), int((gains < 0).sum())
        return Change(
            answers=len(gains),
            accuracy_before=float(was_right.mean()),
            helped=helped,
            harmed=harmed,
            gain=gain_interval(gains, self.patients),
            p_mcnemar=mcnemar(helped, harmed),
            p_by_patient=sign_flip_test(gains, self.patients),
        )


def _outcomes(
    reviewer: str | None,
    readings: Sequence[Reading],
    patients: Mapping[str, int],
    positive: str | None,
) -> Iterator[StepOutcome]:
    """Judge each step on the readings that went as far as any did, so that steps compare."""
    last = max(max(each.answers) for each in readings)
    finished = [each for each in readings if last in each.answers]
    unfinished = len(readings) - len(finished)
    # A two-answer review has no answer after the prediction.
    samples = {
        step: _Sample(own, patients)
        for step in ReviewStep
        if (own := [each for each in finished if step in each.answers])
    }
    for step, sample in samples.items():
        since_prediction = None
        if step is ReviewStep.EXPLANATION and ReviewStep.PREDICTION in samples:
            since_prediction = samples[ReviewStep.PREDICTION].change(ReviewStep.PREDICTION, step)
        yield _outcome(reviewer, step, sample, positive, unfinished, since_prediction)


def _outcome(
    reviewer: str | None,
    step: ReviewStep,
    sample: _Sample,
    positive: str | None,
    unfinished: int,
    since_prediction: Change | None,
) -> StepOutcome:
    readings, right = sample.readings, sample.right(step)
    is_assisted = step is not ReviewStep.ALONE
    model_wrong = sample.predictions != sample.labels
    as_model = sample.answers(step) == sample.predictions
    could_be_swayed = model_wrong & sample.right(ReviewStep.ALONE)
    confidences = Counter(each.record.confidences.get(step) for each in readings)
    seconds = [each.record.seconds[step] for each in readings if step in each.record.seconds]
    return StepOutcome(
        reviewer=reviewer,
        step=step,
        reviewers=len({each.reviewer for each in readings}),
        answers=len(readings),
        slides=len({each.item.slide_id for each in readings}),
        patients=len(np.unique(sample.patients)),
        older=sum(each.is_older for each in readings),
        unfinished=unfinished,
        right=int(right.sum()),
        unsure=sum(each.answers[step] is None for each in readings),
        accuracy=share_interval(right, sample.patients),
        sensitivity=sample.share(right, sample.labels == positive) if positive else None,
        specificity=sample.share(right, sample.labels != positive) if positive else None,
        model_accuracy=share_interval(~model_wrong, sample.patients),
        since_alone=sample.change(ReviewStep.ALONE, step) if is_assisted else None,
        since_prediction=since_prediction,
        followed=_tally(as_model, model_wrong),
        swayed=_tally(as_model, could_be_swayed) if is_assisted else None,
        confidences=tuple(confidences[level] for level in CONFIDENCES),
        timed=len(seconds),
        median_seconds=float(median(seconds)) if seconds else None,
    )


def _tally(hits: Array, among: Array) -> Tally:
    return Tally(int(hits[among].sum()), int(among.sum()))


def _notes(last_of_all: StepOutcome, faults: Counter[Fault]) -> Iterator[str]:
    if last_of_all.older:
        yield Caveat.of(_OLDER, count=last_of_all.older)
    if last_of_all.unfinished:
        yield Caveat.of(_UNFINISHED, count=last_of_all.unfinished)
    for fault in Fault:
        if faults[fault]:
            wording = f"Readings left out of Assistance, since the slide {fault.value}: {{count}}."
            yield Caveat.of(wording, count=faults[fault])
