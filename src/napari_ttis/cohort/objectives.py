"""What a training minimises for each kind of label, and how the model then gives its answer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, huber_loss, softplus

from napari_ttis.cohort.learning_check import (
    Answers,
    ClassAnswers,
    RiskAnswers,
    ValueAnswers,
)
from napari_ttis.cohort.targets import (
    EVENT,
    Classes,
    LabelledSlide,
    Target,
    Times,
    Values,
    by_patient,
)
from napari_ttis.core.model.quantities import reference_of, risk_of
from napari_ttis.core.records.provenance import HAZARDS, REGRESSION
from napari_ttis.models.base import MilModel

TIME_BINS = 4

Sample = Sequence[LabelledSlide]
"""These slides are one bag, and share their label."""


def samples_of(cases: Sequence[LabelledSlide], target: Target) -> list[Sample]:
    if target.is_of_patients:
        return list(by_patient(cases).values())
    return [(case,) for case in cases]


class Objective(ABC):
    """Turn labels into losses. Whatever that takes from a cohort is from its training part."""

    score_name: ClassVar[str]
    outputs: int

    @abstractmethod
    def loss(self, logits: Tensor, case: LabelledSlide) -> Tensor:
        """Give one bag's loss, without making the host wait for the device."""

    @abstractmethod
    def answers(self, logits: Tensor, cases: Sequence[LabelledSlide]) -> Answers:
        """Set what these (bags, outputs) logits predict beside the labels."""

    @abstractmethod
    def finish(self, model: MilModel, training: Answers) -> None:
        """Make a trained model say what its outputs mean."""

    def validate(self, logits: Tensor, cases: Sequence[LabelledSlide]) -> tuple[float, float]:
        """Give the mean loss, and the score."""
        losses = torch.stack(list(map(self.loss, logits, cases)))
        return losses.mean().item(), self.answers(logits, cases).score


class CrossEntropy(Objective):
    score_name = "accuracy"

    def __init__(self, names: tuple[str, ...], device: torch.device) -> None:
        self._names, self.outputs = names, len(names)
        # Copying a label to a GPU would wait for all the steps before it.
        self._labels = torch.arange(len(names), device=device)

    def loss(self, logits: Tensor, case: LabelledSlide) -> Tensor:
        return cross_entropy(logits, self._labels[case.label])

    def answers(self, logits: Tensor, cases: Sequence[LabelledSlide]) -> Answers:
        return ClassAnswers(cases, logits.numpy())

    def finish(self, model: MilModel, training: Answers) -> None:
        model.info = replace(model.info, class_names=self._names)

    def validate(self, logits: Tensor, cases: Sequence[LabelledSlide]) -> tuple[float, float]:
        # These logits are on the host, where `loss` has no labels.
        labels = torch.tensor([case.label for case in cases])
        return cross_entropy(logits, labels).item(), self.answers(logits, cases).score


class Hazards(Objective):
    """Logit k gives the chance of the event in time bin k, for a patient who reached that bin."""

    score_name = "concordance"
    outputs = TIME_BINS

    def __init__(self, training: Sequence[LabelledSlide]) -> None:
        times = [case.number for case in training if case.label == EVENT]
        self.edges = np.quantile(times, np.arange(1, TIME_BINS) / TIME_BINS)

    def loss(self, logits: Tensor, case: LabelledSlide) -> Tensor:
        """Give minus the log-likelihood. A censored patient has outlived their own bin too."""
        last = int(np.searchsorted(self.edges, case.number, side="right"))
        # −log(1 − h) is the logit's softplus, and −log h is that less the logit.
        return softplus(logits[: last + 1]).sum() - (case.label == EVENT) * logits[last]

    def answers(self, logits: Tensor, cases: Sequence[LabelledSlide]) -> Answers:
        return RiskAnswers(cases, risk_of(logits).numpy())

    def finish(self, model: MilModel, training: Answers) -> None:
        model.explain_number(HAZARDS, reference=reference_of(training.outputs))


class Standardised(Objective):
    """The one output is the label's distance from the training's mean, in standard deviations."""

    score_name = "error"
    outputs = 1

    def __init__(self, training: Sequence[LabelledSlide], title: str) -> None:
        numbers = [case.number for case in training]
        self._mean, self._spread = float(np.mean(numbers)), float(np.std(numbers)) or 1.0
        self._title = title

    def loss(self, logits: Tensor, case: LabelledSlide) -> Tensor:
        standard = (case.number - self._mean) / self._spread
        return huber_loss(logits, torch.full_like(logits, standard))

    def answers(self, logits: Tensor, cases: Sequence[LabelledSlide]) -> Answers:
        return ValueAnswers(cases, logits[:, 0].double().numpy() * self._spread + self._mean)

    def finish(self, model: MilModel, training: Answers) -> None:
        """Fold the scale into the last layer, so that the model gives the label's own unit."""
        last = model.get_submodule("classifier")
        assert isinstance(last, nn.Linear)
        with torch.no_grad():
            last.weight.mul_(self._spread)
            last.bias.mul_(self._spread).add_(self._mean)
        # The reference is of patients, so one with many slides counts once.
        _, patients = np.unique([case.patient for case in training.cases], return_inverse=True)
        reference = reference_of(np.bincount(patients, training.outputs) / np.bincount(patients))
        model.explain_number(f"{REGRESSION}:0", reference=reference, target=self._title)


def objective_for(target: Target, training: Sequence[Sample], device: torch.device) -> Objective:
    if isinstance(target, Classes):
        return CrossEntropy(target.names, device)
    cases = [sample[0] for sample in training]
    if isinstance(target, Times):
        return Hazards(cases)
    assert isinstance(target, Values)
    return Standardised(cases, target.title)
