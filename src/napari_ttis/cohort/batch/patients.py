"""Read, run and save a patient's slides together, and list the patients' predictions."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis.cohort.batch import recipe as slides
from napari_ttis.cohort.batch.changes import digest
from napari_ttis.cohort.batch.recipe import Computed, Done, Job, Recipe, SlideInputs
from napari_ttis.cohort.reading import SlideFiles
from napari_ttis.cohort.workers import Work
from napari_ttis.core.errors import InputError
from napari_ttis.core.patients import PatientEngine, check_joinable, with_patient
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.provenance import same_content
from napari_ttis.core.records.result import HELD_OUT, TRAINED_ON, UNKNOWN, Result
from napari_ttis.io.results import load_result, save_result
from napari_ttis.wording.patients import patient_headline

Row = dict[str, Any]

NOT_JOINED = "There is no prediction for this patient. Run all their slides, with one fold's model."
_SUMMED = ("patches", "kept_per_view", "clusters")
_SHARED = ("model", "model_id", "fold")


class PatientJob(NamedTuple):
    """Name the slides that are read together. Most patients have one, and many have no name."""

    name: str
    jobs: tuple[Job, ...]
    earlier: tuple[Path, ...] = ()
    """These are the results of the patient's slides that only an earlier run was given."""
    obstacle: str | None = None
    """This says why the slides cannot be joined, if that is known before they are read."""

    @property
    def is_lone(self) -> bool:
        return len(self.jobs) + len(self.earlier) == 1 and self.obstacle is None


class _Earlier(NamedTuple):
    file: Path
    result: Result | None
    bag: Bag | None


class PatientInputs(NamedTuple):
    job: PatientJob
    slides: list[SlideInputs | InputError]
    earlier: list[_Earlier]


class PatientComputed(NamedTuple):
    slides: list[Computed | InputError]
    revised: dict[Path, Result]
    """These earlier results now carry another prediction for the patient, or none."""
    answer: str | InputError | None
    """This is the patient's prediction in words, or why there is none. A lone slide has neither."""


class PatientDone(NamedTuple):
    slides: list[Done | InputError]
    answer: str | InputError | None


def read(job: PatientJob, recipe: Recipe) -> PatientInputs:
    loaded = list(map(_for_slides(recipe).loaded, job.jobs))
    return PatientInputs(job, loaded, [_read_earlier(file, recipe) for file in job.earlier])


def compute(inputs: PatientInputs, recipe: Recipe) -> PatientComputed:
    """Run each slide, and let its result carry the patient's prediction as it now is."""
    computed = list(map(_for_slides(recipe).computed, inputs.slides))
    patient, mismatches = None, list[str]()
    answer: str | InputError | None = None
    if recipe.models and not inputs.job.is_lone:
        try:
            with slides.failing_alone():
                joined, mismatches = _joined(inputs, computed, recipe)
                patient, answer = joined.patient, patient_headline(joined).replace("\xa0", " ")
        except InputError as error:
            answer = error
    outcomes = [
        one._replace(result=with_patient(one.result, patient, mismatches))
        if isinstance(one, Computed)
        else one
        for one in computed
    ]
    revised = {
        file: with_patient(result, patient, mismatches)
        for file, result, _ in inputs.earlier
        if result and not len(result.excluded) and digest(result.patient) != digest(patient)
    }
    return PatientComputed(outcomes, revised, answer)


def save(computed: PatientComputed, recipe: Recipe) -> PatientDone:
    for file, result in computed.revised.items():
        save_result(result, file)
    return PatientDone(list(map(_for_slides(recipe).saved, computed.slides)), computed.answer)


def _for_slides(recipe: Recipe) -> Work:
    return Work(slides.compute, (recipe,), slides.read, slides.save)


def _read_earlier(file: Path, recipe: Recipe) -> _Earlier:
    """Read a result with its bag, as far as both are still there and belong together."""
    result, bag = None, None
    with suppress(InputError):
        result = slides.without_mark(load_result(file))
        if result.embeddings is not None and not len(result.excluded):
            reader = replace(recipe, guidance=None, correction=None)
            bag = reader.read(SlideFiles(result.embeddings.path, None, None))[0]
            # Its slide tells its magnification.
            is_unchanged = same_content(bag.source, result.embeddings)
            bag = replace(bag, slide=result.slide) if is_unchanged else None
    return _Earlier(file, result, bag)


def _joined(
    inputs: PatientInputs, computed: Sequence[Computed | InputError], recipe: Recipe
) -> tuple[Result, list[str]]:
    """Give a result with the patient's prediction, and the mismatches that are allowed."""
    if inputs.job.obstacle:
        raise InputError(inputs.job.obstacle)
    pairs = []
    for job, loaded, one in zip(inputs.job.jobs, inputs.slides, computed, strict=True):
        if isinstance(loaded, InputError) or isinstance(one, InputError):
            raise InputError(f"{job.slide_id} failed.")
        pairs.append((loaded.bag, one.result))
    for file, result, bag in inputs.earlier:
        if result is None or bag is None:
            raise InputError(f"{file.name} is of this patient too. Give its embeddings as well.")
        pairs.append((bag, result))
    pairs.sort(key=lambda pair: pair[1].slide_id)
    bags, results = [bag for bag, _ in pairs], [result for _, result in pairs]
    folds = {result.split_status and result.split_status.fold for result in results}
    if len(recipe.models) > 1 and len(folds) > 1:
        raise InputError("The splits put the patient's slides in different folds.")
    mismatches = check_joinable(bags, recipe.allow_mismatch)
    engine = PatientEngine(bags, recipe.models[inputs.job.jobs[0].fold], device=recipe.device)
    found = engine.predict(results, evidence=recipe.wanted.evidence).named(inputs.job.name)
    return found.slides[0], mismatches


def patient_row(name: str, rows: Sequence[Row], joined: Sequence[Row | None]) -> Row:
    """Give a patient's row, from each slide's row and from its `patient_cells`."""
    if len(rows) == 1 and joined[0] is None:
        return rows[0]
    first, slide_ids = rows[0], "; ".join(sorted(row["slide_id"] for row in rows))
    row = dict.fromkeys(first) | {"slide_id": slide_ids, "case_id": name}
    row |= {column: sum(own[column] for own in rows) for column in _SUMMED}
    row |= {column: first[column] for column in _SHARED if column in first}
    statuses = {own.get("split_status") for own in rows}
    for status in (HELD_OUT, UNKNOWN, TRAINED_ON):  # the least fair one stays
        if status in statuses:
            row["split_status"] = status
    notes = list(dict.fromkeys(filter(None, (own["notes"] for own in rows))))
    cells = joined[0]
    if cells is None or cells["slide_id"] != slide_ids or any(own != cells for own in joined):
        return row | {"notes": " ".join([NOT_JOINED, *notes])}
    return row | cells | {"notes": " ".join(notes)}
