from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_ttis.cli import options


def export(
    file: Annotated[Path, typer.Argument(metavar="RESULT", help="A saved .ttis result.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .geojson file for QuPath, or a .csv table.")
    ],
    slides: options.SlideFolder = None,
    origin: Annotated[
        Literal["bounds", "canvas"],
        typer.Option(
            case_sensitive=False,
            help="GeoJSON counts from the scanned bounds, as QuPath does, or from the whole "
            "canvas, as OpenSlide does.",
        ),
    ] = "bounds",
    scores: options.ScoreFiles = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Export a result's patches as GeoJSON for QuPath, or as a table."""
    from napari_ttis.case.loading import with_its_slide
    from napari_ttis.case.scores import with_scores
    from napari_ttis.core.records.notes import is_warning
    from napari_ttis.figures.exports import export_notes, export_result
    from napari_ttis.io.overwriting import replacing
    from napari_ttis.io.results import load_result

    result = load_result(file)
    # A result that was run with its slide holds all that an export needs.
    if slides is not None:
        result, _ = with_its_slide(result, slides=options.slide_index(slides))
    for table in scores or ():
        result = with_scores(result, table)
    inputs = [file, *result.input_files, *(scores or ())]
    with replacing(out, by="export", inputs=inputs, overwrite=overwrite):
        export_result(result, out, origin=origin)

    typer.echo(f"Wrote {out}")
    for note in export_notes(result, out.suffix, origin):
        typer.echo(f"{'Warning' if is_warning(note) else 'Note'}: {note}", err=True)
