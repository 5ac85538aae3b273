from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_ttis.cli import options
from napari_ttis.cli import table_options as tables
from napari_ttis.cli import training_options as shared
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.notes import NoteKind

if TYPE_CHECKING:
    from napari_ttis.models.base import MilModel


def train(
    embeddings: shared.Embeddings,
    labels: tables.Labels,
    arch: Annotated[str, typer.Option(metavar="NAME", help=f"{shared.ARCHITECTURES}.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .safetensors file to write.")],
    slide_table: tables.SlideTable = None,
    slide_column: tables.SlideColumn = None,
    patient_column: tables.PatientColumn = None,
    label_column: tables.LabelColumn = None,
    class_names: shared.Classes = None,
    epochs: shared.Epochs = None,
    patience: shared.Patience = None,
    learning_rate: shared.LearningRate = None,
    width: shared.Width = None,
    seed: shared.Seed = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    allow_mismatch: options.AllowMismatch = False,
    task: tables.TaskName = None,
    time_column: tables.TimeColumn = None,
    event_column: tables.EventColumn = None,
    censored_column: tables.CensoredColumn = None,
) -> "MilModel":
    """Train a MIL model on classes, on survival times or on numbers.
    \f
    Parameters
    ----------
    embeddings, labels : str or Path
        A folder with one file for each slide (or a root or a list of such), and their labels.
    arch, out, ...
        The options of `napari-ttis train`, with `class_names` for `--class`.

    Returns
    -------
    torch module
        The model, as `load_model` reads it from `out`.

    Examples
    --------
    >>> quick = {"width": 8, "epochs": 4, "learning_rate": 0.02}
    >>> model = ttis.train("bags", "labels.csv", "abmil", "m.safetensors", **quick)
    Saved m.safetensors...
    >>> model.class_names
    ('Normal', 'Tumour')
    """
    from napari_ttis.cohort.recipes import recipe_for

    recipe = recipe_for(
        arch, epochs=epochs, patience=patience, learning_rate=learning_rate, width=width
    )
    out = out.expanduser()
    split_file = out.with_suffix(".split.csv") if out.name else out
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give a file, such as {out / 'model.safetensors'}.")

    from napari_ttis.io.overwriting import OverwriteError, holds_work, refuse_input

    # Even this command's own checkpoint is somebody's work: its training may have taken days.
    for file in (out, split_file):
        refuse_input(file, [labels, slide_table])
        if holds_work(file) and not overwrite:
            raise OverwriteError(f"{file} exists.")

    from napari_ttis.cohort import splitting, training
    from napari_ttis.cohort.labels import read_cohort
    from napari_ttis.cohort.learning_check import REMEDIES
    from napari_ttis.core.devices import choose_device
    from napari_ttis.io.checkpoints import load_model, save_model
    from napari_ttis.io.files import check_writable
    from napari_ttis.io.labels import LabelTable

    table = LabelTable(
        path=labels,
        slide_table=slide_table,
        slide_column=slide_column,
        patient_column=patient_column,
        label_column=label_column,
        task=task,
        time_column=time_column,
        event_column=event_column,
        censored_column=censored_column,
    )
    table.refuse_without_classes({"--class": class_names})
    cohort = read_cohort(embeddings, table, class_names or ())
    for file in (out, split_file):
        refuse_input(file, (case.file for case in cohort.cases))
    for line in (cohort.describe(), *cohort.notes):
        shared.say(line)
    split = splitting.with_validation(cohort.cases, cohort.target, seed)
    split = splitting.without_idle_validation(split)
    for line in splitting.describe_validation([split]):
        shared.say(line)
    settings = recipe.describe(has_classes=cohort.target.task.has_classes)
    shared.say(
        f"{settings}. {len(split.train):,} slides to train on and "
        f"{len(split.validation):,} to validate, on {choose_device(device)[1]}."
    )
    check_writable(out.parent)
    trained = training.train(
        recipe,
        split.train,
        split.validation,
        cohort.target,
        seed=seed,
        device=device,
        allow_mismatch=allow_mismatch,
        on_start=lambda size: check_writable(out.parent, size),
        on_epoch=lambda epoch: shared.say(epoch.describe()),
    )
    save_model(trained.model, out)
    splitting.write_split(split, split_file)
    if part := trained.model.info.not_learnt_on:
        typer.echo(f"Warning: {NoteKind.NOT_LEARNT(part=part)} {REMEDIES[part]}")
    typer.echo(f"Saved {out}. {trained.best.describe()}")
    typer.echo(
        f"{trained.chosen_on.capitalize()} chose that epoch, so its score is too good. "
        "'evaluate' gives a fair one."
    )
    return load_model(out)
