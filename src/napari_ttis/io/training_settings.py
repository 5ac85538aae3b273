"""What other software's checkpoints say of their training: task, classes, options and patients."""

import ast
import json
import math
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.provenance import REGRESSION
from napari_ttis.io.torch_files import StandIn, plain_value

MULTI_LABEL, CLASSIFICATION, SURVIVAL = "multilabel", "classification", "survival"

# Keys and values are compared in lower case, without punctuation.
_TASK_KEYS = ("task", "tasktype", "problemtype")
_TASKS = {
    MULTI_LABEL: ".*multilabel.*",
    CLASSIFICATION: ".*classification.*|binary|multiclass",
    SURVIVAL: ".*survival.*|surv|cox|timetoevent",
    REGRESSION: ".*regression.*",
}
_LOSS_KEYS = ("loss", "bagloss", "baseloss", "lossfn", "lossfunction", "losstype", "criterion")
_LOSSES = {
    MULTI_LABEL: ".*(bce|binarycrossentropy|multilabel).*|asl",
    SURVIVAL: ".*(surv|cox).*",
    REGRESSION: "(torchnn)?(mse|mae|l1|smoothl1|huber|meansquarederror)(loss)?",
}
_CLASS_KEYS = (
    *("categories", "classnames", "classes", "labelnames"),
    *("id2label", "label2id", "labeldict", "labelmap", "classtoidx"),
)
# As in {"loss": {"name": "cox"}}, these stand for the key above them.
_NAMING_KEYS = ("name", "type", "target", "classpath")
_PATHO_BENCH_KEYS = ("tasktype", "idcol", "combineslidesperpatient")
_PATHO_BENCH_FILE = "the run's config.json"
_HUGGING_FACE_STEMS = ("model", "pytorch_model")
_CLAM_STEM = re.compile(r"s_\d+_.*checkpoint")
_DSMIL_STEM = re.compile(r"fold_\d+_\d+|mil_threshold_fold_\d+")
_CHIEF_MODEL = "CHIEF_survival"
_VERSION_DEPTH = 3
_LARGEST_FILE_BYTES = 1 << 20


class Setting(NamedTuple):
    key: str
    value: Any
    place: str
    """Where it is written, for messages."""
    is_stray: bool = False
    """Whether its file may describe another model."""


class TrainedTask(NamedTuple):
    kind: str
    evidence: str
    is_certain: bool
    """Whether the run's own settings name it, rather than a loss or a data set."""
    is_stray: bool = False
    """Whether the file that names it may describe another model."""
    loss: str = ""
    """The loss of a survival model, in lower case and without punctuation, if it is named."""


class TrainingSettings:
    """The settings in a checkpoint, outermost first, then those in the files written beside it."""

    def __init__(self, content: object, checkpoint: Path) -> None:
        self._checkpoint = checkpoint
        self._own = list(_settings(content, "the checkpoint"))
        self._all = self._own + list(_settings_beside(checkpoint))

    def task(self) -> TrainedTask | None:
        named = next(self._tasks(_TASK_KEYS, _TASKS), None)
        implied = next(self._tasks(_LOSS_KEYS, _LOSSES), None)
        # A classifier may still have a sigmoid for each class.
        if named and implied and (named.kind, implied.kind) == (CLASSIFICATION, MULTI_LABEL):
            return implied
        task = named or implied
        if task and implied and task.kind == implied.kind:
            return task._replace(loss=implied.loss)
        if task is None and self.is_stamps():  # it had no other task before it named them
            return TrainedTask(
                CLASSIFICATION, "STAMP wrote it and named no other task", is_certain=True
            )
        return task

    def class_names(self, outputs: int) -> tuple[str, ...] | None:
        """The names in the order of the outputs, if all lists of a fitting length agree."""
        lists = {_in_order(value) for key, value, *_ in self._all if key in _CLASS_KEYS}
        fitting = [
            names
            for names in lists
            if len(set(names)) == len(names) == max(2, outputs)
            and all(names)
            and names[0] != "LABEL_0"  # Hugging Face's placeholder
        ]
        return fitting[0] if len(fitting) == 1 else None

    def value(self, name: str) -> str | int | None:
        """The value of a setting, if it has just one."""
        wanted = _bare(name)
        values = {s.value for s in self._all if s.key == wanted and isinstance(s.value, str | int)}
        return values.pop() if len(values) == 1 else None

    def has(self, name: str) -> bool:
        """Tell whether the checkpoint itself holds anything under this name."""
        return any(setting.key == _bare(name) for setting in self._own)

    def training_patients(self) -> tuple[str, ...]:
        """Give those that STAMP lists. Its `valid_patients` are a cross-validation's test fold."""
        return next((_in_order(v) for key, v, *_ in self._own if key == "trainpatients"), ())

    def median_risk(self) -> tuple[float, ...]:
        """Give the training patients' median risk that STAMP records, alone, or else nothing."""
        found = [value for key, value, *_ in self._own if key == "trainpredmedian"]
        return tuple(v for v in found[:1] if isinstance(v, int | float) and math.isfinite(v))

    def target(self) -> str | None:
        """Give the column that STAMP trained a regression on."""
        column = self.value("ground_truth_label")
        return None if column is None else str(column)

    def is_stamps(self) -> bool:
        """Tell whether STAMP wrote the checkpoint."""
        return self.has("stamp_version") or (self.has("train_patients") and self.has("categories"))

    def is_chiefs_cox_model(self) -> bool:
        """Tell whether the settings of CHIEF's survival code lie where that code has them."""
        return self.value("model_name") == _CHIEF_MODEL

    def names_a_loss(self) -> bool:
        """Tell whether any loss is named, known or not."""
        return any(setting.key in _LOSS_KEYS and setting.value for setting in self._all)

    def stamp_release(self) -> tuple[int, ...]:
        """Give the numbers of STAMP's version, or none if the checkpoint does not state it."""
        return next((_release(v) for key, v, *_ in self._own if key == "stampversion"), ())

    def joins_slides(self) -> bool:
        """Tell whether a bag in training was all of a patient's slides, as it is in STAMP."""
        if self.is_stamps():
            return True
        # Patho-Bench joins the slides of a sample, which in some tasks is one slide.
        has_cases = self.value("id_col") not in (None, "slide_id")
        return has_cases and self.value("combine_slides_per_patient") is True

    def thresholds(self, outputs: int) -> tuple[float, ...]:
        """Give the thresholds that DSMIL's training writes beside its weights, if it has."""
        name = self._checkpoint.stem.replace("mil_weights_fold", "mil_threshold_fold")
        file = self._checkpoint.with_name(f"{name}.json")
        if not (_DSMIL_STEM.fullmatch(name) and file.is_file()):
            return ()
        with suppress(OSError, ValueError, TypeError):
            found = list(map(float, json.loads(file.read_bytes())))
            if len(found) == outputs and all(value >= 0 for value in found):
                # A ROC curve's first threshold lies above every probability.
                return tuple(min(value, 1.0) for value in found)
        raise InputError(
            f"{file.name} should list a threshold for each of its {outputs} outputs. Put back the "
            "file that its training wrote."
        )

    def _tasks(self, keys: tuple[str, ...], patterns: dict[str, str]) -> Iterator[TrainedTask]:
        for index, (key, value, place, is_stray) in enumerate(self._all):
            text = type(value).__name__ if isinstance(value, StandIn) else value
            if value is True and key in _TASKS:
                key, text = _TASK_KEYS[0], key
            if key in keys and isinstance(text, str):
                for kind, pattern in patterns.items():
                    if re.fullmatch(pattern, _bare(text)):
                        is_own = index < len(self._own) or place == _PATHO_BENCH_FILE
                        is_certain = is_own and _bare(text) == kind
                        loss = _bare(text) if key in _LOSS_KEYS else ""
                        yield TrainedTask(
                            kind, f"{place} has {key} = {text}", is_certain, is_stray, loss
                        )


def _bare(text: str) -> str:
    return re.sub("[^a-z0-9]", "", text.lower())


def _settings(content: object, place: str) -> Iterator[Setting]:
    """Every named value, breadth first. Configuration objects can refer to one another."""
    queue, seen = deque([("", plain_value(content))]), set()
    while queue:
        parent, group = queue.popleft()
        if not isinstance(group, dict) or id(group) in seen:
            continue
        seen.add(id(group))
        for name, stored in dict.items(group):
            if isinstance(name, str):
                key = parent if _bare(name) in _NAMING_KEYS else _bare(name)
                queue.append((key, value := plain_value(stored)))
                yield Setting(key, value, place)
        # An object's attributes, as of argparse's Namespace.
        if isinstance(group, StandIn):
            queue.append((parent, group.state))


def patho_bench_split(checkpoint: Path) -> Path | None:
    """Give the table of folds that Patho-Bench's run was trained on, where it was at the time."""
    config = checkpoint.parent.resolve().parent.with_name("config.json")
    with suppress(OSError, ValueError, LookupError, TypeError):
        datasets = json.loads(config.read_text(encoding="utf-8-sig"))["dataset"]["child_datasets"]
        return Path(datasets["labels"]["split"]["path"])
    return None


def _settings_beside(checkpoint: Path) -> Iterator[Setting]:
    # Beside a file of another name, config.json may describe another model. It can then raise a
    # doubt about the task, but names no class.
    for setting in _settings_in(checkpoint.with_name("config.json"), json.loads):
        if checkpoint.stem in _HUGGING_FACE_STEMS:
            yield setting
        elif setting.key in _TASK_KEYS + _LOSS_KEYS:
            yield setting._replace(is_stray=True)
    # Patho-Bench's checkpoints lie in RUN/checkpoints/fold_K, and its settings in RUN.
    if (folds := checkpoint.parent.resolve().parent).name == "checkpoints":
        for setting in _settings_in(folds.with_name("config.json"), json.loads):
            if setting.key in _PATHO_BENCH_KEYS:
                yield setting._replace(place=_PATHO_BENCH_FILE)
    # CLAM and the code bases that grew from it print a dict there.
    if _CLAM_STEM.fullmatch(checkpoint.stem):
        for file in sorted(checkpoint.parent.glob("experiment_*.txt")):
            yield from _settings_in(file, ast.literal_eval)
        # CHIEF's lie in RUN/weights/best_checkpoints, and its settings in RUN.
        for file in sorted(folds.parent.glob("cfg*.yaml")):
            yield from _settings_in(file, _chiefs_cox_settings)


def _chiefs_cox_settings(text: str) -> dict[str, str]:
    """Read the two lines that mark CHIEF's Cox model. Its YAML has tags that only it can parse."""
    wanted = {"model_name": _CHIEF_MODEL, "loss": "cox"}
    lines = re.findall(r"^ +(model_name|loss): +(?:&\w+ +)?['\"]?(\w+)", text, re.MULTILINE)
    return wanted if dict(lines) == wanted else {}


def _settings_in(file: Path, parse: Callable[[str], object]) -> Iterator[Setting]:
    with suppress(OSError, ValueError, SyntaxError, TypeError, RecursionError):
        if file.is_file() and file.stat().st_size <= _LARGEST_FILE_BYTES:
            yield from _settings(parse(file.read_text(encoding="utf-8-sig")), file.name)


def _release(version: object) -> tuple[int, ...]:
    """Read a version's numbers from text, or from any form in which `packaging` pickles them."""
    if isinstance(version, str):
        return tuple(map(int, re.findall(r"\d+", version)[:3]))
    parts = [getattr(version, "state", None)]
    for _ in range(_VERSION_DEPTH):
        parts = [tuple(dict.values(part)) if isinstance(part, dict) else part for part in parts]
        groups = [part for part in parts if isinstance(part, tuple) and part]
        for group in groups:
            if all(type(number) is int for number in group):
                return group
        parts = [part for group in groups for part in group]
    return ()


def _in_order(classes: object) -> tuple[str, ...]:
    """Class names from a list, or from a dict of names to numbers or back. Otherwise empty."""
    if isinstance(classes, dict):
        pairs = [(_name(key), _name(value)) for key, value in dict.items(classes)]
        numbers = [str(index) for index in range(len(pairs))]
        for numbered in (dict(pairs), {number: name for name, number in pairs}):
            if numbered.keys() == set(numbers):
                return tuple(numbered[number] for number in numbers)
    return tuple(map(_name, classes)) if isinstance(classes, list | tuple) else ()


def _name(stored: object) -> str:
    value = plain_value(stored)
    return str(value).strip() if isinstance(value, str | int | float) else ""
