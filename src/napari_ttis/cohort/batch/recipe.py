"""Read, run and save one slide of a batch. This is the part that runs on the workers."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis.cohort.batch.changes import digest, stamp
from napari_ttis.cohort.reading import SlideFiles, SlideReader
from napari_ttis.core.engine import Engine
from napari_ttis.core.errors import InputError
from napari_ttis.core.explaining.completion import EXPLAINED, Wanted, complete, missing
from napari_ttis.core.method.calibration import Calibration, vectors_digest
from napari_ttis.core.model.mismatch import Extraction, cohort_mismatches, refuse_mismatches
from napari_ttis.core.model.own_model import OwnModel
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.headline import headline
from napari_ttis.core.records.notes import NoteKind, has, without
from napari_ttis.core.records.provenance import ModelInfo
from napari_ttis.core.records.result import Result, SplitStatus
from napari_ttis.core.records.run_inputs import PlannedRun, same_run
from napari_ttis.core.records.settings import Settings
from napari_ttis.io.calibrations import calibrated
from napari_ttis.io.overwriting import OverwriteError
from napari_ttis.io.results import check_replaceable, load_result, save_result
from napari_ttis.models.base import MilModel
from napari_ttis.wording.names import Names
from napari_ttis.wording.patients import patient_predictions
from napari_ttis.wording.predictions import prediction_cells, prediction_row
from napari_ttis.wording.robustness import cautions, rests_on, seed_range


@dataclass(frozen=True, kw_only=True)
class Recipe(SlideReader):
    """Say how each slide of a batch is read and run."""

    models: dict[int | None, MilModel | OwnModel]
    """The models are kept by fold, or under None if one model serves all slides."""
    settings: Settings
    device: str = "auto"
    overwrite: bool = False
    allow_mismatch: bool = False
    first: Extraction | None = None
    """The other slides must not contradict this, which the first slide's file states."""
    wanted: Wanted = EXPLAINED
    calibrations: tuple[Calibration, ...] | None = None

    def settings_for(self, fold: int | None) -> Settings:
        """Return the settings, with the calibration of this fold's model if there is one."""
        if self.calibrations is None or (self.models and fold not in self.models):
            return self.settings
        info = self.models[fold].info if self.models else None
        return calibrated(self.settings, self.calibrations, info, self.guidance)

    def digest(self, fold: int | None) -> str:
        """Identify all that decides a result, but for the slide's own files."""
        info = self.models[fold].info if fold in self.models else None
        reading = self.patch_size, self.scales.by_slide or None, self.correction
        place = info and info.source and info.source.path
        settings = self.settings_for(fold)
        return digest(settings, info, place, self.guidance, reading, tuple(self.wanted))

    @cached_property
    def identity(self) -> str:
        """Identify what all results in a folder share: the models, settings and class vectors."""
        infos = [model.info for model in self.models.values()]
        models = [(model_id(info), info.class_names) for info in infos]
        return digest(models, list(map(self.settings_for, self.models or [None])), self.guidance)

    def check_replacing(self, earlier: Result, file: Path) -> None:
        """Refuse to redo a result that another model made, or that holds the user's exclusions."""
        if self.overwrite:
            return
        if len(earlier.excluded):
            raise OverwriteError(f"{file} holds a what-if, with patches that were excluded.")
        if earlier.model is not None and not self._folds_that_made(earlier):
            name = earlier.model.name
            raise OverwriteError(f"{file} was made with another model or options ({name}).")

    def check_joining(self, other: Result, file: Path) -> None:
        """Refuse to add results to one that was made in another way, and that stays."""
        folds = self._folds_that_made(other)
        vectors = self.guidance if "class" in self.settings.views else None
        if not folds:
            difference = f"another model or options ({other.model.name if other.model else 'none'})"
        elif self.models and self.models[folds[0]].class_names not in ((), other.class_names):
            difference = "other class names"
        elif other.settings not in map(self.settings_for, folds):
            difference = "other settings"
        elif vectors_digest(other.class_vectors) != vectors_digest(vectors):
            difference = "other class vectors"
        else:
            return
        raise InputError(
            f"{file} was made with {difference}, and this run would not redo it. A folder of "
            "results holds one model with one set of settings. Choose another --out, or move that "
            "result away."
        )

    def _folds_that_made(self, result: Result) -> list[int | None]:
        if not self.models:
            return [None] if result.model is None else []
        return [n for n, model in self.models.items() if model.info.is_same_model(result.model)]


class Job(NamedTuple):
    """Name one slide's inputs, and the file that its result goes to."""

    slide_id: str
    files: SlideFiles
    target: Path
    lacks_slide: bool
    """This is true if a slide was looked for in vain."""
    split_status: SplitStatus | None

    @property
    def fold(self) -> int | None:
        return self.split_status.fold if self.split_status else None


class Done(NamedTuple):
    """Hold what the batch keeps of a result, which stays on disk."""

    row: dict[str, Any]
    patient_cells: dict[str, Any] | None
    stamp: str
    was_run: bool
    headline: str
    notes: tuple[str, ...]


class SlideInputs(NamedTuple):
    job: Job
    bag: Bag
    guidance: ClassVectors | None
    earlier: Result | None


class Computed(NamedTuple):
    """Hold a slide's result until it is saved, without its bag."""

    job: Job
    result: Result
    earlier: Result | None
    was_run: bool


def read(job: Job, recipe: Recipe) -> SlideInputs:
    """Read a slide's inputs and its earlier result, if that exists and can be read."""
    with failing_alone():
        earlier = _earlier(job)
        bag, guidance = recipe.read(job.files)
        return SlideInputs(job, bag, guidance, earlier)


def compute(loaded: SlideInputs, recipe: Recipe) -> Computed:
    """Run the slide, unless the earlier result is still current."""
    job, bag, guidance, earlier = loaded
    model = recipe.models.get(job.fold)
    info, settings = model.info if model else None, recipe.settings_for(job.fold)
    with failing_alone():
        if (
            earlier is not None
            and missing(earlier, recipe.wanted) is None
            and not (recipe.wanted.evidence and earlier.predates_blend_evidence)
            and _is_current(earlier, job, bag, PlannedRun.of(bag, info, settings, guidance))
        ):
            result = replace(earlier, embeddings=bag.source, slide=bag.slide, model=info)
            return Computed(job, result, earlier, was_run=False)
        own = Extraction(job.slide_id, bag.encoder, bag.stated_microns)
        mismatches = cohort_mismatches(recipe.first, own) if recipe.first else []
        refuse_mismatches(mismatches, recipe.allow_mismatch)
        engine = Engine(
            bag,
            model,
            device=recipe.device,
            guidance=guidance,
            allow_mismatch=recipe.allow_mismatch,
        )
        result = complete(engine, engine.run(settings), recipe.wanted)
        result = replace(result, notes=(*result.notes, *mismatches))
        if job.lacks_slide:
            result = replace(result, notes=(*result.notes, NoteKind.NO_SLIDE(slide=job.slide_id)))
        result = result.with_split_status(job.split_status)
        # The user's own scores belong to the bag's rows, so they outlive a change of settings.
        if earlier is not None and earlier.bag_fingerprint == result.bag_fingerprint:
            result = replace(result, scores=earlier.scores)
        return Computed(job, result, earlier, was_run=True)


def save(computed: Computed, recipe: Recipe) -> Done:
    """Write the result, unless its file holds it already, and put it in words."""
    job, result, earlier, was_run = computed
    with failing_alone():
        holds_users_work = earlier and (earlier.scores or len(earlier.excluded))
        if was_run and holds_users_work and not recipe.overwrite:
            check_replaceable(job.target, result)
        have_inputs_moved = earlier and _paths(result) != _paths(earlier)
        has_new_patient = earlier and digest(result.patient) != digest(earlier.patient)
        if was_run or have_inputs_moved or has_new_patient:
            save_result(result, job.target)
        return _done(result, job, was_run=was_run)


def row_of(result: Result) -> dict[str, Any]:
    """Return a result's row of predictions.csv."""
    row = prediction_row(result) | {"model_id": model_id(result.model)}
    row["notes"] = " ".join(Names(are_hidden=False).notes(result.notes))
    if result.split_status is not None:
        row |= {"split_status": result.split_status.status, "fold": result.split_status.fold}
    return row


def patient_cells(result: Result) -> dict[str, Any] | None:
    """Return what a result knows of its patient's row of patients.csv, if anything."""
    if (patient := result.patient) is None:
        return None
    cells = {"slide_id": "; ".join(sorted(slide.slide_id for slide in patient.slides))}
    weights = {f"weight_{name}": weight for name, weight in patient.weights.items()}
    return cells | prediction_cells(*patient_predictions(result)) | weights


def model_id(info: ModelInfo | None) -> str:
    """Return a short id that differs between checkpoints, and between one checkpoint's options."""
    if info is None:
        return ""
    rest = [value for value in (info.code_digest, info.threshold) if value is not None]
    return digest(info.source, sorted(info.deciding_options), *rest)[:8]


def without_mark(result: Result) -> Result:
    return replace(result, notes=without(result.notes, NoteKind.OUT_OF_DATE))


def _done(result: Result, job: Job, *, was_run: bool) -> Done:
    sentence, notes = headline(result), result.notes
    if split := result.split_status:
        fold = "" if split.fold is None else f", fold {split.fold}"
        sentence += f" ({split.status}{fold})"
        notes = tuple(note for note in notes if note != split.note)
    lines = [sentence, rests_on(result), seed_range(result), *cautions(result)]
    sentence = "\n  ".join(filter(None, lines)).replace("\xa0", " ")
    return Done(
        row_of(result), patient_cells(result), stamp([job.target]), was_run, sentence, notes
    )


def _earlier(job: Job) -> Result | None:
    with suppress(InputError):
        return without_mark(load_result(job.target))
    return None


def _is_current(earlier: Result, job: Job, bag: Bag, planned: PlannedRun) -> bool:
    """Tell whether a new run would give the earlier result, with the same status and notes."""
    status = earlier.split_status
    # What the checkpoint knows of a slide outweighs any split.
    is_recorded = has(earlier.notes, NoteKind.IN_CHECKPOINT) and status and status.fold == job.fold
    return (
        same_run(earlier, planned)
        and bool(is_recorded or status == job.split_status)
        and has(earlier.notes, NoteKind.NO_SLIDE) == job.lacks_slide
        and set(bag.notes) <= set(earlier.notes)
    )


def _paths(result: Result) -> list[Path]:
    return [path.resolve() for path in result.input_files]


@contextmanager
def failing_alone() -> Iterator[None]:
    """Turn any fault into an InputError, so that one slide cannot end a night's work."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The run failed ({type(error).__name__}: {error}).") from error
