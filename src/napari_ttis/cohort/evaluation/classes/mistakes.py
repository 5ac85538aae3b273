"""Where a model is wrong: by class, by its confidence, by fold and by group."""

from collections import Counter
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import hypergeom

from napari_ttis.cohort.evaluation.classes.outcome import ClassOutcome
from napari_ttis.cohort.evaluation.conditions import Condition
from napari_ttis.cohort.evaluation.outcomes import masks_by_name
from napari_ttis.cohort.shortcuts import SlideGroups
from napari_ttis.core.arrays import Array, Ints

_MOST_BINS, _LEAST_A_BIN = 10, 20
_LEAST_MISTAKES, _LEAST_SHARE, _BY_LUCK = 5, 0.25, 0.05


class Bin(NamedTuple):
    slides: int
    confidence: float
    """This is the mean probability of the predicted class."""
    accuracy: float


class GroupScore(NamedTuple):
    name: str
    slides: Ints
    """These are by label."""
    accuracies: dict[Condition, float]
    wrong: int
    """TTIS gets this many of its slides wrong."""


class Cause(NamedTuple):
    """Name a patient, a fold or a subgroup, as the place where the mistakes gather."""

    kind: Literal["patient", "fold", "subgroup"]
    column: str
    """A subgroup is a value in this column."""
    group: GroupScore
    by_luck: float
    """So many mistakes would fall on its slides this often, if all slides were alike."""


def confusion(outcome: ClassOutcome) -> Ints:
    """Count the slides by label, in rows, and by TTIS's prediction."""
    classes = len(outcome.class_names)
    counts = np.zeros((classes, classes), np.int64)
    np.add.at(counts, (outcome.labels, outcome.calls(outcome.design.ttis)[:, 0]), 1)
    return counts


def causes(outcome: ClassOutcome) -> list[Cause]:
    """List every patient, fold and subgroup, from the one that best explains the mistakes."""
    slides, wrong = len(outcome.tested), outcome.is_wrong.sum()
    patients = masks_by_name([one.case.patient for one in outcome.tested])
    # Of causes that hold the same slides, the earlier is named.
    found = [Cause("patient", "", group_score(outcome, rows, name), 1) for name, rows in patients]
    if not outcome.members:  # the mean of the folds makes its mistakes in none of them
        found += [Cause("fold", "", group, 1) for group in by_fold(outcome)]
    for groups in filter(None, [outcome.groups, *outcome.subgroups]):
        scores = by_group(outcome, groups)
        found += [Cause("subgroup", groups.column, group, 1) for group in scores]
    sizes = [cause.group.slides.sum() for cause in found]
    chances = hypergeom.sf([cause.group.wrong - 1 for cause in found], slides, wrong, sizes)
    found = [cause._replace(by_luck=p) for cause, p in zip(found, chances, strict=True)]
    return sorted(found, key=lambda cause: cause.by_luck)


def plainest_cause(outcome: ClassOutcome) -> Cause | None:
    """Find what best explains many of the mistakes, if anything does beyond luck."""
    candidates = causes(outcome)
    least = max(_LEAST_MISTAKES, _LEAST_SHARE * outcome.is_wrong.sum())
    # The more groups of a kind are looked at, the more readily one stands out.
    tried = Counter(cause.kind for cause in candidates)
    clear = [
        cause
        for cause in candidates
        if cause.group.wrong >= least and cause.by_luck * tried[cause.kind] < _BY_LUCK
    ]
    # A fold that has not learnt also makes its patients and their subgroups look bad.
    failed = [c for c in clear if c.kind == "fold" and int(c.group.name) in outcome.not_learnt]
    return next(iter(failed or clear), None)


def reliability(outcome: ClassOutcome, condition: Condition) -> list[Bin]:
    """Bins of equal size, since most predictions crowd near certainty."""
    confidence = np.array([one.score.confidence(condition) for one in outcome.tested])
    is_right = outcome.is_right[condition]
    count = np.clip(len(confidence) // _LEAST_A_BIN, 1, _MOST_BINS)
    return [
        Bin(len(rows), float(confidence[rows].mean()), float(is_right[rows].mean()))
        for rows in np.array_split(np.argsort(confidence, kind="stable"), count)
    ]


def calibration_error(bins: list[Bin]) -> float:
    """Give the expected gap between confidence and accuracy."""
    gaps = sum(each.slides * abs(each.confidence - each.accuracy) for each in bins)
    return gaps / sum(each.slides for each in bins)


def by_fold(outcome: ClassOutcome) -> list[GroupScore]:
    """Score each fold's test slides, in the order of the folds."""
    return [group_score(part, rows, str(fold)) for fold, part, rows in outcome.each_fold()]


def by_group(outcome: ClassOutcome, groups: SlideGroups) -> list[GroupScore]:
    """Score each group's slides, the largest group first."""
    return [group_score(outcome, rows, name) for name, rows in outcome.each_group(groups)]


def group_score(outcome: ClassOutcome, rows: Array, name: str = "") -> GroupScore:
    """Score the slides that this mask chooses."""
    return GroupScore(
        name,
        np.bincount(outcome.labels[rows], minlength=len(outcome.class_names)),
        {method: float(right[rows].mean()) for method, right in outcome.is_right.items()},
        int(outcome.is_wrong[rows].sum()),
    )
