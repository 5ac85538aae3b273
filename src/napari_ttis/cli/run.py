from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from napari_ttis.cli import options
from napari_ttis.cli import table_options as tables
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.settings import MOST_SEEDS, SETTINGS, Settings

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
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help=f"A MIL checkpoint or, with --splits, a folder of folds. {options.OWN_CODE}.",
        ),
    ] = None,
    splits: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The folds' split files, to use each slide's held-out fold."
        ),
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Each slide's patient, to predict for the patients too."
        ),
    ] = None,
    slide_table: tables.SlideTable = None,
    slide_column: tables.SlideColumn = None,
    patient_column: tables.PatientColumn = None,
    slides: options.SlideFolder = None,
    class_names: options.ClassNames = None,
    option: options.ModelOptions = None,
    patch_size: options.PatchSize = None,
    mpp: options.SlideScales = None,
    fix_coords: options.FixCoords = None,
    class_vectors: options.ClassVectorsFile = None,
    aligned: options.AlignedFolder = None,
    clusters: Annotated[int | None, _setting("clusters", metavar="K")] = _DEFAULTS.clusters,
    ratio: Annotated[float, _setting("ratio", metavar="R")] = _DEFAULTS.ratio,
    views: Annotated[list[str] | None, _setting("views", "--view", metavar="NAME")] = None,
    seed: Annotated[int, _setting("seed", metavar="N")] = _DEFAULTS.seed,
    n_init: Annotated[int, _setting("n_init", metavar="N")] = _DEFAULTS.n_init,
    temperature: Annotated[float, _setting("temperature", metavar="T")] = _DEFAULTS.temperature,
    seeds: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=MOST_SEEDS, help="Give the prediction's range over N seeds."
        ),
    ] = 1,
    no_evidence: options.NoEvidence = False,
    deletion_curve: Annotated[
        bool,
        typer.Option(
            "--deletion-curve", help="Test the evidence, for the figure panel 'deletion'."
        ),
    ] = False,
    device: options.Device = "auto",
    calibration: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The calibration.json of 'evaluate --calibrate'."),
    ] = None,
    overwrite: options.Overwrite = False,
    allow_mismatch: options.AllowMismatch = False,
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Run TTIS without a window, and save one result per slide. A second run resumes."""
    settings = Settings(
        clusters=clusters,
        ratio=ratio,
        views=tuple(views or _DEFAULTS.views),
        seed=seed,
        n_init=n_init,
        temperature=temperature,
    )
    choices = options.model_choices(model, class_names, option)
    options.check_aligned(aligned, class_vectors)
    if mpp is not None and slides is None:
        raise InputError("--mpp describes the slides. Give their folder with --slides.")
    table = tables.patient_table(labels, slide_column, patient_column, slide_table)
    if splits is not None and model is None:
        raise InputError("--splits describes a model's training. Give the model with --model.")
    if splits is None and model is not None and model.is_dir():
        raise InputError(
            f"{model} is a folder. Name one checkpoint, or give the split files with --splits."
        )

    from napari_ttis.cohort.workers import Workers
    from napari_ttis.core.explaining.completion import Wanted

    pool = Workers(workers, scheduler, device)

    from napari_ttis.case.bag_files import embedding_files, first_bag, folders_passed_over
    from napari_ttis.case.placement import parse_correction
    from napari_ttis.cli.run_log import RunLog
    from napari_ttis.cohort.batch import Batch, Recipe
    from napari_ttis.cohort.fold_files import open_folds, read_folds
    from napari_ttis.cohort.reading import cohort_scales
    from napari_ttis.core.devices import choose_device
    from napari_ttis.io.calibrations import load_calibrations
    from napari_ttis.io.class_vectors import load_class_vectors
    from napari_ttis.io.model_code import named_model, open_model

    if not pool.is_remote:
        description = choose_device(device)[1]
    folds, example = None, partial(first_bag, embeddings)
    models: dict[int | None, Any] = {}
    if model and splits:
        opened = open_folds(read_folds(named_model(model), splits), choices, example)
        folds, models = [fold for fold, _ in opened], {fold.number: own for fold, own in opened}
    elif model:
        models[None] = open_model(named_model(model), example=example, **choices)
    files = embedding_files(embeddings)
    scales = cohort_scales(mpp, files, slides)
    for note in scales.notes:
        typer.echo(note)
    recipe = Recipe(
        models=models,
        settings=settings,
        device=device,
        patch_size=patch_size,
        scales=scales,
        correction=parse_correction(fix_coords),
        guidance=load_class_vectors(class_vectors) if class_vectors else None,
        overwrite=overwrite,
        allow_mismatch=allow_mismatch,
        wanted=Wanted(not no_evidence, seeds=seeds, deletion_curve=deletion_curve),
        calibrations=load_calibrations(calibration) if calibration else None,
    )
    batch = Batch(files, out, recipe, slides=slides, aligned=aligned, folds=folds, labels=table)
    for note in (*folders_passed_over(embeddings), *(batch.notes if models else ())):
        typer.echo(note)
    if any(own.info.joins_slides for own in models.values()) and not batch.knows_patients:
        tables.advise_naming_patients()
    if batch.unfinished and not pool.is_remote:
        typer.echo(f"Device: {description}.")
    for line in filter(None, {own.info.options_in_words for own in models.values()}):
        typer.echo(line)
    log = RunLog(len(files), batch)
    try:
        with log.progress:
            batch.run(pool, log.tell, log.tell_patient)
    except KeyboardInterrupt:
        log.stopped()
        raise typer.Exit(options.INTERRUPTED) from None
    log.finished(out)
    if batch.unfinished:
        raise typer.Exit(1)
