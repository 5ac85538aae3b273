"""Where a model is wrong: by class, by its confidence, and by group. Folds are pooled."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from napari_ttis.cohort.evaluation.conditions import BASELINE, Condition
from napari_ttis.cohort.evaluation.outcomes import Outcome
from napari_ttis.cohort.shortcuts import SlideGroups
from napari_ttis.core.arrays import Ints

_MOST_BINS, _LEAST_A_BIN = 10, 20


class Bin(NamedTuple):
    slides: int
    confidence: float
    """The mean probability of the predicted class."""
    accuracy: float


class GroupScore(NamedTuple):
    name: str
    slides: Ints
    """By label."""
    accuracies: dict[Condition, float]


def confusion(outcome: Outcome, classes: int) -> Ints:
    """Slides by label, in rows, and by TTIS's prediction."""
    counts = np.zeros((classes, classes), np.int64)
    np.add.at(counts, (outcome.labels, outcome.calls(outcome.design.ttis)[:, 0]), 1)
    return counts


def most_mistaken_patient(outcome: Outcome) -> tuple[str, int]:
    """With the number of that patient's slides that TTIS gets wrong."""
    wrong = np.flatnonzero(outcome.calls(outcome.design.ttis)[:, 0] != outcome.labels)
    counts = Counter(outcome.tested[row].case.patient for row in wrong)
    return counts.most_common(1)[0] if counts else ("", 0)


def reliability(outcome: Outcome, condition: Condition) -> list[Bin]:
    """Bins of equal size, since most predictions crowd near certainty."""
    confidence = np.array([one.score.confidence(condition) for one in outcome.tested])
    is_right = outcome.calls(condition)[:, 0] == outcome.labels
    count = np.clip(len(confidence) // _LEAST_A_BIN, 1, _MOST_BINS)
    return [
        Bin(len(rows), float(confidence[rows].mean()), float(is_right[rows].mean()))
        for rows in np.array_split(np.argsort(confidence, kind="stable"), count)
    ]


def calibration_error(bins: list[Bin]) -> float:
    """The expected gap between confidence and accuracy."""
    return sum(b.slides * abs(b.confidence - b.accuracy) for b in bins) / sum(
        b.slides for b in bins
    )


def by_group(outcome: Outcome, groups: SlideGroups, classes: int) -> list[GroupScore]:
    """The largest first."""
    members = defaultdict(list)
    for row, one in enumerate(outcome.tested):
        members[groups.by_slide[one.case.slide_id]].append(row)
    is_right = {c: outcome.calls(c)[:, 0] == outcome.labels for c in whole_methods(outcome)}
    return [
        GroupScore(
            name,
            np.bincount(outcome.labels[rows], minlength=classes),
            {condition: float(right[rows].mean()) for condition, right in is_right.items()},
        )
        for name, rows in sorted(members.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    ]


def whole_methods(outcome: Outcome) -> list[Condition]:
    """Those that give one prediction for a slide."""
    return [BASELINE, *outcome.design.blends]
