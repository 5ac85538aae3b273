"""The prediction for a slide's patient, in words."""

from typing import NamedTuple

import numpy as np

from napari_ttis.core.records.headline import placed_verdict, verdict
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import decimal, percent

TRAINED_ON_PATIENTS = (
    "The model was trained on each patient's slides together, so one slide is not its whole answer."
)


class SlidePart(NamedTuple):
    """One of a patient's slides, as a line under the patient's prediction."""

    slide_id: str
    verdict: str
    """What the model says of this slide alone."""
    share: float | None
    """Its evidence for the patient's class, of all the slides' for and against: from -1 to 1."""
    share_in_words: str


def patient_predictions(result: Result) -> tuple[Prediction, Prediction]:
    """Give the patient's blend, and their prediction from all patches."""
    assert result.patient is not None
    task, patient = result.task, result.patient
    return Prediction(task, patient.output), Prediction(task, patient.baseline)


def patient_headline(result: Result) -> str:
    """Say what the model says of the patient, without a name."""
    assert result.patient is not None
    blend, baseline = patient_predictions(result)
    slides = len(result.patient.slides)
    return (
        f"{placed_verdict(blend)} from {slides} slides together; all patches: {verdict(baseline)}"
    )


def slide_parts(result: Result) -> list[SlidePart]:
    """List the patient's slides, each with its part of the evidence for the patient's class."""
    assert result.patient is not None
    slides, task = result.patient.slides, result.task
    evidence = result.patient.evidence(task, patient_predictions(result)[0].index_of(None))
    parts = []
    for number, slide in enumerate(slides):
        share, words = None, ""
        if evidence is not None and evidence.any():
            share = float(evidence[number] / np.abs(evidence).sum())
            words = f"adds {decimal(evidence[number], signed=True)}"
            if task.has_classes:
                side = "against" if share < 0 else "of evidence"
                words = f"{percent(abs(share), is_exact=True)} {side}"
        parts.append(
            SlidePart(slide.slide_id, verdict(Prediction(task, slide.output)), share, words)
        )
    return parts
