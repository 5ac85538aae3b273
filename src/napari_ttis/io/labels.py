"""Label tables: CLAM's one table of slides, or STAMP's table of patients with one of slides."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.io.ids import folded, patient_key, without_decimals
from napari_ttis.io.tables import MissingColumnError, Row, Table, plain_heading, read_table

HEADINGS = {
    "slide": ("slide_id", "filename", "slide", "slide name", "slides", "file", "image", "id"),
    "patient": (
        *("case_id", "patient", "patient_id", "case", "pat_id", "subject_id", "subject", "mrn"),
        *("participant_id", "participant", "donor_id", "donor", "person_id", "pid", "pt_id"),
        *("patient no", "patient number", "patient code", "patient name", "patient barcode"),
        *("bcr_patient_barcode", "case_submitter_id", "usubjid", "medical record number"),
    ),
    "label": ("label", "labels", "ground truth", "diagnosis", "class"),
}
NEGATIVE = "-"
"""A dash is a class where another label has a plus sign, and otherwise a gap."""
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "?", NEGATIVE}
_DASHES = str.maketrans("–—−", NEGATIVE * 3)


class LabelRow(NamedTuple):
    slide: str
    """As the table spells it."""
    patient: str
    """Empty if the table has no column of patients."""
    label: str | None
    line: int
    others: tuple[tuple[str, str], ...] = ()
    """The other columns' titles and texts."""


@dataclass(frozen=True, kw_only=True)
class LabelTable:
    """Where the labels are. A column that is not named is found by its usual headings."""

    path: Path
    slide_table: Path | None = None
    """Lists each patient's slides, when `path` labels patients."""
    slide_column: str | None = None
    patient_column: str | None = None
    label_column: str | None = None

    def read(self, classes: Iterable[str] = ()) -> tuple[list[LabelRow], list[str]]:
        """One entry a row, and notes on what was merged or has no slide."""
        if self.slide_table is not None:
            return self._read_by_patient(self.slide_table, classes)
        rows = self._rows(self.path, "slide", "patient", "label")
        labels, notes = read_labels([row.cells["label"] for row in rows], classes)
        return [
            LabelRow(row.cells["slide"], row.cells["patient"], label, row.line, row.others)
            for row, label in zip(rows, labels, strict=True)
        ], notes

    def patients(self) -> list[LabelRow]:
        """List the slides with their patients, and no labels. A table of patients lists none."""
        try:
            rows = self._rows(self.slide_table or self.path, "slide", "patient")
        except InputError as error:
            is_of_patients = isinstance(error.__cause__, MissingColumnError)
            if self.slide_table or self.slide_column or not is_of_patients:
                raise
            self._rows(self.path, "patient")
            return []
        return [LabelRow(row.cells["slide"], row.cells["patient"], None, row.line) for row in rows]

    def title_of(self, column: str) -> str | None:
        """Give the heading of the slides' or the patients' column as it is written, if any."""
        table = Table(self.slide_table or self.path, {"slide": self._headings("slide")})
        found = (plain_heading(name) for name in self._headings(column))
        places = (table.headings.index(name) for name in found if name in table.headings)
        return next((table.titles[place] for place in places), None)

    def _headings(self, column: str) -> tuple[str, ...]:
        name = getattr(self, f"{column}_column")
        return (name,) if name else HEADINGS[column]

    def _read_by_patient(
        self, slide_table: Path, classes: Iterable[str]
    ) -> tuple[list[LabelRow], list[str]]:
        rows = self._rows(self.path, "patient", "label")
        labels, notes = read_labels([row.cells["label"] for row in rows], classes)
        patients: dict[str, tuple[Row, str]] = {}
        for row, label in zip(rows, labels, strict=True):
            if label is not None:
                first, known = patients.setdefault(patient_key(row.cells["patient"]), (row, label))
                if known != label:
                    raise InputError(
                        f"Rows {first.line} and {row.line} of {self.path} label the patient "
                        f"{row.cells['patient']} both {known} and {label}. Keep one."
                    )
        entries = []
        for row in self._rows(slide_table, "slide", "patient", needs_patient=True):
            found = patients.get(patient_key(row.cells["patient"]))
            label, clinical = (found[1], found[0].others) if found else (None, ())
            others = tuple(dict(clinical + row.others).items())
            entries.append(
                LabelRow(row.cells["slide"], row.cells["patient"], label, row.line, others)
            )
        listed = {patient_key(entry.patient) for entry in entries}
        if lost := [
            row.cells["patient"] for key, (row, _) in patients.items() if key not in listed
        ]:
            notes.append(f"Labelled patients who are not in {slide_table.name} {counted(lost)}.")
        return entries, notes

    def _rows(self, path: Path, *columns: str, needs_patient: bool = False) -> list[Row]:
        named = {c: getattr(self, f"{c}_column") for c in columns}
        headings = {column: self._headings(column) for column in columns}
        try:
            rows = read_table(path, headings)
        except MissingColumnError as error:
            raise self._without(path, columns[0], headings[columns[0]]) from error
        for column in columns:
            blank = [row.line for row in rows if not row.cells[column]]
            is_optional = column == "patient" != columns[0] and not (needs_patient or named[column])
            if len(blank) == len(rows) and not is_optional:
                raise self._without(path, column, headings[column])
            if column != "label" and 0 < len(blank) < len(rows):
                raise InputError(
                    f"Row {blank[0]} of {path} names no {column}. Fill it in, or delete the row."
                )
        return rows

    def _without(self, path: Path, column: str, headings: tuple[str, ...]) -> InputError:
        remedy = f"Name the column with --{column}-column"
        if column == "slide" and self.slide_table is None:
            remedy += ". If the table labels patients, list their slides with --slide-table"
        return InputError(
            f"{path} has no {column}s in a column headed {' or '.join(headings[:8])}. {remedy}."
        )


def counted(names: list[str]) -> str:
    """How many there are, and the first few."""
    shown = [*names[:5], "…"] if len(names) > 5 else names
    return f"({len(names):,}): {', '.join(shown)}"


def label_key(label: str) -> str:
    """What all spellings of a class have in common."""
    return without_decimals(folded(label).translate(_DASHES))


def read_labels(
    cells: Sequence[str], classes: Iterable[str] = ()
) -> tuple[list[str | None], list[str]]:
    """Each cell's label in its commonest spelling, or None, and notes on what was merged.

    A name in `classes` is a label even if it looks like a gap.
    """
    keys = [label_key(cell) for cell in cells]
    missing = _MISSING - set(map(label_key, classes))
    if any("+" in key for key in keys):
        missing -= {NEGATIVE}
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for key, cell in zip(keys, cells, strict=True):
        if key not in missing:
            spellings[key][without_decimals(cell)] += 1
    chosen = {key: counts.most_common(1)[0][0] for key, counts in spellings.items()}
    notes = [
        f"The labels {' and '.join(counts)} are read as one class, {chosen[key]}."
        for key, counts in spellings.items()
        if len(counts) > 1
    ]
    return [chosen.get(key) for key in keys], notes
