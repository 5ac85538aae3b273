"""Dividing a cohort by patient, with every class or other stratum in every part."""

import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from napari_ttis.cohort.labels import Cohort
from napari_ttis.cohort.shortcuts import SlideGroups
from napari_ttis.cohort.targets import LabelledSlide, Target
from napari_ttis.core.errors import InputError
from napari_ttis.io.tables import write_sheet

VALIDATION_SHARE = 0.15
LEAST_TO_VALIDATE = 10
"""The loss of fewer patients than this says more about them than about an epoch."""


class Partition(NamedTuple):
    train: tuple[LabelledSlide, ...]
    validation: tuple[LabelledSlide, ...]
    test: tuple[LabelledSlide, ...] = ()


def with_validation(cases: Sequence[LabelledSlide], target: Target, seed: int) -> Partition:
    """Set some patients of each stratum aside, on whom training decides when to stop."""
    strata = _strata(cases)
    _require(2, cases, target, "Training and validation need")
    random = np.random.default_rng(seed)
    aside: set[str] = set()
    for label in sorted(set(strata.values())):
        patients = [patient for patient, stratum in strata.items() if stratum == label]
        count = max(1, round(VALIDATION_SHARE * len(patients)))
        aside.update(patients[i] for i in random.permutation(len(patients))[:count])
    return Partition(*_parted(cases, aside))


def can_validate(cases: Sequence[LabelledSlide]) -> bool:
    """Tell whether these slides are of enough patients to choose an epoch, or judge a model."""
    return len({case.patient for case in cases}) >= LEAST_TO_VALIDATE


def without_idle_validation(split: Partition) -> Partition:
    """Train on the validation patients too, if they are too few to validate.

    In a small cohort they can hold a third of the slides, or nearly all of one kind of tissue.
    """
    if can_validate(split.validation):
        return split
    return Partition(tuple(sorted(split.train + split.validation)), (), split.test)


def describe_validation(splits: Sequence[Partition]) -> list[str]:
    """Say how the epoch is chosen, if the validation loss does not always choose it."""
    small = [str(n) for n, split in enumerate(splits) if not can_validate(split.validation)]
    if not small:
        return []
    where = "" if len(small) == len(splits) else f" in fold {' and '.join(small)}"
    fate = "They are trained on"
    if all(split.validation for split in splits):
        fate = "They are set aside only to calibrate"
    return [
        f"Validation would have fewer than {LEAST_TO_VALIDATE} patients{where}, too few to choose "
        f"an epoch. {fate}, and the training loss chooses it."
    ]


def cross_validation(
    cohort: Cohort, folds: int, seed: int, groups: SlideGroups | None = None
) -> list[Partition]:
    """Test each patient once. A fold's validation patients come from its training part."""
    strata = _strata(cohort.cases)
    _require(4 if folds == 2 else folds, cohort.cases, cohort.target, f"{folds} folds need")
    patients = list(strata)
    kind = StratifiedGroupKFold if groups else StratifiedKFold
    blocks = _blocks(cohort, strata, groups, folds) if groups else None
    splitter, splits = kind(folds, shuffle=True, random_state=seed), []
    with warnings.catch_warnings():
        # Unlike a class, the censored patients need not be in every fold.
        warnings.filterwarnings("ignore", "The least populated class")
        parts = list(splitter.split(patients, list(strata.values()), blocks))
    for _, tested in parts:
        rest, test = _parted(cohort.cases, {patients[i] for i in tested})
        if groups:
            who = f"With whole groups of {groups.column} held out, training needs"
            _require(2, rest, cohort.target, who)
        splits.append(with_validation(rest, cohort.target, seed)._replace(test=test))
    return splits


def write_split(split: Partition, path: Path) -> None:
    """In CLAM's layout, which `--splits` reads."""
    ids = ([case.slide_id for case in part] for part in split)
    write_sheet(path, (("train", "val", "test"), list(zip_longest(*ids))))


def _blocks(cohort: Cohort, strata: dict[str, int], groups: SlideGroups, folds: int) -> list[int]:
    """For each patient, what is held out as a whole: a group, with any that share a patient."""
    by_slide = groups.blocks(cohort.cases)
    if (count := len(set(by_slide))) < folds:
        raise InputError(
            f"{folds} folds need as many groups that share no patient, but {groups.column} has "
            f"{count}. Lower --folds, or choose another --group-column."
        )
    by_patient = {case.patient: block for case, block in zip(cohort.cases, by_slide, strict=True)}
    # Numbered in the patients' order, on which the splitter's choice depends.
    numbers: dict[int, int] = {}
    return [numbers.setdefault(by_patient[patient], len(numbers)) for patient in strata]


def _strata(cases: Sequence[LabelledSlide]) -> dict[str, int]:
    """Each patient's class. One with slides of several classes counts towards the rarest."""
    sizes = Counter(case.label for case in cases)
    by_size = sorted(cases, key=lambda case: (-sizes[case.label], case.label))
    return dict(sorted({case.patient: case.label for case in by_size}.items()))


def _require(least: int, cases: Sequence[LabelledSlide], target: Target, who: str) -> None:
    # A patient with tumour and normal slides counts for both classes.
    pairs = {(case.patient, case.label) for case in cases}
    if shortage := target.shortage(least, Counter(label for _, label in pairs)):
        raise InputError(f"{who} {shortage}")


def _parted(
    cases: Sequence[LabelledSlide], aside: set[str]
) -> tuple[tuple[LabelledSlide, ...], tuple[LabelledSlide, ...]]:
    return (
        tuple(case for case in cases if case.patient not in aside),
        tuple(case for case in cases if case.patient in aside),
    )
