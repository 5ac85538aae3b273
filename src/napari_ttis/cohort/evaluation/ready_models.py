"""Find the slides on which checkpoints that were trained elsewhere can be tested fairly."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from napari_ttis.cohort.evaluation.trials import Trial
from napari_ttis.cohort.fold_files import open_folds
from napari_ttis.cohort.folds import Fold, Matched, Part
from napari_ttis.cohort.labels import Cohort
from napari_ttis.cohort.targets import LabelledSlide
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.tasks import Quantity, Task
from napari_ttis.core.records.provenance import ModelInfo, are_unnamed
from napari_ttis.core.words import count_and_first
from napari_ttis.io.labels import CLASSIFICATION, REGRESSION, SURVIVAL
from napari_ttis.io.model_code import Example, ModelCode
from napari_ttis.io.tables import plain_heading

_FLAGS = {
    CLASSIFICATION: "Drop --task and --time-column, and give its classes with --label-column",
    SURVIVAL: "Give --time-column, with --event-column or --censored-column",
    REGRESSION: "Give --task regression, with --label-column",
}
"""These flags say that the labels are of each kind."""
_Slides = tuple[LabelledSlide, ...]


class ReadyModels:
    """Hold the folds of each model that was trained elsewhere."""

    def __init__(
        self, models: Sequence[list[Fold]], choices: dict[str, Any], example: Example, kind: str
    ) -> None:
        """Open the checkpoints, and refuse any whose task is not the `kind` of the labels."""
        opened = [open_folds(folds, choices, example) for folds in models]
        self.infos: dict[Path | ModelCode, ModelInfo] = {
            fold.checkpoint: model.info for pairs in opened for fold, model in pairs
        }
        for info in self.infos.values():
            _check_task(info, kind)
        models = [[fold for fold, _ in pairs] for pairs in opened]
        kinds = [self.infos[folds[0].checkpoint].architecture for folds in models]
        self._models = {
            name if kinds.count(name) == 1 else f"{name} {kinds[: i + 1].count(name)}": folds
            for i, (name, folds) in enumerate(zip(kinds, models, strict=True))
        }
        orders = {info.task.class_names: path for path, info in self.infos.items()}
        if len(orders) > 1:
            found = " but ".join(f"{path} has {', '.join(names)}" for names, path in orders.items())
            raise InputError(f"The classes differ: {found}. Evaluate these models apart.")
        self._names = next(iter(orders))

    @property
    def class_names(self) -> tuple[str, ...]:
        """Give the classes, or none if neither the checkpoints nor the user named them."""
        return () if are_unnamed(self._names) else self._names

    def describe(self) -> list[str]:
        """Name each model's first checkpoint and options, but no folder: summaries are shared."""
        lines = []
        for name, (first, *others) in self._models.items():
            more = f" and {len(others)} more" if others else ""
            options = self.infos[first.checkpoint].options_in_words
            lines.append(f"{name}: from {first.checkpoint.name}{more}. {options}".strip())
        return lines

    def trials(self, cohort: Cohort) -> tuple[list[Trial], list[str]]:
        """Give the trials, and notes on the slides that none of them tests."""
        # The user's own model does not say how many classes it has until it has run.
        numbers = tuple(map(str, range(len(self._names or cohort.class_names))))
        if not self.class_names and cohort.class_names != numbers:
            raise InputError(
                f"The checkpoints do not name their {len(numbers)} classes, and the labels are "
                f"{', '.join(cohort.class_names)}. Give --class once for each, in the order that "
                "the training used."
            )
        notes = [note for info in self.infos.values() for note in info.notes]
        notes += _other_targets(self.infos.values(), cohort.target.task)
        trials = []
        for name, folds in self._models.items():
            slide_ids = [case.slide_id for case in cohort.cases]
            matches = [fold.match(slide_ids, cohort.patient_of) for fold in folds]
            part: Part = "test"
            if not cohort.target.task.has_classes and _is_scored_on_val(folds, matches):
                part, folds = "val", list(map(_with_val_as_test, folds))
                matches = [fold.match(slide_ids, cohort.patient_of) for fold in folds]
                notes.append(
                    f"The splits of {name} have no test part, so it is scored on val, as its "
                    "authors do. If val chose the epoch or a setting, that flatters the scores."
                )
            is_external = _is_another_cohort(folds, matches)
            slides: list[tuple[_Slides, _Slides]]
            if is_external:
                slides = [(_external_slides(name, folds, matches, cohort, notes), ())] * len(folds)
            else:
                slides = _slides_by_fold(folds, matches, cohort, notes)
            for fold, (test, validation) in zip(folds, slides, strict=True):
                info = self.infos[fold.checkpoint]
                trials.append(Trial(name, fold, test, validation, info, is_external, part))
        return trials, list(dict.fromkeys(notes))


def _check_task(info: ModelInfo, kind: str) -> None:
    task = info.task
    own = task.kind if isinstance(task, Quantity) else CLASSIFICATION
    if own == kind:
        return
    remedy = _FLAGS[own]
    if own == CLASSIFICATION:
        head = "hazards or cox:N" if kind == SURVIVAL else "regression:N"
        remedy += f". If it is a {kind} model, say so with --option head=, followed by {head}"
    raise InputError(f"{info.name} is a {own} model, but the flags ask for {kind}. {remedy}.")


def _other_targets(infos: Iterable[ModelInfo], task: Task) -> list[str]:
    """Note the regressions whose training's labels had another heading than these."""
    wanted = task.target if isinstance(task, Quantity) else None
    return [
        f"{info.architecture} was trained to predict {info.target}, and is scored against {wanted}."
        for info in infos
        if wanted and info.target and plain_heading(info.target) != plain_heading(wanted)
    ]


def _is_scored_on_val(folds: list[Fold], matches: list[Matched]) -> bool:
    """Tell splits of this very cohort that hold out only val, as PORPOISE's and Patch-GCN's do."""
    if any(fold.split.test or fold.training_slides for fold in folds):
        return False
    listed = {slide_id for own in matches for slide_id, parts in own.parts.items() if parts}
    has_val = all(any("val" in parts for parts in own.parts.values()) for own in matches)
    return has_val and len(listed) > len(matches[0].parts) / 2


def _with_val_as_test(fold: Fold) -> Fold:
    return replace(fold, split=replace(fold.split, val=frozenset(), test=fold.split.val))


def _is_another_cohort(folds: list[Fold], matches: list[Matched]) -> bool:
    """Tell a cohort that shares at most a few patients with the splits from their own."""
    if not any("test" in own for matched in matches for own in matched.parts.values()):
        return True
    listed = {slide_id for own in matches for slide_id, parts in own.parts.items() if parts}
    absent = sum(len(matched.absent) for matched in matches)
    lacks_their_tests = 2 * absent >= sum(len(fold.split.test) for fold in folds)
    return lacks_their_tests and 2 * len(listed) < len(matches[0].parts)


def _external_slides(
    name: str, folds: list[Fold], matches: list[Matched], cohort: Cohort, notes: list[str]
) -> _Slides:
    """Give the slides of another cohort, less any that one of the folds lists or has seen."""
    seen = [c.slide_id for c in cohort.cases if any(m.parts[c.slide_id] for m in matches)]
    if len(seen) == len(cohort.cases):
        raise InputError(
            f"{name} leaves nothing to test: it was trained or validated on every slide, or on its "
            "patient. Give another cohort, or the split files with --splits. If other patients "
            "merely have the ids of the training's, rename them."
        )
    if seen:
        notes.append(
            f"Slides of patients in the training of {name}, left out {count_and_first(seen)}."
        )
    if any(fold.split.train or fold.training_slides for fold in folds):
        notes.append(f"An external test: the training of {name} lists none of the tested slides.")
    else:
        notes.append(
            f"An external test, as you say: nothing tells which slides {name} was trained on. To "
            "check that these are others, give its split files with --splits."
        )
    left_out = set(seen)
    return tuple(case for case in cohort.cases if case.slide_id not in left_out)


def _slides_by_fold(
    folds: list[Fold], matches: list[Matched], cohort: Cohort, notes: list[str]
) -> list[tuple[_Slides, _Slides]]:
    """Give each fold's test and validation slides."""
    if folds[0].split.test_may_choose_epoch:
        notes.append(
            "STAMP may have chosen each epoch on the test fold, which flatters the scores."
        )
    slides = [
        _unseen_slides(fold, m, cohort, notes) for fold, m in zip(folds, matches, strict=True)
    ]
    times = Counter(case for test, _ in slides for case in test)
    if never := [case.slide_id for case in cohort.cases if case not in times]:
        notes.append(f"Slides that no fold tests, left out {count_and_first(never)}.")
    if again := [case.slide_id for case, count in times.items() if count > 1]:
        notes.append(f"Slides that several folds test, counted in each {count_and_first(again)}.")
    return slides


def _unseen_slides(
    fold: Fold, matched: Matched, cohort: Cohort, notes: list[str]
) -> tuple[_Slides, _Slides]:
    """Give a fold's test slides, less those of patients it has seen, and its validation slides."""
    file = fold.split.path
    parts, absent = matched
    if absent:
        notes.append(
            f"Test slides of {file.name} without a label or embeddings {count_and_first(absent)}."
        )
    listed = [case for case in cohort.cases if "test" in parts[case.slide_id]]
    if leaked := [case.slide_id for case in listed if parts[case.slide_id] != {"test"}]:
        notes.append(
            f"Test slides of {file.name} whose patient is also under train or val, or whom the "
            f"checkpoint knows from its training, left out "
            f"{count_and_first(leaked)}."
        )
    if not (test := tuple(case for case in listed if case.slide_id not in leaked)):
        reason = "none is in the cohort"
        if listed:
            reason = "every patient is also under train or val, or was in the checkpoint's training"
        raise InputError(
            f"{file} leaves nothing to test: it has {len(fold.split.test):,} slides under test, "
            f"and {reason}. Give the split files, embeddings and labels of one cohort. If other "
            "patients merely have the ids of the training's, rename them."
        )
    is_validation = (
        parts[case.slide_id] - {"patient", "recorded"} == {"val"} for case in cohort.cases
    )
    return test, tuple(compress(cohort.cases, is_validation))
