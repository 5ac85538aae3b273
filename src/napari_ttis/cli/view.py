from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import napari_ttis as ttis
from napari_ttis.cli import options
from napari_ttis.core.errors import InputError
from napari_ttis.io import suffixes

if TYPE_CHECKING:
    from napari_ttis.gui.dock import Dock


def view(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[SLIDE | RESULT]", help="A slide, or a saved .ttis result."),
    ] = None,
    embeddings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The slide's patch embeddings (HDF5).")
    ] = None,
    model: options.ModelFile = None,
    class_names: options.ClassNames = None,
    option: options.ModelOptions = None,
    patch_size: options.PatchSize = None,
    slides: options.SlideFolder = None,
    run: Annotated[bool, typer.Option("--run", help="Run TTIS at once.")] = False,
    screenshot: options.Screenshot = None,
) -> None:
    """Open a slide or a saved result in the viewer."""
    from napari_ttis.io.files import existing_file
    from napari_ttis.io.slides import find_slide

    choices = options.model_choices(model, class_names, option)
    for path, kind in (
        (file, "a slide or result"),
        (embeddings, "patch embeddings"),
        (model, "a model"),
    ):
        if path is not None:
            existing_file(path, kind)
    slide, result = file, None
    if file is not None and file.suffix.lower() in suffixes.RESULTS:
        slide, result = None, file
    if run and not (embeddings or result):
        raise InputError("--run needs patch embeddings. Give them with --embeddings.")
    if slides is not None and slide is None and (result or embeddings):
        name = ttis.load_result(result).slide_id if result else suffixes.id_of(embeddings or Path())
        slide = find_slide(slides, name)
    options.require_display()

    def start(dock: "Dock") -> None:
        workspace = dock.workspace
        if result:
            workspace.open_result(result)
        if slide:
            workspace.open_slide(slide)
        if embeddings:
            workspace.open_embeddings(embeddings, patch_size)
        if model:
            workspace.open_model(model, choices)
        if run:
            workspace.run()

    from napari_ttis.gui.launch import launch

    launch(start, screenshot)
