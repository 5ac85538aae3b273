"""Label tables: one of slides, samples or patients, or STAMP's of patients with one of slides."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.core.words import count_and_first, first_few
from napari_ttis.io import label_layouts as layouts
from napari_ttis.io.barcodes import BarcodeIndex, Level, is_normal_tissue
from napari_ttis.io.gaps import is_gap, is_gap_in_words
from napari_ttis.io.ids import folded, id_key, patient_in, patient_key, same_id, without_decimals
from napari_ttis.io.measures import Measure, read_follow_ups, read_values
from napari_ttis.io.shell import quoted
from napari_ttis.io.statuses import Polarity, question_about_status
from napari_ttis.io.tables import Row, Table, plain_heading

HEADINGS = {
    "slide": ("slide_id", "filename", "slide", "slide name", "slides", "file", "image", "id"),
    "patient": (
        # The GDC's barcodes come first, since its case_id is a UUID that no slide or split has.
        *("cases.submitter_id", "case_submitter_id", "bcr_patient_barcode"),
        *("case_id", "patient", "patient_id", "case", "pat_id", "subject_id", "subject", "mrn"),
        *("participant_id", "participant", "donor_id", "donor", "person_id", "pid", "pt_id"),
        *("patient no", "patient number", "patient code", "patient name", "patient barcode"),
        *("usubjid", "medical record number"),
    ),
    "label": ("label", "labels", "ground truth", "diagnosis", "class"),
}
NEGATIVE = "-"
"""A dash is a class where another label has a plus sign, and otherwise a gap."""
_DASHES = str.maketrans("–—−", NEGATIVE * 3)
_TITLES_SHOWN = 12
_NAMING = ("slide", "patient")
TASKS = CLASSIFICATION, SURVIVAL, REGRESSION = "classification", "survival", "regression"

Label = str | Measure


class LabelRow(NamedTuple):
    slide: str
    """The slide's id, or the table's own words if no slide answers to them."""
    patient: str
    """Empty if the table has no column of patients."""
    label: Label | None
    line: int
    others: tuple[tuple[str, str], ...] = ()
    """The other columns' titles and texts."""


class _Read(NamedTuple):
    rows: list[Row]
    titles: dict[str, str | None]
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class LabelTable:
    """Where the labels are. A column that is not named is found by its heading or its content."""

    path: Path
    slide_table: Path | None = None
    """Lists each patient's slides, when `path` labels patients."""
    slide_column: str | None = None
    patient_column: str | None = None
    label_column: str | None = None
    task: str | None = None
    """This is one of `TASKS`. Without it, the labels are classes unless a time is named."""
    time_column: str | None = None
    event_column: str | None = None
    censored_column: str | None = None

    def __post_init__(self) -> None:
        time, event, censored = self.time_column, self.event_column, self.censored_column
        if self.task not in (None, *TASKS):
            raise InputError(f"--task is {self.task}. Give one of {', '.join(TASKS)}.")
        if event and censored:
            raise InputError(
                "--event-column and --censored-column each say what a 1 means. Run it with one of "
                f"them:\n  If 1 is the event: {quoted(['--event-column', event])}"
                f"\n  If 1 is censored: {quoted(['--censored-column', censored])}"
            )
        if not time and (event or censored or self.task == SURVIVAL):
            raise InputError(
                "Survival needs each patient's time and status. Give --time-column, with "
                "--event-column if a 1 is the event, or --censored-column if a 1 is censored."
            )
        if time and (self.label_column or self.task not in (None, SURVIVAL)):
            flag = "--label-column" if self.label_column else f"--task {self.task}"
            raise InputError(f"--time-column is for survival, and {flag} is not. Drop one.")
        if time and plain_heading(time) == plain_heading(event or censored or ""):
            raise InputError(f"{time} cannot hold both the time and the status. Name two columns.")

    @property
    def kind(self) -> str:
        """Give the one of `TASKS` that the labels are for."""
        return SURVIVAL if self.time_column else self.task or CLASSIFICATION

    def refuse_without_classes(self, given: Mapping[str, object]) -> None:
        """Refuse the first of these flags that is set, unless the labels are classes."""
        for flag, value in given.items():
            if value and self.kind != CLASSIFICATION:
                raise InputError(f"{flag} needs classes, but the task is {self.kind}. Drop it.")

    def read(
        self, slide_ids: Collection[str], classes: Iterable[str] = ()
    ) -> tuple[list[LabelRow], list[str]]:
        """Give an entry for each slide of each row, and notes on what was merged or left out."""
        index = BarcodeIndex(slide_ids)
        if self.slide_table is not None:
            entries, notes = self._read_by_patient(self.slide_table, index, classes)
        else:
            rows, labels, notes = self._read_labels(index, classes, "slide", "patient")
            entries = list(map(_entry, rows, labels))
        entries, of_patients = _for_each_slide(entries, index, self.slide_table is not None)
        return entries, notes + of_patients

    def patients(self, slide_ids: Collection[str]) -> list[LabelRow]:
        """List the slides with their patients. A patient's barcode omits their normal tissue."""
        index = BarcodeIndex(slide_ids)
        rows = self._read(self.slide_table or self.path, index, "slide", "patient").rows
        entries = [_entry(row, None) for row in rows]
        meanings = (index.meaning(entry.slide) for entry in entries)
        named = {s for level, slides in meanings if level is not Level.PATIENT for s in slides}
        found = _for_each_slide(entries, index)[0]
        return [row for row in found if row.slide in named or not is_normal_tissue(row.slide)]

    def title_of_patients(self, slide_ids: Collection[str]) -> str | None:
        """Give the heading, as it is written, of the column by which patients are told apart."""
        path, index = self.slide_table or self.path, BarcodeIndex(slide_ids)
        titles = self._read(path, index, "slide", "patient").titles
        return titles.get("patient") or titles.get("slide")

    def title_of_labels(self, slide_ids: Collection[str]) -> str | None:
        """Give the heading, as it is written, of the column of classes or numbers."""
        naming = ("patient",) if self.slide_table else _NAMING
        return self._read(self.path, BarcodeIndex(slide_ids), *naming, "label").titles.get("label")

    def _read_labels(
        self, index: BarcodeIndex, classes: Iterable[str], *naming: str
    ) -> tuple[list[Row], Sequence[Label | None], list[str]]:
        """Give the rows, each one's label and notes. The columns `naming` say whose a row is."""
        if self.kind == SURVIVAL:
            return self._read_follow_ups(index, *naming)
        rows, titles, notes = self._read(self.path, index, *naming, "label")
        if self.kind == REGRESSION:
            if not titles:
                raise self._without(self.path, "label")
            return rows, read_values(self.path, rows, str(titles["label"])), notes
        labels, merged = read_labels([row.cells["label"] for row in rows], classes)
        return rows, labels, notes + merged

    def _read_follow_ups(
        self, index: BarcodeIndex, *naming: str
    ) -> tuple[list[Row], Sequence[Label | None], list[str]]:
        if not (self.event_column or self.censored_column):
            rows, titles, _ = self._read(self.path, index, *naming, "time")
            columns = defaultdict(list)
            for title, cell in (pair for row in rows for pair in row.others):
                columns[title].append(cell)
            raise question_about_status(self.path, str(titles["time"]), columns)
        polarity: Polarity = "event" if self.event_column else "censored"
        rows, titles, notes = self._read(self.path, index, *naming, "time", polarity)
        time, status = str(titles["time"]), str(titles[polarity])
        return rows, read_follow_ups(self.path, rows, time, status, polarity), notes

    def _named(self, column: str) -> str | None:
        name: str | None = getattr(self, f"{column}_column")
        return name

    def _headings(self, column: str) -> tuple[str, ...]:
        name = self._named(column)
        return (name,) if name else HEADINGS[column]

    def _read_by_patient(
        self, slide_table: Path, index: BarcodeIndex, classes: Iterable[str]
    ) -> tuple[list[LabelRow], list[str]]:
        rows, labels, notes = self._read_labels(index, classes, "patient")
        patients: dict[str, tuple[Row, Label]] = {}
        for row, label in zip(rows, labels, strict=True):
            if label is not None:
                first, known = patients.setdefault(patient_key(row.cells["patient"]), (row, label))
                if known != label:
                    raise InputError(
                        f"Rows {first.line} and {row.line} of {self.path} label the patient "
                        f"{row.cells['patient']} both {known} and {label}. Keep one."
                    )
        entries = []
        for row in self._read(slide_table, index, "slide", "patient").rows:
            found = patients.get(patient_key(row.cells["patient"]))
            label, clinical = (found[1], found[0].others) if found else (None, ())
            others = tuple(dict(clinical + row.others).items())
            entries.append(_entry(row._replace(others=others), label))
        listed = {patient_key(entry.patient) for entry in entries}
        if lost := [
            row.cells["patient"] for key, (row, _) in patients.items() if key not in listed
        ]:
            notes.append(
                f"Labelled patients who are not in {slide_table.name} {count_and_first(lost)}."
            )
        return entries, notes

    def _read(self, path: Path, index: BarcodeIndex, *columns: str) -> _Read:
        table = layouts.open_label_table(path, {c: self._headings(c) for c in columns})
        if table is None:
            raise self._without(path, columns[0])
        if layouts.has_labelled_parts(table) and not any(map(self._named, columns)):
            read = _Read(layouts.rows_of_parts(table), {}, [])
        else:
            titles, notes = self._titles(table, index, columns)
            rows, passed_over = layouts.rows_under(table, titles)
            read = _Read(rows, titles, notes + passed_over)
        for column in columns:
            blank = [row.line for row in read.rows if _is_blank(row, column)]
            is_optional = column == "patient" and not (self.slide_table or self.patient_column)
            if len(blank) == len(read.rows) and not is_optional:
                raise self._without(path, column, table.titles)
            if column in _NAMING and 0 < len(blank) < len(read.rows):
                raise InputError(
                    f"Row {blank[0]} of {path} names no {column}. Fill it in, or delete the row."
                )
        return read

    def _titles(
        self, table: Table, index: BarcodeIndex, columns: Sequence[str]
    ) -> tuple[dict[str, str | None], list[str]]:
        titles, notes = {}, []
        for column in columns:
            if name := self._named(column):
                titles[column] = layouts.title_named(table, name)
            else:
                titles[column] = layouts.title_among(table, HEADINGS[column])
        if "slide" in columns and not self.slide_column:
            titles["slide"] = layouts.slide_title(table, titles["slide"], index)
        if "label" in columns and not (self.label_column or titles["label"]):
            titles["label"] = layouts.label_title(table, set(titles.values()))
            notes.append(f"The labels are those under {titles['label']}.")
        return titles, notes

    def _without(self, path: Path, column: str, titles: Sequence[str] = ()) -> InputError:
        remedy = f"Name the column with --{column}-column"
        if titles := list(filter(None, titles)):
            remedy += f" (it has {first_few(titles, _TITLES_SHOWN)})"
        if column == "slide" and self.slide_table is None:
            remedy += ". If the table labels patients, list their slides with --slide-table"
        headings = " or ".join(self._headings(column)[:8])
        things = "statuses" if column in ("event", "censored") else f"{column}s"
        fault = f"{path} has no {things} in a column headed {headings}"
        if column == "slide" and titles and not self.slide_column:
            fault += ", and no other column has the embeddings' ids or barcodes"
        return InputError(f"{fault}. {remedy}.")


def _entry(row: Row, label: Label | None) -> LabelRow:
    patient = "" if _is_blank(row, "patient") else row.cells["patient"]
    return LabelRow(row.cells["slide"], patient, label, row.line, row.others)


def _is_blank(row: Row, column: str) -> bool:
    cell = row.cells[column]
    if column == "patient" and not same_id(cell, row.cells.get("slide", cell)):
        return is_gap(cell)  # or else all slides of unknown patients would be one patient's
    return not cell


def _for_each_slide(
    entries: Sequence[LabelRow], index: BarcodeIndex, labels_patients: bool = False
) -> tuple[list[LabelRow], list[str]]:
    """Replace each barcode by its slides. A patient's label does not go to normal tissue."""
    meanings = [index.meaning(entry.slide) for entry in entries]
    listed_more_closely = {patient_in(id_key(entry.slide)) for entry in entries}
    named = {s for own in meanings if own.level is Level.SLIDE for s in own.slide_ids}
    found, normal, unsure = [], set(), set()
    for entry, (level, slide_ids) in zip(entries, meanings, strict=True):
        # CAMELYON17 gives a patient's stage among the labels of that patient's slides.
        if level is Level.PATIENT and id_key(entry.slide) in listed_more_closely:
            continue
        if not slide_ids:
            found.append(entry)
        for slide_id in slide_ids:
            if level is not Level.SLIDE and slide_id in named:
                continue
            own = entry._replace(slide=slide_id)
            if same_id(entry.patient, entry.slide):
                own = own._replace(patient=patient_in(slide_id) or entry.patient)
            is_patients_label = own.label is not None and (
                labels_patients or level is Level.PATIENT
            )
            if is_patients_label and is_normal_tissue(slide_id):
                normal.add(slide_id)
                own = own._replace(label=None)
            elif is_patients_label and not labels_patients and id_key(slide_id).startswith("c3"):
                unsure.add(slide_id)
            found.append(own)
    notes = []
    if normal:
        notes.append(
            "Slides of normal tissue do not take their patient's label "
            f"{count_and_first(sorted(normal))}. To use them, label them by slide or by sample."
        )
    if unsure:
        notes.append(
            f"Warning: {len(unsure):,} CPTAC slides take their patient's label, but their ids do "
            "not tell tumour from normal tissue. List the tumour slides with --slide-table."
        )
    return found, notes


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
    missing = set(filter(is_gap, set(keys))) - set(map(label_key, classes))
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
    gaps = {cell for cell, key in zip(cells, keys, strict=True) if key in missing}
    if words := sorted(filter(is_gap_in_words, gaps)):
        notes.append(f"Read as no label, unless --class names them: {', '.join(words)}.")
    return [chosen.get(key) for key in keys], notes
