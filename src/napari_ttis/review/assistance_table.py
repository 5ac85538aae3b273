"""The table Assistance, with a plain number in each column."""

from collections.abc import Callable
from typing import Any

from napari_ttis.review.assistance import Assistance, Change, StepOutcome, Tally
from napari_ttis.review.log import same_reviewer
from napari_ttis.review.patient_statistics import Interval
from napari_ttis.review.record import CONFIDENCES

ASSISTANCE = "Assistance"
ALL_REVIEWERS = "All reviewers"

_Columns = dict[str, Callable[[StepOutcome], Any]]
"""This maps each heading to what gives its cell."""


def assistance_table(assistance: Assistance) -> tuple[list[str], list[list[Any]]]:
    """Give the headings, which are always the same, and a row for each reviewer and step."""
    titles = reviewer_titles(assistance)
    columns: _Columns = {
        "Reviewer": lambda each: titles[each.reviewer],
        "Step": step_title,
        "Answers": lambda each: each.answers,
        "Slides": lambda each: each.slides,
        "Patients": lambda each: each.patients,
        "Right": lambda each: each.right,
        "Unsure": lambda each: each.unsure,
        **_interval("Accuracy", lambda each: each.accuracy),
        "Positive class": lambda _: assistance.positive,
        **_interval("Sensitivity", lambda each: each.sensitivity),
        **_interval("Specificity", lambda each: each.specificity),
        **_interval("Model accuracy", lambda each: each.model_accuracy),
        "Accuracy alone": _part(lambda each: each.since_alone, "accuracy_before"),
        **_change("", lambda each: each.since_alone),
        "Answers beyond prediction": _part(lambda each: each.since_prediction, "answers"),
        **_change(" beyond prediction", lambda each: each.since_prediction),
        **_tally("Followed", "Model wrong", lambda each: each.followed),
        **_tally("Swayed", "Model wrong and right alone", lambda each: each.swayed),
        **{f"Confidence {level}": _confidence(level) for level in CONFIDENCES},
        "Timed answers": lambda each: each.timed,
        "Median seconds": lambda each: each.median_seconds,
        "From older reviews": lambda each: each.older,
        "Left out as unfinished": lambda each: each.unfinished,
    }
    rows = [[cell(outcome) for cell in columns.values()] for outcome in assistance.outcomes]
    return list(columns), rows


def reviewer_titles(
    assistance: Assistance, shown: Callable[[str], str] = str
) -> dict[str | None, str]:
    """Give each reviewer's name as it is `shown`, so that nobody passes for all together."""
    reviewers = dict.fromkeys(each.reviewer for each in assistance.outcomes)
    titles: dict[str | None, str] = {name: shown(name) for name in reviewers if name is not None}
    for name, title in titles.items():
        if same_reviewer(title, ALL_REVIEWERS):
            title += " (a person)"
            while title in titles.values():
                title += "*"
            titles[name] = title
    return titles | {None: ALL_REVIEWERS}


def step_title(outcome: StepOutcome) -> str:
    return outcome.step.name.capitalize()


def _part(whole: Callable[[StepOutcome], Any], name: str) -> Callable[[StepOutcome], Any]:
    """Make a cell of one field. It is empty where a step lacks the whole."""
    return lambda each: None if (found := whole(each)) is None else getattr(found, name)


def _interval(heading: str, interval: Callable[[StepOutcome], Interval | None]) -> _Columns:
    return {
        heading: _part(interval, "value"),
        f"{heading} low": _part(interval, "low"),
        f"{heading} high": _part(interval, "high"),
    }


def _change(ending: str, change: Callable[[StepOutcome], Change | None]) -> _Columns:
    return {
        f"Helped{ending}": _part(change, "helped"),
        f"Harmed{ending}": _part(change, "harmed"),
        **_interval(f"Gain{ending}", _part(change, "gain")),
        f"p McNemar{ending}": _part(change, "p_mcnemar"),
        f"p by patient{ending}": _part(change, "p_by_patient"),
    }


def _tally(hits: str, among: str, tally: Callable[[StepOutcome], Tally | None]) -> _Columns:
    return {
        among: _part(tally, "among"),
        hits: _part(tally, "hits"),
        f"{hits} share": _part(tally, "share"),
    }


def _confidence(level: str) -> Callable[[StepOutcome], int]:
    return lambda each: each.confidences[CONFIDENCES.index(level)]
