from pathlib import Path
from typing import Annotated

import typer

from napari_ttis.cli import options
from napari_ttis.cli.review import WorklistPath

Reviews = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH", help="A review file or folder outside the worklist; may be repeated."
    ),
]
OnePerson = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="One person wrote all review files of this name."),
]
SeveralPeople = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Each review file of this name is another person's."),
]


def summary(
    worklist: WorklistPath,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="An .xlsx workbook, .csv tables, or .geojson.")
    ],
    reviews: Reviews = None,
    one_person: OnePerson = None,
    several_people: SeveralPeople = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Gather the reviewers' answers: whether the model helped, and how far they agree."""
    from napari_ttis.review.summary import require_reviews, summarise
    from napari_ttis.review.summary_files import write_summary
    from napari_ttis.review.verdict import verdict
    from napari_ttis.review.worklist import open_worklist

    opened = open_worklist(worklist)
    found = summarise(
        opened, reviews or (), one_person=one_person or (), several_people=several_people or ()
    )
    require_reviews(found, opened)
    files = write_summary(found, out, worklist=opened.path, overwrite=overwrite)
    typer.echo(verdict(found.assistance))
    for one, other, stage, slides, agreed, _, kappa, unsure in found.tables["Agreement"][1]:
        line = f"{one} and {other}, {stage} answers: {agreed} of {slides} agree"
        line += ", κ undefined" if kappa is None else f", κ {kappa:.2f}"
        typer.echo(f"{line} ({unsure} more unsure)" if unsure else line)
    typer.echo("\n".join([*found.notes, *(f"Wrote {file}" for file in files)]))
