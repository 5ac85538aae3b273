"""Give a cohort's slides their times or numbers, and refuse those that no model could learn."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from napari_ttis.cohort.targets import (
    CENSORED,
    EVENT,
    LabelledSlide,
    Target,
    Times,
    Values,
    by_patient,
)
from napari_ttis.core.errors import InputError
from napari_ttis.core.patients import MOST_SLIDES
from napari_ttis.core.words import count_and_first
from napari_ttis.io.measures import Measure

_MOST_QUANTILES, _LEAST_A_QUANTILE = 4, 20


def with_times(
    slides: Sequence[LabelledSlide], measures: Mapping[str, Measure], title: str, table: Path
) -> tuple[list[LabelledSlide], Target]:
    """Label each slide with its patient's follow-up, from `measures` by slide id."""
    cases = []
    for slide in slides:
        follow_up = measures[slide.slide_id]
        status = EVENT if follow_up.has_event else CENSORED
        cases.append(slide._replace(label=status, number=follow_up.number))
    patients = by_patient(cases)
    if negative := [name for name, own in patients.items() if any(c.number < 0 for c in own)]:
        raise InputError(
            f"{table} gives patients a negative {title} {count_and_first(negative)}. Correct it, "
            "or make the cell blank to leave the patient out."
        )
    conflicts = []
    for name, own in patients.items():
        stated = sorted({str(measures[case.slide_id]) for case in own})
        if len(stated) > 1:
            conflicts.append(f"{name} ({' and '.join(stated)})")
    if conflicts:
        raise InputError(
            f"{table} gives the slides of one patient different times or statuses "
            f"{count_and_first(conflicts)}. Make each patient's rows agree, or check "
            "--patient-column."
        )
    if crowded := [name for name, own in patients.items() if len(own) > MOST_SLIDES]:
        raise InputError(
            f"A patient's slides are joined, but some have more than {MOST_SLIDES} "
            f"{count_and_first(crowded)}. Check --patient-column, or leave some slides out."
        )
    if not any(case.label == EVENT for case in cases):
        raise InputError(
            f"No patient of {table} who has slides had the event. Check the column of statuses, "
            "and whether it needs --event-column or --censored-column."
        )
    _check_varies(cases, title, table)
    return cases, Times(title)


def with_values(
    slides: Sequence[LabelledSlide], measures: Mapping[str, Measure], title: str, table: Path
) -> tuple[list[LabelledSlide], Target]:
    """Label each slide with its number, and with the quantile of its patient's mean."""
    cases = [slide._replace(number=measures[slide.slide_id].number) for slide in slides]
    _check_varies(cases, title, table)
    patients = by_patient(cases)
    means = {name: np.mean([case.number for case in own]) for name, own in patients.items()}
    count = min(max(len(patients) // _LEAST_A_QUANTILE, 1), _MOST_QUANTILES)
    ranked = sorted(patients, key=lambda name: means[name])
    quantiles = {name: rank * count // len(ranked) for rank, name in enumerate(ranked)}
    are_shared = 1 < max(map(len, patients.values())) <= MOST_SLIDES and all(
        len({case.number for case in own}) == 1 for own in patients.values()
    )
    cases = [case._replace(label=quantiles[case.patient]) for case in cases]
    return cases, Values(title, are_shared)


def _check_varies(cases: Sequence[LabelledSlide], title: str, table: Path) -> None:
    if len({case.number for case in cases}) < 2:
        raise InputError(
            f"Every slide of {table} has {cases[0].number:g} under {title}, so there is nothing "
            "to predict. Name another column."
        )
