from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_ttis.cli import options
from napari_ttis.core.errors import InputError

if TYPE_CHECKING:
    from napari_ttis.review.tissue_types import TissueTypes

_MOST_NAMED = 10


def types(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A folder of results, or a study.")
    ],
    count: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many types to find. By default, as before, or 12."),
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="By default, 0.")] = None,
    apply: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Use this cohort's saved types, with their names."),
    ] = None,
    name: Annotated[
        list[str] | None,
        typer.Option(metavar="N=NAME", help="Name a type; may be repeated. Namesakes are merged."),
    ] = None,
    embeddings: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Where the embeddings are, if they have moved."),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help=f"The model, if it has moved. {options.OWN_CODE}."),
    ] = None,
    option: options.ModelOptions = None,
    figure: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the types into a .png, .tiff, .pdf or .svg file."),
    ] = None,
    slides: options.SlideFolder = None,
    device: options.Device = "auto",
    allow_mismatch: options.AllowMismatch = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Find the tissue types that a cohort's slides share, and how much each counts."""
    names = dict(map(_numbered_name, name or ()))
    choices = options.model_choices(model, None, option)
    _check_figure(figure, slides, overwrite)

    from napari_ttis.cohort.tissue_types.plan import TypeOptions
    from napari_ttis.cohort.tissue_types.updating import update_types
    from napari_ttis.io.model_code import named_model, open_model
    from napari_ttis.wording.tissue_types import type_in_words

    wanted = TypeOptions(
        count=count,
        seed=seed,
        apply=apply,
        names=names,
        embeddings=embeddings or (),
        model=model and open_model(named_model(model), **choices),
        device=device,
        allow_mismatch=allow_mismatch,
        overwrite=overwrite,
    )
    stages: set[str] = set()

    def tell(stage: str, _done: float) -> None:
        if stage not in stages:
            stages.add(stage)
            typer.echo(f"{stage}…", err=True)

    found = update_types(folder, wanted, tell)
    lines = [type_in_words(row, found.census) for row in found.rows]
    typer.echo("\n".join([*lines, *found.notes, *(f"Wrote {file}" for file in found.table_files)]))
    if figure is not None:
        _draw(found, figure, slides, overwrite)
    for slide_id, reason in list(found.failed.items())[:_MOST_NAMED]:
        typer.echo(f"Error: {slide_id} is left out: {reason}", err=True)
    if found.failed:
        raise typer.Exit(1)


def _check_figure(file: Path | None, slides: Path | None, overwrite: bool) -> None:
    """Refuse a figure that could not be saved, before the types take minutes to find."""
    from napari_ttis.figures.options import format_of
    from napari_ttis.io.files import existing_folder
    from napari_ttis.io.overwriting import check_output

    if file is None:
        if slides is not None:
            raise InputError("--slides is for the pictures of the figure. Add --figure FILE.")
        return
    format_of(file)
    check_output(file, by="figure", overwrite=overwrite)
    if slides is not None:
        existing_folder(slides.expanduser(), "slides")


def _draw(found: "TissueTypes", file: Path, slides: Path | None, overwrite: bool) -> None:
    from napari_ttis.figures.options import FigureOptions
    from napari_ttis.figures.type_figure import type_figure
    from napari_ttis.io.overwriting import replacing

    drawn = type_figure(found, FigureOptions(), slides and slides.expanduser())
    with replacing(file, by="figure", inputs=drawn.inputs, overwrite=overwrite):
        drawn.save(file.expanduser())
    for note in drawn.notes:
        typer.echo(f"Note: {note}", err=True)
    typer.echo(f"Saved {file}: {drawn.size_in_words}. Its caption:\n{drawn.caption}")


def _numbered_name(typed: str) -> tuple[int, str]:
    number, sign, name = typed.partition("=")
    if not (sign and number.strip().isdecimal()):
        raise InputError(f"--name {typed} names no type. Write it as 3=stroma.")
    return int(number), name
