"""Cross-validated checkpoints: which of them has not seen a slide."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.core.result import HELD_OUT, TRAINED_ON, UNKNOWN, Standing
from napari_ttis.io.files import existing_file
from napari_ttis.io.splits import Split, read_split
from napari_ttis.io.suffixes import MODELS
from napari_ttis.io.tables import TABLES

Part = Literal["test", "unlisted", "val", "train"]

# From the fairest to the least fair. Validation slides chose the checkpoint, so it has seen them.
_STATUS: dict[Part, str] = {
    "test": HELD_OUT,
    "unlisted": UNKNOWN,
    "val": TRAINED_ON,
    "train": TRAINED_ON,
}
_NOTES: dict[Part, str] = {
    "test": "Held out: this slide is in the test set of the model's fold ({}).",
    "unlisted": "It is unknown whether the model has seen this slide: the split of its fold ({}) "
    "does not list it.",
    "val": "Trained on: this slide is in the validation set of the model's fold ({}), which "
    "guided the training, so the prediction is no fair test.",
    "train": "Trained on: this slide is in the training set of the model's fold ({}), so the "
    "prediction is no fair test.",
}
_CHECKPOINT = re.compile(r"s_(\d+)_checkpoint", re.IGNORECASE)
_SPLIT = re.compile(r"splits_(\d+)(?:_bool)?", re.IGNORECASE)


@dataclass(frozen=True)
class Fold:
    number: int
    checkpoint: Path
    split: Split

    def part_of(self, slide_id: str) -> Part:
        # macOS stores the accents of a file's name apart from their letters.
        same = {slide_id, *(unicodedata.normalize(form, slide_id) for form in ("NFC", "NFD"))}
        if same & self.split.train:
            return "train"
        if same & self.split.val:
            return "val"
        return "test" if same & self.split.test else "unlisted"


class Assignment(NamedTuple):
    fold: Fold
    part: Part

    @property
    def status(self) -> str:
        return _STATUS[self.part]

    @property
    def standing(self) -> Standing:
        number = self.fold.number
        return Standing(status=self.status, fold=number, note=_NOTES[self.part].format(number))


def assign(folds: list[Fold], slide_id: str) -> Assignment:
    """The first fold that held this slide out, or failing that the one that saw least of it."""
    choices = (Assignment(fold, fold.part_of(slide_id)) for fold in folds)
    return min(choices, key=lambda choice: list(_STATUS).index(choice.part))


def read_folds(model: Path, splits: Path) -> list[Fold]:
    """Pair each checkpoint with its split, by the number in their names.

    Either may be a folder. One checkpoint and one split file are a pair whatever their names.
    """
    model, splits = model.expanduser().absolute(), splits.expanduser().absolute()
    if not model.is_dir():
        existing_file(model, "a trained model")
    if not splits.is_dir():
        existing_file(splits, "a fold's split")
    checkpoints = _numbered(model, _CHECKPOINT, MODELS)
    tables = _numbered(splits, _SPLIT, TABLES)
    if model.is_file() and splits.is_file() and not (checkpoints and tables):
        return [Fold(next(iter(checkpoints or tables), 0), model, read_split(splits))]
    if not checkpoints:
        raise InputError(
            f"{model} {'holds no' if model.is_dir() else 'is no'} checkpoint named like "
            "s_0_checkpoint.pt, so the folds cannot be told. Name them so, or give one checkpoint "
            "and its one split file."
        )
    return [_fold(n, files, tables.get(n, []), splits) for n, files in sorted(checkpoints.items())]


def _fold(number: int, checkpoints: list[Path], tables: list[Path], splits: Path) -> Fold:
    if len(checkpoints) > 1:
        raise InputError(
            f"{checkpoints[0]} and {checkpoints[1].name} are both fold {number}. Keep one there."
        )
    if not tables:
        raise InputError(
            f"{checkpoints[0].name} needs splits_{number}.csv, which was not found at {splits}. "
            "Give the folder of split files that the training used."
        )
    split, *others = map(read_split, tables)
    for other in others:
        if other != split:
            raise InputError(
                f"{split.path} and {other.path.name} divide the slides differently. "
                "Keep only the one that the training used."
            )
    return Fold(number, checkpoints[0], split)


def _numbered(
    path: Path, name: re.Pattern[str], suffixes: tuple[str, ...]
) -> dict[int, list[Path]]:
    found: dict[int, list[Path]] = {}
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file.suffix.lower() in suffixes and (match := name.fullmatch(file.stem)):
            found.setdefault(int(match[1]), []).append(file)
    return found
