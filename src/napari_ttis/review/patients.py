"""Whose slides a worklist's are."""

from collections.abc import Sequence

from napari_ttis.io.ids import named_patient, patient_in, patient_key
from napari_ttis.io.labels import HEADINGS, read_labels
from napari_ttis.io.patient_columns import SlideRow, likely_patient_columns
from napari_ttis.review.worklist import Item, columns_headed
from napari_ttis.wording.notes import Caveat

_NO_PATIENTS = (
    "The worklist names no patients, so each slide counts as one. If a patient has several "
    "slides, the intervals are too narrow and p is too small: name the patients under case_id."
)
_SOME_UNKNOWN = "Slides whose patient is not named, and which each count as one: {count}."
_OTHER_COLUMN = (
    "The column {column} looks like patients, but was not taken for them. If it names them, "
    "head it case_id and sum up again."
)


def patients_of(items: Sequence[Item]) -> tuple[dict[str, str], list[str]]:
    """Give a key for each slide's patient, by slide id, and notes on what was assumed."""
    patients, unknown = {}, 0
    for item, cell in zip(items, _patient_cells(items), strict=True):
        name = named_patient(item.slide_id, cell) or patient_in(item.slide_id)
        unknown += not name
        # A patient may be named after their first slide. A slide without one joins nobody.
        if name := name or cell:
            patients[item.slide_id] = f"patient {patient_key(name)}"
        else:
            patients[item.slide_id] = f"slide {item.slide_id}"
    notes: list[str] = []
    if unknown == len(items):
        notes.append(Caveat.of(_NO_PATIENTS))
    elif count := sum(key.startswith("slide ") for key in patients.values()):
        notes.append(Caveat.of(_SOME_UNKNOWN, count=count))
    rows = [
        SlideRow(patients[item.slide_id], item.label or "", dict(item.others)) for item in items
    ]
    notes += [Caveat.of(_OTHER_COLUMN, column=title) for title in likely_patient_columns(rows)]
    return patients, notes


def _patient_cells(items: Sequence[Item]) -> list[str]:
    """Give the cells under the best heading of patients that has any. A gap, such as NA, is ""."""
    for column in columns_headed(items, HEADINGS["patient"]):
        cells, _ = read_labels(column)
        if any(cells):
            return [cell or "" for cell in cells]
    return [""] * len(items)
