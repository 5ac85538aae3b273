"""Columns of a label table that may name patients, whose slides must stay in one fold."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scipy.stats import binomtest

from napari_ttis.io.ids import patient_key
from napari_ttis.io.labels import HEADINGS, read_labels
from napari_ttis.io.tables import plain_heading

OF_THE_DISEASE = re.compile("label|class|diagnos|grade|stage|subtype|histolog|oncotree|target")
"""Such a column is expected to tell the label."""

_OF_PEOPLE = re.compile("patient|subject|participant|donor|person|individual|mrn|^case|accession")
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


def likely_patient_columns(rows: Sequence[SlideRow], are_patients_known: bool) -> Iterator[str]:
    """Yield the titles of columns that join slides which now count as different patients'.

    Where the table names patients, only the heading can tell that it does so too finely, as a
    column of cases does beside one of people.
    """
    usual = set(map(plain_heading, HEADINGS["patient"]))
    for title in rows[0].others:
        heading, groups = plain_heading(title), _groups(rows, title)
        if all(len({row.patient for row in group}) == 1 for group in groups.values()):
            continue
        if heading in usual or (_OF_PEOPLE.search(heading) and _OF_IDS.search(heading)):
            yield title
        elif are_patients_known or OF_THE_DISEASE.search(heading) or _NO_PATIENTS.search(heading):
            continue
        elif len(groups) >= max(_LEAST_VALUES, len(rows) / _MOST_SLIDES_EACH) and (
            _OF_IDS.search(heading)
            or all(map(_LIKE_AN_ID.fullmatch, groups))
            or _share_labels(groups)
        ):
            yield title


def _groups(rows: Sequence[SlideRow], title: str) -> dict[str, list[SlideRow]]:
    groups = defaultdict(list)
    for row, value in zip(rows, read_labels([row.others[title] for row in rows])[0], strict=True):
        if value is not None:
            groups[patient_key(value)].append(row)
    return groups


def _share_labels(groups: dict[str, list[SlideRow]]) -> bool:
    """Tell whether slides of one value have the same label far more often than by chance."""
    counts = Counter(row.label for group in groups.values() for row in group)
    chance = sum(count**2 for count in counts.values()) / counts.total() ** 2
    agree = [row.label == first.label for first, *rest in groups.values() for row in rest]
    is_likely = binomtest(sum(agree), len(agree), chance, alternative="greater").pvalue < _BY_LUCK
    return bool(is_likely) and sum(agree) / len(agree) > (1 + chance) / 2
