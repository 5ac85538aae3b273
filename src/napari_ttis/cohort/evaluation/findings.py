"""Test every trial on its slides, and write what was found."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from napari_ttis import __version__
from napari_ttis.cohort.evaluation import scoring, summary
from napari_ttis.cohort.evaluation.outcomes import Outcome, Tested
from napari_ttis.cohort.evaluation.plots import write_plots
from napari_ttis.cohort.evaluation.resuming import SavedScores
from napari_ttis.cohort.evaluation.scoring import FoldModel, Score, Scorer, SlideTask
from napari_ttis.cohort.evaluation.tables import result_path, write_tables
from napari_ttis.cohort.evaluation.trials import Trial
from napari_ttis.cohort.folds import Assignment
from napari_ttis.cohort.labels import LabelledSlide
from napari_ttis.cohort.read_ahead import readers_for
from napari_ttis.cohort.shortcuts import SlideGroups
from napari_ttis.cohort.workers import Workers
from napari_ttis.core.errors import InputError
from napari_ttis.core.method.calibration import Calibration, offsets_from, vectors_digest
from napari_ttis.io.calibrations import save_calibrations
from napari_ttis.io.files import written_atomically
from napari_ttis.io.labels import counted
from napari_ttis.io.model_code import ModelCode


class StudyResults(NamedTuple):
    outcomes: list[Outcome]
    failed: list[str]
    """These slides could not be scored."""


def learn_calibrations(
    trials: Sequence[Trial], scorer: Scorer, out: Path, pool: Workers
) -> dict[Path | ModelCode, Calibration]:
    """Learn and save each checkpoint's calibration, from its validation slides alone."""
    if bare := [trial.fold.split.path for trial in trials if not trial.validation]:
        raise InputError(
            f"--calibrate learns on validation slides, but {bare[0]} has none of this cohort "
            "under val. Add them, train again with --calibrate, or leave it out."
        )
    tasks, pairs = _tasks(_by_case(trials, "validation"), out, {}), defaultdict(list)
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
) -> StudyResults:
    """Test the slides that are not yet saved, reading and clustering each only once."""
    calibrations = {}
    if scorer.design.calibrate:
        say("Calibrating on the validation slides.")
        calibrations = learn_calibrations(trials, scorer, out, pool)
    by_case = _by_case(trials, "test")
    tasks = _tasks(by_case, out, calibrations)
    waiting = [task for task in tasks if task.slide_id not in saved.scores]
    failed = []

    def record(task: SlideTask, scores: list[Score] | InputError) -> None:
        if isinstance(scores, InputError):
            failed.append(task.slide_id)
            say(f"Error: {task.slide_id}: {scores}")
        else:
            saved.add(task.slide_id, scores)
        done = len(saved.scores) + len(failed)
        # Report at each tenth of the slides.
        if done * 10 // len(tasks) > (done - 1) * 10 // len(tasks):
            say(f"Tested {done:,} of {len(tasks):,} slides.")

    pool.for_each(
        scoring.score,
        waiting,
        scorer,
        read=scoring.read,
        save=scoring.save,
        tell=record,
        readers=readers_for(task.file for task in waiting),
    )
    tested: dict[str, list[Tested]] = {trial.model: [] for trial in trials}
    for case in (case for case in by_case if case.slide_id in saved.scores):
        for trial, score in zip(by_case[case], saved.scores[case.slide_id], strict=True):
            tested[trial.model].append(Tested(case, trial.fold.number, score))
    if not all(tested.values()):
        raise InputError("No slide could be tested. Mend the faults named above.")
    not_learnt: dict[str, dict[int, str]] = defaultdict(dict)
    for trial in trials:
        if trial.not_learnt_on:
            not_learnt[trial.model][trial.fold.number] = trial.not_learnt_on
    outcomes = [
        Outcome(model, rows, scorer.design, groups, not_learnt[model])
        for model, rows in tested.items()
    ]
    return StudyResults(outcomes, sorted(failed))


def _by_case(
    trials: Sequence[Trial], part: Literal["test", "validation"]
) -> dict[LabelledSlide, list[Trial]]:
    by_case = defaultdict(list)
    for trial in trials:
        for case in getattr(trial, part):
            by_case[case].append(trial)
    return by_case


def _tasks(
    by_case: dict[LabelledSlide, list[Trial]],
    out: Path,
    calibrations: dict[Path | ModelCode, Calibration],
) -> list[SlideTask]:
    """Make a task for each slide, with the models that are to test it."""
    tasks = []
    for case, trials in sorted(by_case.items()):
        models = []
        # Of several folds of a model that test a slide, only the first saves its result.
        names = [trial.model for trial in trials]
        for index, trial in enumerate(trials):
            file = None
            if trial.model not in names[:index]:
                file = out / result_path(trial.model, case.slide_id)
            checkpoint = trial.fold.checkpoint
            status = Assignment(trial.fold, "test").split_status
            models.append(FoldModel(checkpoint, status, file, calibrations.get(checkpoint)))
        tasks.append(SlideTask(case.slide_id, case.file, tuple(models)))
    return tasks


def write_findings(
    findings: StudyResults,
    scorer: Scorer,
    class_names: Sequence[str],
    facts: Sequence[str],
    out: Path,
    *,
    trained: bool,
    shortcuts: Sequence[str],
) -> list[str]:
    """Write the tables, the plots and the summary, and return the summary's leading lines.

    Models that were `trained` here cannot have their class names in the wrong order.
    """
    outcomes, failed = findings
    alerts = [
        *(summary.not_learnt_warning(outcome) for outcome in outcomes if outcome.not_learnt),
        *shortcuts,
        *summary.warnings(outcomes, class_names, may_be_swapped=not trained),
    ]
    if failed:
        alerts.append(f"Warning: slides that failed, and are in no figure {counted(failed)}.")
    facts = [*facts, _settings_of(scorer), *summary.slide_notes(outcomes)]
    write_tables(out, outcomes, class_names)
    write_plots(out, outcomes, class_names)
    with written_atomically(out / "summary.md") as scratch:
        text = summary.markdown(outcomes, class_names, alerts, facts)
        scratch.write_text(text, encoding="utf-8", errors="replace")
    return alerts + [summary.headline(outcome, class_names) for outcome in outcomes]


def _settings_of(scorer: Scorer) -> str:
    settings = scorer.design.settings
    clusters = "by the bag's size" if settings.clusters is None else f"= {settings.clusters}"
    source = scorer.guidance.source if scorer.guidance else "the patches' own logits"
    if scorer.finder.has_aligned:
        source += ", matched with aligned embeddings"
    return (
        f"napari-ttis {__version__}: ratio {settings.ratio:g}, K {clusters}, seed {settings.seed}, "
        f"{scorer.design.draws} random draws. The class view starts from {source}."
    )
