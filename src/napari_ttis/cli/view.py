from pathlib import Path
from typing import Annotated

import typer

from napari_ttis.cli import options
from napari_ttis.core import suffixes
from napari_ttis.core.errors import InputError
from napari_ttis.io.ids import id_of


def view(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[SLIDE | RESULT]", help="A slide, or a saved .ttis result."),
    ] = None,
    embeddings: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="The slide's patch embeddings; again for a second model's own."
        ),
    ] = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help=f"A MIL checkpoint; give two to compare them. {options.OWN_CODE}."
        ),
    ] = None,
    scores: options.ScoreFiles = None,
    class_names: options.ClassNames = None,
    option: options.ModelOptions = None,
    patch_size: options.PatchSize = None,
    mpp: options.Mpp = None,
    fix_coords: options.FixCoords = None,
    annotations: Annotated[
        Path | None, typer.Option(metavar="FILE", help="QuPath GeoJSON, or ASAP or Aperio XML.")
    ] = None,
    class_vectors: options.ClassVectorsFile = None,
    aligned: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The same patches, from the class vectors' encoder."),
    ] = None,
    slides: options.SlideFolder = None,
    run: Annotated[bool, typer.Option("--run", help="Run TTIS at once.")] = False,
    allow_mismatch: options.AllowMismatch = False,
    screenshot: options.Screenshot = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Open a slide or a saved result in the viewer. Matching files nearby are found."""
    from napari_ttis.case.placement import parse_correction
    from napari_ttis.case.slide_index import SlideIndex
    from napari_ttis.io.files import existing_path
    from napari_ttis.io.model_code import named_model
    from napari_ttis.io.results import load_result
    from napari_ttis.workspace.explore.request import Request

    bags, models = embeddings or [], list(map(named_model, model or ()))
    if len(models) > 2 or len(bags) > max(1, len(models)):
        raise InputError(
            "Give --model at most twice, and --embeddings once or once for each model."
        )
    bag, second_bag, *_ = *bags, None, None
    first, second, *_ = *models, None, None
    for path, kind in (
        (file, "a slide or result"),
        *((path, "patch embeddings") for path in bags),
        *((path, "a model") for path in models if isinstance(path, Path)),
        *((path, "scores") for path in scores or ()),
        (annotations, "annotations"),
        (class_vectors, "class vectors"),
        (aligned, "aligned embeddings"),
    ):
        if path is not None:
            existing_path(path, kind)
    slide, result = file, None
    if file is not None and file.suffix.lower() in suffixes.RESULTS:
        slide, result = None, file
    if run and not (embeddings or file):
        raise InputError("--run needs patch embeddings. Give them with --embeddings.")
    if slides is not None and slide is None and (result or embeddings):
        name = load_result(result).slide_id if result else id_of(bag or Path())
        slide = SlideIndex(slides).find(name)
    if result and not slide and (mpp or fix_coords):
        raise InputError("With a result, --mpp and --fix-coords need its slide: add --slides DIR.")
    request = Request(
        result=result,
        slide=slide,
        embeddings=bag,
        model=first,
        second_model=second,
        second_embeddings=second_bag,
        second_choices=options.model_choices(second, class_names, None) if second else None,
        scores=tuple(scores or ()),
        annotations=annotations,
        vectors=class_vectors,
        aligned=aligned,
        mpp=mpp,
        patch_size=patch_size,
        correction=parse_correction(fix_coords),
        choices=options.model_choices(first, class_names, option),
        allow_mismatch=allow_mismatch,
        run=run or (bool(scores or second) and not result),
    )
    options.require_display()

    from napari_ttis.gui.launch import launch

    with options.saving_screenshot(screenshot, overwrite, file, slide, *bags, *(model or ())):
        launch(lambda dock: dock.workspace.files.open(request), screenshot)
