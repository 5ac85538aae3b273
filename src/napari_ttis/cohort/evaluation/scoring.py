"""Test a patient's slides under every model and condition. Their labels are not known here."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_ttis.cohort.evaluation.annotated import Annotated, FocusOutcome
from napari_ttis.cohort.evaluation.conditions import ALL, RANDOM, TTIS, Condition, Design
from napari_ttis.cohort.evaluation.faithfulness import MapTests, map_tests
from napari_ttis.cohort.reading import SlideFinder, SlideReader
from napari_ttis.cohort.workers import Work
from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.devices import choose_device
from napari_ttis.core.engine import Engine
from napari_ttis.core.errors import InputError
from napari_ttis.core.explaining.completion import ONLY_EVIDENCE, Wanted, complete
from napari_ttis.core.method.calibration import Calibration
from napari_ttis.core.model.own_model import OwnModel
from napari_ttis.core.model.tasks import Classification
from napari_ttis.core.patients import PatientEngine, PatientResult
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.provenance import OptionValue
from napari_ttis.core.records.result import Result, SplitStatus
from napari_ttis.io.files import check_writable
from napari_ttis.io.model_code import ModelCode, open_model
from napari_ttis.io.results import save_result
from napari_ttis.io.slides import open_slide
from napari_ttis.models.base import MilModel
from napari_ttis.wording.names import Names


class FoldModel(NamedTuple):
    """Name a fold's model that is to test a slide."""

    trial: int
    """This is its place among the study's trials."""
    checkpoint: Path | ModelCode
    split_status: SplitStatus
    result_file: Path | None
    """The result is saved here, unless this is None."""
    calibration: Calibration | None = None
    tests_maps: bool = True


class SlideTask(NamedTuple):
    slide_id: str
    file: Path
    models: tuple[FoldModel, ...]


class PatientTask(NamedTuple):
    """Name slides that are tested each alone and, if they are several, together."""

    patient: str
    slides: tuple[SlideTask, ...]


class Score(NamedTuple):
    """Hold what one model predicts for a slide or a patient, under every condition."""

    outputs: dict[Condition, Floats]
    """Each is (draws, C), or (draws, 1) for a number. Only random sampling has several draws."""
    patches: int
    kept_by_any_view: int
    foci: list[FocusOutcome]
    notes: tuple[str, ...]
    maps: MapTests | None = None
    threshold: float | None = None
    """This is the model's threshold, if it has one."""

    @property
    def task(self) -> Classification:
        return Classification(threshold=self.threshold)

    def calls(self, condition: Condition) -> Ints:
        """Give the class that is predicted in each draw."""
        return self.task.winner(self.outputs[condition])

    def confidence(self, condition: Condition) -> float:
        """Give the probability of the predicted class, in the first draw."""
        return float(self.outputs[condition][0, self.calls(condition)[0]])


@dataclass(frozen=True, kw_only=True)
class Scorer(SlideReader):
    """Say how each slide of an evaluation is read and tested, and keep the models open."""

    design: Design
    classes: int
    finder: SlideFinder
    model_choices: dict[str, Any] = field(default_factory=dict)
    options: dict[Path, dict[str, OptionValue]] = field(default_factory=dict)
    """Each checkpoint's options are given in full, since a worker remembers no answers."""
    allow_mismatch: bool = False
    device: str = "auto"
    annotated: Annotated | None = None
    _models: dict[Path | ModelCode, MilModel | OwnModel] = field(default_factory=dict, init=False)

    def microns_of(self, bag: Bag) -> float | None:
        """Give the side of a bag's patches in µm, with its slide's help, but read no pixels."""
        size, mpp = self.patch_size or bag.patch_size, self.scales.of(bag.slide_id)
        if bag.patch_microns is not None or size is None:
            return bag.patch_microns
        with suppress(InputError):  # the slide then fails by name
            if mpp is None and (slide := self.finder.slide_of(bag.slide_id)):
                mpp = open_slide(slide).mpp
        return None if mpp is None else size * mpp

    def opened(self, checkpoint: Path | ModelCode) -> MilModel | OwnModel:
        choices = dict(self.model_choices)
        if isinstance(checkpoint, Path):
            choices["options"] = self.options.get(checkpoint)
        return open_model(checkpoint, remembers=False, **choices)

    def model(self, checkpoint: Path | ModelCode) -> MilModel | OwnModel:
        """Return a model on the device. Each worker opens a checkpoint only once."""
        if checkpoint not in self._models:
            self._models[checkpoint] = self.opened(checkpoint).to(choose_device(self.device)[0])
        return self._models[checkpoint]

    def engine(
        self, checkpoint: Path | ModelCode, bag: Bag, guidance: ClassVectors | None
    ) -> Engine:
        return Engine(
            bag,
            self.model(checkpoint),
            device=self.device,
            guidance=guidance,
            allow_mismatch=self.allow_mismatch,
        )


class LoadedTask(NamedTuple):
    """Hold a task with its slide's bag and class vectors, ready to compute."""

    task: SlideTask
    bag: Bag
    guidance: ClassVectors | None


class _SlideScored(NamedTuple):
    scores: list[Score]
    runs: list[dict[Condition, Result]]
    """These are each model's runs of TTIS, from which the patient's predictions are made."""
    to_save: dict[Path, Result]


class Scored(NamedTuple):
    """Hold a patient's scores, and the results that are still to be saved, by their files."""

    slides: list[list[Score] | InputError]
    """Each slide has a score for each of its models."""
    joined: dict[int, Score]
    """These are the patient's, by each trial that tests several of the slides."""
    to_save: dict[Path, Result]


def read(task: SlideTask, scorer: Scorer) -> LoadedTask:
    bag, guidance = scorer.read(scorer.finder.find(task.slide_id, task.file))
    return LoadedTask(task, bag, guidance)


def read_patient(task: PatientTask, scorer: Scorer) -> tuple[str, list[LoadedTask | InputError]]:
    """Read a patient's slides, which a worker does while it computes the patient before."""
    return task.patient, list(map(Work(_score, (scorer,), read).loaded, task.slides))


def score_patient(loaded: tuple[str, list[LoadedTask | InputError]], scorer: Scorer) -> Scored:
    """Test each slide with each of its models, and then the slides together, unless one failed."""
    patient, slides = loaded
    outcomes = list(map(Work(_score, (scorer,), read).computed, slides))
    to_save: dict[Path, Result] = {}
    by_trial = defaultdict(list)
    is_whole = not any(isinstance(outcome, InputError) for outcome in outcomes)
    for slide, outcome in zip(slides, outcomes, strict=True):
        if isinstance(slide, InputError) or isinstance(outcome, InputError):
            continue
        to_save |= outcome.to_save
        for model, runs in zip(slide.task.models, outcome.runs, strict=True):
            by_trial[model.trial].append((model, slide, runs))
    joined = {}
    for trial, tested in by_trial.items():
        if is_whole and len(tested) > 1:
            models, own_slides, own_runs = zip(*tested, strict=True)
            joined[trial], found = _joined_score(patient, models[0], own_slides, own_runs, scorer)
            for model, result in zip(models, found.slides, strict=True):
                if file := model.result_file:
                    to_save[file] = replace(to_save[file], patient=result.patient)
    scores = [one if isinstance(one, InputError) else one.scores for one in outcomes]
    return Scored(scores, joined, to_save)


def save(scored: Scored, _: Scorer) -> Scored:
    """Save a patient's results, while the next patient computes, and return the scores."""
    for file, result in scored.to_save.items():
        check_writable(file.parent)
        save_result(result, file)
    return scored._replace(to_save={})


def _score(loaded: LoadedTask, scorer: Scorer) -> _SlideScored:
    """Test a slide with each of its models."""
    task, bag, guidance = loaded
    design = scorer.design
    latest: dict[int, Result] = {}  # by K: later models and ratios take over its clusters
    scored = _SlideScored([], [], {})
    for model in task.models:
        engine = scorer.engine(model.checkpoint, bag, guidance)
        runs: dict[Condition, Result] = {}
        for condition in design.conditions:
            if condition.method == TTIS:
                settings = replace(
                    design.settings, ratio=condition.ratio, clusters=condition.clusters
                )
                k = settings.clusters_for(len(bag))
                runs[condition] = latest[k] = engine.run(settings, reuse=latest.get(k))
        main, maps = runs[design.ttis], None
        _check_fit(main, model, scorer.classes)
        if model.calibration:
            shifted = replace(design.settings, calibration=model.calibration)
            runs[design.blends[-1]] = engine.run(shifted, reuse=main)
        if design.evidence and model.tests_maps:
            main = complete(engine, main, ONLY_EVIDENCE)
            outlined = scorer.annotated.outlined(main) if scorer.annotated else None
            maps = map_tests(engine, main, outlined)
        outputs = _outputs([loaded], runs, engine.predict, design)

        if model.result_file is not None:
            held_out = main.with_split_status(model.split_status)
            scored.to_save[model.result_file] = complete(engine, held_out, Wanted(design.evidence))
        foci = scorer.annotated.focus_outcomes(main) if scorer.annotated else []
        kept = int(np.count_nonzero(main.votes))
        notes = Names(are_hidden=False).notes(main.notes)
        threshold = main.model.threshold if main.model else None
        scored.scores.append(Score(outputs, len(bag), kept, foci, notes, maps, threshold))
        scored.runs.append(runs)
    return scored


def _joined_score(
    patient: str,
    model: FoldModel,
    slides: Sequence[LoadedTask],
    runs: Sequence[dict[Condition, Result]],
    scorer: Scorer,
) -> tuple[Score, PatientResult]:
    """Test a patient's slides together, with the patches that each condition chose in each."""
    design, bags = scorer.design, [slide.bag for slide in slides]
    engine = PatientEngine(bags, scorer.model(model.checkpoint), device=scorer.device)
    is_explained = design.evidence and model.result_file is not None
    joined = {
        condition: engine.predict(
            [own[condition] for own in runs], evidence=is_explained and condition == design.ttis
        )
        for condition in runs[0]
    }
    main = joined[design.ttis]
    notes = (note for result in main.slides for note in result.notes)
    score = Score(
        _outputs(slides, joined, engine.output_of, design),
        patches=sum(map(len, bags)),
        kept_by_any_view=sum(int(np.count_nonzero(result.votes)) for result in main.slides),
        foci=[],
        notes=Names(are_hidden=False).notes(notes),
        threshold=main.slides[0].model.threshold if main.slides[0].model else None,
    )
    return score, main.named(patient)


def _outputs(
    slides: Sequence[LoadedTask],
    runs: Mapping[Condition, Result | PatientResult],
    predict: Callable[[Ints], Floats],
    design: Design,
) -> dict[Condition, Floats]:
    """Give each condition's (draws, C) outputs. `predict` takes rows of the slides joined."""
    counts = [len(slide.bag) for slide in slides]
    starts = np.cumsum([0, *counts[:-1]])
    shuffles = [_shuffles(slide.task.slide_id, len(slide.bag), design) for slide in slides]
    by_condition: dict[Condition, Any] = {}
    for condition in design.conditions:
        if condition.method not in (ALL, RANDOM):
            views = runs[design.ttis].views
            found = (
                runs[condition].blend if condition in runs else views[condition.method].prediction
            )
            assert found is not None
            by_condition[condition] = np.array([found.output])
            continue
        budgets = list(map(replace(design.settings, ratio=condition.ratio).budget_for, counts))
        outputs = []
        # All patches are one draw whose budget is the whole bag.
        for draw in range(design.draws if condition.method == RANDOM else 1):
            parts = zip(shuffles, budgets, starts, strict=True)
            rows = [start + orders[draw][:budget] for orders, budget, start in parts]
            outputs.append(predict(np.sort(np.concatenate(rows))))
        by_condition[condition] = np.stack(outputs)
    return by_condition


def blends_and_baselines(loaded: LoadedTask, scorer: Scorer) -> list[tuple[Floats, Floats]]:
    """Return the probabilities of the blend and of all patches, for each of the task's models."""
    task, bag, guidance = loaded
    found = []
    result = None
    for model in task.models:
        engine = scorer.engine(model.checkpoint, bag, guidance)
        result = engine.run(scorer.design.settings, reuse=result)
        assert result.baseline is not None
        assert result.blend is not None
        found.append((result.blend.output, result.baseline.output))
    return found


def _check_fit(result: Result, model: FoldModel, classes: int) -> None:
    """Refuse a model that was trained on this slide, or that has another number of classes."""
    # No split has been applied yet, so a status can only come from the checkpoint's own record.
    if result.split_status is not None:
        raise InputError(
            f"Fold {model.split_status.fold} was trained on this slide or its patient, under "
            "another name. Keep one copy of each slide, and one name for each patient."
        )
    if len(result.class_names) != classes:
        raise InputError(
            f"The model predicts {len(result.class_names)} classes, but the labels have "
            f"{classes}. Give --class once for each of the model's."
        )


def _shuffles(slide_id: str, count: int, design: Design) -> list[Any]:
    """Return an order of the rows for each draw, the same for every worker and model."""
    digest = hashlib.sha256(slide_id.encode(errors="replace")).digest()
    random = np.random.default_rng([design.settings.seed, int.from_bytes(digest[:8])])
    return [random.permutation(count) for _ in range(design.draws)]
