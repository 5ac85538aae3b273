"""Find a cross-validation's checkpoints, pair each with its split file, and open them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_ttis.cohort.folds import Fold
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.own_model import OwnModel, weights_digest
from napari_ttis.core.suffixes import MODELS
from napari_ttis.io.files import existing_path
from napari_ttis.io.model_code import Example, ModelCode, open_model
from napari_ttis.io.splits import (
    Split,
    folds_in,
    has_parts,
    numbered_splits,
    read_split,
    split_source,
)
from napari_ttis.io.training_settings import patho_bench_split
from napari_ttis.models.base import MilModel

_CHECKPOINT = re.compile(r"s_(\d+)(?:_latest)?_checkpoint|fold_?(\d+)(?:_.*)?", re.IGNORECASE)
_FOLD_FOLDER = re.compile(r"(?:split|fold)[-_]?(\d+)", re.IGNORECASE)
_EPOCH = re.compile(r"epoch_(\d+)\.pt")
_LAYOUTS = "s_0_checkpoint.pt, split-0/model.ckpt or fold_0/epoch_9.pt"


def read_folds(model: Path | ModelCode, splits: Path) -> list[Fold]:
    """Pair each checkpoint with its split, by the number in their names.

    Either may be a folder. One checkpoint and one split are a pair whatever their names.
    """
    splits = split_source(existing_path(splits, "a fold's split"))
    tables = {number: [splits] for number in folds_in(splits)} or numbered_splits(splits)
    is_one_split = len(tables) < 2 and (splits.is_file() or has_parts(splits))
    if isinstance(model, ModelCode):
        if is_one_split or not tables:
            return [Fold(next(iter(tables), 0), model, read_split(splits))]
        return [_fold(n, replace(model, fold=n), own, splits) for n, own in sorted(tables.items())]
    model = existing_path(model, "a trained model")
    checkpoints = _numbered_checkpoints(model)
    if model.is_file() and is_one_split and not (_CHECKPOINT.fullmatch(model.stem) and tables):
        return [Fold(next(iter(tables or checkpoints), 0), model, read_split(splits))]
    if not checkpoints:
        raise InputError(
            f"{model} {'holds no' if model.is_dir() else 'is no'} checkpoint named like "
            f"{_LAYOUTS}, so the folds cannot be told. Name them so, or give one checkpoint "
            "and its one split file."
        )
    return [
        _fold(n, _only_one(n, files), tables.get(n, []), splits)
        for n, files in sorted(checkpoints.items())
    ]


def folds_of(model: Path | ModelCode, splits: Path | None, labels: Path) -> list[Fold]:
    """List a model's folds. Without `splits`, those of its training count, if they are found."""
    if splits is None and isinstance(model, Path):
        splits = _own_splits(existing_path(model, "a trained model"))
    if splits is not None:
        return read_folds(model, splits)
    checkpoints = checkpoints_in(model) if isinstance(model, Path) else {0: model}
    first = next(iter(checkpoints.values()))
    if isinstance(first, Path) and patho_bench_split(first) and folds_in(labels):
        raise InputError(
            f"{labels.name} lists folds, so {first.name} may have been trained on these slides. "
            "Give the k=all.tsv of its training with --splits, also for an external test."
        )
    unknown = Split(Path(model.name), frozenset(), frozenset(), frozenset())
    return [Fold(number, checkpoint, unknown) for number, checkpoint in checkpoints.items()]


def _own_splits(model: Path) -> Path | None:
    """Find the splits where the tool that numbered these checkpoints leaves them."""
    if not (numbered := _numbered_checkpoints(model)):
        return None
    checkpoint = next(iter(numbered.values()))[0].absolute()
    if (table := patho_bench_split(checkpoint)) and table.is_file():
        return table
    is_in_a_fold = _FOLD_FOLDER.fullmatch(checkpoint.parent.name)
    home = checkpoint.parent.parent if is_in_a_fold else checkpoint.parent
    for folder in (model, home) if model.is_dir() else (home,):
        tables = (table for own in numbered_splits(folder).values() for table in own)
        if any(file.is_file() for file in (split_source(folder), *tables)):
            return folder
    return None


def checkpoints_in(model: Path) -> dict[int, Path]:
    """Give each fold's checkpoint, by its number. A file whose name has none is fold 0."""
    model = existing_path(model, "a trained model")
    found = _numbered_checkpoints(model)
    if model.is_file():
        return {next(iter(found), 0): model}
    if not found:
        raise InputError(
            f"{model} holds no checkpoint named like {_LAYOUTS}, so the folds cannot be "
            "told. Name them so, or give one checkpoint."
        )
    return {number: _only_one(number, files) for number, files in sorted(found.items())}


def open_folds(
    folds: Sequence[Fold], choices: dict[str, Any], example: Example | None
) -> list[tuple[Fold, MilModel | OwnModel]]:
    """Open each fold's model, and add to the fold what its checkpoint records of its training."""
    opened: list[tuple[Fold, MilModel | OwnModel]] = []
    by_weights: dict[str, Fold] = {}
    for fold in folds:
        model = open_model(fold.checkpoint, example=example, **choices)
        module = model.module if isinstance(model, OwnModel) else model
        # By the tensors, since torch.save writes a file's name into it.
        twin = by_weights.setdefault(weights_digest(module), fold)
        if twin.split != fold.split:
            raise InputError(
                f"Folds {twin.number} and {fold.number} of {fold.checkpoint.name} have the very "
                "same weights, so they cannot have been trained on different splits. Give each "
                "fold its own model, or give the one split file that this model was trained on."
            )
        if opened and (first := opened[0][1]).class_names != model.class_names:
            raise InputError(
                f"{first.info.name} has the classes {', '.join(first.class_names)}, but "
                f"{model.info.name} has {', '.join(model.class_names)}. Keep the folds of one "
                "training in a folder of their own."
            )
        recorded = getattr(module, "training_slides", None)
        opened.append((replace(fold, training_slides=recorded), model))
    return opened


def _only_one(number: int, files: list[Path]) -> Path:
    if len(files) > 1:
        raise InputError(f"{files[0]} and {files[1].name} are both fold {number}. Keep one there.")
    return files[0]


def _fold(number: int, checkpoint: Path | ModelCode, tables: list[Path], splits: Path) -> Fold:
    if not tables and splits.is_file() and folds_in(splits):
        raise InputError(f"{splits} has no fold {number}. Give the file that the training used.")
    if not tables:
        raise InputError(
            f"{checkpoint.name} needs splits_{number}.csv, which was not found at {splits}. "
            "Give the folder of split files that the training used."
        )
    split, *others = (read_split(table, number) for table in tables)
    for other in others:
        if other != split:
            raise InputError(
                f"{split.path} and {other.path.name} divide the slides differently. "
                "Keep only the one that the training used."
            )
    return Fold(number, checkpoint, split)


def _numbered_checkpoints(path: Path) -> dict[int, list[Path]]:
    """Find the checkpoints that are numbered by their own names, or else by their folders'."""
    found: dict[int, list[Path]] = {}
    for file in _checkpoints_within(path) if path.is_dir() else [path]:
        if file.suffix.lower() in MODELS and (match := _CHECKPOINT.fullmatch(file.stem)):
            found.setdefault(int(match[1] or match[2]), []).append(file)
    if found:
        return found
    if path.is_file():
        match = _FOLD_FOLDER.fullmatch(path.absolute().parent.name)
        return {int(match[1]): [path]} if match else {}
    for folder in (path, *sorted(path.glob("*")), *sorted(path.glob("checkpoints/*"))):
        match = _FOLD_FOLDER.fullmatch(folder.absolute().name)
        if match and (files := _tested_checkpoints(folder)):
            found.setdefault(int(match[1]), []).extend(files)
    return found


def _tested_checkpoints(folder: Path) -> list[Path]:
    """Choose among one fold's checkpoints as STAMP and Patho-Bench do when they test."""
    files = _checkpoints_within(folder)
    if (best := folder / "model.ckpt") in files:
        return [best]
    epochs = {int(match[1]): file for file in files if (match := _EPOCH.fullmatch(file.name))}
    return [epochs[max(epochs)]] if epochs and len(epochs) == len(files) else files


def _checkpoints_within(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob("[!.]*")) if file.suffix.lower() in MODELS]
