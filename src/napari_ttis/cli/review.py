from pathlib import Path
from typing import Annotated

import typer

from napari_ttis.cli import options

WorklistPath = Annotated[
    Path,
    typer.Argument(metavar="WORKLIST", help="A folder of results, a study, or a table of slides."),
]


def review(
    worklist: WorklistPath,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose review it is. By default, yours.")
    ] = None,
    blind: Annotated[
        bool | None,
        typer.Option(
            "--blind/--no-blind",
            help="Hide names, labels and results until a diagnosis is committed. "
            "By default, as this reviewer left it, or as it was packed.",
            show_default=False,
        ),
    ] = None,
    overview: Annotated[
        bool, typer.Option("--overview", help="Start with the table and the map of all slides.")
    ] = False,
    slides: options.SlideFolder = None,
    screenshot: options.Screenshot = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Work through a list of slides, and save each answer at once."""
    from napari_ttis.io.files import existing_folder, existing_path

    existing_path(worklist, "the worklist")
    if slides is not None:
        existing_folder(slides, "slides")
    options.require_display()
    from napari_ttis.gui.launch import launch_review

    with options.saving_screenshot(screenshot, overwrite, worklist):
        launch_review(
            lambda dock: dock.open(worklist, reviewer, blind, slides, overview), screenshot
        )
