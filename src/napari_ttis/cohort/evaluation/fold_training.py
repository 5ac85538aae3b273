"""Train a model of each architecture on each fold, and keep its checkpoint."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from napari_ttis.cohort.evaluation.trials import Trial, folder_name
from napari_ttis.cohort.folds import Fold
from napari_ttis.cohort.kept_bags import DeviceBags
from napari_ttis.cohort.recipes import TrainingRecipe
from napari_ttis.cohort.splitting import Partition, write_split
from napari_ttis.cohort.targets import LabelledSlide, Target
from napari_ttis.cohort.training import Epoch, train
from napari_ttis.cohort.workers import Workers
from napari_ttis.core.errors import InputError
from napari_ttis.io.checkpoints import read_model, save_model
from napari_ttis.io.files import check_writable
from napari_ttis.io.splits import read_split
from napari_ttis.io.tables import write_csv

_QUIET_SECONDS = 30


class _Training(NamedTuple):
    recipe: TrainingRecipe
    fold: Fold
    training: tuple[LabelledSlide, ...]
    validation: tuple[LabelledSlide, ...]

    @property
    def name(self) -> str:
        return f"{self.recipe.architecture}, fold {self.fold.number}"

    @property
    def history(self) -> Path:
        return self.fold.file.with_name(f"s_{self.fold.number}_history.csv")


def train_folds(
    recipes: Sequence[TrainingRecipe],
    splits: Sequence[Partition],
    target: Target,
    out: Path,
    pool: Workers,
    *,
    seed: int,
    device: str,
    patch_microns: float | None,
    say: Callable[[str], None],
) -> list[Trial]:
    """Write the splits and checkpoints as CLAM names them, so that they can be used again."""
    tables = [check_writable(out / "splits") / f"splits_{n}.csv" for n in range(len(splits))]
    for split, table in zip(splits, tables, strict=True):
        write_split(split, table)
    jobs = []
    for recipe in recipes:
        folder = check_writable(out / "models" / folder_name(recipe.architecture))
        for n, split in enumerate(splits):
            fold = Fold(n, folder / f"s_{n}_checkpoint.safetensors", read_split(tables[n]))
            jobs.append(_Training(recipe, fold, split.train, split.validation))
    meanwhile = say if pool.is_serial else None
    waiting = [job for job in jobs if not (job.fold.file.exists() and job.history.exists())]
    if done := len(jobs) - len(waiting):
        say(f"Resuming: {done} of {len(jobs)} models are trained.")
    # One worker's bags would take the room that another's training needs.
    bags = DeviceBags(may_keep=not pool.shares_a_gpu)
    shared = target, seed, device, patch_microns, bags, meanwhile
    try:
        for job, outcome in pool.map(_train, waiting, *shared):
            if isinstance(outcome, InputError):
                raise InputError(f"{job.name}: {outcome}")
            say(f"Trained {job.name}: {outcome}")
    finally:
        bags.release()
    trials = []
    for job in jobs:
        # From the file, since an earlier command may have trained it.
        info = read_model(job.fold.file, remembers=False).info
        test = splits[job.fold.number].test
        trials.append(Trial(job.recipe.architecture, job.fold, test, job.validation, info))
    return trials


def _train(
    job: _Training,
    target: Target,
    seed: int,
    device: str,
    patch_microns: float | None,
    bags: DeviceBags,
    say: Callable[[str], None] | None,
) -> str:
    """Train and save one fold's model, and say how that went."""
    last_word = time.monotonic()

    def on_epoch(epoch: Epoch) -> None:
        nonlocal last_word
        if say and time.monotonic() > last_word + _QUIET_SECONDS:
            say(f"{job.name}. {epoch.describe()}")
            last_word = time.monotonic()

    # Sums round differently on more threads, and training would magnify that into another model.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        trained = train(
            job.recipe,
            job.training,
            job.validation,
            target,
            seed=seed,
            device=device,
            allow_mismatch=True,  # the whole cohort has been checked
            patch_microns=patch_microns,
            bags=bags,
            on_start=lambda size: check_writable(job.history.parent, size),
            on_epoch=on_epoch,
        )
    finally:
        torch.set_num_threads(threads)
    save_model(trained.model, job.fold.file)
    history = [epoch.cells for epoch in trained.history]
    write_csv(job.history, history)
    return " ".join([f"{trained.describe()}.", *trained.model.info.notes])
