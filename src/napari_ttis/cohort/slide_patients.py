"""Whose each slide is: from a table, or else from the ids of public cohorts."""

from collections.abc import Collection
from dataclasses import replace

from napari_ttis.core.errors import InputError
from napari_ttis.io.files import existing_file, source_of
from napari_ttis.io.ids import IdIndex, named_patient, patient_in, patient_key
from napari_ttis.io.labels import LabelTable
from napari_ttis.io.remembered import recall


def patients_of(slide_ids: Collection[str], table: LabelTable | None) -> dict[str, str]:
    """Give each slide's patient, in one spelling. Slides of unknown patients are left out.

    The table need not have labels. Its column of patients is the one that was last named for it.
    """
    stated = _stated_in(table, slide_ids) if table else {}
    spellings: dict[str, str] = {}
    return {
        slide_id: spellings.setdefault(patient_key(name), name)
        for slide_id in sorted(slide_ids)
        if (name := stated.get(slide_id) or patient_in(slide_id))
    }


def check_names_a_patient(
    table: LabelTable | None, owners: dict[str, str], slide_ids: Collection[str]
) -> None:
    """Refuse a table after which `patients_of` still knows the patient of none of these slides."""
    if table is not None and owners.keys().isdisjoint(slide_ids):
        raise InputError(
            f"{table.slide_table or table.path} names the patient of none of these slides, such as "
            f"{next(iter(slide_ids))}. Name its columns with --slide-column and --patient-column, "
            "or leave it out."
        )


def _stated_in(table: LabelTable, slide_ids: Collection[str]) -> dict[str, str]:
    if table.patient_column is None:
        file = existing_file(table.slide_table or table.path, "a table")
        answers = recall("tables", source_of(file))
        table = replace(table, patient_column=answers.get("patient_column"))
    index = IdIndex(slide_ids)
    stated: dict[str, str] = {}
    for row in table.patients(slide_ids):
        slide_id, patient = index.find(row.slide), named_patient(row.slide, row.patient)
        if slide_id is None or not patient:
            continue
        if patient_key(first := stated.setdefault(slide_id, patient)) != patient_key(patient):
            raise InputError(
                f"{table.slide_table or table.path} gives the slide {slide_id} to both {first} "
                f"and {patient} (row {row.line}). Keep one row for it."
            )
    return stated
