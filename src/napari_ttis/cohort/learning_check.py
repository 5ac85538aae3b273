"""Tell whether a trained model has learnt, from the slides of its own training alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import log_softmax
from scipy.stats import entropy

from napari_ttis.cohort.concordance import concordance
from napari_ttis.cohort.targets import EVENT, LabelledSlide
from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.model.tasks import Classification

REMEDIES = {
    "training": "Try more --epochs, or another --learning-rate.",
    "validation": "Check the labels, or add patients.",
}
"""This is what to try, by the slides that show a model not to have learnt."""

_LEAST_LOSS_SAVED = 0.05
_LEAST_SKILL, _USEFUL_SKILL = 0.2, 0.5
_LEAST_CONCORDANCE, _USEFUL_CONCORDANCE = 0.55, 0.65
"""Slides seldom tell a prognosis better than 0.7, so less is asked of a survival model."""
_STANDARD_ERRORS = 2.33  # one-sided 99 %


@dataclass(frozen=True, eq=False)
class Answers(ABC):
    """Hold a model's outputs beside a slide of each bag that it gave them for."""

    cases: Sequence[LabelledSlide]
    outputs: Floats

    @property
    def labels(self) -> Ints:
        return np.array([case.label for case in self.cases])

    @property
    def numbers(self) -> Floats:
        return np.array([case.number for case in self.cases])

    @property
    @abstractmethod
    def score(self) -> float:
        """Give the score that is reported after each epoch."""

    @property
    @abstractmethod
    def is_guessing(self) -> bool:
        """Tell whether the answers are close to chance, or worse."""

    @property
    @abstractmethod
    def rules_out_a_useful_model(self) -> bool:
        """Tell whether a useful model would hardly ever do this badly on so many patients."""


class ClassAnswers(Answers):
    """The outputs are (slides, C) logits."""

    @property
    def score(self) -> float:
        return float(np.mean(Classification().winner(self.outputs) == self.labels, dtype="f4"))

    @property
    def loss_saved(self) -> float:
        """Give the share saved of the loss of a guess that knows only the classes' sizes."""
        labels = self.labels
        loss = -log_softmax(self.outputs, axis=1)[np.arange(len(labels)), labels].mean()
        return float(1 - loss / entropy(np.bincount(labels)))

    @property
    def skill(self) -> float:
        """Give the mean accuracy of the classes, on a scale from 0 for chance to 1."""
        labels = self.labels
        is_right = Classification().winner(self.outputs) == labels
        accuracies = [is_right[labels == label].mean() for label in np.unique(labels)]
        chance = 1 / len(accuracies)
        return float((np.mean(accuracies) - chance) / (1 - chance))

    @property
    def is_guessing(self) -> bool:
        """Tell whether both the probabilities and the calls are close to chance, or worse.

        Either alone would blame a model that is right but unsure, or that seldom calls a rare
        class.
        """
        return self.loss_saved < _LEAST_LOSS_SAVED and self.skill < _LEAST_SKILL

    @property
    def rules_out_a_useful_model(self) -> bool:
        # By patients, since one odd patient's slides are all wrong together.
        pairs = {(case.label, case.patient) for case in self.cases}
        patients = np.unique([label for label, _ in pairs], return_counts=True)[1]
        chance = 1 / len(patients)
        useful = chance + _USEFUL_SKILL * (1 - chance)
        error = np.sqrt(useful * (1 - useful) * np.sum(1 / patients)) / len(patients)
        return bool(self.skill < _USEFUL_SKILL - _STANDARD_ERRORS * error / (1 - chance))


class RiskAnswers(Answers):
    """The outputs are the patients' risks."""

    @property
    def score(self) -> float:
        once = np.ones((1, len(self.cases)))
        return float(concordance(self.numbers, self.labels == EVENT, self.outputs, once)[0])

    @property
    def is_guessing(self) -> bool:
        return self.score < _LEAST_CONCORDANCE

    @property
    def rules_out_a_useful_model(self) -> bool:
        # This is Kendall's standard error, to which censored patients add little.
        error = 1 / (3 * math.sqrt(np.count_nonzero(self.labels == EVENT)))
        return self.score < _USEFUL_CONCORDANCE - _STANDARD_ERRORS * error


class ValueAnswers(Answers):
    """The outputs are values in the labels' unit."""

    @property
    def score(self) -> float:
        return float(np.abs(self.outputs - self.numbers).mean())

    @property
    def correlation(self) -> float:
        if not (np.ptp(self.outputs) and np.ptp(self.numbers)):
            return 0.0
        return float(np.corrcoef(self.outputs, self.numbers)[0, 1])

    @property
    def is_guessing(self) -> bool:
        """Tell whether the error is about the median's, and the values hardly follow the labels."""
        of_the_median = np.abs(self.numbers - np.median(self.numbers)).mean()
        is_no_closer = self.score > (1 - _LEAST_LOSS_SAVED) * of_the_median > 0
        return bool(is_no_closer) and self.correlation < _LEAST_SKILL

    @property
    def rules_out_a_useful_model(self) -> bool:
        error = 1 / math.sqrt(max(len({case.patient for case in self.cases}) - 3, 1))
        # On Fisher's scale, the standard error does not depend on the correlation.
        return self.correlation < math.tanh(math.atanh(_USEFUL_SKILL) - _STANDARD_ERRORS * error)


def part_not_learnt(
    training: Answers, validation: Answers | None
) -> Literal["training", "validation"] | None:
    """Name the slides which show that the model has not learnt, if any do."""
    if training.is_guessing:
        return "training"
    if validation and validation.is_guessing and validation.rules_out_a_useful_model:
        return "validation"
    return None
