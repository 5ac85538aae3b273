"""Columns of a table that may name patients, whose slides are not independent of each other."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from napari_ttis.io.ids import patient_key
from napari_ttis.io.labels import HEADINGS, read_labels
from napari_ttis.io.tables import plain_heading

OF_THE_DISEASE = re.compile("label|class|diagnos|grade|stage|subtype|histolog|oncotree|target|tnm")
"""Such a column is expected to tell the label."""

_OF_PEOPLE = re.compile(
    "patient|subject|participant|donor|person|individual|mrn|nhs|^case|accession"
)
_OF_IDS = re.compile("(id|no|nr|num|number|code|key|name|barcode)$")
_NO_PATIENTS = re.compile(
    "site|hospital|cent(er|re)|institut|scanner|stain|cohort|dataset|fold|split|sex|gender"
    "|(^|patient|subject|case)age"
)
_LIKE_AN_ID = re.compile(r".*[^\W\d_].*\d.*|\d{5,}|[0-9a-f-]{16,}")
_LEAST_VALUES, _MOST_SLIDES_EACH = 6, 30
_BY_LUCK = 0.001


class SlideRow(NamedTuple):
    patient: str
    label: str
    others: dict[str, str]


def likely_patient_columns(rows: Sequence[SlideRow]) -> Iterator[str]:
    """Yield the titles of columns that join slides which now count as different patients'."""
    are_grouped = len({row.patient for row in rows}) < len(rows)
    for title in rows[0].others:
        groups = _groups(rows, title)
        joins_patients = any(len({row.patient for row in own}) > 1 for own in groups.values())
        if joins_patients and _looks_like_patients(plain_heading(title), groups, are_grouped):
            yield title


def _looks_like_patients(
    heading: str, groups: dict[str, list[SlideRow]], are_grouped: bool
) -> bool:
    if heading in map(plain_heading, HEADINGS["patient"]):
        return True
    slides = sum(map(len, groups.values()))
    if len(groups) < max(min(_LEAST_VALUES, slides / 4), slides / _MOST_SLIDES_EACH):
        return False
    # Where slides are grouped already, only the heading can tell that the groups are too fine,
    # as cases are beside people.
    if are_grouped:
        return bool(_OF_PEOPLE.search(heading) and _OF_IDS.search(heading))
    if _OF_IDS.search(heading):
        return True
    if OF_THE_DISEASE.search(heading) or _NO_PATIENTS.search(heading):
        return False
    return all(map(_LIKE_AN_ID.fullmatch, groups)) or _share_labels(groups)


def _groups(rows: Sequence[SlideRow], title: str) -> dict[str, list[SlideRow]]:
    groups = defaultdict(list)
    for row, value in zip(rows, read_labels([row.others[title] for row in rows])[0], strict=True):
        if value is not None:
            groups[patient_key(value)].append(row)
    return groups


def _share_labels(groups: dict[str, list[SlideRow]]) -> bool:
    """Tell whether slides of one value have the same label far more often than by chance."""
    from scipy.stats import binomtest  # which would double the time that `summary` takes to start

    counts = Counter(row.label for group in groups.values() for row in group)
    chance = sum(count**2 for count in counts.values()) / counts.total() ** 2
    agree = [row.label == first.label for first, *rest in groups.values() for row in rest]
    is_likely = binomtest(sum(agree), len(agree), chance, alternative="greater").pvalue < _BY_LUCK
    return bool(is_likely) and sum(agree) / len(agree) > (1 + chance) / 2
