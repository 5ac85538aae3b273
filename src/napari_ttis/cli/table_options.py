"""The options that describe a table of labels, or one of the slides' patients."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_ttis.core.errors import InputError

if TYPE_CHECKING:
    from napari_ttis.io.labels import LabelTable

Labels = Annotated[
    Path, typer.Option("--labels", metavar="TABLE", help="The labels, as CSV, TSV or Excel.")
]
SlideTable = Annotated[
    Path | None,
    typer.Option(metavar="TABLE", help="Each patient's slides, if --labels lists patients."),
]
SlideColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="By default slide_id or FILENAME.")
]
PatientColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="By default case_id, PATIENT, MRN or the like.")
]
LabelColumn = Annotated[str | None, typer.Option(metavar="NAME", help="By default label.")]
TaskName = Annotated[
    str | None,
    typer.Option("--task", metavar="NAME", help="regression, if the label is a number to predict."),
]
TimeColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="For survival, the time of follow-up.")
]
EventColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="For survival, a status whose 1 is the event.")
]
CensoredColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="For survival, a status whose 1 is censored.")
]


def patient_table(
    labels: Path | None,
    slide_column: str | None,
    patient_column: str | None,
    slide_table: Path | None = None,
) -> "LabelTable | None":
    """Give the table that names the slides' patients, for a command that needs no labels."""
    from napari_ttis.io.labels import LabelTable

    path = labels or slide_table
    if path is None:
        if slide_column or patient_column:
            raise InputError("--slide-column and --patient-column describe a table. Give --labels.")
        return None
    return LabelTable(
        path=path, slide_table=slide_table, slide_column=slide_column, patient_column=patient_column
    )


def advise_naming_patients() -> None:
    """Say what to do about a model that joins slides, when no slide's patient is known."""
    from napari_ttis.wording.patients import TRAINED_ON_PATIENTS

    typer.echo(f"{TRAINED_ON_PATIENTS} If a patient has several, name them with --labels.")
