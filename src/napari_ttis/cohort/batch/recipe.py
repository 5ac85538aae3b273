"""What is done to each slide of a batch. This is the part that runs on the workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis.case.loading import Case, load_case
from napari_ttis.cohort.batch.changes import digest, stamp
from napari_ttis.core.bag import Bag
from napari_ttis.core.calibration import Calibration
from napari_ttis.core.class_vectors import ClassVectors
from napari_ttis.core.correction import Correction
from napari_ttis.core.errors import InputError
from napari_ttis.core.explainer import Explainer
from napari_ttis.core.notes import NoteKind, without
from napari_ttis.core.own_model import OwnModel
from napari_ttis.core.provenance import ModelInfo
from napari_ttis.core.result import Result, SplitStatus
from napari_ttis.core.run_inputs import PlannedRun, same_run
from napari_ttis.core.settings import Settings
from napari_ttis.io.calibrations import calibrated
from napari_ttis.io.results import load_result, save_result
from napari_ttis.models.base import MilModel
from napari_ttis.overlay.captions import headline
from napari_ttis.overlay.firmness import cautions, rests_on, seed_range
from napari_ttis.overlay.predictions import prediction_row


@dataclass(frozen=True, kw_only=True)
class Recipe:
    models: dict[int | None, MilModel | OwnModel]
    """By fold, or under None if one model serves all slides."""
    settings: Settings
    device: str = "auto"
    patch_size: float | None = None
    mpp: float | None = None
    correction: Correction | str | None = None
    guidance: ClassVectors | None = None
    overwrite: bool = False
    evidence: bool = True
    seeds: int = 1
    calibrations: tuple[Calibration, ...] | None = None

    def settings_for(self, fold: int | None) -> Settings:
        if self.calibrations is None or (self.models and fold not in self.models):
            return self.settings
        info = self.models[fold].info if self.models else None
        return calibrated(self.settings, self.calibrations, info)

    def digest(self, fold: int | None) -> str:
        """Of all that decides a result, but for the slide's own files."""
        info = self.models[fold].info if fold in self.models else None
        reading = self.patch_size, self.mpp, self.correction
        place = info and info.source and info.source.path
        settings = self.settings_for(fold)
        return digest(settings, info, place, self.guidance, reading, self.evidence, self.seeds)


class Job(NamedTuple):
    slide_id: str
    embeddings: Path
    target: Path
    slide: Path | None
    lacks_slide: bool
    """Whether a slide was looked for in vain."""
    split_status: SplitStatus | None
    aligned: Path | None

    @property
    def fold(self) -> int | None:
        return self.split_status.fold if self.split_status else None


class Done(NamedTuple):
    """What the batch keeps of a result, which stays on disk."""

    row: dict[str, Any]
    stamp: str
    was_run: bool
    headline: str
    notes: tuple[str, ...]


class SlideInputs(NamedTuple):
    job: Job
    case: Case
    earlier: Result | None


def read(job: Job, recipe: Recipe) -> SlideInputs:
    with _failing_alone():
        earlier = _earlier(job, recipe)
        case = load_case(
            Case(),
            slide=job.slide,
            embeddings=job.embeddings,
            guidance=recipe.guidance,
            aligned=job.aligned,
            mpp=recipe.mpp,
            patch_size=recipe.patch_size,
            correction=recipe.correction,
        )
        return SlideInputs(job, case, earlier)


def compute(loaded: SlideInputs, recipe: Recipe) -> Done:
    job, case, earlier = loaded
    bag, guidance = case.bag, case.guidance
    assert bag is not None
    model = recipe.models.get(job.fold)
    info, settings = model.info if model else None, recipe.settings_for(job.fold)
    with _failing_alone():
        if (
            earlier is not None
            and _is_explained(earlier, recipe)
            and _is_current(earlier, job, bag, PlannedRun.of(bag, info, settings, guidance))
        ):
            result = replace(earlier, embeddings=bag.source, slide=bag.slide, model=info)
            if _paths(result) != _paths(earlier):  # the inputs have moved
                save_result(result, job.target)
            return _done(result, job, was_run=False)
        analysis = Explainer(bag, model, device=recipe.device, guidance=guidance)
        result = analysis.explained_run(settings, evidence=recipe.evidence, seeds=recipe.seeds)
        if job.lacks_slide:
            result = replace(result, notes=(*result.notes, NoteKind.NO_SLIDE(slide=job.slide_id)))
        result = result.with_split_status(job.split_status)
        save_result(result, job.target)
        return _done(result, job, was_run=True)


def row_of(result: Result) -> dict[str, Any]:
    row = prediction_row(result) | {"model_id": model_id(result.model)}
    if result.standing is not None:
        row |= {"split_status": result.standing.status, "fold": result.standing.fold}
    return row


def model_id(info: ModelInfo | None) -> str:
    """Tells checkpoints of one name apart, and one checkpoint under different options."""
    return digest(info.source, sorted(info.deciding_options))[:8] if info else ""


def without_mark(result: Result) -> Result:
    return replace(result, notes=without(result.notes, NoteKind.OUT_OF_DATE))


def _done(result: Result, job: Job, *, was_run: bool) -> Done:
    sentence, notes = headline(result), result.notes
    if split := result.standing:
        sentence += f" ({split.status}, fold {split.fold})"
        notes = tuple(note for note in notes if note != split.note)
    lines = [sentence, rests_on(result), seed_range(result), *cautions(result)]
    sentence = "\n  ".join(filter(None, lines)).replace("\xa0", " ")
    return Done(row_of(result), stamp([job.target]), was_run, sentence, notes)


def _earlier(job: Job, recipe: Recipe) -> Result | None:
    """The result that is there already, provided that it may be replaced."""
    if not job.target.exists():
        return None
    remedy = "Choose another --out, or add --overwrite."
    try:
        earlier = without_mark(load_result(job.target))
    except InputError as error:
        if recipe.overwrite:
            return None
        raise InputError(
            f"{job.target} exists, and this version cannot read it. {remedy}"
        ) from error
    model = recipe.models.get(job.fold)
    is_same_model = model is not None and model.info.is_same_model(earlier.model)
    if earlier.model is not None and not is_same_model and not recipe.overwrite:
        raise InputError(
            f"{job.target} was made with another model or options ({earlier.model.name}). {remedy}"
        )
    return earlier


def _is_current(earlier: Result, job: Job, bag: Bag, planned: PlannedRun) -> bool:
    return (
        same_run(earlier, planned)
        and earlier.standing == job.split_status
        and (NoteKind.NO_SLIDE(slide=job.slide_id) in earlier.notes) == job.lacks_slide
        and set(bag.notes) <= set(earlier.notes)
    )


def _is_explained(result: Result, recipe: Recipe) -> bool:
    """Whether it holds all that is asked for, beside the prediction."""
    lacks_evidence = recipe.evidence and (
        result.evidence_is_due or (result.evidence_method and result.decisive is None)
    )
    lacks_seeds = result.model and recipe.seeds > len(result.seeds or [result.settings.seed])
    return not (lacks_evidence or lacks_seeds)


def _paths(result: Result) -> list[Path]:
    sources = [result.embeddings, *(part.source for part in (result.model, result.slide) if part)]
    return [source.path.resolve() for source in sources if source]


@contextmanager
def _failing_alone() -> Iterator[None]:
    """One slide that exhausts the memory, say, must not end a night's work."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The run failed ({type(error).__name__}: {error}).") from error
