from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_ttis.cli import options
from napari_ttis.cli import table_options as tables
from napari_ttis.cli import training_options as shared
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.settings import SETTINGS, Settings

if TYPE_CHECKING:
    from napari_ttis.cohort.evaluation.study import Evaluation

_FOLDS = 3


def evaluate(
    embeddings: shared.Embeddings,
    labels: tables.Labels,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new folder, or that of an unfinished run.")
    ],
    arch: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"{shared.ARCHITECTURES}; repeat it. By default abmil."),
    ] = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR",
            help=f"Ready fold checkpoints, in place of training; repeat it. {options.OWN_CODE}.",
        ),
    ] = None,
    splits: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The split files of --model. Another cohort needs none."),
    ] = None,
    ablate: Annotated[
        bool, typer.Option("--ablate", help="Also vary the views, K and the ratio.")
    ] = False,
    group_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Keep each group, such as a site, within one fold."),
    ] = None,
    calibrate: Annotated[
        bool,
        typer.Option(
            "--calibrate", help="Also test TTIS with a shift learnt on validation slides."
        ),
    ] = False,
    no_evidence: options.NoEvidence = False,
    annotations: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Outlined foci, one file for each slide.")
    ] = None,
    focus: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="The label of foci; repeat it.")
    ] = None,
    slide_table: tables.SlideTable = None,
    slide_column: tables.SlideColumn = None,
    patient_column: tables.PatientColumn = None,
    label_column: tables.LabelColumn = None,
    class_names: shared.Classes = None,
    folds: Annotated[int | None, typer.Option(metavar="N", min=2, help="By default 3.")] = None,
    epochs: shared.Epochs = None,
    patience: shared.Patience = None,
    learning_rate: shared.LearningRate = None,
    width: shared.Width = None,
    option: options.ModelOptions = None,
    clusters: Annotated[
        int | None, typer.Option(metavar="K", help=SETTINGS["clusters"]["help"])
    ] = None,
    ratio: Annotated[
        float, typer.Option(metavar="R", help=SETTINGS["ratio"]["help"])
    ] = Settings().ratio,
    draws: Annotated[
        int, typer.Option(metavar="N", min=1, max=100, help="Random samples of each slide.")
    ] = 5,
    class_vectors: options.ClassVectorsFile = None,
    aligned: options.AlignedFolder = None,
    slides: options.SlideFolder = None,
    patch_size: options.PatchSize = None,
    mpp: options.SlideScales = None,
    seed: shared.Seed = 0,
    device: options.Device = "auto",
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
    allow_mismatch: options.AllowMismatch = False,
    task: tables.TaskName = None,
    time_column: tables.TimeColumn = None,
    event_column: tables.EventColumn = None,
    censored_column: tables.CensoredColumn = None,
) -> "Evaluation":
    """Compare all patches, random sampling and TTIS on labelled slides. A second run resumes.
    \f
    Parameters
    ----------
    embeddings, labels, out : str or Path
        A folder with one file for each slide, their label table, and a new folder.
    arch, model, ...
        The options of `napari-ttis evaluate`, with `class_names` for `--class`.

    Returns
    -------
    Evaluation
        Its `predictions`, `metrics` and `table(name)` are DataFrames; `failed` names the slides
        that could not be tested.

    Examples
    --------
    >>> study = ttis.evaluate("bags", "labels.csv", "study", arch="abmil", width=8, epochs=1)
    >>> len(study.predictions)
    24
    """
    from napari_ttis.cohort.recipes import recipe_for
    from napari_ttis.cohort.workers import Workers

    settings = Settings(clusters=clusters, ratio=ratio, seed=seed)
    trains = any(v is not None for v in (arch, folds, epochs, patience, learning_rate, width))
    for is_wrong, message in (
        (splits and not model, "--splits describes a model's training. Give it with --model."),
        (model and trains, "--model takes the place of training. Drop --arch and its settings."),
        (option and not model, "--option describes ready checkpoints. Give them with --model."),
        (focus and not annotations, "--focus chooses among annotations. Give --annotations."),
        (
            annotations and mpp is None and not slides,
            "The sizes of foci need the slides' µm/px. Give --slides, or --mpp.",
        ),
    ):
        if is_wrong:
            raise InputError(message)
    options.check_aligned(aligned, class_vectors)
    recipes = [
        recipe_for(name, epochs=epochs, patience=patience, learning_rate=learning_rate, width=width)
        for name in (() if model else arch or ["abmil"])
    ]
    out = out.expanduser().absolute()
    pool = Workers(workers, scheduler, device)

    from napari_ttis.cohort.evaluation.conditions import Design
    from napari_ttis.cohort.evaluation.study import Study
    from napari_ttis.io.labels import LabelTable
    from napari_ttis.io.model_code import named_model

    study = Study(
        embeddings=embeddings,
        labels=LabelTable(
            path=labels,
            slide_table=slide_table,
            slide_column=slide_column,
            patient_column=patient_column,
            label_column=label_column,
            task=task,
            time_column=time_column,
            event_column=event_column,
            censored_column=censored_column,
        ),
        class_names=class_names or (),
        design=Design(settings, draws, ablate, evidence=not no_evidence, calibrate=calibrate),
        group_column=group_column,
        allow_mismatch=allow_mismatch,
        recipes=list({recipe.architecture: recipe for recipe in recipes}.values()),
        folds=folds or _FOLDS,
        models=list(map(named_model, model or ())),
        splits=splits,
        model_choices=options.model_choices(model[0], class_names, option) if model else {},
        class_vectors=class_vectors,
        aligned=aligned,
        annotations=annotations,
        focus_labels=focus or (),
        slides=slides,
        patch_size=patch_size,
        mpp=mpp,
        device=device,
    )
    with options.resumable(), pool:
        return study.run(out, pool, shared.say)
