"""Test every trial on its slides."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from napari_ttis.cohort.evaluation import scoring
from napari_ttis.cohort.evaluation.assembling import StudyResults, assemble_results, can_be_joined
from napari_ttis.cohort.evaluation.reports import REPORTS
from napari_ttis.cohort.evaluation.resuming import SavedScores
from napari_ttis.cohort.evaluation.scoring import FoldModel, PatientTask, Scored, Scorer, SlideTask
from napari_ttis.cohort.evaluation.tables import result_path
from napari_ttis.cohort.evaluation.trials import Trial
from napari_ttis.cohort.read_ahead import readers_for
from napari_ttis.cohort.shortcuts import SlideGroups
from napari_ttis.cohort.targets import LabelledSlide, Target, by_patient
from napari_ttis.cohort.workers import Workers
from napari_ttis.core.errors import InputError
from napari_ttis.core.method.calibration import Calibration, offsets_from, vectors_digest
from napari_ttis.io.calibrations import save_calibrations
from napari_ttis.io.model_code import ModelCode


def learn_calibrations(
    trials: Sequence[Trial], scorer: Scorer, out: Path, pool: Workers
) -> dict[Path | ModelCode, Calibration]:
    """Learn and save each checkpoint's calibration, from its validation slides alone."""
    if bare := [trial.fold.split.path for trial in trials if not trial.validation]:
        raise InputError(
            f"--calibrate learns on validation slides, but {bare[0]} has none of this cohort "
            "under val. Add them, train again with --calibrate, or leave it out."
        )
    tasks, pairs = _tasks(trials, "validation", out, {}).values(), defaultdict(list)
    for task, found in pool.map(scoring.blends_and_baselines, tasks, scorer, read=scoring.read):
        if isinstance(found, InputError):
            raise InputError(f"{task.slide_id}: {found}")
        for model, pair in zip(task.models, found, strict=True):
            pairs[model.checkpoint].append(pair)
    calibrations = {}
    for checkpoint in (trial.fold.checkpoint for trial in trials):
        info = scorer.opened(checkpoint).info
        calibrations[checkpoint] = Calibration(
            offsets=offsets_from(pairs[checkpoint]),
            slides=len(pairs[checkpoint]),
            model=info.identity,
            settings=scorer.design.settings.sampling,
            checksum=info.checksum,
            class_vectors=vectors_digest(scorer.guidance),
        )
    save_calibrations(calibrations.values(), out / "calibration.json")
    return calibrations


def run_trials(
    trials: Sequence[Trial],
    scorer: Scorer,
    saved: SavedScores,
    out: Path,
    pool: Workers,
    say: Callable[[str], None],
    groups: SlideGroups | None,
    target: Target,
) -> StudyResults[Any]:
    """Test the slides that are not yet saved, reading and clustering each only once."""
    calibrations = {}
    if scorer.design.calibrate:
        say("Calibrating on the validation slides.")
        calibrations = learn_calibrations(trials, scorer, out, pool)
    slides = _tasks(trials, "test", out, calibrations)
    tasks = []
    for patient, cases in by_patient(list(slides)).items():
        together = [cases] if can_be_joined(cases) else [[case] for case in cases]
        tasks += [PatientTask(patient, tuple(slides[case] for case in own)) for own in together]
    waiting = [t for t in tasks if any(slide.slide_id not in saved.scores for slide in t.slides)]
    failed: list[str] = []
    done = len(slides) - sum(len(task.slides) for task in waiting)

    def record(task: PatientTask, scored: Scored | InputError) -> None:
        nonlocal done
        if isinstance(scored, InputError):
            scored = Scored([scored] * len(task.slides), {}, {})
        scores = {}
        for slide, own in zip(task.slides, scored.slides, strict=True):
            if isinstance(own, InputError):
                failed.append(slide.slide_id)
                say(f"Error: {slide.slide_id}: {own}")
            else:
                scores[slide.slide_id] = own
        saved.add(task.patient, scores, scored.joined)
        before, done = done, done + len(task.slides)
        # Report at each tenth of the slides.
        if done * 10 // len(slides) > before * 10 // len(slides):
            say(f"Tested {done:,} of {len(slides):,} slides.")

    files = (slide.file for task in waiting for slide in task.slides)
    pool.for_each(
        scoring.score_patient,
        waiting,
        scorer,
        read=scoring.read_patient,
        save=scoring.save,
        tell=record,
        readers=readers_for(files, max(len(task.slides) for task in tasks)),
    )
    scores = {
        (slide.slide_id, model.trial): score
        for slide in slides.values()
        for model, score in zip(slide.models, saved.scores.get(slide.slide_id, ()), strict=False)
    }
    if {trials[number].model for _, number in scores} != {trial.model for trial in trials}:
        raise InputError("No slide could be tested. Mend the faults named above.")
    kind = REPORTS[type(target)].outcome
    return assemble_results(
        kind, target, trials, scores, saved.joined, scorer.design, groups, failed
    )


def _tasks(
    trials: Sequence[Trial],
    part: Literal["test", "validation"],
    out: Path,
    calibrations: dict[Path | ModelCode, Calibration],
) -> dict[LabelledSlide, SlideTask]:
    """Make a task for each slide in this part of any trial, with the models that are to test it."""
    models: dict[LabelledSlide, list[FoldModel]] = defaultdict(list)
    for number, trial in enumerate(trials):
        checkpoint = trial.fold.checkpoint
        for case in getattr(trial, part):
            # Of several folds of a model that test a slide, only the first saves its result.
            is_first = all(trials[other.trial].model != trial.model for other in models[case])
            model = FoldModel(
                number,
                checkpoint,
                trial.split_status,
                out / result_path(trial.model, case.slide_id) if is_first else None,
                calibrations.get(checkpoint),
                tests_maps=is_first or not trial.is_external,
            )
            models[case].append(model)
    return {c: SlideTask(c.slide_id, c.file, tuple(own)) for c, own in sorted(models.items())}
