"""Which slides are joined as one patient's: by a table, or else by the ids of public cohorts."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from napari_ttis.core.errors import InputError
from napari_ttis.core.words import count_and_first
from napari_ttis.io.barcodes import joined_patient
from napari_ttis.io.files import existing_file, source_of
from napari_ttis.io.ids import IdIndex, id_key, named_patient, patient_key
from napari_ttis.io.labels import LabelRow, LabelTable
from napari_ttis.io.remembered import recall


def find_patients(
    slide_ids: Collection[str], table: LabelTable | None
) -> tuple[dict[str, str], list[str]]:
    """Give each slide's patient in one spelling, and notes on slides that are not joined.

    Slides of unknown patients are left out. The table need not have labels.
    """
    names, absent = _stated_in(table, slide_ids) if table else ({}, [])
    listed, omitted = set(map(patient_key, names.values())), []
    for slide_id in sorted(set(slide_ids) - names.keys()):
        name = joined_patient(slide_id)
        if name and patient_key(name) in listed:
            omitted.append(slide_id)
        elif name:
            names[slide_id] = name
    notes = []
    if omitted:
        notes.append(
            f"Slides that the table omits, left out of their patients {count_and_first(omitted)}."
        )
    if absent:
        notes.append(
            f"Slides without embeddings, left out of their patients {count_and_first(absent)}."
        )
    return in_one_spelling(names), notes


def in_one_spelling(patients: Mapping[str, str]) -> dict[str, str]:
    """Sort the slides by id, and spell each one's patient as that patient's first slide does."""
    spellings: dict[str, str] = {}
    return {
        slide_id: spellings.setdefault(patient_key(name), name)
        for slide_id, name in sorted(patients.items())
    }


def patient_lookup(table: LabelTable, slide_ids: Collection[str]) -> Callable[[str], str]:
    """Make the `patient_of` that matches a split. It gives "" for a slide that the table lacks.

    It knows the table's other slides too, since a run is seldom given those of the training.
    """
    rows = _rows_with_patients(table, slide_ids)
    owners = {id_key(row.slide): row.patient for row in rows}
    owners |= {row.slide: row.patient for row in rows}
    return lambda name: patient_key(owners.get(name) or owners.get(id_key(name), ""))


def check_names_a_patient(
    table: LabelTable | None, owners: dict[str, str], slide_ids: Collection[str]
) -> None:
    """Refuse a table that leaves the patients of all these slides unknown."""
    if table is not None and owners.keys().isdisjoint(slide_ids):
        raise InputError(
            f"{table.slide_table or table.path} names the patient of none of these slides, such as "
            f"{next(iter(slide_ids))}. Name its columns with --slide-column and --patient-column, "
            "or leave it out."
        )


def _stated_in(table: LabelTable, slide_ids: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Give the patients of these slides, and the other slides that the table lists for them."""
    index = IdIndex(slide_ids)
    stated: dict[str, str] = {}
    others: dict[str, str] = {}
    for row in _rows_with_patients(table, slide_ids):
        slide_id, patient = index.find(row.slide), row.patient
        if slide_id is None:
            others[row.slide] = patient_key(patient)
        elif patient_key(first := stated.setdefault(slide_id, patient)) != patient_key(patient):
            raise InputError(
                f"{table.slide_table or table.path} gives the slide {slide_id} to both {first} "
                f"and {patient} (row {row.line}). Keep one row for it."
            )
    present = set(map(patient_key, stated.values()))
    return stated, [slide for slide, patient in others.items() if patient in present]


def _rows_with_patients(table: LabelTable, slide_ids: Collection[str]) -> list[LabelRow]:
    """List the table's rows that name a patient."""
    if table.patient_column is None:
        file = existing_file(table.slide_table or table.path, "a table")
        answers = recall("tables", source_of(file))
        table = replace(table, patient_column=answers.get("patient_column"))
    rows = table.patients(slide_ids)
    names = [named_patient(row.slide, row.patient) for row in rows]
    # A cell that repeats its slide's id names a patient only if another slide has that patient.
    known = set(map(patient_key, filter(None, names)))
    return [
        row._replace(patient=name or row.patient)
        for row, name in zip(rows, names, strict=True)
        if name or patient_key(row.patient) in known
    ]
