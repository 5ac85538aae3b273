"""A cohort: the slides that have both embeddings and a label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from napari_ttis.case.bag_files import embedding_files, folders_passed_over
from napari_ttis.cohort.measured import with_times, with_values
from napari_ttis.cohort.slide_patients import in_one_spelling
from napari_ttis.cohort.targets import Classes, LabelledSlide, Target
from napari_ttis.core.errors import Answer, InputError, QuestionError
from napari_ttis.core.words import count_and_first, first_few
from napari_ttis.io.files import as_path, existing_folder, source_of
from napari_ttis.io.ids import (
    IdIndex,
    folded,
    id_key,
    named_patient,
    patient_in,
    patient_key,
    same_id,
    site_in,
)
from napari_ttis.io.labels import CLASSIFICATION, SURVIVAL, LabelRow, LabelTable, label_key
from napari_ttis.io.measures import Measure
from napari_ttis.io.patient_columns import SlideRow, likely_patient_columns
from napari_ttis.io.remembered import recall, remember
from napari_ttis.io.tables import plain_heading

MAX_CLASSES = 100
_OF_FOLLOW_UP = re.compile("time|days|months|years|surviv")


@dataclass(frozen=True)
class Cohort:
    cases: tuple[LabelledSlide, ...]
    """These are sorted by slide id, so that the order of a table's rows changes nothing."""
    target: Target
    notes: tuple[str, ...]
    """These say what was left out or assumed."""
    owners: dict[str, str]
    """This has the patient of every slide in the table, whether it is a case or not."""

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.target.task.class_names

    def patient_of(self, name: str) -> str:
        """Give the patient's `patient_key`. `name` may be a slide's id, or its file."""
        known = self.owners.get(name) or self.owners.get(id_key(name))
        return patient_key(known or patient_in(name) or name)

    def describe(self) -> str:
        labels = self.target.describe(self.cases)
        patients = len({case.patient for case in self.cases})
        return f"{len(self.cases):,} slides of {patients:,} patients: {labels}."


def read_cohort(
    folders: Path | Sequence[Path],
    table: LabelTable,
    class_names: Sequence[str] = (),
    group_column: str | None = None,
) -> Cohort:
    """Join embeddings and labels. Without `class_names`, every label is a class, in order.

    While a column other than `group_column` may be that of the patients, the user is asked once.
    """
    places = [folders] if isinstance(folders, Path) else folders
    if not places:
        raise InputError("No folder of embeddings was given. Name one.")
    files = embedding_files(
        [existing_folder(place.expanduser().absolute(), "embeddings") for place in places]
    )
    folder = " or ".join(map(str, places))
    notes = folders_passed_over([*places])
    cohort = _joined(files, folder, table, class_names, notes)
    source = source_of(as_path(table.slide_table or table.path))
    if table.patient_column is not None:
        remember("tables", source, patient_column=table.patient_column)
        return cohort
    if (question := _question_about_patients(cohort, table, group_column)) is None:
        return cohort
    answer = recall("tables", source).get("patient_column")
    if {"patient_column": answer} not in (each.keywords for each in question.answers):
        raise question
    cohort = _joined(files, folder, replace(table, patient_column=answer), class_names, notes)
    note = f"The patients are those under {answer}, as you said of this table before."
    return replace(cohort, notes=(note, *cohort.notes))


def _question_about_patients(
    cohort: Cohort, table: LabelTable, group_column: str | None
) -> QuestionError | None:
    cases = cohort.cases
    if all(same_id(patient_in(case.slide_id) or "", case.patient) for case in cases):
        return None  # Barcodes leave no doubt.
    rows = [SlideRow(c.patient, f"{c.label} {c.number}", dict(c.others)) for c in cases]
    are_known = any(not same_id(case.patient, case.slide_id) for case in cases)
    titles = [
        title
        for title in likely_patient_columns(rows)
        if plain_heading(title) != plain_heading(group_column or "")
        # Patients who tie in one endpoint tie in the others too.
        and not (table.kind == SURVIVAL and _OF_FOLLOW_UP.search(plain_heading(title)))
    ]
    if not titles:
        return None
    answers = [Answer(f"{title} names the patients", {"patient_column": title}) for title in titles]
    in_use = table.title_of_patients([case.slide_id for case in cases])
    words = f"{in_use} names them" if are_known else "Each slide is of another patient"
    return QuestionError(
        f"Which column of {(table.slide_table or table.path).name} names the patients? Several "
        f"slides share a value under {' and '.join(titles)}. If a patient's slides are both "
        "trained and tested on, the scores are too high.",
        [*answers, Answer(words, {"patient_column": in_use})],
    )


def _joined(
    files: dict[str, Path],
    folder: str,
    table: LabelTable,
    class_names: Sequence[str],
    of_folders: list[str],
) -> Cohort:
    entries, notes = table.read(files, class_names)
    source = table.slide_table or table.path
    index = IdIndex(files)
    labelled, lost = _by_slide(entries, index, source)
    for name in lost:
        if (padded := index.with_zeros(name)) and padded not in labelled:
            raise InputError(
                f"{source} lists {name}, but the embeddings are called {padded}. Excel may have "
                "dropped the zeros: format the column as Text, and type them again."
            )
    if not labelled:
        raise InputError(
            f"No labelled slide of {source} has embeddings in {folder}. The table has ids such as "
            f"{entries[0].slide}, and the folder such as {next(iter(files))}. Make them agree, or "
            "name the right columns with --slide-column and --label-column."
        )
    if bare := [slide_id for slide_id in files if slide_id not in labelled]:
        lack = "a time or a status" if table.kind == SURVIVAL else "a label"
        notes.append(f"Slides without {lack}, left out {count_and_first(bare)}.")
    if lost:
        notes.append(f"Labels without embeddings, left out {count_and_first(lost)}.")

    of_patients: list[str] = []
    patients = _patients(labelled, of_patients)
    columns = _with_sites({slide_id: dict(entry.others) for slide_id, entry in labelled.items()})
    slides = [
        LabelledSlide(s, patients[s], 0, files[s], (*columns[s].items(),)) for s in sorted(labelled)
    ]
    measures = {s: entry.label for s, entry in labelled.items() if isinstance(entry.label, Measure)}
    if table.kind == CLASSIFICATION:
        labels = {slide_id: str(entry.label) for slide_id, entry in labelled.items()}
        cases, target = _with_classes(slides, labels, class_names, table.path, notes)
    elif table.time_column:
        cases, target = with_times(slides, measures, table.time_column, table.path)
    else:
        cases, target = with_values(slides, measures, str(table.title_of_labels(files)), table.path)
    owners = {id_key(entry.slide): named_patient(entry.slide, entry.patient) for entry in entries}
    return Cohort(tuple(cases), target, (*of_folders, *notes, *of_patients), owners | patients)


def _with_classes(
    slides: Sequence[LabelledSlide],
    labels: dict[str, str],
    class_names: Sequence[str],
    table: Path,
    notes: list[str],
) -> tuple[list[LabelledSlide], Target]:
    """Label each slide with the number of its class, and leave out those of other classes."""
    names = _classes(set(labels.values()), class_names, table)
    numbers = {label_key(name): number for number, name in enumerate(names)}
    if others := [
        f"{s} ({label})" for s, label in labels.items() if label_key(label) not in numbers
    ]:
        notes.append(f"Slides of other classes, left out {count_and_first(others)}.")
    cases = [
        slide._replace(label=numbers[key])
        for slide in slides
        if (key := label_key(labels[slide.slide_id])) in numbers
    ]
    if len({case.label for case in cases}) < 2:
        raise InputError(
            f"The slides of {table} are labelled {first_few(sorted(set(labels.values())), 8)}, "
            f"but at least two of the classes ({', '.join(names)}) must occur. Check "
            "--label-column and --class."
        )
    return cases, Classes(names)


def _with_sites(columns: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """Add the site of TCGA barcodes to the slides' other columns, unless one of them tells it."""
    sites, titles = list(map(site_in, columns)), list(next(iter(columns.values())))
    if not all(sites):
        return columns
    for title in titles:
        cells = [own[title] for own in columns.values()]
        is_alike = len(set(zip(cells, sites, strict=True))) == len(set(cells)) == len(set(sites))
        if is_alike and "site" in plain_heading(title):
            return columns
    name = "tcga_site" if "site" in map(plain_heading, titles) else "site"
    return {s: own | {name: site_in(s) or ""} for s, own in columns.items()}


def _by_slide(
    entries: list[LabelRow], index: IdIndex, source: Path
) -> tuple[dict[str, LabelRow], list[str]]:
    """Give the labelled entries by slide id, and the names that have no embeddings."""
    found: dict[str, LabelRow] = {}
    lost, conflicts = [], []
    for entry in entries:
        if entry.label is None:
            continue
        if (slide_id := index.find(entry.slide)) is None:
            lost.append(entry.slide)
            continue
        first = found.setdefault(slide_id, entry)
        if (first.label, patient_key(first.patient)) != (entry.label, patient_key(entry.patient)):
            conflicts.append(f"{slide_id} (rows {first.line} and {entry.line})")
    if conflicts:
        raise InputError(
            f"{source} lists slides twice, with different labels or patients "
            f"{count_and_first(conflicts)}. Keep one row for each."
        )
    return found, list(dict.fromkeys(lost))


def _classes(labels: set[str], given: Sequence[str], table: Path) -> tuple[str, ...]:
    if given:
        if len({label_key(name) for name in given}) < len(given):
            raise InputError(f"The classes {', '.join(given)} repeat a name. Give each once.")
        return tuple(name.strip() for name in given)
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"{table} has {len(labels):,} different labels, but there may be {MAX_CLASSES} "
            "classes. Name the column of classes with --label-column, or predict a number with "
            "--task regression."
        )
    return tuple(sorted(labels, key=lambda name: name.zfill(9) if name.isdigit() else folded(name)))


def _patients(labelled: dict[str, LabelRow], notes: list[str]) -> dict[str, str]:
    given = {s: named_patient(entry.slide, entry.patient) for s, entry in sorted(labelled.items())}
    if not any(given.values()):
        has_column = any(entry.patient for entry in labelled.values())
        fault = "repeats the slides' ids as patients" if has_column else "names no patients"
        notes.append(
            f"The table {fault}, so the patients are read from the barcodes."
            if all(map(patient_in, given))
            else f"The table {fault}, so each slide counts as one. If a patient has several "
            "slides, the scores will be too high: name the patients under case_id."
        )
    return in_one_spelling(
        {s: patient or patient_in(s) or labelled[s].patient or s for s, patient in given.items()}
    )
