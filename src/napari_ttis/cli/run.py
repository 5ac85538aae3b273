from pathlib import Path
from typing import Annotated, Any

import typer

import napari_ttis as ttis
from napari_ttis.cli import options
from napari_ttis.core.settings import SETTINGS, Settings

_DEFAULTS = Settings()


def _setting(name: str, *flags: str, metavar: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=SETTINGS[name]["help"])


def run(
    embeddings: Annotated[
        list[Path],
        typer.Argument(metavar="EMBEDDINGS...", help="Embedding files, or folders of them."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the results and predictions.csv go.")
    ],
    model: options.ModelFile = None,
    slides: options.SlideFolder = None,
    class_names: options.ClassNames = None,
    option: options.ModelOptions = None,
    patch_size: options.PatchSize = None,
    mpp: options.Mpp = None,
    fix_coords: options.FixCoords = None,
    class_vectors: options.ClassVectorsFile = None,
    clusters: Annotated[int | None, _setting("clusters", metavar="K")] = _DEFAULTS.clusters,
    ratio: Annotated[float, _setting("ratio", metavar="R")] = _DEFAULTS.ratio,
    views: Annotated[list[str] | None, _setting("views", "--view", metavar="NAME")] = None,
    seed: Annotated[int, _setting("seed", metavar="N")] = _DEFAULTS.seed,
    n_init: Annotated[int, _setting("n_init", metavar="N")] = _DEFAULTS.n_init,
    temperature: Annotated[float, _setting("temperature", metavar="T")] = _DEFAULTS.temperature,
    device: Annotated[str, typer.Option(metavar="D", help="auto, or any torch device.")] = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace results that another model made.")
    ] = False,
) -> None:
    """Run TTIS without a window, and save one result per slide."""
    settings = Settings(
        clusters=clusters,
        ratio=ratio,
        views=tuple(views or _DEFAULTS.views),
        seed=seed,
        n_init=n_init,
        temperature=temperature,
    )
    choices = options.model_choices(model, class_names, option)

    from napari_ttis.analysis.placement import parse_correction
    from napari_ttis.cohort.batch import Batch, embedding_files
    from napari_ttis.overlay.captions import headline

    if mpp is not None and slides is None:
        raise ttis.InputError("--mpp describes the slides. Give their folder with --slides.")
    files = embedding_files(embeddings)
    batch = Batch(
        out=out,
        model=ttis.load_model(model, **choices) if model else None,
        settings=settings,
        device=device,
        slides=slides,
        patch_size=patch_size,
        mpp=mpp,
        correction=parse_correction(fix_coords),
        guidance=ttis.load_class_vectors(class_vectors) if class_vectors else None,
        overwrite=overwrite,
    )
    failures = 0
    for slide_id, outcome in batch.run(files):
        if isinstance(outcome, ttis.InputError):
            failures += 1
            typer.echo(f"Error: {slide_id}: {outcome}", err=True)
        else:
            sentence = headline(outcome).replace("\xa0", " ")
            typer.echo("\n  ".join([f"{slide_id}: {sentence}", *outcome.notes]))
    if failures:
        raise typer.Exit(1)
