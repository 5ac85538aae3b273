"""Run an evaluation from end to end, and refuse bad input before the long work."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_ttis import __version__
from napari_ttis.case.bag_files import Neighbours, first_bag
from napari_ttis.cohort.batch.changes import digest, stamp
from napari_ttis.cohort.evaluation.annotated import find_annotated
from napari_ttis.cohort.evaluation.conditions import Design
from napari_ttis.cohort.evaluation.findings import run_trials
from napari_ttis.cohort.evaluation.fold_training import train_folds
from napari_ttis.cohort.evaluation.ready_models import ReadyModels
from napari_ttis.cohort.evaluation.reports import write_findings
from napari_ttis.cohort.evaluation.resuming import SavedScores, check_folder
from napari_ttis.cohort.evaluation.scoring import Scorer
from napari_ttis.cohort.evaluation.trials import Trial
from napari_ttis.cohort.features import Features
from napari_ttis.cohort.fold_files import folds_of
from napari_ttis.cohort.folds import Fold
from napari_ttis.cohort.labels import Cohort, read_cohort
from napari_ttis.cohort.reading import SlideFinder, cohort_scales
from napari_ttis.cohort.recipes import TrainingRecipe
from napari_ttis.cohort.shortcuts import SlideGroups, groups_in, shortcut_warnings
from napari_ttis.cohort.splitting import (
    cross_validation,
    describe_validation,
    without_idle_validation,
)
from napari_ttis.cohort.targets import LabelledSlide
from napari_ttis.cohort.workers import Workers
from napari_ttis.core.devices import choose_device
from napari_ttis.core.errors import InputError
from napari_ttis.core.method.class_scores import class_similarity
from napari_ttis.core.model.mismatch import mismatches_among, model_mismatches, refuse_mismatches
from napari_ttis.core.records.provenance import ModelInfo
from napari_ttis.core.suffixes import store_of
from napari_ttis.core.words import count_and_first
from napari_ttis.io.class_vectors import load_class_vectors
from napari_ttis.io.files import existing_file
from napari_ttis.io.labels import LabelTable
from napari_ttis.io.model_code import ModelCode
from napari_ttis.io.overwriting import sole_writer
from napari_ttis.io.results import FORMAT_VERSION

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Evaluation:
    """Give access to a finished evaluation, whose tables are read from its folder."""

    folder: Path
    answer: tuple[str, ...]
    """These are the warnings, and a line for each model."""
    failed: tuple[str, ...]
    """These slides could not be tested."""
    has_classes: bool = True

    def __repr__(self) -> str:
        return "\n".join([*self.answer, f"Tables and plots: {self.folder / 'summary.md'}"])

    def table(self, name: str) -> "DataFrame":
        """Read one of its CSV files, such as "changes" or "maps", as a DataFrame."""
        from pandas import read_csv

        file = existing_file(self.folder / f"{name}.csv", "that table")
        texts = ["slide_id", "case_id", "prediction", "prediction_all_patches", "group"]
        ids = dict.fromkeys([*texts, "label"] if self.has_classes else texts, str)
        return read_csv(file, dtype=ids, keep_default_na=False, na_values=[""])

    @property
    def predictions(self) -> "DataFrame":
        return self.table("predictions")

    @property
    def metrics(self) -> "DataFrame":
        return self.table("metrics")


@dataclass(frozen=True, kw_only=True)
class Study:
    """Test the checkpoints in `models` on slides that they have not seen, or train `recipes`."""

    embeddings: Sequence[Path]
    labels: LabelTable
    class_names: Sequence[str]
    design: Design
    recipes: Sequence[TrainingRecipe]
    folds: int
    models: Sequence[Path | ModelCode]
    splits: Path | None
    model_choices: dict[str, Any]
    class_vectors: Path | None
    aligned: Path | None
    annotations: Path | None
    focus_labels: Sequence[str]
    slides: Path | None
    patch_size: float | None
    mpp: float | str | Path | dict[str, float] | None
    device: str
    group_column: str | None = None
    allow_mismatch: bool = False

    def run(self, out: Path, pool: Workers, say: Callable[[str], None]) -> Evaluation:
        self.labels.refuse_without_classes(
            {
                "--class": self.class_names,
                "--calibrate": self.design.calibrate,
                "--annotations": self.annotations,
            }
        )
        check_folder(out)
        with sole_writer(out):
            check_folder(out)  # another evaluation may just have finished there
            return self._run(out, pool, say)

    def _run(self, out: Path, pool: Workers, say: Callable[[str], None]) -> Evaluation:
        facts: list[str] = []

        def state(*lines: str) -> None:
            facts.extend(lines)
            say("\n".join(lines))

        ready = None
        if self.models:
            folds = [folds_of(model, self.splits, self.labels.path) for model in self.models]
            example = partial(first_bag, [*self.embeddings])
            ready = ReadyModels(folds, self.model_choices, example, self.labels.kind)
        names = ready.class_names if ready else self.class_names
        cohort = read_cohort(self.embeddings, self.labels, names, self.group_column)
        target = cohort.target
        groups = groups_in(cohort, self.group_column) if self.group_column else None
        shortcuts = shortcut_warnings(cohort, groups)
        scorer = self._scorer(cohort, ready.infos if ready else {})
        state(
            cohort.describe(), *cohort.notes, *(scorer.annotated.notes if scorer.annotated else ())
        )
        for note in scorer.scales.notes:
            state(note)
        if not pool.is_remote:
            state(f"Device: {choose_device(self.device)[1]}.")

        trials, notes = ready.trials(cohort) if ready else ([], [])
        if trials and all(trial.is_external for trial in trials):
            shortcuts = []  # no model can have learnt this cohort's
        for warning in shortcuts:  # before the hours of training, and again with the answer
            say(warning)

        if ready:
            state(*ready.describe(), *notes)
            shortcuts += _shared_groups(trials, cohort, groups) if groups else []
            tested = sorted({case for trial in trials for case in trial.test})
            shortcuts += self._check_slides(scorer, tested, ready.infos.values())[0]
            key = self._key(cohort, scorer, [trial.fold for trial in trials])
            saved = SavedScores(out, digest(key, list(ready.infos.values())))
        else:
            seed = self.design.settings.seed
            whole = f"patient and each {groups.column}" if groups else "patient"
            splits = cross_validation(cohort, self.folds, seed, groups)
            if not self.design.calibrate:  # which needs slides that the model has not fitted
                splits = list(map(without_idle_validation, splits))
            state(
                f"{self.folds} folds, stratified by {target.stratified_by}, with each {whole} in "
                "one.",
                *describe_validation(splits),
                *(f"{r.describe(has_classes=target.task.has_classes)}." for r in self.recipes),
            )
            mismatches, microns = self._check_slides(scorer, cohort.cases, ())
            shortcuts += mismatches
            saved = SavedScores(out, self._key(cohort, scorer, []))
            trials = train_folds(
                self.recipes,
                splits,
                target,
                out,
                pool,
                seed=seed,
                device=self.device,
                patch_microns=microns,
                say=say,
            )
        findings = run_trials(trials, scorer, saved, out, pool, say, groups, target)
        lines = write_findings(findings, scorer, facts, out, trained=not ready, shortcuts=shortcuts)
        saved.finish()
        return Evaluation(out, tuple(lines), tuple(findings.failed), target.task.has_classes)

    def _key(self, cohort: Cohort, scorer: Scorer, folds: list[Fold]) -> str:
        """Return a digest that changes with any setting or input, but not with the device."""
        files = [fold.file for fold in folds]
        files += scorer.annotated.files.values() if scorer.annotated else ()
        neighbours = Neighbours()
        for case in cohort.cases:
            files += [store_of(case.file), *neighbours.of(case.file)]
            with suppress(InputError):  # the slide then fails by name
                found = scorer.finder.find(case.slide_id, case.file)
                files += filter(None, [found.slide, found.aligned])
        splits = [
            sorted(names) for f in folds for names in (f.split.train, f.split.val, f.split.test)
        ]
        settings = replace(self, device="", mpp=scorer.scales.by_slide or None)
        return digest(
            __version__, FORMAT_VERSION, settings, cohort, splits, scorer.guidance, stamp(files)
        )

    def _scorer(self, cohort: Cohort, models: dict[Path | ModelCode, ModelInfo]) -> Scorer:
        options = {p: info.stated_options for p, info in models.items() if isinstance(p, Path)}
        guidance = load_class_vectors(self.class_vectors) if self.class_vectors else None
        scales = cohort_scales(self.mpp, (case.slide_id for case in cohort.cases), self.slides)
        annotated = None
        if self.annotations:
            annotated = find_annotated(self.annotations, cohort, self.focus_labels, scales)
        return Scorer(
            design=self.design,
            classes=len(cohort.class_names),
            model_choices=self.model_choices,
            options=options,
            allow_mismatch=self.allow_mismatch,
            device=self.device,
            guidance=guidance,
            finder=SlideFinder(self.slides, self.aligned),
            annotated=annotated,
            patch_size=self.patch_size,
            scales=scales,
        )

    def _check_slides(
        self, scorer: Scorer, cases: Sequence[LabelledSlide], models: Iterable[ModelInfo]
    ) -> tuple[list[str], float | None]:
        """Read every slide in use, since a score that lacks some is not the cohort's.

        Return a warning for each mismatch that was allowed, and the patches' side in µm.
        """
        features = Features(cases, allow_mismatch=self.allow_mismatch, microns_of=scorer.microns_of)
        mismatches = list(features.mismatches)
        for info in models:
            info.check_width(features.width, f"each slide in {self.embeddings[0]}")
            mismatches += model_mismatches(info, features.encoder, features.patch_microns)
        for case in cases:
            if scorer.annotated and case.slide_id in scorer.annotated.files:
                bag, _ = scorer.read(scorer.finder.find(case.slide_id, case.file))
                scorer.annotated.scale_of(bag)
        # Aligned files are matched slide by slide. Otherwise one slide stands for all.
        for case in cases if scorer.finder.has_aligned else cases[:1]:
            bag, guidance = scorer.read(scorer.finder.find(case.slide_id, case.file))
            if guidance is not None:
                mismatches += mismatches_among(class_similarity(bag, guidance)[1])
        mismatches = list(dict.fromkeys(mismatches))
        refuse_mismatches(mismatches, self.allow_mismatch)
        return [f"Warning: {note}" for note in mismatches], features.patch_microns


def _shared_groups(trials: Sequence[Trial], cohort: Cohort, groups: SlideGroups) -> list[str]:
    """Return a warning if ready splits test a model on a group that it has seen."""
    shared = set()
    for trial in trials:
        parts = trial.fold.match(list(groups.by_slide), cohort.patient_of).parts
        seen = {group for name, group in groups.by_slide.items() if parts[name] & {"train", "val"}}
        shared |= seen & {groups.by_slide[case.slide_id] for case in trial.test}
    words = (
        f"Warning: the splits do not keep each {groups.column} apart. Both trained and tested on"
    )
    return [f"{words} {count_and_first(sorted(shared))}."] if shared else []
