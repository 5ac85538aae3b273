from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from napari_ttis.cli import options
from napari_ttis.core.errors import InputError
from napari_ttis.figures import options as asked

_USUAL = asked.FigureOptions()


class FigureCommand(TyperCommand):
    """Lists the panels only when its own help is asked for, since their registry loads NumPy."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for option in self.params:
            if isinstance(option, TyperOption) and option.name == "panel":
                option.help = asked.panel_help()
        super().format_help(ctx, formatter)


def figure(
    results: Annotated[
        list[Path], typer.Argument(metavar="RESULT...", help="Saved results. Several become rows.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .tiff, .pdf or .svg file.")],
    panel: Annotated[list[str] | None, typer.Option(metavar="NAME")] = None,
    region: Annotated[
        str | None,
        typer.Option(metavar="X,Y,W,H", help="Show this level-0 box, with a locator inset."),
    ] = None,
    full_resolution: Annotated[
        bool,
        typer.Option("--full-resolution", help="Raise the dpi until the region loses no pixel."),
    ] = False,
    sheet: Annotated[
        str | None, typer.Option(metavar="BY", help="A sheet of patches, by cluster or by view.")
    ] = None,
    width: Annotated[
        str, typer.Option(metavar="MM", help="In mm, or single (85) or double (180).")
    ] = "double",
    max_height: Annotated[
        float, typer.Option(metavar="MM", help="Panels shrink to stay within this.")
    ] = _USUAL.max_height,
    dpi: Annotated[int, typer.Option(metavar="N", help="Of the pictures.")] = _USUAL.dpi,
    smoothing: Annotated[
        float, typer.Option(metavar="N", help="Smooth the maps of values over N patch widths.")
    ] = _USUAL.smoothing,
    colour_map: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="One of matplotlib's, for the maps of values."),
    ] = None,
    value_range: Annotated[
        str | None,
        typer.Option("--range", metavar="LOW,HIGH", help="The scale of the first map of values."),
    ] = None,
    hide_names: Annotated[
        bool,
        typer.Option("--hide-names", help="Leave out names and typed text, of the metadata too."),
    ] = False,
    slides: options.SlideFolder = None,
    slide: options.RenamedSlides = None,
    annotations: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="If they do not lie beside the slide; repeat in the results' order.",
        ),
    ] = None,
    scores: options.ScoreFiles = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw a figure for a paper, and print a caption for it."""
    asked.format_of(out)
    wanted = asked.FigureOptions(
        panels=tuple(map(asked.parse_panel, panel or ())),
        region=None if region is None else asked.parse_region(region),
        sheet=None if sheet is None else sheet.strip().lower(),
        width=asked.parse_width(width),
        max_height=max_height,
        dpi=dpi,
        full_resolution=full_resolution,
        hide_names=hide_names,
        smoothing=smoothing,
        colour_map=colour_map,
        value_range=None if value_range is None else asked.parse_range(value_range),
    )
    if annotations and not wanted.needs_annotations:
        raise InputError(
            "--annotations is given, but no panel shows them. Add --panel annotations, or lay them "
            "over another, as in --panel views+annotations."
        )
    slide_files = options.one_each(slide, "--slide", len(results))
    annotation_files = options.one_each(annotations, "--annotations", len(results))

    from napari_ttis.figures.figure import check_count, lay_out
    from napari_ttis.figures.subjects import subjects_for
    from napari_ttis.io.overwriting import replacing

    check_count(len(results))
    subjects = subjects_for(
        results,
        wanted,
        slides=slide_files,
        slide_index=options.slide_index(slides if wanted.needs_slide else None),
        annotations=annotation_files,
        scores=scores or (),
    )
    drawn = lay_out(subjects, wanted)
    inputs = [*results, *slide_files, *(scores or ()), *drawn.inputs]
    with replacing(out, by="figure", inputs=inputs, overwrite=overwrite):
        drawn.save(out.expanduser())
    for note in drawn.notes:
        typer.echo(f"Note: {note}", err=True)
    if wanted.needs_slide and any(subject.lacks_slide for subject in subjects):
        typer.echo("To show the tissue, give the slides' folder (--slides DIR).", err=True)
    typer.echo(f"Saved {out}: {drawn.size_in_words}.", err=True)
    typer.echo(drawn.caption)
