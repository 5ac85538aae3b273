"""Groups of slides, such as hospitals, that a model could learn in place of the disease."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from napari_ttis.cohort.labels import Cohort
from napari_ttis.cohort.targets import LabelledSlide
from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.errors import InputError
from napari_ttis.core.words import count_and_first
from napari_ttis.io.labels import read_labels
from napari_ttis.io.patient_columns import OF_THE_DISEASE
from napari_ttis.io.tables import plain_heading

_LEAST_PATIENTS, _ERRORS_SAVED = 12, 0.8
_MOST_SUBGROUPS, _BLANK = 10, "(blank)"


class SlideGroups(NamedTuple):
    column: str
    by_slide: dict[str, str]

    def blocks(self, cases: Sequence[LabelledSlide]) -> list[int]:
        """Number each slide's independent unit: its group, with any that share a patient."""
        joined = DisjointSet([case.patient for case in cases])
        for case in cases:
            joined.add(group := (self.by_slide[case.slide_id],))
            joined.merge(case.patient, group)
        numbers: dict[object, int] = {}
        return [numbers.setdefault(joined[case.patient], len(numbers)) for case in cases]


def groups_in(cohort: Cohort, column: str) -> SlideGroups:
    titles = [title for title, _ in cohort.cases[0].others]
    title = next((t for t in titles if plain_heading(t) == plain_heading(column)), None)
    if title is None:
        raise InputError(
            f"The label table has no column headed {column}, beside those of slides, patients and "
            f"labels. Its other columns are: {', '.join(titles) or 'none'}."
        )
    slide_ids = [case.slide_id for case in cohort.cases]
    values = dict(zip(slide_ids, _values(cohort.cases, title), strict=True))
    if blank := [slide_id for slide_id, value in values.items() if value is None]:
        raise InputError(
            f"Some slides have no {title} {count_and_first(blank)}. Fill it in for each."
        )
    return SlideGroups(title, {slide_id: value or "" for slide_id, value in values.items()})


def subgroups_in(cases: Sequence[LabelledSlide]) -> list[SlideGroups]:
    """Divide the slides by each of the label table's other columns that has a few values."""
    found = []
    for title, _ in cases[0].others:
        pairs = zip(cases, _values(cases, title), strict=True)
        by_slide = {case.slide_id: value or _BLANK for case, value in pairs}
        if 2 <= len(set(by_slide.values())) <= min(_MOST_SUBGROUPS, len(by_slide) / 2):
            found.append(SlideGroups(title, by_slide))
    return found


def confounders(cohort: Cohort) -> dict[str, float]:
    """Find the columns that all but give the label away, with the share of labels each tells.

    A slide is given the commonest label of other patients' slides with its value. So a column
    that merely names the patient or the slide tells nothing.
    """
    if not cohort.target.task.has_classes:
        return {}
    cases, found = cohort.cases, {}
    labels = np.array([case.label for case in cases])
    names, patients = np.unique([case.patient for case in cases], return_inverse=True)
    if len(names) < _LEAST_PATIENTS:
        return {}
    votes, sizes = np.eye(len(cohort.class_names))[labels], np.bincount(labels)
    commonest = sizes.argmax()
    for title, _ in cases[0].others:
        if OF_THE_DISEASE.search(plain_heading(title)):
            continue
        groups = np.unique([value or "" for value in _values(cases, title)], return_inverse=True)[1]
        others = _sums(votes, groups) - _sums(votes, groups * len(names) + patients)
        told = np.where(others.any(axis=1), others.argmax(axis=1), commonest)
        if np.sum(told != labels) <= (1 - _ERRORS_SAVED) * (len(labels) - sizes.max()):
            found[title] = float(np.mean(told == labels))
    return found


def shortcut_warnings(cohort: Cohort, groups: SlideGroups | None) -> list[str]:
    """Warn of the confounding columns that the folds do not keep apart."""
    warnings = []
    for title, share in confounders(cohort).items():
        if groups is None or not _keeps_apart(groups, cohort.cases, title):
            warnings.append(
                f"Warning: {title} alone tells the label of {share * 100:.0f} % of the slides, so "
                "a model can score well by learning that in place of the disease. To test on "
                f"slides from an unseen {title}, add --group-column {title}."
            )
    return warnings


def _keeps_apart(groups: SlideGroups, cases: Sequence[LabelledSlide], title: str) -> bool:
    """Tell whether each value of this column lies within one group."""
    pairs = zip(cases, _values(cases, title), strict=True)
    placed = {(value, groups.by_slide[case.slide_id]) for case, value in pairs}
    return len(placed) == len({value for value, _ in placed})


def _values(cases: Sequence[LabelledSlide], title: str) -> list[str | None]:
    """Spellings are merged as those of labels are. But NA can be the code of a site."""
    return read_labels([dict(case.others)[title] for case in cases], ["NA"])[0]


def _sums(votes: Floats, keys: Ints) -> Floats:
    """For each row, the sum of the rows that have its key."""
    places = np.unique(keys, return_inverse=True)[1]
    sums = np.zeros((places.max() + 1, votes.shape[1]))
    np.add.at(sums, places, votes)
    return sums[places]
