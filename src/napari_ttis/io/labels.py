"""Label tables: CLAM's one table of slides, or STAMP's table of patients with one of slides."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.io.tables import Row, read_table

_HEADINGS = {
    "slide": ("slide_id", "filename", "slide", "slide name", "file", "image"),
    "patient": ("case_id", "patient", "patient_id", "case"),
    "label": ("label", "labels", "ground truth", "diagnosis", "class"),
}
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "?")
_DASHES = ("-", "–")


class Entry(NamedTuple):
    slide: str
    """As the table spells it."""
    patient: str
    """Empty if the table has no column of patients."""
    label: str | None
    line: int


@dataclass(frozen=True, kw_only=True)
class LabelTable:
    """Where the labels are. A column that is not named is found by its usual headings."""

    path: Path
    slide_table: Path | None = None
    """Lists each patient's slides, when `path` labels patients."""
    slide_column: str | None = None
    patient_column: str | None = None
    label_column: str | None = None

    def read(self) -> tuple[list[Entry], list[str]]:
        """One entry a row, and notes on what was merged or has no slide."""
        if self.slide_table is not None:
            return self._read_by_patient(self.slide_table)
        rows = self._rows(self.path, "slide", "patient", "label")
        labels, notes = _labels(rows)
        return [
            Entry(row.cells["slide"], row.cells["patient"], label, row.line)
            for row, label in zip(rows, labels, strict=True)
        ], notes

    def _read_by_patient(self, slide_table: Path) -> tuple[list[Entry], list[str]]:
        rows = self._rows(self.path, "patient", "label")
        labels, notes = _labels(rows)
        patients: dict[str, tuple[Row, str]] = {}
        for row, label in zip(rows, labels, strict=True):
            if label is not None:
                first, known = patients.setdefault(folded(row.cells["patient"]), (row, label))
                if known != label:
                    raise InputError(
                        f"Rows {first.line} and {row.line} of {self.path} label the patient "
                        f"{row.cells['patient']} both {known} and {label}. Keep one."
                    )
        entries = []
        for row in self._rows(slide_table, "slide", "patient", needs_patient=True):
            found = patients.get(folded(row.cells["patient"]))
            label = found[1] if found else None
            entries.append(Entry(row.cells["slide"], row.cells["patient"], label, row.line))
        listed = {folded(entry.patient) for entry in entries}
        if lost := [
            row.cells["patient"] for key, (row, _) in patients.items() if key not in listed
        ]:
            notes.append(f"Labelled patients who are not in {slide_table.name} {counted(lost)}.")
        return entries, notes

    def _rows(self, path: Path, *columns: str, needs_patient: bool = False) -> list[Row]:
        named = {c: getattr(self, f"{c}_column") for c in columns}
        headings = {c: (name,) if name else _HEADINGS[c] for c, name in named.items()}
        try:
            rows = read_table(path, headings)
        except InputError as error:
            if "has no column headed" not in str(error):
                raise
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
            f"{path} has no {column}s in a column headed {' or '.join(headings)}. {remedy}."
        )


def folded(name: str) -> str:
    """macOS stores accents apart from their letters, and people vary case, width and spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def counted(names: list[str]) -> str:
    """How many there are, and the first few."""
    return f"({len(names):,}): {', '.join(names[:5])}{', …' * (len(names) > 5)}"


def _labels(rows: list[Row]) -> tuple[list[str | None], list[str]]:
    """Each row's label in its commonest spelling."""
    # pandas writes whole numbers as 1.0 once a column has a gap.
    texts = [re.sub(r"^(\d+)[.,]0+$", r"\1", row.cells["label"]) for row in rows]
    missing = _MISSING + _DASHES * ("+" not in texts)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        if folded(text) not in missing:
            spellings[folded(text)][text] += 1
    chosen = {key: counts.most_common(1)[0][0] for key, counts in spellings.items()}
    notes = [
        f"The labels {' and '.join(counts)} are read as one class, {chosen[key]}."
        for key, counts in spellings.items()
        if len(counts) > 1
    ]
    return [chosen.get(folded(text)) for text in texts], notes
