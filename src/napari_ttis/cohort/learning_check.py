"""Tell whether a trained model has learnt, from the slides of its own training alone."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import log_softmax
from scipy.stats import entropy

from napari_ttis.cohort.labels import LabelledSlide
from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.model.tasks import Classification

REMEDIES = {
    "training": "Try more --epochs, or another --learning-rate.",
    "validation": "Check the labels, or add patients.",
}
"""This is what to try, by the slides that show a model not to have learnt."""

_LEAST_LOSS_SAVED = 0.05
_LEAST_SKILL, _USEFUL_SKILL = 0.2, 0.5
_STANDARD_ERRORS = 2.33  # one-sided 99 %


class Answers(NamedTuple):
    """Hold a model's (slides, C) logits beside the slides that it gave them for."""

    cases: Sequence[LabelledSlide]
    logits: Floats

    @property
    def labels(self) -> Ints:
        return np.array([case.label for case in self.cases])

    @property
    def loss_saved(self) -> float:
        """Give the share saved of the loss of a guess that knows only the classes' sizes."""
        labels = self.labels
        loss = -log_softmax(self.logits, axis=1)[np.arange(len(labels)), labels].mean()
        return float(1 - loss / entropy(np.bincount(labels)))

    @property
    def skill(self) -> float:
        """Give the mean accuracy of the classes, on a scale from 0 for chance to 1."""
        labels = self.labels
        is_right = Classification().winner(self.logits) == labels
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
        """Tell whether a useful model would hardly ever do this badly on so many patients."""
        # By patients, since one odd patient's slides are all wrong together.
        pairs = {(case.label, case.patient) for case in self.cases}
        patients = np.unique([label for label, _ in pairs], return_counts=True)[1]
        chance = 1 / len(patients)
        useful = chance + _USEFUL_SKILL * (1 - chance)
        error = np.sqrt(useful * (1 - useful) * np.sum(1 / patients)) / len(patients)
        return bool(self.skill < _USEFUL_SKILL - _STANDARD_ERRORS * error / (1 - chance))


def part_not_learnt(
    training: Answers, validation: Answers | None
) -> Literal["training", "validation"] | None:
    """Name the slides which show that the model has not learnt, if any do."""
    if training.is_guessing:
        return "training"
    if validation and validation.is_guessing and validation.rules_out_a_useful_model:
        return "validation"
    return None
